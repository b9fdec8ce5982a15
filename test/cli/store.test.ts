import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { sqliteStore } from 'holdfast/sqlite';
import { expect, test } from 'vitest';
import { app, asJson, holdfast, scratch } from './holdfast.js';

async function storeOfStoppedApp() {
  const path = join(scratch(), 'app.db');
  const { supervisor } = await app({ store: sqliteStore({ path }) });
  await supervisor.dispatch('nap', undefined, { delayMs: 3_600_000 });
  await supervisor.shutdown();
  return path;
}

test('a pause with --store makes the app start paused', async () => {
  const path = await storeOfStoppedApp();
  expect((await holdfast('pause', '--store', path, '--owner', 'ops', '--reason', 'upgrade')).code).toBe(0);
  expect((await holdfast('status', '--store', path)).stdout).toMatch(
    /^paused.*app is down.*1 delayed.*ops.*upgrade.*nap +1/s,
  );
  const { supervisor } = await app({ store: sqliteStore({ path }) });
  expect(await supervisor.dispatch('nap')).toMatchObject({
    accepted: false,
    holds: [{ owner: 'ops', reason: 'upgrade' }],
  });
});

test('a resume with --store makes it start running', async () => {
  const path = await storeOfStoppedApp();
  await holdfast('pause', '--store', path);
  expect(await asJson(holdfast('resume', '--store', path, '--json'))).toEqual({
    code: 0,
    released: true,
    holds: [],
  });
  const { supervisor } = await app({ store: sqliteStore({ path }) });
  expect(supervisor.status().state).toBe('running');
});

test('while the app is up its store is read, never called confirmed, and never changed', async () => {
  const path = join(scratch(), 'app.db');
  const { supervisor } = await app({ store: sqliteStore({ path }) });
  await supervisor.pause().confirmed();
  expect((await holdfast('status', '--store', path)).stdout).toMatch(/^pausing.*app is up.*ask with --url/s);
  expect(await holdfast('resume', '--store', path)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('use --url'),
  });
  expect((await holdfast('exec', '--store', path, '--', 'true')).code).toBe(125);
  expect(supervisor.status().state).toBe('paused');
});

test('a misspelt file is an error, and is not made', async () => {
  const path = join(scratch(), 'ap.db');
  expect(await holdfast('pause', '--store', path)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(path),
  });
  expect(existsSync(path)).toBe(false);
});
