import { expect, test, vi } from 'vitest';
import { draining, rowsOf } from '../jobs/queue.js';
import { latch, started, watch } from '../support/harness.js';
import { lives } from './lives.js';

test('G8: a cancel of an interrupted run that still waits for its child is kept', async () => {
  const { boot } = lives();
  const go = latch();
  const parent = vi.fn((_, ctx) => ctx.run('child'));
  const tasks = { parent, child: () => go.promise };
  const first = await boot({ tasks });
  const run = await first.begin('parent');
  await first.flush();
  first.supervisor.pause();
  await first.flush();
  const stopping = first.supervisor.shutdown();
  await first.flush();
  expect(run.status().state).toBe('settling');
  run.cancel('no longer wanted');
  go.open();
  await stopping;

  const second = await boot({ tasks });
  await second.supervisor.resume();
  await second.supervisor.waitUntilIdle();
  expect([parent.mock.calls.length, (await run.settled).status]).toEqual([1, 'cancelled']);
});

test('G7: a withheld run settles when shutdown gives up on a body and on the store', async () => {
  const write = vi.fn(async () => {});
  const open = async () => ({ holds: [], runs: [], values: new Map() });
  const store = { open, write, close: async () => {}, encode: (value) => value };
  const go = latch();
  const { supervisor, begin, clock, errors } = await started({ store, tasks: { job: () => go.promise } });
  const settled = watch((await begin('job')).settled);
  void supervisor.whilePaused({}, () => latch().promise);
  go.open('done');
  await clock.flush();
  await clock.flush();
  write.mockRejectedValue(new Error('disk full'));
  void supervisor.shutdown();
  await clock.advance(60_000);
  errors.splice(0);
  expect(supervisor.status().state).toBe('stopped');
  expect(settled).toEqual({ state: 'resolved', value: { status: 'completed', value: 'done' } });
});

test('G8: a child that is cancelled under an abort hold is not started again', async () => {
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const { supervisor, begin, clock } = await started({
    tasks: { parent: (_, ctx) => ctx.run('child'), child },
  });
  const run = await begin('parent');
  const hold = supervisor.pause({ mode: 'abort' });
  await hold.confirmed();
  supervisor.getRuns()[1].cancel();
  await hold.release();
  await clock.advance(10);
  expect([child.mock.calls.length, (await run.settled).status]).toEqual([1, 'failed']);
});

test('G6: a failure that a child had withheld is not lost to an abort hold', async () => {
  const go = latch();
  const child = vi.fn(() => go.promise);
  const { supervisor, begin, flush } = await started({
    tasks: { parent: (_, ctx) => ctx.run('child'), child },
  });
  const run = await begin('parent');
  const hold = supervisor.pause();
  go.fail(new Error('declined'));
  await flush();
  await supervisor.pause({ mode: 'abort' }).confirmed();
  await hold.release();
  await run.settled;
  expect(child).toHaveBeenCalledOnce();
});

test('G6: a post-turn job keeps its steps through an abort hold and a wake', async () => {
  const [paid, go] = [vi.fn(), latch()];
  const handle = (_job, ctx) => ctx.step('ask', paid).then(() => ctx.wait(go.promise));
  const { supervisor, jobs, drain } = await draining({ rows: rowsOf(1), handle });
  await drain();
  jobs.wake();
  await supervisor.whilePaused({ mode: 'abort' }, go.open);
  await jobs.waitUntilIdle();
  expect([paid.mock.calls.length, jobs.cursor]).toEqual([1, 1]);
});

test('G7: a child that its actor interrupted does not come back beside the one that replaced it', async () => {
  const { boot } = lives();
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const tasks = {
    parent: { retry: { attempts: 2, baseMs: 1, jitter: 0 }, handler: (_, ctx) => ctx.run('child') },
    child,
  };
  const first = await boot({ tasks });
  await first.begin('parent');
  await first.flush();
  first.supervisor.getRuns()[1].actor.send({ type: 'shutdown' });
  await first.clock.advance(2);
  await first.flush();
  await first.stop();
  const second = await boot({ tasks });
  expect(second.supervisor.getRuns().map((run) => run.status().task)).toEqual(['parent', 'child']);
});

test('a key goes on joining the newer of two recovered runs that share it', async () => {
  const { boot } = lives();
  const tasks = { job: (ms, ctx) => ctx.sleep(ms) };
  const first = await boot({ tasks });
  (await first.begin('job', 10, { key: 'k' })).actor.send({ type: 'shutdown' });
  await first.clock.advance(1);
  const newer = await first.begin('job', 1000, { key: 'k' });
  await first.crash();
  const second = await boot({ tasks });
  await second.clock.advance(100);
  expect((await second.begin('job', 0, { key: 'k' })).id).toBe(newer.id);
});
