import { describe, expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';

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

test('G2: a subscriber is never refused a token by no hold', async () => {
  const { supervisor, flush } = await started();
  await supervisor.pause().confirmed();
  const answers = [];
  const subscription = supervisor.actor.subscribe(() => answers.push(supervisor.acquire('request')));
  supervisor.actor.send({ type: 'resume' });
  await flush();
  subscription.unsubscribe();
  for (const answer of answers) answer.token?.release();
  expect(answers.filter(({ accepted, holds }) => !accepted && holds.length === 0)).toEqual([]);
  expect(answers.at(-1).accepted).toBe(true);
});

test("a pause delegate is asked at the handler's end", async () => {
  const wantsPause = vi.fn(() => false);
  const { supervisor, begin } = await started({
    tasks: { job: () => wantsPause.mockReturnValue(true) && 'done' },
  });
  supervisor.control('pause', wantsPause);
  expect((await begin('job')).status().state).toBe('withheld');
});

test('G4: a hold that a subscriber releases at once is not stored', async () => {
  const changes = [];
  const store = {
    open: async () => ({ holds: [], runs: [], values: new Map() }),
    write: async (batch) => void changes.push(...batch.map(({ type }) => type)),
    close: async () => {},
  };
  const { supervisor, flush } = await started({ store });
  const subscription = supervisor.actor.subscribe(() => {
    subscription.unsubscribe();
    void supervisor.resume();
  });
  supervisor.pause();
  await flush();
  expect([changes.at(-1), supervisor.status().state]).toEqual(['hold.delete', 'running']);
});

test('G6: a store outage spends no deadline', async () => {
  const write = vi.fn(async () => {});
  const open = async () => ({ holds: [], runs: [], values: new Map() });
  const store = { open, write, close: async () => {}, encode: (value) => value };
  const go = latch();
  const job = { timeoutMs: 200, handler: (_, ctx) => ctx.step('s', () => go.promise) };
  const { begin, clock, errors } = await started({ store, tasks: { job } });
  const run = await begin('job');
  write.mockRejectedValue(new Error('disk full'));
  go.open('kept');
  await clock.advance(1000);
  write.mockResolvedValue();
  await clock.advance(1000);
  expect(await run.settled).toEqual({ status: 'completed', value: 'kept' });
  expect(errors.splice(0)).toMatchObject([{ source: 'store' }]);
});

test('G4: the hold on a run that shutdown interrupted stands, for its restart', async () => {
  const { supervisor, begin } = await started({ tasks: { nap: (_, ctx) => ctx.sleep(10) } });
  const [run] = [await begin('nap', 0, { delayMs: 5 }), await begin('nap')];
  void supervisor.shutdown();
  await run.settled;
  await run.pause().confirmed();
  expect(supervisor.status().holds).toHaveLength(1);
});

test("a subscriber's call is not overtaken by a listener's", async () => {
  const { supervisor, begin } = await started({ tasks: { job() {} } });
  const run = await begin('job', 0, { delayMs: 10 });
  supervisor.actor.subscribe(() => run.cancel());
  supervisor.on('hold.taken', () => supervisor.shutdown());
  supervisor.pause();
  expect((await run.settled).status).toBe('cancelled');
});

test.for(['pausing', 'paused'])(
  'G3: a hold that a subscriber strengthens when %s is confirmed afresh',
  async (state) => {
    const cleanUp = latch();
    const job = (_, ctx) => ctx.wait(latch().promise).finally(() => cleanUp.promise);
    const { supervisor, begin, flush } = await started({ tasks: { job } });
    await begin('job');
    let confirmed;
    const subscription = supervisor.actor.subscribe(({ value }) => {
      if (value !== state) return;
      subscription.unsubscribe();
      confirmed = watch(supervisor.pause({ mode: 'abort' }).confirmed());
    });
    void watch(supervisor.pause().confirmed());
    await flush();
    expect([confirmed.state, supervisor.status().state]).toEqual(['pending', 'pausing']);
    cleanUp.open();
    await flush();
    expect([confirmed.state, supervisor.status().state]).toEqual(['resolved', 'paused']);
  },
);

test("G6: an abort that a vote at the handler's end brings on discards nothing", async () => {
  const wantsPause = vi.fn(() => false);
  const { supervisor, begin } = await started({
    tasks: { job: () => wantsPause.mockReturnValue(true) && 'done' },
  });
  supervisor.control('pause', wantsPause);
  supervisor.on('hold.taken', () => supervisor.pause({ mode: 'abort' }));
  expect((await begin('job')).status().state).toBe('withheld');
});

const family = {
  top: (_, ctx) => ctx.run('middle'),
  middle: (_, ctx) => Promise.all([ctx.run('bottom'), ctx.sleep(5)]),
  bottom: (_, ctx) => ctx.sleep(10),
};

test('G10: a drain lets a child through again once its parent is back from a retry wait', async () => {
  const failOnce = (ctx) => ctx.sleep(5).then(() => ctx.attempt > 1 || Promise.reject(new Error('once')));
  const middle = {
    retry: { attempts: 2 },
    handler: (_, ctx) => Promise.all([ctx.run('bottom'), failOnce(ctx)]),
  };
  const { supervisor, begin, clock } = await started({ tasks: { ...family, middle } });
  await begin('top');
  await clock.flush();
  const drained = watch(supervisor.pause({ mode: 'drain' }).confirmed());
  const aborted = supervisor.pause({ mode: 'abort', scope: { task: 'bottom' } });
  await clock.advance(5);
  await aborted.release();
  await clock.advance(4000);
  expect([drained.state, supervisor.status().runs.completed]).toEqual(['resolved', 3]);
});

test('G8: a cancel passes through a child that shutdown has interrupted', async () => {
  const go = latch();
  const bottom = (_, ctx) => go.promise.then(ctx.checkpoint);
  const { supervisor, begin, flush } = await started({ tasks: { ...family, bottom } });
  const top = await begin('top');
  await flush();
  await flush();
  const [, middle, last] = supervisor.getRuns();
  void supervisor.shutdown();
  middle.pause();
  await flush();
  expect(middle.status().state).toBe('settling');
  top.cancel();
  expect(last.status().state).toBe('cancelling');
  go.open();
  expect((await top.settled).status).toBe('cancelled');
});

test('G1: a drain lets no child begin for a parent that is only unwinding', async () => {
  const unwound = latch();
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const parent = (_, ctx) => ctx.run('child').finally(() => unwound.promise);
  const { supervisor, begin, flush } = await started({ tasks: { parent, child } });
  await begin('parent');
  await flush();
  const drained = watch(supervisor.pause({ mode: 'drain' }).confirmed());
  const aborted = supervisor.pause({ owner: 'deploy', mode: 'abort' });
  await flush();
  await aborted.release();
  await flush();
  unwound.open();
  await flush();
  await flush();
  expect([child.mock.calls.length, drained.state]).toEqual([1, 'resolved']);
});
