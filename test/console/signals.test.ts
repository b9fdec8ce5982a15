import { handleSignals } from 'holdfast/console';
import { expect, test } from 'vitest';
import { started } from '../support/harness.js';
import { launch } from './child.js';

const CHAT = new URL('fixtures/chat.mjs', import.meta.url);

async function server(graceMs, ...more) {
  const app = launch(new URL('fixtures/server.mjs', import.meta.url), [`${graceMs}`, ...more]);
  await app.says('ready');
  return app;
}

test.each(['SIGINT', 'SIGTERM', 'SIGHUP'])(
  '%s lets a run finish, and the process ends by itself',
  async (signal) => {
    const { child, says, ended } = await server(600_000);
    child.kill(signal);
    await says('closing');
    child.stdin.end('finish');
    expect(await ended).toEqual({ code: 0, stdout: 'ready\nclosing\ncompleted\n', stderr: '' });
  },
);

test('an echo is no second signal, however long the event loop is busy', async () => {
  const { child, says, ended } = await server(600_000, 'SIGTERM');
  child.kill('SIGTERM');
  await says('closing');
  child.stdin.on('error', () => {}).end('finish');
  expect(await ended).toEqual({ code: 0, stdout: 'ready\nclosing\ncompleted\n', stderr: '' });
});

test('a second signal forces the exit, with no stack trace', async () => {
  const { child, says, ended } = await server(600_000);
  child.kill('SIGHUP');
  await says('closing');
  child.kill('SIGTERM');
  expect(await ended).toMatchObject({ code: 143, stderr: '' });
});

test('the same signal forces it too, when it is no echo', async () => {
  const { child, ended } = await server(600_000);
  const repeating = setInterval(() => child.kill('SIGINT'), 50);
  const result = await ended.finally(() => clearInterval(repeating));
  expect(result).toMatchObject({ code: 130, stderr: '' });
});

test('work that will not stop is named, and does not keep the process alive', async () => {
  const { child, ended } = await server(0);
  child.kill('SIGTERM');
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('gave up on run "job"') });
});

test('the handlers go when they are removed, or the supervisor has stopped (G11)', async () => {
  const { supervisor } = await started();
  const before = process.listenerCount('SIGTERM');
  handleSignals(supervisor)();
  handleSignals(supervisor);
  expect(process.listenerCount('SIGTERM')).toBe(before + 1);
  await supervisor.shutdown();
  handleSignals(supervisor);
  expect(process.listenerCount('SIGTERM')).toBe(before);
});

test('a piped app answers every line plainly, and ends with its input', async () => {
  const { child, ended } = launch(CHAT);
  child.stdin.end('one\ntwo\n');
  expect(await ended).toEqual({
    code: 0,
    stdout: `pid ${child.pid}\ngot "one"\ngot "two"\nleaving\n`,
    stderr: '',
  });
});

test('a piped app ends on SIGINT though its input stays open', async () => {
  const { child, says, ended } = launch(CHAT);
  await says('pid');
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});

test('an app whose reader has gone shuts down quietly', async () => {
  const { child, says, ended } = launch(CHAT);
  await says('pid');
  child.stdout.destroy();
  child.stdin.write('one\n');
  expect(await ended).toMatchObject({ code: 0, stderr: '' });
});
