import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { latch } from '../support/harness.js';
import { ON_POSTGRES } from '../support/store-under-test.js';
import { lives, never } from './lives.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];

describe('G15: across restarts', () => {
  test('a wait of an hour ends at the hour, with a crash every 40 minutes', async () => {
    const { boot } = lives();
    const tasks = {
      job: (_, ctx) => ctx.sleepFor('nap', HOUR).then(() => ctx.receive('go', { timeoutMs: HOUR })),
    };
    let life = await boot({ tasks });
    const [{ id }, start] = [await life.begin('job'), life.clock.now()];
    for (let restarts = 0; restarts < 3; restarts++) {
      await life.clock.advance(39 * MINUTE);
      expect(life.supervisor.status()).toMatchObject({ active: 1, runs: { waiting: 1 } });
      await life.crash();
      life = await boot({ tasks }, { downMs: restarts < 2 ? MINUTE : 0 });
    }
    await life.clock.advance(HOUR);
    expect(await life.supervisor.describeRun(id)).toMatchObject({
      state: 'completed',
      settledAt: start + 2 * HOUR,
    });
  });

  test('a suspended run is not called at start, and one that came due while the app was down goes on at once', async () => {
    const { boot } = lives();
    const job = vi.fn((ms, ctx) => ctx.sleepFor('nap', ms));
    const first = await boot({ tasks: { job } });
    for (const ms of [HOUR, HOUR, HOUR, 3 * HOUR]) await first.begin('job', ms);
    await first.stop();
    job.mockClear();
    const { supervisor } = await boot({ tasks: { job } }, { downMs: 2 * HOUR });
    expect(job.mock.calls.map(([ms]) => ms)).toEqual([HOUR, HOUR, HOUR]);
    expect(supervisor.status().runs).toMatchObject({ completed: 3, waiting: 1 });
  });

  test('a message that was accepted under a hold is received once, after a crash', async () => {
    const { boot } = lives();
    const tasks = {
      job: async (_, ctx) => [await ctx.receive('n'), await ctx.receive('n', { timeoutMs: 10 })],
    };
    const first = await boot({ tasks });
    const run = await first.begin('job');
    await first.supervisor.pause().confirmed();
    await run.send({ type: 'n' }, { id: 'm' });
    await first.crash();
    const { supervisor, clock } = await boot({ tasks });
    await supervisor.send(run.id, { type: 'n' }, { id: 'm' });
    await supervisor.resume();
    await clock.advance(10);
    expect((await supervisor.getRun(run.id).settled).value).toEqual([{ type: 'n' }, undefined]);
  });

  test('a message that comes as shutdown ends its run does not take the place of the one before it', async () => {
    const { boot } = lives();
    const slow = latch();
    const job = async (_, ctx) => (await ctx.receive('n')).n;
    const first = await boot({ tasks: { job, slow: () => slow.promise } });
    const run = await first.begin('job');
    await first.begin('slow');
    const before = run.send({ type: 'n', n: 1 });
    const stopping = first.supervisor.shutdown();
    const answers = await Promise.allSettled([before, run.send({ type: 'n', n: 2 })]);
    slow.open();
    await stopping;
    const { supervisor } = await boot({ tasks: { job } });
    expect((await supervisor.describeRun(run.id)).outcome).toEqual({ status: 'completed', value: 1 });
    const late = ON_POSTGRES ? { status: 'fulfilled' } : { reason: { code: 'REFUSED' } };
    expect(answers).toMatchObject([{ status: 'fulfilled' }, late]);
  });

  test('G8: a cancel of an unloaded run is stored at once, and it unwinds when no hold covers it', async () => {
    const { boot } = lives();
    const [unwound, after] = [vi.fn(), vi.fn()];
    const tasks = {
      job: (_, ctx) =>
        ctx
          .sleepFor('nap', HOUR)
          .then(() => ctx.step('after', after))
          .finally(unwound),
    };
    const first = await boot({ tasks });
    const run = await first.begin('job');
    await first.clock.advance(MINUTE);
    await first.supervisor.pause({ mode: 'drain' }).confirmed();
    run.cancel('enough');
    await first.flush();
    expect([first.supervisor.status().state, unwound.mock.calls.length]).toEqual(['paused', 0]);
    await first.crash();
    const { supervisor } = await boot({ tasks }, { downMs: 2 * HOUR });
    await supervisor.resume();
    expect(await supervisor.getRun(run.id).settled).toEqual({ status: 'cancelled', reason: 'enough' });
    expect([unwound.mock.calls.length, after.mock.calls.length]).toEqual([1, 0]);
  });

  test.each(['completed', 'cancelled'])(
    'G8: an unloaded run that is cancelled unwinds at its wait for a child that has just %s',
    async (how) => {
      const { boot } = lives();
      const [busy, heard] = [latch(), []];
      const hear = (ctx) => (end) => heard.push(ctx.signal.aborted || end);
      const tasks = {
        async job(_, ctx) {
          await ctx.run('quick');
          await ctx.run('part').then(hear(ctx), hear(ctx));
        },
        quick() {},
        async part(_, ctx) {
          await ctx.receive('go').finally(() => supervisor.dispatch('busy', 1, { priority: 1 }));
        },
        busy: () => busy.promise,
      };
      const { supervisor, begin, clock, flush } = await boot({ tasks, concurrency: 1 });
      const run = await begin('job');
      await flush();
      const part = supervisor.getRuns().at(-1);
      await clock.advance(MINUTE);
      await (how === 'completed' ? part.send({ type: 'go' }) : part.cancel());
      await part.settled;
      run.cancel();
      busy.open();
      expect([(await run.settled).status, heard]).toEqual(['cancelled', [true]]);
    },
  );

  test('a child that wakes is covered by holds on its ancestors, and then wakes them', async () => {
    const { boot } = lives();
    const tasks = { job: (depth, ctx) => (depth > 0 ? ctx.run('job', depth - 1) : ctx.receive('go')) };
    const first = await boot({ tasks });
    const root = await first.begin('job', 2, { tags: ['root'] });
    await first.flush();
    const leaf = first.supervisor.getRuns()[2];
    await first.supervisor.pause({ scope: { tag: 'root' } }).confirmed();
    await first.crash();
    const { supervisor, flush } = await boot({ tasks });
    await supervisor.send(leaf.id, { type: 'go' });
    await flush();
    expect(supervisor.status().runs.waiting).toBe(3);
    await supervisor.resume('operator', { tag: 'root' });
    expect((await supervisor.getRun(root.id).settled).value).toEqual({ type: 'go' });
  });

  test('waking the last of a chain of children takes a stack that does not grow with the chain', async () => {
    // Under `inspect` every run has an actor from the first.
    vi.stubEnv('INSPECT', 'no');
    const { stackTraceLimit } = Error;
    onTestFinished(() => {
      vi.unstubAllEnvs();
      Error.stackTraceLimit = stackTraceLimit;
    });
    const { boot } = lives();
    const leaf = latch();
    const job = (depth, ctx) => {
      if (depth > 0) return ctx.run('job', depth - 1);
      leaf.open(ctx.id);
      return ctx.receive('go');
    };
    const first = await boot({ tasks: { job } });
    const { id } = await first.begin('job', 100);
    const leafId = await leaf.promise;
    await first.clock.advance(MINUTE);
    await first.stop();
    const { supervisor } = await boot({ tasks: { job } });
    const depths = [];
    Error.stackTraceLimit = 1000;
    supervisor.actor.system.inspect(({ type }) => {
      if (type === '@xstate.actor') depths.push(new Error().stack.split('\n').length);
    });
    await supervisor.send(leafId, { type: 'go' });
    expect((await supervisor.getRun(id).settled).status).toBe('completed');
    expect([depths.length, Math.max(...depths) < 100]).toEqual([101, true]);
  });
});

describe('unloading', () => {
  test("after a minute, lets go of the handler, the input and the caller's values, and runs none of its code", async () => {
    const request = new AsyncLocalStorage();
    const [refs, seen, noticed] = [[], [], vi.fn()];
    const job = async (input, ctx) => {
      refs.push(new WeakRef(ctx), new WeakRef(input));
      seen.push(request.getStore());
      ctx.signal.addEventListener('abort', noticed);
      await ctx.receive('go').finally(noticed);
    };
    const { supervisor, begin, clock } = await lives().boot({ tasks: { job } });
    const started = vi.fn();
    supervisor.on('run.started', started);
    const run = await request.run('ann', () => begin('job', {}));
    await clock.advance(MINUTE);
    globalThis.gc();
    expect(refs.map((ref) => ref.deref())).toEqual([undefined, undefined]);
    expect(noticed).not.toHaveBeenCalled();
    await request.run('bo', () => run.send({ type: 'go' }));
    await run.settled;
    expect(seen).toEqual(['ann', undefined]);
    expect(started).toHaveBeenCalledTimes(1);
  });

  test.for([
    ['a step is open', (ctx) => ctx.step('open', (step) => step.receive('go')), 1],
    ['it has used ctx.sleep', (ctx) => ctx.sleep(1).then(() => ctx.receive('go')), 1],
    ['it has used ctx.wait', (ctx) => ctx.wait('x').then(() => ctx.receive('go')), 1],
    ['it has used ctx.whilePaused', (ctx) => ctx.whilePaused({}, () => {}).then(() => ctx.receive('go')), 1],
    [
      'it has used them only in a finished step',
      (ctx) => ctx.step('nap', () => ctx.sleep(1)).then(() => ctx.receive('go')),
      2,
    ],
  ])('is decided by whether replay is safe: %s', async ([, body, executions]) => {
    const job = vi.fn((_, ctx) => body(ctx));
    const { begin, clock } = await lives().boot({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(HOUR);
    await run.send({ type: 'go' });
    expect((await run.settled).status).toBe('completed');
    expect(job).toHaveBeenCalledTimes(executions);
  });

  test('a message is received once at whichever turn around the unloading it comes', async () => {
    const job = async (_, ctx) => [await ctx.receive('go'), await ctx.receive('go', { timeoutMs: 1 })];
    const { begin, clock } = await lives().boot({ tasks: { job }, unloadAfterMs: 10 });
    for (const order of ['before', 'after']) {
      for (let hops = 0; hops < 6; hops++) {
        const sent = latch();
        const send = async () => {
          for (let hop = 0; hop < hops; hop++) await undefined;
          sent.open(run.send({ type: 'go' }));
        };
        if (order === 'before') clock.setTimeout(send, 10);
        const run = await begin('job');
        if (order === 'after') clock.setTimeout(send, 10);
        await clock.advance(20);
        await sent.promise;
        expect((await run.settled).value).toEqual([{ type: 'go' }, undefined]);
      }
    }
  });

  test('a message that no wait takes is stored, and does not call the handler', async () => {
    const job = vi.fn(async (_, ctx) => [await ctx.receive('go'), await ctx.receive('later')].length);
    const { begin, clock } = await lives().boot({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(MINUTE);
    await run.send({ type: 'later' });
    await clock.advance(HOUR);
    expect([job.mock.calls.length, clock.pendingTimers]).toEqual([1, 0]);
    await run.send({ type: 'go' });
    expect((await run.settled).value).toBe(2);
  });

  test('a message is received when the unloading comes between its storing and its receive', async () => {
    const { begin, clock, flush } = await lives().boot({ tasks: { job: (_, ctx) => ctx.receive('go') } });
    const timers = vi.spyOn(clock, 'setTimeout');
    const run = await begin('job');
    const [unload] = timers.mock.calls.find(([, ms]) => ms === MINUTE);
    await run.send({ type: 'go' });
    unload();
    await flush();
    expect(run.status().state).toBe('completed');
  });

  test.for(
    ['park', 'abort'].flatMap((mode) => [
      [mode, 'at once'],
      [mode, 'later'],
    ]),
  )(
    'G8: a run that a %s hold meets as it wakes is still waiting, and unwinds at its wait when cancelled %s',
    async ([mode, when]) => {
      const unwound = vi.fn();
      const job = (_, ctx) => ctx.sleepFor('nap', HOUR).finally(unwound);
      const { supervisor, begin, clock, flush } = await lives().boot({ tasks: { job } });
      const run = await begin('job');
      await clock.advance(MINUTE);
      const watching = run.actor.subscribe((snapshot) => {
        if (!snapshot.matches('active')) return;
        watching.unsubscribe();
        supervisor.pause({ mode });
        if (when === 'at once') run.cancel();
      });
      await clock.advance(HOUR);
      expect(run.status().state).toBe('waiting');
      run.cancel();
      await supervisor.resume();
      await flush();
      expect([run.status().state, unwound.mock.calls.length]).toEqual(['cancelled', 1]);
    },
  );

  test('a run with many waits writes them to be unloaded, and not each time that one ends', async () => {
    const numbers = Array.from({ length: 100 }, (_, n) => n);
    const job = vi.fn((_, ctx) =>
      Promise.all(numbers.map(async (n) => (await ctx.receive('n', { match: { n } })).n)),
    );
    const { begin, clock, commits, flush } = await lives().boot({ tasks: { job } });
    const run = await begin('job');
    for (const n of numbers.slice(50)) await run.send({ type: 'n', n }).then(flush);
    await clock.advance(MINUTE);
    expect(commits.flat().filter((type) => type === 'run.suspend')).toHaveLength(1);
    await Promise.all(numbers.slice(0, 50).map((n) => run.send({ type: 'n', n })));
    expect([(await run.settled).value, job.mock.calls.length]).toEqual([numbers, 2]);
  });
});

describe('a deploy', () => {
  const v1 = (waits, ctx) => (waits ? ctx.receive('go').then(() => 'one') : ctx.wait(never()));
  const v2 = () => 'two';

  async function deployed() {
    const { boot } = lives();
    const first = await boot({ tasks: { job: v1, parent: (_, ctx) => ctx.run('job', true) } });
    const ids = [
      (await first.begin('job', true)).id,
      (await first.begin('job', false)).id,
      (await first.begin('parent')).id,
    ];
    await first.stop();
    return { boot, ids };
  }

  test('leaves each run with the version that accepted it, and so its retry by hand', async () => {
    const { boot, ids } = await deployed();
    const { supervisor } = await boot({
      tasks: { job: { version: 2, handler: v2, previous: { 1: v1 } }, parent() {} },
    });
    expect(await supervisor.run('job')).toBe('two');
    supervisor.getRun(ids[0]).cancel();
    await supervisor.getRun(ids[0]).settled;
    const { run } = await supervisor.retry(ids[0]);
    await supervisor.send(ids[0], { type: 'go' });
    expect((await run.settled).value).toBe('one');
  });

  test('that drops a version keeps its runs untouched and says so, suspended or not', async () => {
    const { boot, ids } = await deployed();
    const parent = vi.fn((_, ctx) => ctx.run('job', true));
    const second = await boot({ tasks: { job: { version: 2, handler: v2 }, parent } });
    expect(second.errors.splice(0)).toMatchObject([
      {
        error: {
          code: 'UNKNOWN_VERSION',
          details: { task: 'job', version: 1, count: 3, runIds: expect.arrayContaining(ids.slice(0, 2)) },
        },
      },
    ]);
    await second.supervisor.send(ids[0], { type: 'go' });
    await second.clock.advance(HOUR);
    expect(parent).not.toHaveBeenCalled();
    expect((await second.supervisor.listRuns()).runs).toHaveLength(4);
    await second.stop();
    const third = await boot({ tasks: { job: { version: 2, handler: v2, previous: { 1: v1 } }, parent } });
    expect(await third.supervisor.getRun(ids[0]).settled).toEqual({ status: 'completed', value: 'one' });
  });

  test.for([
    { version: 0 },
    { version: 2, previous: { 2: v1 } },
    { version: 2, previous: { old: v1 } },
    { version: 2, previous: { 1: 'v1' } },
  ])('refuses %o', (options) => {
    expect(() => lives().create({ tasks: { job: { handler: v2, ...options } } })).toThrow(
      /tasks\.job\.(version|previous)/,
    );
  });

  test("that drops a child's task does not keep its parent from waking", async () => {
    const { boot } = lives();
    const first = await boot({
      tasks: { parent: (_, ctx) => ctx.run('kid'), kid: (_, ctx) => ctx.wait(never()) },
    });
    const { id } = await first.begin('parent');
    await first.stop();
    const { supervisor, clock, errors } = await boot({
      tasks: { parent: (_, ctx) => ctx.sleepFor('nap', HOUR) },
    });
    expect(errors.splice(0)).toMatchObject([{ error: { code: 'UNKNOWN_TASK' } }]);
    await clock.advance(HOUR);
    expect(supervisor.getRun(id).status().state).toBe('completed');
  });
});

test.for([0, 1])(
  'G7: an inspector cancels a child as its family returns, with %d more unloaded',
  async (others) => {
    const { boot } = lives();
    const ids = [];
    const tasks = {
      other: (_, ctx) => ctx.receive('never'),
      parent: (_, ctx) => ctx.run('child').catch((error) => error.code),
      child: (_, ctx) => {
        ids.push(ctx.id);
        return ctx.sleepFor('nap', HOUR);
      },
    };
    const armed = [];
    const inspect = () => armed.pop()?.();
    const { supervisor, begin, clock } = await boot({ tasks, inspect, unloadAfterMs: MINUTE });
    const settled = [];
    supervisor.on('run.settled', ({ outcome }) => settled.push(outcome));
    if (others > 0) await begin('other');
    await begin('parent');
    await clock.advance(2 * MINUTE);
    armed.push(() => supervisor.getRun(ids[0]).cancel());
    await clock.advance(2 * HOUR);
    expect(settled).toMatchObject([{ status: 'cancelled' }, { status: 'completed', value: 'CANCELLED' }]);
    expect(supervisor.status().active).toBe(others);
  },
);

test('G9: a run that is cancelled during a long whilePaused body stays to unwind after it', async () => {
  const unwound = vi.fn();
  const tasks = { job: (_, ctx) => ctx.receive('never').finally(unwound) };
  const { supervisor, begin, clock } = await lives().boot({ tasks, unloadAfterMs: MINUTE });
  const run = await begin('job');
  const end = latch();
  void supervisor.whilePaused({}, () => end.promise);
  await clock.flush();
  run.cancel();
  await clock.advance(2 * MINUTE);
  expect(unwound).not.toHaveBeenCalled();
  end.open();
  await clock.advance(0);
  expect(run.status().state).toBe('cancelled');
  expect(unwound).toHaveBeenCalledOnce();
});

test('G8: a cancel during a whilePaused body is final, though the run then has its many waits written', async () => {
  const { boot } = lives();
  const naps = Array.from({ length: 40 }, (_, n) => `nap ${n}`);
  const job = vi.fn((_, ctx) => Promise.all(naps.map((name) => ctx.sleepFor(name, HOUR))));
  const first = await boot({ tasks: { job } });
  const run = await first.begin('job');
  first.supervisor.whilePaused({}, never).catch(() => {});
  await first.flush();
  run.cancel();
  await first.clock.advance(MINUTE);
  await first.crash();
  const { supervisor } = await boot({ tasks: { job } }, { downMs: HOUR });
  expect([(await supervisor.describeRun(run.id)).state, job.mock.calls.length]).toEqual(['cancelled', 1]);
});

test('G8: a cancel during a whilePaused body reaches suspended descendants, though the process dies in it', async () => {
  const { boot } = lives();
  const unwound = vi.fn();
  const job = (depth, ctx) => (depth > 0 ? ctx.run('job', depth - 1) : ctx.receive('go')).finally(unwound);
  const first = await boot({ tasks: { job } });
  const run = await first.begin('job', 2);
  first.supervisor.whilePaused({}, never).catch(() => {});
  await first.flush();
  run.cancel();
  await first.flush();
  expect(unwound).not.toHaveBeenCalled();
  await first.crash();
  const { supervisor } = await boot({ tasks: { job } });
  const { runs } = await supervisor.listRuns();
  expect(runs.map(({ state }) => state)).toEqual(['cancelled', 'cancelled', 'cancelled']);
});
