import { describe, expect, test, vi } from 'vitest';
import { created, latch, started, untilAborted, watch } from '../support/harness.js';

async function startedWorker(definition, more = {}) {
  const system = await started({ workers: { w: definition, ...more } });
  return { ...system, worker: system.supervisor.worker('w') };
}

describe('cycles', () => {
  test('an interval worker begins at start and rests between cycles', async () => {
    const work = vi.fn((ctx) => ctx.sleep(30));
    const { clock, worker } = await startedWorker({ intervalMs: 100, work });
    await clock.advance(129);
    expect([work.mock.calls.length, worker.status()]).toEqual([
      1,
      { state: 'resting', cyclesCompleted: 1, cyclesFailed: 0 },
    ]);
    await clock.advance(1);
    expect(work).toHaveBeenCalledTimes(2);
  });

  test.for(['a cycle', 'a hold', 'a cancel'])(
    'wakes during %s give one more cycle, with the latest payload',
    async (during) => {
      const payloads = [];
      const first = latch();
      const { supervisor, worker, flush } = await startedWorker({
        work: (ctx) => {
          payloads.push(ctx.payload);
          return first.promise;
        },
      });
      worker.wake('first');
      await flush();
      if (during === 'a hold') supervisor.pause();
      if (during === 'a cancel') worker.cancel();
      for (const payload of ['a', 'b', 'latest']) worker.wake(payload);
      first.open();
      await flush();
      await supervisor.resume();
      await worker.waitUntilIdle();
      expect(payloads).toEqual(['first', 'latest']);
    },
  );

  test('a cycle that an abort hold cut short runs again after its finished steps', async () => {
    const fetched = vi.fn();
    const payloads = [];
    const work = async (ctx) => {
      payloads.push(ctx.payload);
      await ctx.step('fetch', fetched);
      await ctx.sleep(10);
    };
    const { supervisor, worker, clock } = await startedWorker({ work });
    worker.wake('p');
    await clock.flush();
    await supervisor.pause({ mode: 'abort' }).confirmed();
    await supervisor.resume();
    await clock.advance(10);
    expect([payloads, fetched.mock.calls.length, worker.status().cyclesCompleted]).toEqual([
      ['p', 'p'],
      1,
      1,
    ]);
  });

  test('a worker in mid-batch is unconfirmed until its next safe point', async () => {
    const item = latch();
    const after = vi.fn();
    const work = async (ctx) => {
      ctx.progress({ done: 1 });
      await item.promise;
      await ctx.checkpoint();
      after();
    };
    const { worker, flush } = await startedWorker({ intervalMs: 1000, work });
    const confirmed = watch(worker.pause().confirmed());
    await flush();
    expect([confirmed.state, worker.status()]).toMatchObject([
      'pending',
      { state: 'pausing', progress: { done: 1 } },
    ]);
    item.open();
    await flush();
    expect([confirmed.state, worker.status().state, after.mock.calls]).toEqual(['resolved', 'paused', []]);
  });

  test("a hold on a worker covers the worker's children", async () => {
    const { supervisor, clock } = await started({
      tasks: { child: (_, ctx) => ctx.sleep(10) },
      workers: { w: { intervalMs: 1000, work: (ctx) => ctx.run('child') } },
    });
    await supervisor.worker('w').pause().confirmed();
    await clock.advance(100);
    expect(supervisor.status().runs.paused).toBe(1);
  });
});

describe('failures', () => {
  test('a worker that throws for ever ends as failed, blocks nothing, and start revives it', async () => {
    const work = vi.fn(() => Promise.reject(new Error('broken')));
    const healthy = vi.fn();
    const { supervisor, worker, clock, errors } = await startedWorker(
      { intervalMs: 10, restart: { max: 3, windowMs: 500 }, work },
      { other: { intervalMs: 1000, work: healthy } },
    );
    await clock.advance(5000);
    expect(worker.status()).toMatchObject({ state: 'failed', cyclesFailed: 4, lastError: 'broken' });
    expect(errors.splice(0)).toMatchObject(Array(4).fill({ source: 'worker', name: 'w' }));
    expect(healthy).toHaveBeenCalledTimes(6);
    await supervisor.whilePaused({}, () => {});
    work.mockImplementation(() => {});
    worker.start();
    await clock.flush();
    expect(worker.status()).toMatchObject({ state: 'resting', cyclesCompleted: 1 });
  });

  test('a worker that restarts, or is started, during a hold inherits it', async () => {
    const work = vi.fn().mockRejectedValueOnce(new Error('once'));
    const { supervisor, worker, clock, errors } = await startedWorker({ intervalMs: 10, work });
    supervisor.pause();
    await clock.advance(60_000);
    await worker.stop();
    worker.start();
    await clock.advance(100);
    expect([work.mock.calls.length, worker.status().state, errors.splice(0).length]).toEqual([
      1,
      'paused',
      1,
    ]);
  });
});

describe('switching', () => {
  test('stop resolves when the cycle has unwound, and a start meanwhile does not overlap it', async () => {
    const unwinding = latch();
    const work = vi.fn((ctx) => untilAborted(ctx.signal).then(() => unwinding.promise));
    const { worker, flush } = await startedWorker({ intervalMs: 10, work });
    const stopped = watch(worker.stop());
    worker.start();
    await flush();
    expect([stopped.state, work.mock.calls.length]).toEqual(['pending', 1]);
    unwinding.open();
    await flush();
    expect([stopped.state, work.mock.calls.length]).toEqual(['resolved', 2]);
  });

  test('a disabled worker ignores start and keeps a wake until it is enabled', async () => {
    const work = vi.fn();
    const { worker, clock } = await startedWorker({ work });
    await worker.disable();
    worker.start();
    worker.wake();
    await clock.advance(100);
    expect([work.mock.calls, worker.status().state]).toEqual([[], 'disabled']);
    await worker.enable();
    await worker.waitUntilIdle();
    expect(work).toHaveBeenCalledOnce();
  });

  test('a stop before start stands, and a wake before start is kept', async () => {
    const [off, woken] = [vi.fn(), vi.fn()];
    const { supervisor, clock } = created({
      workers: { off: { intervalMs: 1, work: off }, woken: { work: woken } },
    });
    await supervisor.worker('off').stop();
    supervisor.worker('woken').wake();
    await supervisor.start();
    await clock.advance(10);
    expect([off.mock.calls.length, woken.mock.calls.length]).toEqual([0, 1]);
  });

  test('waitUntilIdle times out on a held wake', async () => {
    const { worker, clock } = await startedWorker({ work() {} });
    worker.pause();
    worker.wake();
    const idle = watch(worker.waitUntilIdle({ timeoutMs: 5 }));
    await clock.advance(5);
    expect(idle.value.code).toBe('TIMEOUT');
  });

  test("a worker's actor takes pause, resume, cancel and shutdown", async () => {
    const { worker, flush } = await startedWorker({ intervalMs: 1000, work: (ctx) => ctx.sleep(1000) });
    const states = [];
    for (const type of ['pause', 'resume', 'cancel', 'shutdown']) {
      worker.actor.send({ type });
      await flush();
      states.push(worker.status().state);
    }
    expect(states).toEqual(['paused', 'running', 'resting', 'terminated']);
  });
});

test.each([
  { wakes: 0, cycles: 1 },
  { wakes: 1, cycles: 2 },
])(
  'G8: cancel ends a cycle that an abort hold cut short, and spares $wakes later wakes',
  async ({ wakes, cycles }) => {
    const child = vi.fn((_, ctx) => ctx.sleep(10));
    const work = vi.fn((ctx) => ctx.run('child'));
    const { supervisor, clock } = await started({ tasks: { child }, workers: { sync: { work } } });
    const worker = supervisor.worker('sync');
    worker.wake();
    await clock.advance(1);
    const hold = supervisor.pause({ mode: 'abort' });
    await hold.confirmed();
    if (wakes) worker.wake();
    worker.cancel();
    await hold.release();
    await clock.advance(100);
    expect([work.mock.calls.length, child.mock.calls.length]).toEqual([cycles, cycles]);
  },
);
