import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readStoreStatus, resumeStore } from '../../src/sqlite/offline.js';
import { lives, tempStorePath } from './lives.js';

const APP = fileURLToPath(new URL('fixtures/app.mjs', import.meta.url));
const PRLIMIT = '/usr/bin/prlimit';

function launch(scenario, path, wrapper = []) {
  const [command, ...args] = [...wrapper, process.execPath, APP, scenario, path];
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const kill = () => child.kill('SIGKILL') && closed;
  onTestFinished(kill);
  return { pid: child.pid, closed, kill, next: async () => JSON.parse((await lines.next()).value) };
}

test('another process is refused while the owner lives, and kill -9 leaves no stale lock', async () => {
  const { path, create } = lives();
  const owner = launch('stage', path);
  expect(await owner.next()).toEqual({ state: 'paused' });
  expect(await readStoreStatus(path)).toMatchObject({
    app: 'up',
    process: { pid: owner.pid },
    runs: { queued: 3 },
  });
  await expect(create().supervisor.start()).rejects.toMatchObject({
    code: 'STORE_LOCKED',
    message: expect.stringContaining(`process ${owner.pid}`),
  });
  await owner.kill();
  expect(await readStoreStatus(path)).toMatchObject({ app: 'down', state: 'paused', runs: { queued: 3 } });
  expect(await launch('start', path).next()).toEqual({ state: 'paused' });
});

test("reading the status, or a refused start, in the owner's own process does not let go of its lock", async () => {
  const { path, boot } = lives();
  await boot();
  await readStoreStatus(path);
  await expect(boot()).rejects.toMatchObject({ code: 'STORE_LOCKED' });
  expect(await launch('start', path).next()).toEqual({ refused: 'STORE_LOCKED' });
});

test('a run that sends its process SIGKILL fails in the end, and the runs beside it complete', async () => {
  const path = tempStorePath();
  const staging = launch('stage', path);
  await staging.next();
  await staging.kill();
  await resumeStore(path);
  let deaths = 0;
  while (deaths < 20 && (await launch('start', path).closed)[1] === 'SIGKILL') deaths++;
  expect(deaths).toBe(6);
  expect(await readStoreStatus(path)).toMatchObject({ active: 0, runs: { completed: 2, failed: 1 } });
});

test.each(['new', 'existing'])(
  'a read-only folder gives STORE_FAILED for a %s store, and is unchanged',
  async (kind) => {
    const { path, boot } = lives();
    if (kind === 'existing') await (await boot()).stop();
    const folder = dirname(path);
    const contents = () => [readdirSync(folder), existsSync(path) && readFileSync(path)];
    const before = contents();
    chmodSync(folder, 0o555);
    onTestFinished(() => chmodSync(folder, 0o755));
    expect(await launch('unprivileged', path).next()).toEqual({ refused: 'STORE_FAILED' });
    expect(contents()).toEqual(before);
  },
);

// A limit on the size of the process's files makes the operating system refuse its writes, as a full disk does.
describe.skipIf(!existsSync(PRLIMIT))('with no room to write', () => {
  const limitedTo = (bytes) => [PRLIMIT, `--fsize=${bytes}:`];

  test('start() gives STORE_FAILED, and the store is unchanged', async () => {
    const { path, boot } = lives();
    await (await boot()).stop();
    const before = readFileSync(path);
    expect(await launch('start', path, limitedTo(100)).next()).toEqual({ refused: 'STORE_FAILED' });
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  test('the supervisor holds itself in mid-run, and goes on when there is room', async () => {
    const app = launch('large', tempStorePath(), limitedTo(2 ** 20));
    expect(await app.next()).toMatchObject({ error: 'STORE_FAILED', holds: [{ owner: 'store' }] });
    execFileSync(PRLIMIT, ['--pid', String(app.pid), '--fsize=unlimited:']);
    expect(await app.next()).toEqual({ task: 'large', status: 'completed' });
    expect(await app.next()).toEqual({ state: 'running' });
  });
});

test('a lock file that cannot be written is an error, not a weaker lock', async () => {
  const { path, boot } = lives();
  await (await boot()).stop();
  chmodSync(dirname(path), 0o777);
  chmodSync(path, 0o666);
  chmodSync(`${path}-lock`, 0o444);
  expect(await launch('unprivileged', path).next()).toEqual({ refused: 'STORE_FAILED' });
  chmodSync(`${path}-lock`, 0o666);
  expect(await launch('unprivileged', path).next()).toEqual({ state: 'running' });
});
