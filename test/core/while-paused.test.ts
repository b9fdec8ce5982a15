import { describe, expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';

/** A parked run that records any code of its own that runs. */
async function withParkedRun() {
  const ran = [];
  const job = async (_, ctx) => {
    ctx.signal.addEventListener('abort', () => ran.push('listener'));
    try {
      await ctx.sleep(1000);
    } finally {
      ran.push('finally');
    }
  };
  const system = await started({ tasks: { job } });
  const run = await system.begin('job');
  const end = latch();
  const backup = system.supervisor.whilePaused({ reason: 'backup' }, () => end.promise);
  await system.flush();
  return { ...system, run, ran, end, backup };
}

describe('G9: a body runs alone', () => {
  test.for([
    ['a cancel', ({ run }) => run.cancel(), 'cancelled'],
    ['an abort hold', ({ supervisor }) => supervisor.pause({ mode: 'abort' }), 'queued'],
    ['a shutdown', ({ supervisor }) => void supervisor.shutdown(), 'interrupted'],
  ])('%s is remembered and carried out afterwards', async ([, act, state]) => {
    const system = await withParkedRun();
    act(system);
    await system.clock.advance(2000);
    expect(system.ran).toEqual([]);
    system.end.open();
    await system.backup;
    await system.flush();
    expect([system.ran, system.run.status().state]).toEqual([['listener', 'finally'], state]);
  });

  test('an abort hold that came and went during the body aborts nothing', async () => {
    const { supervisor, end, backup, run, clock } = await withParkedRun();
    await supervisor.pause({ mode: 'abort' }).release();
    end.open();
    await backup;
    await clock.advance(1000);
    expect((await run.settled).status).toBe('completed');
  });

  test('a body that outlasts shutdown is stuck, and its runs settle without unwinding', async () => {
    const { supervisor, end, backup, run, ran, clock } = await withParkedRun();
    const stopped = supervisor.shutdown();
    await clock.advance(7000);
    expect((await stopped).stuck).toMatchObject([{ kind: 'whilePaused', name: 'backup' }]);
    expect(await run.settled).toEqual({ status: 'interrupted' });
    end.open();
    await backup;
    await clock.advance(1000);
    expect(ran).toEqual([]);
  });

  test('on a time-out the body never runs, the worker is named, and the hold is gone', async () => {
    const batch = latch();
    const body = vi.fn();
    const { supervisor, clock } = await started({
      workers: { indexer: { intervalMs: 1, work: () => batch.promise } },
    });
    const backup = watch(supervisor.whilePaused({}, body));
    await clock.advance(5000);
    expect(backup.value).toMatchObject({
      code: 'PAUSE_TIMEOUT',
      blockers: [{ kind: 'worker', name: 'indexer' }],
    });
    expect([body.mock.calls, supervisor.status().state]).toEqual([[], 'running']);
    batch.open();
  });

  test('a body that throws is released', async () => {
    const { supervisor } = await started();
    const failure = new Error('disk');
    await expect(supervisor.whilePaused(undefined, () => Promise.reject(failure))).rejects.toBe(failure);
    expect(supervisor.status().holds).toEqual([]);
  });

  test('bodies take turns, with nothing waking between them', async () => {
    const order = [];
    const first = latch();
    const { supervisor, begin, flush } = await started({ tasks: { job: () => order.push('job') } });
    const calls = [
      supervisor.whilePaused({}, () => first.promise),
      supervisor.whilePaused({}, () => order.push('second')),
    ];
    await begin('job', 1, { whenPaused: 'queue' });
    expect(order).toEqual([]);
    first.open();
    await Promise.all(calls);
    await flush();
    expect(order).toEqual(['second', 'job']);
  });

  test('a nested call times out and names the outer one', async () => {
    const { supervisor, clock } = await started();
    const outer = watch(
      supervisor.whilePaused({ reason: 'outer' }, () => supervisor.whilePaused({}, () => {})),
    );
    await clock.advance(5000);
    expect(outer.value).toMatchObject({
      code: 'PAUSE_TIMEOUT',
      blockers: [{ kind: 'whilePaused', name: 'outer' }],
    });
  });
});

describe('ctx.whilePaused', () => {
  test.for(['drain', 'park', 'abort'])(
    'two workers that ask at once in %s mode each run alone',
    async (mode) => {
      const log = [];
      const worker = (name) => ({
        work: (ctx) =>
          ctx.whilePaused({ mode }, async () => {
            log.push(`${name} in`);
            await ctx.sleep(10);
            log.push(`${name} out`);
          }),
      });
      const { supervisor, clock } = await started({ workers: { a: worker('a'), b: worker('b') } });
      supervisor.worker('a').wake();
      supervisor.worker('b').wake();
      await clock.advance(100);
      expect(log).toEqual(['a in', 'a out', 'b in', 'b out']);
    },
  );

  test.for(['drain', 'park'])(
    'a caller under a %s hold is still, and waits for as long as it stands',
    async (mode) => {
      const go = latch();
      const body = vi.fn(() => 'copied');
      const job = (_, ctx) => go.promise.then(() => ctx.whilePaused({}, body));
      const { supervisor, clock, begin } = await started({ tasks: { job } });
      const run = await begin('job');
      const hold = supervisor.pause({ mode });
      go.open();
      await hold.confirmed();
      await clock.advance(60_000);
      expect([body.mock.calls, supervisor.status().holds.length]).toEqual([[], 1]);
      await hold.release();
      expect(await run.settled).toEqual({ status: 'completed', value: 'copied' });
    },
  );

  test('a caller gives its hold back when another hold comes before its body', async () => {
    const busy = latch();
    const body = vi.fn();
    const tasks = { busy: () => busy.promise, backup: (_, ctx) => ctx.whilePaused({}, body) };
    const { supervisor, begin, flush } = await started({ tasks });
    await begin('busy');
    const run = await begin('backup');
    const hold = supervisor.pause();
    busy.open();
    await hold.confirmed();
    await flush();
    expect([body.mock.calls, supervisor.status().holds.length]).toEqual([[], 1]);
    await hold.release();
    await run.settled;
    expect(body).toHaveBeenCalledOnce();
  });

  test("its running body blocks an operator's confirmation", async () => {
    const end = latch();
    const { supervisor, begin, flush } = await started({
      tasks: { job: (_, ctx) => ctx.whilePaused({}, () => end.promise) },
    });
    await begin('job');
    const confirmed = watch(supervisor.pause().confirmed());
    await flush();
    expect(confirmed.state).toBe('pending');
    end.open();
    await flush();
    expect(confirmed.state).toBe('resolved');
  });

  test('a nested call times out, and a child in the body is an error instead of a deadlock', async () => {
    const tasks = {
      nested: (_, ctx) => ctx.whilePaused({ reason: 'outer' }, () => ctx.whilePaused({}, () => {})),
      spawns: (_, ctx) => ctx.whilePaused({}, () => ctx.run('nested')),
    };
    const { supervisor, clock } = await started({ tasks });
    const nested = watch(supervisor.run('nested'));
    await clock.flush();
    await clock.advance(5000);
    expect(nested.value).toMatchObject({ code: 'PAUSE_TIMEOUT', blockers: [{ name: 'outer' }] });
    await expect(supervisor.run('spawns')).rejects.toMatchObject({ code: 'INVALID_STATE' });
  });

  test('a step in the body cannot wait for a child either, on any context', async () => {
    const tasks = {
      child: () => 1,
      own: (_, ctx) => ctx.whilePaused({}, () => ctx.step('copy', (step) => step.run('child'))),
      outer: (_, ctx) => ctx.whilePaused({}, () => ctx.step('copy', () => ctx.run('child'))),
    };
    const { supervisor } = await started({ tasks });
    await expect(supervisor.run('own')).rejects.toMatchObject({ code: 'INVALID_STATE' });
    await expect(supervisor.run('outer')).rejects.toMatchObject({ code: 'INVALID_STATE' });
  });

  test.for(['drain', 'park', 'abort'])(
    'G13: a child that is asked for beside a %s body begins after it',
    async (mode) => {
      const [began, end] = [latch(), latch()];
      const child = vi.fn(() => 'done');
      const body = () => {
        began.open();
        return end.promise;
      };
      const job = (_, ctx) =>
        Promise.all([ctx.whilePaused({ mode }, body), began.promise.then(() => ctx.run('child'))]);
      const { begin, flush } = await started({ tasks: { job, child } });
      const run = await begin('job');
      await began.promise;
      await flush();
      expect(child).not.toHaveBeenCalled();
      end.open('copied');
      expect(await run.settled).toEqual({ status: 'completed', value: ['copied', 'done'] });
    },
  );

  test.for(['park', 'abort'])(
    'a %s call that waits its turn does not stop the running body',
    async (mode) => {
      const log = [];
      const job = async (_, ctx) => {
        await ctx.whilePaused({}, () => ctx.sleep(10).then(() => log.push('first')));
        log.push('after');
      };
      const { supervisor, begin, clock } = await started({ tasks: { job } });
      const run = await begin('job');
      const second = supervisor.whilePaused({ mode }, () => log.push('second'));
      await clock.advance(10);
      await Promise.all([second, run.settled]);
      expect(log).toEqual(['first', 'second', 'after']);
    },
  );

  test('a cancel while it waits for confirmation releases its hold', async () => {
    const body = vi.fn();
    const { supervisor, begin } = await started({ tasks: { job: (_, ctx) => ctx.whilePaused({}, body) } });
    const { token } = supervisor.acquire('request');
    const run = await begin('job');
    run.cancel();
    await run.settled;
    expect([body.mock.calls, supervisor.status().holds]).toEqual([[], []]);
    token.release();
  });
});

async function duringBody({ supervisor, flush }, act, options = {}) {
  const end = latch();
  const backup = supervisor.whilePaused(options, () => end.promise);
  await flush();
  await act();
  end.open();
  await backup;
  await flush();
}

describe('G9: what comes during a body', () => {
  test('a cancel is not overtaken by a shutdown', async () => {
    const system = await started({ tasks: { job() {} } });
    const run = await system.begin('job', 1, { delayMs: 10 });
    await duringBody(system, () => {
      void system.supervisor.shutdown();
      run.cancel();
    });
    expect((await run.settled).status).toBe('cancelled');
  });

  test("a worker's switches are carried out in their order", async () => {
    const system = await started({ workers: { w: { intervalMs: 5, work: (ctx) => ctx.sleep(10) } } });
    const worker = system.supervisor.worker('w');
    await duringBody(system, () => {
      for (const action of ['disable', 'enable', 'stop', 'enable']) void worker[action]();
    });
    expect(worker.status().state).toBe('stopped');
  });

  test('G11: a caller that shutdown abandoned in line sets no timer afterwards', async () => {
    const go = latch();
    const work = (ctx) => go.promise.then(() => ctx.whilePaused({}, () => {}));
    const system = await started({ workers: { w: { intervalMs: 5, work } } });
    const act = async () => {
      go.open();
      await system.flush();
      void system.supervisor.shutdown({ graceMs: 1, abortMs: 1 });
      await system.clock.advance(2);
    };
    await duringBody(system, act, { mode: 'drain' });
    expect(system.clock.pendingTimers).toBe(0);
  });
});

test('G9: a whilePaused hold on a run outlasts that run', async () => {
  const [end, copied] = [latch(), latch()];
  const { supervisor, begin, flush } = await started({ tasks: { job: () => end.promise } });
  const { id } = await begin('job');
  const backup = watch(supervisor.whilePaused({ mode: 'drain', scope: { run: id } }, () => copied.promise));
  end.open();
  await flush();
  expect(supervisor.status().holds).toMatchObject([{ owner: 'whilePaused', confirmed: true }]);
  copied.open();
  await flush();
  expect(backup.state).toBe('resolved');
});

test('a whilePaused call that has the turn is named by an id of its own', async () => {
  const { supervisor, clock } = await started();
  const ids = [];
  for (const reason of ['first', 'second']) {
    const nested = watch(
      supervisor.whilePaused({ reason }, () => supervisor.whilePaused({ timeoutMs: 1 }, vi.fn())),
    );
    await clock.advance(1);
    ids.push(nested.value.blockers[0].id);
  }
  expect(new Set(ids).size).toBe(2);
});

test('G9: a waiting whilePaused call covers a caller whose own call has not had its turn', async () => {
  const after = vi.fn();
  const go = latch();
  const job = (_, ctx) =>
    Promise.all([
      ctx.whilePaused({}, vi.fn()),
      ctx.step('beside', (step) => go.promise.then(step.checkpoint).then(after)),
    ]);
  const { supervisor, begin, flush } = await started({ tasks: { job } });
  supervisor.acquire('request');
  await begin('job');
  watch(supervisor.whilePaused({}, vi.fn()));
  go.open();
  await flush();
  expect(after).not.toHaveBeenCalled();
});

test("G10: a drain that waited for its turn lets a child of the last body's caller begin", async () => {
  const [isInBody, mayAsk, mayEnd] = [latch(), latch(), latch()];
  const parent = (_, ctx) =>
    Promise.all([
      ctx.step('back up', (step) =>
        step.whilePaused({ scope: { task: 'child' } }, () => [isInBody.open(), mayEnd.promise][1]),
      ),
      ctx.step('ask', (step) => mayAsk.promise.then(() => step.run('child'))),
    ]);
  const { supervisor, clock } = await started({ tasks: { parent, child: () => 'done' } });
  const running = supervisor.run('parent');
  await isInBody.promise;
  const second = supervisor.whilePaused({ mode: 'drain' }, () => 'copied');
  mayAsk.open();
  await clock.advance(0);
  mayEnd.open();
  expect(await second).toBe('copied');
  expect(await running).toEqual([undefined, 'done']);
});
