import { describe, expect, test, vi } from 'vitest';
import { latch, started, untilAborted, watch } from '../support/harness.js';

describe('G7: once', () => {
  test('with a limit of 1, five pauses never make two execute', async () => {
    let executing = 0;
    let most = 0;
    const go = latch();
    const job = async () => {
      most = Math.max(most, ++executing);
      await go.promise;
      executing--;
    };
    const { supervisor, begin, flush } = await started({ concurrency: 1, tasks: { job } });
    for (const input of [1, 2, 3]) await begin('job', input);
    for (let round = 0; round < 5; round++) {
      await supervisor.pause().release();
      await flush();
    }
    go.open();
    await supervisor.waitUntilIdle();
    expect([most, supervisor.status().runs.completed]).toEqual([1, 3]);
  });

  test('after an abort that came and went, the next attempt waits for the old one and spends nothing', async () => {
    const unwinding = latch();
    const job = vi.fn((_, ctx) => unwinding.promise.then(() => ctx.attempt));
    const { supervisor, begin, flush } = await started({ tasks: { job } });
    const run = await begin('job');
    await supervisor.pause({ mode: 'abort' }).release();
    await flush();
    expect(job).toHaveBeenCalledOnce();
    unwinding.open();
    expect(await run.settled).toEqual({ status: 'completed', value: 1 });
    expect(job).toHaveBeenCalledTimes(2);
  });

  test("a handler's end fires its open steps' signals, and the attempt ends when they have unwound", async () => {
    const cleanUp = latch();
    const failure = new Error('a failed');
    let code;
    const job = (_, ctx) =>
      Promise.all([
        ctx.step('b', async ({ signal }) => {
          await untilAborted(signal);
          code = signal.reason.code;
          await cleanUp.promise;
        }),
        ctx.step('a', () => Promise.reject(failure)),
      ]);
    const { begin } = await started({ tasks: { job } });
    const run = await begin('job');
    expect([run.status().state, code]).toEqual(['closing', 'ENDED']);
    cleanUp.open();
    expect(await run.settled).toEqual({ status: 'failed', error: failure });
  });

  test('a context is useless once its handler has ended', async () => {
    const body = vi.fn();
    const contexts = [];
    const { supervisor } = await started({ tasks: { job: (_, ctx) => contexts.push(ctx) } });
    await supervisor.run('job');
    const [kept] = contexts;
    for (const call of [
      kept.step('late', body),
      kept.checkpoint(),
      kept.sleep(1),
      kept.run('job'),
      kept.whilePaused({}, body),
    ]) {
      await expect(call).rejects.toMatchObject({ code: 'ENDED' });
    }
    expect(body).not.toHaveBeenCalled();
  });
});

describe('G8: cancel is an outcome', () => {
  test('a reply that arrives after the cancel cannot start its tool', async () => {
    const reply = latch();
    const tool = vi.fn();
    const job = async (_, ctx) => {
      await reply.promise;
      await ctx.step('tool', tool).catch(() => {});
      return 'swallowed';
    };
    const { begin, flush } = await started({ tasks: { job } });
    const run = await begin('job');
    const settled = watch(run.settled);
    run.cancel('user');
    run.cancel('second');
    await flush();
    expect([settled.state, run.status().state]).toEqual(['pending', 'cancelling']);
    reply.open();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'user' });
    expect(tool).not.toHaveBeenCalled();
  });

  test('a queued run is cancelled without running', async () => {
    const job = vi.fn();
    const { supervisor, begin } = await started({ tasks: { job } });
    const run = await begin('job', 1, { delayMs: 10 });
    run.cancel();
    expect((await run.settled).status).toBe('cancelled');
    await expect(supervisor.run('job', 1, { signal: AbortSignal.abort() })).rejects.toMatchObject({
      code: 'CANCELLED',
    });
    expect(job).not.toHaveBeenCalled();
  });

  test('a signal cancels its runs, and no listener is left on it', async () => {
    const { getEventListeners } = await import('node:events');
    const controller = new AbortController();
    const { signal } = controller;
    const { supervisor, begin, clock } = await started({ tasks: { job: (ms, ctx) => ctx.sleep(ms) } });
    await begin('job', 1, { signal });
    await clock.advance(1);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    const runs = [await begin('job', 50, { signal }), await begin('job', 50, { signal })];
    controller.abort('gone');
    await supervisor.waitUntilIdle();
    for (const run of runs) expect(await run.settled).toEqual({ status: 'cancelled', reason: 'gone' });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});

describe('steps', () => {
  test('keep their id and result across attempts', async () => {
    const ids = [];
    const paid = vi.fn(() => 'receipt');
    const handler = async (_, { step, attempt }) => {
      const receipt = await step('pay', paid);
      await step('send', ({ id }) => {
        ids.push(id);
        if (attempt < 3) throw new Error('later');
      });
      return receipt;
    };
    const { begin, clock } = await started({ tasks: { job: { handler, retry: { attempts: 3 } } } });
    const run = await begin('job');
    await clock.advance(60_000);
    expect((await run.settled).value).toBe('receipt');
    expect([paid.mock.calls.length, ids.length, new Set(ids).size]).toEqual([1, 3, 1]);
    expect(ids[0]).not.toBe(run.id);
  });

  test('a name is used once in a context, and names in different contexts do not collide', async () => {
    const tasks = {
      twice: async (_, ctx) => [await ctx.step('a', () => 1), await ctx.step('a', () => 2)],
      nested: async (_, ctx) => [
        await ctx.step('a', (a) => a.step('b', () => 1)),
        await ctx.step('a/b', () => 2),
      ],
    };
    const { supervisor } = await started({ tasks });
    await expect(supervisor.run('twice')).rejects.toMatchObject({ code: 'DUPLICATE_STEP' });
    expect(await supervisor.run('nested')).toEqual([1, 2]);
  });

  test('progress reaches listeners', async () => {
    const { supervisor, begin } = await started({ tasks: { job: (_, ctx) => ctx.progress(0.5) } });
    const events = [];
    supervisor.on('run.progress', (event) => events.push(event));
    const run = await begin('job');
    expect(events).toEqual([{ runId: run.id, attempt: 1, value: 0.5 }]);
  });
});

describe('children', () => {
  test('a deep chain fits in one slot', async () => {
    const down = (n, ctx) => (n === 0 ? 'bottom' : ctx.run('down', n - 1));
    const { supervisor } = await started({ concurrency: 1, tasks: { down } });
    expect(await supervisor.run('down', 30)).toBe('bottom');
  });

  test('cancelling the parent cancels the child, and the parent settles last', async () => {
    const cleanUp = latch();
    const tasks = {
      parent: (_, ctx) => ctx.run('child'),
      child: (_, ctx) => ctx.sleep(1000).finally(() => cleanUp.promise),
    };
    const { supervisor, begin, flush } = await started({ tasks });
    const order = [];
    supervisor.on('run.settled', ({ task, outcome }) => order.push(`${task} ${outcome.status}`));
    const run = await begin('parent');
    await flush();
    run.cancel();
    await flush();
    expect(order).toEqual([]);
    cleanUp.open();
    await run.settled;
    expect(order).toEqual(['child cancelled', 'parent cancelled']);
  });

  test('a later attempt rejoins its children by their input, in any order', async () => {
    const child = vi.fn(async (name, ctx) => {
      await ctx.sleep(name === 'quick' ? 1 : 500);
      return name;
    });
    const handler = (_, ctx) => {
      const names = ctx.attempt === 1 ? ['quick', 'slow'] : ['slow', 'quick'];
      return Promise.all(names.map((name) => ctx.run('child', name)));
    };
    const parent = { handler, timeoutMs: 400, retry: { attempts: 2, baseMs: 1, jitter: 0 } };
    const { begin, clock } = await started({ tasks: { parent, child } });
    const run = await begin('parent');
    await clock.advance(1000);
    expect(await run.settled).toEqual({ status: 'completed', value: ['slow', 'quick'] });
    expect(child).toHaveBeenCalledTimes(2);
  });

  test("a child's own error reaches its parent", async () => {
    const failure = new RangeError('child');
    const tasks = { parent: (name, ctx) => ctx.run(name), child: () => Promise.reject(failure) };
    const { supervisor } = await started({ tasks });
    await expect(supervisor.run('parent', 'child')).rejects.toBe(failure);
    await expect(supervisor.run('parent', 'nobody')).rejects.toMatchObject({ code: 'UNKNOWN_TASK' });
  });
});

describe('G10: no lost wake-up', () => {
  test('work in every waiting state settles once the holds are gone', async () => {
    const outside = latch();
    const tasks = {
      sleeps: (_, ctx) => ctx.sleep(10),
      waits: (_, ctx) => ctx.wait(outside.promise),
      nests: (_, ctx) => ctx.run('sleeps'),
      retries: {
        retry: { attempts: 2 },
        handler: (_, ctx) => ctx.attempt > 1 || Promise.reject(new Error('once')),
      },
    };
    const { supervisor, begin, clock } = await started({ concurrency: 2, tasks });
    for (const task of Object.keys(tasks).reverse()) await begin(task);
    const holds = [{}, { mode: 'abort', scope: { task: 'sleeps' } }, { mode: 'drain', owner: 'deploy' }].map(
      supervisor.pause,
    );
    outside.open();
    for (const hold of holds) {
      await clock.advance(5000);
      await hold.release();
    }
    await clock.advance(5000);
    await supervisor.waitUntilIdle();
    expect(supervisor.status()).toMatchObject({ active: 0, runs: { completed: 5 } });
  });

  test('waitUntilIdle times out with what it waits for', async () => {
    const { supervisor, clock } = await started();
    const { token } = supervisor.acquire('upload');
    const idle = watch(supervisor.waitUntilIdle({ timeoutMs: 10 }));
    await clock.advance(10);
    expect(idle.value).toMatchObject({ code: 'TIMEOUT', blockers: [{ name: 'upload' }] });
    token.release();
  });
});
