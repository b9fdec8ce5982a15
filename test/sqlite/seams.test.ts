import { getEventListeners } from 'node:events';
import { expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';
import { lives } from './lives.js';

const RETRY_MS = 250;

/** A store whose writes fail while `disk.isFull`. */
function fillable() {
  const disk = { isFull: false };
  const store = {
    open: async () => ({ holds: [], runs: [], values: new Map() }),
    write: () => (disk.isFull ? Promise.reject(new Error('disk full')) : Promise.resolve()),
    close: async () => {},
    encode: (value) => value,
  };
  return { disk, store };
}

test('a second resume does not resolve before the first is committed', async () => {
  const { supervisor } = await lives().boot({ tasks: { job() {} } });
  await supervisor.pause().confirmed();
  void supervisor.resume();
  await supervisor.resume();
  expect(supervisor.status()).toMatchObject({ state: 'running', holds: [] });
});

test('a release that is tried again fails while the store does, and succeeds once it is written', async () => {
  const { disk, store } = fillable();
  const { supervisor, clock, errors } = await started({ store });
  const hold = supervisor.pause();
  await hold.confirmed();
  disk.isFull = true;
  await expect(hold.release()).rejects.toMatchObject({ code: 'STORE_FAILED' });
  const again = watch(supervisor.resume());
  await clock.flush();
  disk.isFull = false;
  await clock.advance(RETRY_MS);
  errors.splice(0);
  const last = watch(hold.release());
  await clock.flush();
  expect([again.state, last.state]).toEqual(['rejected', 'resolved']);
});

test('G2: a dispatch that cannot be written leaves no listener on its signal, and no one waiting', async () => {
  const { disk, store } = fillable();
  const { supervisor, flush } = await started({ store, tasks: { job() {} } });
  const { signal } = new AbortController();
  disk.isFull = true;
  const answer = watch(supervisor.dispatch('job', 1, { signal }));
  const settled = watch(supervisor.getRuns()[0].settled);
  await flush();
  expect(answer.value).toMatchObject({ code: 'STORE_FAILED' });
  expect([getEventListeners(signal, 'abort'), settled.value]).toEqual([
    [],
    { status: 'failed', error: answer.value },
  ]);
});

test('a pause before start() gives a stored hold its newer reason', async () => {
  const { boot, create } = lives();
  const first = await boot();
  await first.supervisor.pause({ reason: 'old', mode: 'abort' }).confirmed();
  await first.crash();
  const { supervisor } = create();
  supervisor.pause({ reason: 'new' });
  await supervisor.start();
  expect(supervisor.status().holds).toMatchObject([{ reason: 'new', mode: 'abort' }]);
});

test('a recovered outcome stays withheld while a delegate asks for a pause', async () => {
  const { boot, create } = lives();
  const go = latch();
  const tasks = { job: () => go.promise };
  const first = await boot({ tasks });
  const { id } = await first.begin('job');
  first.supervisor.control('pause', () => true);
  go.open();
  await first.flush();
  await first.flush();
  await first.crash();
  const { supervisor, flush } = create({ tasks });
  supervisor.control('pause', () => true);
  await supervisor.start();
  await flush();
  expect(supervisor.getRun(id).status().state).toBe('withheld');
});

test('G9: an outcome whose commit a hold waits for is delivered before the body begins', async () => {
  const go = latch();
  const { supervisor, begin } = await lives().boot({ tasks: { job: () => go.promise } });
  const run = await begin('job');
  const order = [];
  supervisor.on('run.settled', () => order.push('settled'));
  go.open();
  while (run.status().state !== 'settling') await Promise.resolve();
  await supervisor.whilePaused({}, () => order.push('body'));
  expect(order).toEqual(['settled', 'body']);
});

test('G7: an interrupted child does not come back once its replacement has completed', async () => {
  const { boot } = lives();
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const handler = (_, ctx) => ctx.run('child').then(() => ctx.sleep(1000));
  const tasks = { parent: { retry: { attempts: 2, baseMs: 1, jitter: 0 }, handler }, child };
  const first = await boot({ tasks });
  await first.begin('parent');
  await first.flush();
  first.supervisor.getRuns()[1].actor.send({ type: 'shutdown' });
  await first.clock.advance(100);
  await first.stop();
  expect(child).toHaveBeenCalledTimes(2);
  await (await boot({ tasks })).flush();
  expect(child).toHaveBeenCalledTimes(2);
});

test('G8: a child that is cancelled under a park hold is not started again after an abort hold', async () => {
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const tasks = { parent: (_, ctx) => ctx.run('child'), child };
  const { supervisor, begin, clock } = await lives().boot({ tasks });
  const run = await begin('parent');
  await clock.advance(1);
  const hold = supervisor.pause();
  await hold.confirmed();
  const [, cancelled] = supervisor.getRuns();
  cancelled.cancel();
  await cancelled.settled;
  await supervisor.whilePaused({ mode: 'abort' }, () => {});
  await hold.release();
  await clock.advance(100);
  expect([child.mock.calls.length, (await run.settled).status]).toEqual([1, 'failed']);
});
