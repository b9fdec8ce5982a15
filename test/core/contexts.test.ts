import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter, once } from 'node:events';
import { createSupervisor } from 'holdfast';
import PQueue from 'p-queue';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { latch, started, untilAborted, watch } from '../support/harness.js';

const request = new AsyncLocalStorage();

describe("G14: a run has its caller's context, or none", () => {
  test('through the queue, a pause, a retry, its steps, its children and its abort listeners', async () => {
    const seen = [];
    const look = (name) => void seen.push([name, request.getStore()]);
    const handler = async (name, ctx) => {
      look(name);
      await ctx.sleep(10);
      await ctx.step(`step ${ctx.attempt}`, () => look(name));
      await ctx.run('kid', name);
      if (ctx.attempt === 1) throw new Error('again');
      ctx.signal.addEventListener('abort', () => look(name));
      await ctx.wait(latch().promise);
    };
    const { supervisor, clock } = await started({
      concurrency: 1,
      tasks: { kid: look, job: { handler, retry: { attempts: 2, baseMs: 1 } } },
    });
    const answers = await Promise.all(
      ['ann', 'bo', 'cy'].map((name) => request.run(name, () => supervisor.dispatch('job', name))),
    );
    const hold = supervisor.pause();
    await clock.advance(100);
    await request.run('operator', () => hold.release());
    await request.run('clock', () => clock.advance(1000));
    for (const { run } of answers) request.run('operator', () => run.cancel());
    expect(seen).toHaveLength(18);
    expect(seen.filter(([name, value]) => name !== value)).toEqual([]);
  });

  test('when its dispatch is an event that waits for the transition of another', async () => {
    const seen = {};
    const job = (name) => void Object.assign(seen, { [name]: request.getStore() });
    const { supervisor, flush } = await started({ tasks: { job } });
    const { unsubscribe } = supervisor.actor.subscribe(() => {
      unsubscribe();
      request.run('bo', () => supervisor.actor.send({ type: 'dispatch', task: 'job', input: 'bo' }));
    });
    await request.run('ann', () => supervisor.dispatch('job', 'ann'));
    await flush();
    expect(seen).toEqual({ ann: 'ann', bo: 'bo' });
  });

  test("in an abort listener, when it is cancelled on another's behalf before its first await", async () => {
    let seen: unknown;
    const job = (_, ctx) => {
      ctx.signal.addEventListener('abort', () => {
        seen = request.getStore();
      });
      request.run('bo', () => supervisor.getRun(ctx.id).cancel());
    };
    const { supervisor, flush } = await started({ tasks: { job } });
    await request.run('ann', () => supervisor.dispatch('job'));
    await flush();
    expect(seen).toBe('ann');
  });

  test("a step that parks at its entry sees its caller's values, and not the releaser's", async () => {
    const go = latch();
    const job = async (_, ctx) => {
      await go.promise;
      return request.run('inner', () => ctx.step('look', () => request.getStore()));
    };
    const { supervisor, begin, flush } = await started({ tasks: { job } });
    const run = await begin('job');
    const hold = supervisor.pause();
    go.open();
    await flush();
    await request.run('operator', () => hold.release());
    expect((await run.settled).value).toBe('inner');
  });

  test("a worker's cycle sees no request's values, not even what another cycle entered", async () => {
    const seen = [];
    const work = () => {
      seen.push(request.getStore());
      request.enterWith('cycle');
    };
    const { supervisor, flush } = await request.run('boot', () =>
      started({ workers: { one: { work }, two: { work } } }),
    );
    for (const name of ['one', 'two']) request.run('ann', () => supervisor.worker(name).wake());
    await flush();
    expect(seen).toEqual([undefined, undefined]);
  });

  test.for([{ when: new Date() }, { n: 1n }, { call() {} }, { n: Number.NaN }])(
    'meta that is not JSON is refused: %o',
    async (meta) => {
      const { supervisor } = await started({ tasks: { job() {} } });
      await expect(supervisor.dispatch('job', 1, { meta })).rejects.toMatchObject({
        code: 'INVALID_OPTION',
        path: 'dispatch.meta',
      });
    },
  );

  test('meta is a frozen copy, of limited size', async () => {
    const { supervisor } = await started({
      tasks: { job: (_, ctx) => [ctx.meta, Object.isFrozen(ctx.meta.user)] },
    });
    const meta = { user: { id: 1 } };
    const output = supervisor.run('job', 1, { meta });
    meta.user.id = 2;
    expect(await output).toEqual([{ user: { id: 1 } }, true]);
    await expect(supervisor.run('job', 1, { meta: { text: 'x'.repeat(20_000) } })).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
  });

  test('a run that a step dispatched does not keep that step in the heap', async () => {
    const [signals, reached, last] = [[], latch(), latch()];
    const job = async (left, ctx) => {
      if (left === 0) return ctx.step('last', () => reached.open()).then(() => last.promise);
      signals.push(new WeakRef(ctx.signal));
      await ctx.step('next', async () => void (await supervisor.dispatch('job', left - 1)));
    };
    const { supervisor, begin, flush } = await started({ tasks: { job }, keepSettled: 0 });
    await begin('job', 10);
    await reached.promise;
    await flush();
    globalThis.gc();
    expect(signals.slice(1).map((ref) => ref.deref())).toEqual(Array(9).fill(undefined));
    last.open();
  });
});

describe('a call on an outer context from inside a step', () => {
  test("gives up the run's slot, as the step's own would", async () => {
    const job = (n, ctx) => ctx.step('x', () => ctx.run('leaf', n));
    const { supervisor } = await started({ concurrency: 4, tasks: { job, leaf: (n) => n } });
    expect(await Promise.all([0, 1, 2, 3].map((n) => supervisor.run('job', n)))).toEqual([0, 1, 2, 3]);
  });

  test('G3: parks that step, and no other', async () => {
    const [go, busy] = [latch(), latch()];
    const job = (_, ctx) =>
      Promise.all([
        ctx.step('parks', () => go.promise.then(() => ctx.checkpoint())),
        ctx.step('busy', () => busy.promise),
      ]);
    const { supervisor, begin, flush } = await started({ tasks: { job } });
    await begin('job');
    const confirmed = watch(supervisor.pause().confirmed());
    go.open();
    await flush();
    expect(supervisor.status().blockers).toMatchObject([{ step: 'busy' }]);
    busy.open();
    await flush();
    expect(confirmed.state).toBe('resolved');
  });

  test("keeps the outer's name and lifetime", async () => {
    const end = latch();
    const job = async (_, ctx) => {
      let later;
      await ctx.step('starts', () => {
        later = ctx.step('later', (step) => end.promise.then(() => [step.id, step.signal.aborted]));
      });
      return later;
    };
    const { begin } = await started({ tasks: { job } });
    const run = await begin('job');
    end.open();
    expect((await run.settled).value).toEqual([`${run.id}/later`, false]);
  });

  test("G13: does not take a finished step's child for its own on replay", async () => {
    let made = 0;
    const handler = async (_, ctx) => {
      const first = await ctx.step('first', () => ctx.run('kid'));
      if (ctx.attempt === 1) throw new Error('again');
      return [first, await ctx.step('second', () => ctx.run('kid'))];
    };
    const { begin, clock } = await started({
      tasks: { kid: () => ++made, job: { handler, retry: { attempts: 2, baseMs: 0 } } },
    });
    const run = await begin('job');
    await clock.advance(0);
    expect((await run.settled).value).toEqual([1, 2]);
  });

  test.for([
    ['is still pending', 15],
    ['ended between two tries', 5],
  ])("is done once, if it %s when the step's next try makes it again", async ([, ms]) => {
    const work = vi.fn((ctx) => ctx.sleep(ms).then(() => 'done'));
    const flaky = ({ attempt }) => (attempt < 3 ? Promise.reject(new Error('again')) : 'well');
    const all = (ctx) =>
      Promise.all([
        ctx.step('flaky', flaky),
        ctx.step('slow', work),
        ctx.run('kid'),
        ctx.receive('go'),
        ctx.sleepFor('nap', ms),
      ]);
    const job = (_, ctx) =>
      ctx.step('all', () => all(ctx), { retry: { attempts: 3, baseMs: 10, jitter: 0 } });
    const { begin, clock } = await started({ tasks: { job, kid: (_, ctx) => work(ctx) } });
    const run = await begin('job');
    await clock.advance(ms);
    await run.send({ type: 'go' });
    await clock.advance(100);
    expect((await run.settled).value).toEqual(['well', 'done', 'done', { type: 'go' }, undefined]);
    expect(work).toHaveBeenCalledTimes(2);
  });

  test.for([
    ['between two tries', 5],
    ['during the next', 15],
  ])('runs again with the calls inside it, if it outlived a try and failed %s', async ([, ms]) => {
    const flaky = ({ attempt }) => (attempt < 2 ? Promise.reject(new Error('again')) : 'well');
    const save = vi.fn().mockRejectedValueOnce(new Error('once')).mockResolvedValue('saved');
    const slow = (ctx) => ctx.step('slow', (step) => step.sleep(ms).then(() => ctx.step('save', save)));
    const job = (_, ctx) =>
      ctx.step('all', () => Promise.all([ctx.step('flaky', flaky), slow(ctx)]), {
        retry: { attempts: 3, baseMs: 10, jitter: 0 },
      });
    const { begin, clock } = await started({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(200);
    expect(await run.settled).toEqual({ status: 'completed', value: ['well', 'saved'] });
    expect(save).toHaveBeenCalledTimes(2);
  });

  test.for([
    ['itself', (step, work) => work(step)],
    ['in a step of its own', (step, work) => step.step('inner', work)],
  ])("G3: parks for the step's tag once the next try has joined it, if it works %s", async ([, within]) => {
    const write = vi.fn();
    const flaky = ({ attempt }) => (attempt < 2 ? Promise.reject(new Error('again')) : 'well');
    const slow = (step) => within(step, (own) => own.sleep(50).then(write));
    const job = (_, ctx) =>
      ctx.step('all', () => Promise.all([ctx.step('flaky', flaky), ctx.step('slow', slow)]), {
        tags: ['db'],
        retry: { attempts: 2, baseMs: 10, jitter: 0 },
      });
    const { supervisor, begin, clock } = await started({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(15);
    const hold = supervisor.pause({ scope: { tag: 'db' } });
    await hold.confirmed();
    await clock.advance(100);
    expect(write).not.toHaveBeenCalled();
    await hold.release();
    expect((await run.settled).status).toBe('completed');
    expect(write).toHaveBeenCalledTimes(1);
  });

  test("G13: does not take a finished step's whilePaused result for a later call's on replay", async () => {
    const go = latch();
    const job = async (_, ctx) => {
      const first = await ctx.step('first', () => ctx.whilePaused({}, () => 1));
      await ctx.wait(go.promise);
      return [first, await ctx.whilePaused({}, () => 2)];
    };
    const { supervisor, begin } = await started({ tasks: { job } });
    const run = await begin('job');
    await supervisor.whilePaused({ mode: 'abort' }, () => {});
    go.open();
    expect((await run.settled).value).toEqual([1, 2]);
  });

  test('runs a whilePaused body again for each try of the step', async () => {
    const body = vi.fn().mockReturnValueOnce(false).mockReturnValue(true);
    const check = async (ctx) => (await ctx.whilePaused({}, body)) || Promise.reject(new Error('again'));
    const job = (_, ctx) => ctx.step('check', () => check(ctx), { retry: { attempts: 2, baseMs: 1 } });
    const { begin, clock } = await started({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(10);
    expect(await run.settled).toEqual({ status: 'completed', value: true });
  });

  test('G17: takes a place of its own once it has outlived the step whose place it used', async () => {
    const [end, tags] = [latch(), ['db']];
    const query = vi.fn(() => end.promise);
    const fail = (step) => step.sleep(5).then(() => Promise.reject(new Error('no')));
    const all = (ctx) => Promise.all([ctx.step('query', query, { tags }), ctx.step('fail', fail)]);
    const job = (_, ctx) => ctx.step('all', () => all(ctx), { tags }).catch(() => ctx.sleep(1000));
    const { begin, clock } = await started({ limits: { db: { concurrency: 1 } }, tasks: { job } });
    await begin('job');
    await begin('job');
    await clock.advance(100);
    expect(query).toHaveBeenCalledTimes(1);
    end.open();
    await clock.advance(100);
    expect(query).toHaveBeenCalledTimes(2);
  });

  test.for([
    ['no tags', []],
    ['tags of its own', ['api']],
  ])("G3: parks for the step's tag in a try that began before it was joined, with %s", async ([, tags]) => {
    const write = vi.fn();
    const again = () => Promise.reject(new Error('again'));
    const slow = (step) => (step.attempt < 2 ? again() : step.sleep(50).then(write));
    const retry = (baseMs) => ({ attempts: 2, baseMs, jitter: 0 });
    const all = (ctx, { attempt }) =>
      Promise.all([ctx.step('slow', slow, { tags, retry: retry(5) }), attempt < 2 && again()]);
    const job = (_, ctx) => ctx.step('all', (step) => all(ctx, step), { tags: ['db'], retry: retry(10) });
    const { supervisor, begin, clock } = await started({ tasks: { job } });
    const run = await begin('job');
    await clock.advance(15);
    const hold = supervisor.pause({ scope: { tag: 'db' } });
    await hold.confirmed();
    await clock.advance(100);
    expect(write).not.toHaveBeenCalled();
    await hold.release();
    expect((await run.settled).status).toBe('completed');
    expect(write).toHaveBeenCalledTimes(1);
  });

  describe('G17: beside a step around it that has given back their place', () => {
    const tags = ['db'];
    const limits = { db: { concurrency: 1 } };
    const fail = (step) => step.sleep(5).then(() => Promise.reject(new Error('no')));
    const resting = (ctx, query, options?) => {
      const all = () => Promise.all([ctx.step('query', query, { tags, ...options }), ctx.step('fail', fail)]);
      return ctx.step('tx', (tx) => ctx.step('all', all).catch(() => tx.sleepFor('nap', 1000)), { tags });
    };
    const unwinding = (ctx, query) => {
      const tx = () => ctx.sleepFor('nap', 50).then(() => ctx.step('query', query, { tags }));
      const all = (step) => Promise.all([step.step('tx', tx, { tags }), step.step('fail', fail)]);
      return ctx.step('all', all).catch(() => {});
    };

    test.for(Object.entries({ resting, unwinding }))('has a place of its own: %s', async ([, job]) => {
      const end = latch();
      const query = vi.fn(() => end.promise);
      const { begin, clock } = await started({ limits, tasks: { job: (_, ctx) => job(ctx, query) } });
      const runs = [await begin('job'), await begin('job')];
      await clock.advance(100);
      expect(query).toHaveBeenCalledTimes(1);
      end.open();
      await clock.advance(3000);
      expect(query).toHaveBeenCalledTimes(2);
      expect(runs.map((run) => run.status().state)).toEqual(['completed', 'completed']);
    });

    test('lets that step have it again, to unwind', async () => {
      const undo = vi.fn();
      const query = (ctx, { signal }) => untilAborted(signal).then(() => ctx.step('undo', undo));
      const job = (_, ctx) => resting(ctx, (step) => query(ctx, step), { timeoutMs: 50 });
      const { begin, clock } = await started({ limits, tasks: { job } });
      const run = await begin('job');
      await clock.advance(3000);
      expect(undo).toHaveBeenCalledTimes(1);
      expect(run.status().state).toBe('completed');
    });
  });

  describe('with tags of its own, that the next try of a tagged step joins', () => {
    const again = () => Promise.reject(new Error('again'));
    /** The second try begins after 10 ms, and joins after `joinMs` more. */
    const tries = (ctx, slow, joinMs = 0) => {
      const join = () => ctx.step('slow', slow, { tags: ['api'] });
      const all = (step) =>
        step.attempt < 2 ? Promise.all([join(), again()]) : step.sleep(joinMs).then(join);
      return ctx.step('all', all, { tags: ['db'], retry: { attempts: 2, baseMs: 10, jitter: 0 } });
    };

    test.for([0, 100])('begins under a drain that waits for that try, joined after %d ms', async (joinMs) => {
      const slow = vi.fn();
      const { supervisor, begin, clock } = await started({
        limits: { api: { concurrency: 1 } },
        tasks: {
          job: (_, ctx) => tries(ctx, slow, joinMs),
          other: { tags: ['api'], handler: (_, ctx) => ctx.sleep(50) },
        },
      });
      await begin('other');
      await begin('job');
      await clock.advance(20);
      const confirmed = watch(supervisor.pause({ mode: 'drain', scope: { tag: 'db' } }).confirmed());
      await clock.advance(200);
      expect(slow).toHaveBeenCalledTimes(1);
      expect(confirmed.state).toBe('resolved');
    });

    test('G1: does not begin under a drain that has found that try suspended', async () => {
      const slow = vi.fn();
      const all = (ctx, step) =>
        step.attempt < 2
          ? Promise.all([ctx.step('slow', slow, { tags: ['api'] }), again()])
          : step.sleepFor('nap', 1000);
      const retry = { attempts: 2, baseMs: 10, jitter: 0 };
      const { supervisor, begin, clock } = await started({
        limits: { api: { concurrency: 1 } },
        tasks: {
          job: (_, ctx) => ctx.step('all', (step) => all(ctx, step), { tags: ['db'], retry }),
          other: { tags: ['api'], handler: (_, ctx) => ctx.sleep(50) },
        },
      });
      await begin('other');
      await begin('job');
      await clock.advance(20);
      await supervisor.pause({ mode: 'drain', scope: { tag: 'db' } }).confirmed();
      await clock.advance(200);
      expect(slow).not.toHaveBeenCalled();
    });

    test('lets that try park with it, while the rest of the run goes on', async () => {
      const [query, end] = [latch(), latch()];
      const slow = (step) => query.promise.then(step.checkpoint);
      const job = (_, ctx) => Promise.all([tries(ctx, slow), ctx.step('beside', () => end.promise)]);
      const { supervisor, begin, clock } = await started({ tasks: { job } });
      await begin('job');
      await clock.advance(20);
      const confirmed = watch(supervisor.pause({ scope: { tag: 'db' } }).confirmed());
      await clock.advance(10);
      expect(confirmed.state).toBe('pending');
      query.open();
      await clock.advance(10);
      end.open();
      expect(confirmed.state).toBe('resolved');
    });
  });

  describe('from code that goes on after its try has failed', () => {
    const again = () => Promise.reject(new Error('again'));
    const retry = { attempts: 3, baseMs: 10, jitter: 0 };
    /** The first two tries fail at once, while the chain is in its first step. */
    const jobOf = (ms, next, tags?) => (_, ctx) => {
      const chain = () => ctx.step('first', (step) => step.sleep(ms)).then(() => next(ctx));
      return ctx.step('all', ({ attempt }) => Promise.all([chain(), attempt < 3 && again()]), {
        retry,
        tags,
      });
    };
    const calls = {
      step: (ctx, work) => ctx.step('work', work),
      child: (ctx) => ctx.run('kid'),
      'named child': (ctx) => ctx.run('kid', undefined, { name: 'work' }),
      receive: (ctx, work) => ctx.receive('go').then(() => ctx.step('work', work)),
    };
    const timings = [
      [2, 2],
      [5, 50],
      [50, 5],
    ];

    test.for(Object.keys(calls).flatMap((kind) => timings.map((ms) => [kind, ...ms])))(
      'a %s is made once for all the tries, after %d ms and for %d ms',
      async ([kind, firstMs, ms]) => {
        const work = vi.fn((ctx) => ctx.sleep(ms).then(() => 'done'));
        const job = jobOf(firstMs, (ctx) => calls[kind](ctx, work));
        const { begin, clock } = await started({ tasks: { job, kid: (_, ctx) => work(ctx) } });
        const run = await begin('job');
        await run.send({ type: 'go' });
        await clock.advance(200);
        expect(run.status().state).toBe('completed');
        expect((await run.settled).value).toEqual(['done', false]);
        expect(work).toHaveBeenCalledTimes(1);
      },
    );

    test('G15: the next try gets the messages that it has received, while it waits for another', async () => {
      const job = jobOf(0, async (ctx) =>
        [await ctx.receive('go'), await ctx.receive('go')].map(({ n }) => n),
      );
      const { begin, clock } = await started({ tasks: { job } });
      const run = await begin('job');
      await run.send({ type: 'go', n: 1 });
      await clock.advance(200);
      expect(run.status().state).toBe('waiting');
      await run.send({ type: 'go', n: 2 });
      expect(await run.settled).toEqual({ status: 'completed', value: [[1, 2], false] });
    });

    test('a call that the next try has made first is joined', async () => {
      const work = vi.fn((_, ctx) => ctx.sleep(50));
      const delays = [60, 40, 0];
      const job = jobOf(0, (ctx) => ctx.sleep(delays.shift()).then(() => ctx.run('kid')));
      const { begin, clock } = await started({ tasks: { job, kid: work } });
      const run = await begin('job');
      await clock.advance(200);
      expect((await run.settled).status).toBe('completed');
      expect(work).toHaveBeenCalledTimes(1);
    });

    test('a call that it reaches after the last try has ended is answered from the record', async () => {
      const work = vi.fn();
      const delays = [60, 40, 0];
      const tries = jobOf(0, (ctx) => ctx.sleep(delays.shift()).then(() => ctx.step('work', work)));
      const job = (_, ctx) => tries(_, ctx).then(() => ctx.sleep(100));
      const { begin, clock } = await started({ tasks: { job } });
      const run = await begin('job');
      await clock.advance(200);
      expect((await run.settled).status).toBe('completed');
      expect(work).toHaveBeenCalledTimes(1);
    });

    test.for([[[]], [['api']]])("G3: a step with the tags %j parks for the next try's", async ([tags]) => {
      const write = vi.fn();
      const job = jobOf(5, (ctx) => ctx.step('work', (step) => step.sleep(50).then(write), { tags }), ['db']);
      const { supervisor, begin, clock } = await started({ tasks: { job } });
      const run = await begin('job');
      await clock.advance(40);
      const hold = supervisor.pause({ scope: { tag: 'db' } });
      await hold.confirmed();
      await clock.advance(100);
      expect(write).not.toHaveBeenCalled();
      await hold.release();
      expect((await run.settled).status).toBe('completed');
      expect(write).toHaveBeenCalledTimes(1);
    });
  });
});

describe('a mistake in a context call is loud', () => {
  test.for([
    (ctx) => ctx.wait(async () => false),
    (ctx) => ctx.wait(5000),
    (ctx) => ctx.wait(Promise.resolve(), { timeoutMs: 1 }),
    (ctx) => ctx.checkpoint({ force: true }),
    (ctx) => ctx.sleep(1, { signal: 1 }),
    (ctx) => ctx.sleepFor('nap', Infinity),
    (ctx) => ctx.sleepFor('nap', 1, { jitter: 1 }),
    (ctx) => ctx.sleepUntil('nap', new Date('never')),
    (ctx) => ctx.step('a', () => 1, { retries: 3 }),
    (ctx) => ctx.step('a', () => 1, { retry: {} }),
    (ctx) => ctx.run('job', 1, { key: 'k' }),
    (ctx) => ctx.receive([]),
    (ctx) => ctx.receive('go', { timeout: 1 }),
  ])('%s', async (call) => {
    const { supervisor } = await started({ tasks: { job: (_, ctx) => call(ctx) } });
    await expect(supervisor.run('job')).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  });

  test('but a plain value passes through wait', async () => {
    const { supervisor } = await started({ tasks: { job: (_, ctx) => ctx.wait('cached') } });
    expect(await supervisor.run('job')).toBe('cached');
  });

  const hang = (step) => untilAborted(step.signal);
  test.for([
    (_, ctx) => void ['a', 'b'].map((item) => ctx.step(item, hang)),
    (_, ctx) => void ['a'].map(async (item) => await ctx.step(item, hang).then(undefined, () => {})),
    async (_, ctx) => [ctx.step('a', hang), await ctx.step('b', () => {})][1],
    (_, ctx) => void ctx.run('kid'),
    (_, ctx) => void ctx.sleepFor('nap', 10),
  ])('work that is not awaited is reported: %s', async (job) => {
    const { begin, errors } = await started({ tasks: { job, kid: (_, ctx) => hang(ctx) } });
    const run = await begin('job');
    expect((await run.settled).status).toBe('completed');
    expect(errors.splice(0)).toMatchObject([
      { error: { code: 'STRAY_WORK', runId: run.id }, source: 'run', name: 'job' },
    ]);
  });
});

describe('strict', () => {
  test.for([
    ['park', (ctx) => ctx.sleep(5000)],
    ['drain', (ctx) => ctx.sleepFor('nap', 5000)],
  ])('G3: code beside a safe point is reported once, and blocks a %s hold', async ([mode, rest]) => {
    const ticks = new EventEmitter();
    const loop = async () => {
      for (;;) await once(ticks, 'tick');
    };
    const { supervisor, begin, flush, errors } = await started({
      strict: true,
      tasks: { job: (_, ctx) => Promise.race([rest(ctx), loop()]) },
    });
    const run = await begin('job');
    const hold = supervisor.pause({ mode });
    for (let tick = 0; tick < 2; tick++) {
      await flush();
      ticks.emit('tick');
    }
    await flush();
    expect(errors.splice(0)).toMatchObject([{ error: { code: 'STRAY_WORK', runId: run.id } }]);
    expect(supervisor.status()).toMatchObject({ state: 'pausing', blockers: [{ id: run.id }] });
    run.cancel();
    await hold.confirmed();
  });

  test("it reports no timer's callback, nothing that ctx.wait waits for, and nothing of the runtime's", async () => {
    const [answer, step, timer] = [latch(), latch(), latch()];
    let isPaused = false;
    const tasks = {
      timed: (_, ctx) => {
        const handle = setInterval(async () => isPaused && timer.open(await 1));
        onTestFinished(() => clearInterval(handle));
        return ctx.sleep(10);
      },
      waits: (_, ctx) => ctx.wait(answer.promise.then(async () => await 1)),
      steps: (_, ctx) =>
        Promise.all([ctx.step('a', () => step.promise), ctx.run('waits'), ctx.sleepFor('nap', 5)]),
    };
    const { supervisor, begin, clock } = await started({ strict: true, tasks });
    for (const name of Object.keys(tasks)) await begin(name);
    const hold = supervisor.pause();
    step.open();
    await hold.confirmed();
    isPaused = true;
    answer.open();
    await timer.promise;
    await clock.advance(100);
    expect(supervisor.status().state).toBe('paused');
    await hold.release();
    await supervisor.waitUntilIdle();
  });

  test.for([
    ['nothing follows', (late) => late, []],
    ['code follows', (late) => late.catch(() => {}), ['STRAY_WORK']],
  ])(
    "a time-out that lost a step's race is reported only if code runs on it: %s",
    async ([, follow, codes]) => {
      const timeout = latch();
      const job = (_, ctx) =>
        ctx
          .step('call', () => Promise.race(['quick', follow(timeout.promise)]))
          .then(() => ctx.receive('go'));
      const { supervisor, begin, flush, errors } = await started({ tasks: { job }, strict: true });
      await begin('job');
      await supervisor.pause().confirmed();
      timeout.fail(new Error('late'));
      await flush();
      expect(errors.splice(0).map(({ error }) => error.code)).toEqual(codes);
    },
  );
});

describe('G6: no run fails because a hold stood', () => {
  test('runs that wait for each other outside a step are queued again when their deadline passes', async () => {
    const queue = new PQueue({ concurrency: 4 });
    const handler = (_, ctx) => queue.add(() => ctx.step('call', (step) => step.sleep(10)));
    const { supervisor, begin, clock } = await started({ tasks: { job: { handler, timeoutMs: 100 } } });
    const runs = await Promise.all(Array.from({ length: 10 }, () => begin('job')));
    const hold = supervisor.pause();
    await clock.advance(1000);
    await hold.release();
    await clock.advance(100);
    expect(runs.map((run) => run.status())).toMatchObject(Array(10).fill({ state: 'completed', attempt: 1 }));
  });

  test('setting the date spends no deadline', async () => {
    const [end, began] = [latch(), latch()];
    const handler = async (_, ctx) => {
      began.open();
      await end.promise;
      await ctx.checkpoint();
      await ctx.sleep(5);
    };
    const supervisor = createSupervisor({ tasks: { job: { handler, timeoutMs: 60_000 } } });
    onTestFinished(() => supervisor.shutdown());
    await supervisor.start();
    const output = supervisor.run('job');
    await began.promise;
    const date = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
    onTestFinished(() => date.mockRestore());
    const hold = supervisor.pause();
    end.open();
    await hold.confirmed();
    await hold.release();
    await expect(output).resolves.toBeUndefined();
  });
});
