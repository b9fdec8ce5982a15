import { describe, expect, test, vi } from 'vitest';
import { withDoors } from '../support/doors.js';
import { latch, watch } from '../support/harness.js';

const ONE = { concurrency: 1 };
const A = { tags: ['a'] };
const ON_A = { scope: { tag: 'a' } };

/** `call` has one step under the tag `a`, with a door on each side of a safe point. */
const system = (options = {}, tasks = (_enter) => ({})) =>
  withDoors(options, (enter) => ({
    call: {
      timeoutMs: 1000,
      handler(name, ctx) {
        const body = async (step) => {
          await enter(name, step.signal);
          await step.checkpoint();
          await enter(`${name}'`, step.signal);
          return name;
        };
        return ctx.step('call', body, A);
      },
    },
    ...tasks(enter),
  }));

describe('G17: a step under a limit', () => {
  test.each([Infinity, 2])('waits at its entry with no deadline and no slot, of %d', async (concurrency) => {
    const { begin, job, leave, inside, clock } = await system({ limits: { a: ONE }, concurrency });
    await job('first', ['a']);
    const run = await begin('call', 'x');
    await begin('call', 'urgent', { priority: 1 });
    await job('free');
    await clock.advance(5000);
    expect(inside()).toEqual(['first', 'free']);
    expect(run.status()).toMatchObject({ state: 'waiting', limitedBy: 'a' });
    await leave('first', 'urgent', "urgent'", 'x', "x'");
    expect(await run.settled).toEqual({ status: 'completed', value: 'x' });
  });

  test('takes its turn with its siblings, also while its run has the only slot', async () => {
    const { begin, leave, inside } = await system(
      { limits: { a: { concurrency: 2 } }, concurrency: 1 },
      (enter) => ({
        fan: (_, ctx) => Promise.all([...'wxyz'].map((name) => ctx.step(name, () => enter(name), A))),
      }),
    );
    await begin('fan');
    expect(inside()).toEqual(['w', 'x']);
    await leave('x');
    expect(inside()).toEqual(['w', 'y']);
    await leave('w', 'y', 'z');
  });

  test('uses the place of its run, or of a step around it', async () => {
    const { supervisor } = await system({ limits: { a: ONE } }, () => ({
      nested: (_, ctx) => ctx.step('outer', (step) => step.step('inner', () => 'done', A), A),
    }));
    expect(await supervisor.run('nested', 0, A)).toBe('done');
    expect(await supervisor.run('nested')).toBe('done');
  });

  test('G10: gives its place back when it waits for a child of an outer context after its signal', async () => {
    const { begin, leave, inside, clock } = await system({ limits: { a: ONE } }, (enter) => ({
      late(_, ctx) {
        const body = () => enter('slow').then(() => ctx.run('job', 'child', A));
        return ctx.step('late', body, { ...A, timeoutMs: 10 });
      },
    }));
    const run = await begin('late');
    await clock.advance(10);
    await leave('slow');
    expect(inside()).toEqual(['child']);
    await leave('child');
    expect(await run.settled).toMatchObject({ status: 'failed', error: { code: 'TIMEOUT' } });
  });

  test('gives its place back while it waits, so opposite orders of nesting do not deadlock', async () => {
    const { begin, leave } = await system({ limits: { a: ONE, b: ONE } }, (enter) => ({
      nested([outer, inner], ctx) {
        const body = (step) => enter(outer).then(() => step.step('inner', () => inner, { tags: [inner] }));
        return ctx.step('outer', body, { tags: [outer] });
      },
    }));
    const runs = [await begin('nested', 'ab'), await begin('nested', 'ba')];
    await leave('a', 'b');
    expect(await Promise.all(runs.map((run) => run.settled))).toMatchObject([{ value: 'b' }, { value: 'a' }]);
  });

  test("that waits for its run's place goes on when a sibling has got that", async () => {
    const { begin, job, leave, inside, clock } = await system({ limits: { a: ONE, r: ONE } }, (enter) => ({
      pair: (_, ctx) =>
        Promise.all([
          ctx.step('call', () => enter('x', ctx.signal), A),
          ctx.step('nap', (step) => step.sleepFor('nap', 10).then(() => enter('y', ctx.signal))),
        ]),
    }));
    await job('has a', ['a']);
    await begin('pair', 0, { tags: ['r'] });
    await job('has r', ['r']);
    await leave('has a');
    await clock.advance(10);
    await leave('has r');
    expect(inside().sort()).toEqual(['x', 'y']);
  });

  test("that has the next result does not keep its run's place for the results behind it", async () => {
    const { begin, job, leave, inside, clock } = await system({ limits: { a: ONE, r: ONE } }, () => ({
      pair: (_, ctx) =>
        Promise.all([
          ctx.step('call', (step) => step.run('job', 'child'), A),
          ctx.sleepFor('nap', 10).then(() => {}),
          ctx.step('free', (step) => step.wait(later.promise)),
        ]),
    }));
    const later = latch();
    const run = await begin('pair', 0, { tags: ['r'] });
    await job('has a', ['a']);
    await leave('child');
    later.open();
    await clock.advance(10);
    await job('needs r', ['r']);
    expect(inside()).toEqual(['has a', 'needs r']);
    await leave('has a', 'needs r');
    expect((await run.settled).status).toBe('completed');
  });

  test('gives its place to a child, though its run is busy, and needs it again', async () => {
    const { begin, job, leave, inside } = await system({ limits: { a: ONE } }, (enter) => ({
      parent: (_, ctx) =>
        Promise.all([
          ctx.step('busy', () => enter('busy')),
          ctx.step('call', (step) => step.run('job', 'child', A).then(() => enter('after')), A),
        ]),
    }));
    await begin('parent');
    await job('other', ['a']);
    await leave('child');
    expect(inside().length).toBe(2);
    await leave(inside()[1]);
    await leave(inside()[1], 'busy');
    expect(inside()).toEqual([]);
  });

  test('that was parked goes on ahead of one that has not begun', async () => {
    const { supervisor, begin, leave, inside, flush } = await system({ limits: { a: ONE } });
    await begin('call', 'x');
    await begin('call', 'y');
    const hold = supervisor.pause();
    await leave('x');
    await hold.confirmed();
    await hold.release();
    await flush();
    expect(inside()).toEqual(["x'"]);
  });

  test('leaves the line when its run is cancelled', async () => {
    const { supervisor, begin, job, leave, entered } = await system({ limits: { a: ONE } });
    await job('first', ['a']);
    const run = await begin('call', 'x');
    run.cancel();
    expect((await run.settled).status).toBe('cancelled');
    expect(supervisor.status().limits).toEqual([]);
    await leave('first');
    expect(entered).toEqual(['first']);
  });

  test('is a start at each try, and none on replay', async () => {
    const times = [];
    const limits = { a: { rate: { count: 1, perMs: 100 } } };
    const { supervisor, begin, clock } = await system({ limits }, () => ({
      async flaky(_, ctx) {
        const body = () => expect(times.push(clock.now() - 1_000_000)).toBe(3);
        await ctx.step('call', () => void body(), { ...A, retry: { attempts: 3, baseMs: 0 } });
        await ctx.sleep(20);
      },
    }));
    const run = await begin('flaky');
    await clock.advance(210);
    await supervisor.whilePaused({ mode: 'abort' }, () => {});
    await clock.advance(20);
    expect([times, run.status().state]).toEqual([[0, 100, 200], 'completed']);
  });

  test("in a worker is counted, though the worker's cycle is not", async () => {
    const body = vi.fn();
    const workers = { w: { ...A, work: (ctx) => ctx.step('call', body, A) } };
    const { supervisor, job, leave, flush } = await system({ limits: { a: ONE }, workers });
    await job('first', ['a']);
    supervisor.worker('w').wake();
    await flush();
    expect([supervisor.worker('w').status().state, body.mock.calls]).toEqual(['waiting', []]);
    await leave('first');
    expect(body).toHaveBeenCalledOnce();
  });
});

describe("G1, G3: a hold on a step's own tag", () => {
  test.each(['drain', 'park', 'abort'])(
    'bars its start under %s, and nothing else of its run',
    async (mode) => {
      const { supervisor, begin, inside, clock, flush } = await system();
      const hold = supervisor.pause({ ...ON_A, mode });
      await begin('call', 'x');
      await hold.confirmed();
      await clock.advance(5000);
      expect(inside()).toEqual([]);
      await hold.release();
      await flush();
      expect(inside()).toEqual(['x']);
    },
  );

  test('bars one that a limit has just let in', async () => {
    let hold;
    const { supervisor, begin, entered } = await system({}, (enter) => ({
      late(_, ctx) {
        const step = ctx.step('call', () => enter('x'), A);
        queueMicrotask(() => (hold = supervisor.pause(ON_A)));
        return step;
      },
    }));
    await begin('late');
    await hold.confirmed();
    expect(entered).toEqual([]);
  });

  test('under drain waits for the open one, and a time-out names it', async () => {
    const { supervisor, begin, leave, clock } = await system();
    const run = await begin('call', 'x');
    const hold = supervisor.pause({ ...ON_A, mode: 'drain' });
    const [early, confirmed] = [watch(hold.confirmed({ timeoutMs: 10 })), watch(hold.confirmed())];
    await leave('x');
    await clock.advance(10);
    expect(early.value.blockers).toMatchObject([{ kind: 'run', id: run.id, step: 'call' }]);
    expect(confirmed.state).toBe('pending');
    await leave("x'");
    expect([confirmed.state, run.status().state]).toEqual(['resolved', 'completed']);
  });

  test('under drain lets it begin if the hold waits for its run', async () => {
    const { supervisor, begin, leave } = await system({}, (enter) => ({
      later: (_, ctx) => enter('run').then(() => ctx.step('call', () => {}, A)),
    }));
    await begin('later', 0, A);
    const hold = supervisor.pause({ ...ON_A, mode: 'drain' });
    await leave('run');
    await expect(hold.confirmed()).resolves.toBeUndefined();
  });

  test.each([
    ['a child', (step) => step.run('job', 'x', A), ['x']],
    ["a child's step", (step) => step.run('call', 'x'), ['x', "x'"]],
    ['a grandchild', (step) => step.run('between'), ['x']],
  ])('under drain lets %s begin that the open one waits for', async (_, inner, names) => {
    const { supervisor, begin, leave, inside } = await system({}, (enter) => ({
      outer: (_, ctx) => ctx.step('outer', (step) => enter('outer').then(() => inner(step)), A),
      between: (_, ctx) => ctx.run('job', 'x', A),
      beside: (_, ctx) => enter('beside').then(() => ctx.run('job', 'barred', A)),
    }));
    const run = await begin('outer');
    await begin('beside');
    const confirmed = watch(supervisor.pause({ ...ON_A, mode: 'drain' }).confirmed());
    await leave('outer', 'beside');
    expect([inside(), confirmed.state]).toEqual([['x'], 'pending']);
    await leave(...names);
    expect([inside(), confirmed.state, run.status().state]).toEqual([[], 'resolved', 'completed']);
  });

  test.each([
    ['its own', (_ctx, step) => step],
    ['an outer', (ctx) => ctx],
  ])('under drain lets a barred child begin once a later try joins it, on %s context', async (_, pick) => {
    const { supervisor, begin, leave, inside, clock } = await system({}, (enter) => ({
      twice(_, ctx) {
        const body = async (step) => {
          await enter('before');
          const child = pick(ctx, step).run('job', 'x', { ...A, delayMs: 100 });
          if (step.attempt > 1) return child;
          await Promise.all([child, step.step('bad', () => Promise.reject(new Error('bad')))]);
        };
        return ctx.step('twice', body, { ...A, retry: { attempts: 2, baseMs: 0 } });
      },
    }));
    const run = await begin('twice');
    await leave('before');
    await clock.advance(0);
    const confirmed = watch(supervisor.pause({ ...ON_A, mode: 'drain' }).confirmed());
    await clock.advance(100);
    expect(inside()).toEqual(['before']);
    await leave('before');
    expect([inside(), confirmed.state]).toEqual([['x'], 'pending']);
    await leave('x');
    expect([confirmed.state, run.status().state]).toEqual(['resolved', 'completed']);
  });

  test("under drain lets a grandchild's step begin once the child between them has unwound", async () => {
    const { supervisor, begin, leave, inside, clock } = await system({}, (enter) => ({
      top: (_, ctx) => ctx.step('top', (step) => step.run('middle'), A),
      middle: {
        retry: { attempts: 2, baseMs: 0 },
        handler(_, ctx) {
          if (ctx.attempt > 1) return ctx.run('bottom');
          const bad = ctx.step('bad', () => enter('bad').then(() => Promise.reject(new Error('bad'))));
          return Promise.all([ctx.run('bottom'), ctx.step('slow', () => enter('slow')), bad]);
        },
      },
      async bottom(_, ctx) {
        await ctx.step('before', () => enter('before'));
        await ctx.step('x', () => enter('x'), A);
      },
    }));
    const run = await begin('top');
    const confirmed = watch(supervisor.pause({ ...ON_A, mode: 'drain' }).confirmed());
    await leave('bad', 'before', 'slow');
    await clock.advance(0);
    expect([inside(), confirmed.state]).toEqual([['x'], 'pending']);
    await leave('x');
    expect([confirmed.state, run.status().state]).toEqual(['resolved', 'completed']);
  });

  test('under park stops it at its safe point, while its siblings go on', async () => {
    const { supervisor, begin, leave, inside, flush } = await system({}, (enter) => ({
      both: (_, ctx) =>
        Promise.all([
          ctx.step(
            'call',
            () =>
              enter('x')
                .then(ctx.checkpoint)
                .then(() => enter("x'", ctx.signal)),
            A,
          ),
          ctx.step('free', () =>
            enter('y')
              .then(ctx.checkpoint)
              .then(() => enter("y'", ctx.signal)),
          ),
        ]),
    }));
    await begin('both');
    const hold = supervisor.pause(ON_A);
    const confirmed = watch(hold.confirmed());
    await leave('y');
    expect(confirmed.state).toBe('pending');
    await leave('x');
    expect([confirmed.state, inside()]).toEqual(['resolved', ["y'"]]);
    await hold.release();
    await flush();
    expect(inside()).toEqual(["y'", "x'"]);
  });

  test('under abort restarts only that step, with its finished steps and no try spent', async () => {
    const [handler, inner, tries] = [vi.fn(), vi.fn(), []];
    const { supervisor, begin, leave, inside, flush } = await system({}, (enter) => ({
      once(_, ctx) {
        handler();
        const body = async (step) => {
          tries.push(step.attempt);
          await step.step('inner', inner);
          await enter('x', step.signal);
          return 'done';
        };
        return ctx.step('call', body, { ...A, retry: { attempts: 2 } });
      },
    }));
    const run = await begin('once');
    const hold = supervisor.pause({ ...ON_A, mode: 'abort' });
    await hold.confirmed();
    expect(inside()).toEqual([]);
    await hold.release();
    await flush();
    await leave('x');
    expect(await run.settled).toEqual({ status: 'completed', value: 'done' });
    expect([handler.mock.calls.length, inner.mock.calls.length, tries]).toEqual([1, 1, [1, 1]]);
  });

  test('under abort unwinds one that waits only when no other hold has its run parked', async () => {
    const unwound = vi.fn();
    const { supervisor, begin, flush } = await system({}, () => ({
      waits: (_, ctx) => ctx.step('call', (step) => step.wait(latch().promise).finally(unwound), A),
    }));
    const parked = (await begin('waits')).pause();
    const confirmed = watch(supervisor.pause({ ...ON_A, mode: 'abort' }).confirmed());
    await flush();
    expect([confirmed.state, unwound.mock.calls.length]).toEqual(['pending', 0]);
    await parked.release();
    await flush();
    expect([confirmed.state, unwound.mock.calls.length]).toEqual(['resolved', 1]);
  });

  test.each(['drain', 'park', 'abort'])('G15: under %s leaves a suspended one asleep', async (mode) => {
    const { supervisor, begin, clock, entered, flush } = await system({}, (enter) => ({
      naps: (_, ctx) =>
        ctx.step('call', (step) => step.sleepFor('nap', 10).then(() => enter('x', step.signal)), A),
    }));
    await begin('naps');
    const hold = supervisor.pause({ ...ON_A, mode });
    await hold.confirmed();
    await clock.advance(100);
    expect(entered).toEqual([]);
    await hold.release();
    await flush();
    expect(entered).toEqual(['x']);
  });

  test('G9: under a whilePaused body, a cancel of its run runs none of its code', async () => {
    const [seen, body] = [vi.fn(), latch()];
    const { supervisor, begin, flush } = await system({}, () => ({
      sleeps(_, ctx) {
        const sleep = (step) => {
          step.signal.addEventListener('abort', seen);
          return ctx.sleep(1000).finally(seen);
        };
        return ctx.step('call', sleep, A);
      },
    }));
    const run = await begin('sleeps');
    const section = supervisor.whilePaused(ON_A, () => body.promise);
    await flush();
    run.cancel();
    await flush();
    expect(seen).not.toHaveBeenCalled();
    body.open();
    await section;
    expect([(await run.settled).status, seen.mock.calls.length]).toEqual(['cancelled', 2]);
  });

  test.each([
    ['its run', (run) => ({ run: run.id })],
    ['the step around it', () => ({ tag: 'b' })],
  ])('G3: a signal that a whilePaused body keeps back delays a pause of %s', async (_, scopeOf) => {
    const [unwound, body] = [vi.fn(), latch()];
    const { supervisor, begin, leave, flush } = await system({}, (enter) => ({
      races(_, ctx) {
        const loser = (step) => step.wait(latch().promise).finally(unwound);
        const race = (step) =>
          Promise.race([step.step('loser', loser, A), step.step('winner', () => enter('winner'))]);
        return ctx.step('race', race, { tags: ['b'] });
      },
    }));
    const run = await begin('races');
    const section = supervisor.whilePaused(ON_A, () => body.promise);
    await flush();
    await leave('winner');
    const confirmed = watch(supervisor.pause({ scope: scopeOf(run) }).confirmed());
    await flush();
    expect([confirmed.state, unwound.mock.calls.length]).toEqual(['pending', 0]);
    body.open();
    await section;
    await flush();
    expect([confirmed.state, unwound.mock.calls.length]).toEqual(['resolved', 1]);
  });
});

describe('G10: a failed step whose inner step waits for a child of an outer context', () => {
  const failing = (ctx, enter, options) => {
    const body = (step) =>
      Promise.all([
        step.step('inner', () => ctx.run('job', 'child', options)),
        step.step('bad', () => enter('bad').then(() => Promise.reject(new Error('bad')))),
      ]);
    return ctx.step('batch', body, A).catch((error) => error.message);
  };

  test('ends after an abort hold on its tag', async () => {
    const { supervisor, begin, leave, flush } = await system({}, (enter) => ({
      batch: (_, ctx) => failing(ctx, enter),
    }));
    const run = await begin('batch');
    await leave('bad');
    const hold = supervisor.pause({ ...ON_A, mode: 'abort' });
    const confirmed = watch(hold.confirmed());
    await flush();
    await leave('child');
    const whileHeld = confirmed.state;
    await hold.release();
    await flush();
    expect([whileHeld, run.status().state]).toEqual(['resolved', 'completed']);
  });

  test('gives its place to that child while the rest of its run goes on', async () => {
    const { begin, leave, inside, clock } = await system({ limits: { a: ONE } }, (enter) => ({
      async batch(_, ctx) {
        let result;
        void failing(ctx, enter, A).then((message) => (result = message));
        while (!result) await ctx.sleep(1000);
        return result;
      },
    }));
    const run = await begin('batch');
    await leave('bad');
    expect(inside()).toEqual(['child']);
    await leave('child');
    await clock.advance(1000);
    expect(await run.settled).toEqual({ status: 'completed', value: 'bad' });
  });
});
