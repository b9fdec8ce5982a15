import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Lease } from '../../src/postgres/lease.js';
import { coreOf } from '../../src/runtime/extension.js';
import { Leases } from '../../src/runtime/fleet/leases.js';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { detain, fleet, untilState } from './nodes.js';

/** Lists the changes of one type that a node gives its store from now on. */
function writesOf(node) {
  const write = vi.spyOn(node.store, 'write');
  return (type) => write.mock.calls.flatMap(([changes]) => changes).filter((change) => change.type === type);
}

/** Gives the fetched records of the node that claimed last. */
function watchShelves() {
  const adopt = vi.spyOn(Leases.prototype, 'adopt');
  onTestFinished(() => adopt.mockRestore());
  return () => adopt.mock.contexts.at(-1).parts.keeper.records;
}

describe('a claim', () => {
  test('that arrives during a shutdown is given back before the grace is over', async () => {
    const { join, web, rows } = fleet();
    const [end, job] = [latch(), vi.fn()];
    const a = await join('a', { tasks: { job, busy: () => end.promise } });
    const front = await web({ tasks: { job } });
    await untilState(a, (await a.dispatch('busy')).run.id, 'running');
    const read = detain(a, 'read_news');
    await front.dispatch('job', 1, { id: 'x' });
    await eventually(async () => (await rows('SELECT FROM $families WHERE token IS NOT NULL')).length === 2);
    const written = writesOf(a);
    const stopped = a.shutdown({ graceMs: 60_000 });
    read.open();
    await eventually(async () => (await rows('SELECT FROM $families WHERE token IS NULL')).length === 1);
    expect(written('family.release')).toMatchObject([{ id: 'x' }]);
    expect([
      a
        .getRuns()
        .map(({ id }) => id)
        .includes('x'),
      job.mock.calls,
    ]).toEqual([false, []]);
    end.open();
    await stopped;
  });

  test('of a damaged run leaves it and its mail in the store for a minute, and keeps nothing of it', async () => {
    const { join, web, rows } = fleet();
    const [shelf, tasks] = [watchShelves(), { job() {} }];
    const front = await web({ tasks });
    await front.dispatch('job', 1, { id: 'x' });
    await front.send('x', { type: 'go' });
    await rows("UPDATE $runs SET input = '{'");
    const a = await join('a', { tasks });
    await eventually(async () => (await rows('SELECT FROM $families WHERE is_stranded')).length === 1);
    const [family] = await rows('SELECT token, wake_at FROM $families');
    expect(family.token).toBeNull();
    expect(family.wake_at).toBeGreaterThan(Date.now() + 30_000);
    expect(await rows('SELECT run FROM $mail')).toEqual([{ run: 'x' }]);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_CORRUPT' }]);
    expect(shelf().claimed.size).toBe(0);
  });

  test('of a run that has nothing to wake for is released again, and the run is counted once', async () => {
    const { join, rows } = fleet();
    const [shelf, job] = [watchShelves(), vi.fn((_, ctx) => ctx.receive('never'))];
    const a = await join('a', { tasks: { job }, unloadAfterMs: 0 });
    a.store.fleet.census = () => Promise.reject(new Error('No count corrects its own.'));
    const written = writesOf(a);
    await a.dispatch('job', 1, { id: 'x' });
    await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
    await rows("UPDATE $families SET lane = 'any'");
    a.store.member.session.onHint('work');
    await eventually(() => written('family.release').length === 2);
    expect(a.status().runs).toMatchObject({ waiting: 1, queued: 0 });
    expect([job.mock.calls.length, shelf().claimed.size]).toEqual([1, 0]);
  });

  test("of a retry keeps the earlier child's record until the retry ends, and no longer for another run", async () => {
    const { join, web, rows } = fleet();
    const [shelf, pack, ship] = [watchShelves(), vi.fn(), vi.fn().mockRejectedValueOnce(new Error('no'))];
    const tasks = {
      parent: async (_, ctx) => [await ctx.step('pay', () => {}), await ctx.run('child')],
      child: async (_, ctx) => [await ctx.step('pack', pack), await ctx.step('ship', ship)],
      other: (_, ctx) => ctx.receive('never'),
    };
    const [front, a] = [await web({ tasks }), await join('a', { tasks })];
    await expect(front.run('parent', 1, { id: 'x' })).rejects.toThrow('no');
    const [{ id: childId }] = await rows("SELECT id FROM $runs WHERE task = 'child'");
    const round = detain(a, 'exchange');
    const { run } = await front.retry('x');
    await front.dispatch('other', 1, { id: 'other' });
    round.open();
    expect(await run.settled).toMatchObject({ status: 'completed' });
    await eventually(() => a.getRuns().length === 1);
    expect([pack.mock.calls.length, shelf().find(childId)]).toEqual([1, undefined]);
  });
});

describe('mail', () => {
  test('that cannot be decoded is reported once and kept, and what follows it is taken', async () => {
    const { join, rows } = fleet();
    const a = await join('a', { tasks: { job: (_, ctx) => ctx.receive('never') } });
    const reports = [];
    a.on('error', (report) => reports.push(report));
    for (const id of ['x', 'y']) await a.dispatch('job', 1, { id });
    await rows("INSERT INTO $mail (root, run, kind, sent_at, value) VALUES ('x', 'x', 'message', 0, '{')");
    // Each of these reads all the mail of the node.
    for (const id of ['y', 'y', 'x']) await a.send(id, { type: 'other' });
    expect(a.errors.splice(0)).toHaveLength(1);
    expect(reports).toMatchObject([{ source: 'store' }]);
    await eventually(async () => (await rows('SELECT FROM $messages')).length === 3);
    expect(await rows('SELECT value FROM $mail')).toEqual([{ value: '{' }]);
  });

  test('that is on its way when its run is cancelled is not taken', async () => {
    const { join, web } = fleet();
    const end = latch();
    const tasks = { job: () => end.promise };
    const [front, a] = [await web({ tasks }), await join('a', { tasks })];
    const { run } = await a.dispatch('job');
    await untilState(front, run.id, 'running');
    const [written, read] = [writesOf(a), detain(a, 'read_news')];
    await front.send(run.id, { type: 'late' });
    await read.isSent;
    run.cancel();
    read.open();
    await untilState(front, run.id, 'cancelled');
    end.open();
    await run.settled;
    expect([...written('run.message'), ...written('mail.delete'), ...written('mail.post')]).toEqual([]);
  });
});

test('a family stays leased after its child has ended, and needs no release when it completes', async () => {
  const tasks = {
    parent: async (_, ctx) => [await ctx.run('child'), await ctx.run('child')],
    child: () => 1,
  };
  const a = await fleet().join('a', { tasks });
  const written = writesOf(a);
  expect(await a.run('parent')).toEqual([1, 1]);
  await a.shutdown();
  expect([written('run.settle').length, written('family.release')]).toEqual([3, []]);
});

test('G18: shutdown releases a run that has unwound, and none whose code may still be running', async () => {
  const { join, rows } = fleet();
  const end = latch();
  const a = await join('a', {
    tasks: { stuck: () => end.promise, job: (_, ctx) => untilAborted(ctx.signal) },
  });
  for (const [id, task] of Object.entries({ x: 'stuck', y: 'stuck', z: 'job' }))
    await a.dispatch(task, 1, { id });
  await untilState(a, 'z', 'running');
  await a.shutdown({ graceMs: 0, abortMs: 20 }).catch(() => {});
  const leased = await rows('SELECT root FROM $families WHERE token IS NOT NULL ORDER BY root');
  expect(leased).toEqual([{ root: 'x' }, { root: 'y' }]);
  end.open();
});

describe('G18: when a lease is lost', () => {
  /** A node whose run `x` has begun, and whose rounds wait until `lose` has ended its lease. */
  async function losing(tasks) {
    const { join, rows } = fleet();
    const a = await join('a', { tasks });
    const { run } = await a.dispatch('job', 1, { id: 'x' });
    await eventually(async () => (await rows('SELECT FROM $runs WHERE is_executing')).length > 0);
    const [written, round] = [writesOf(a), detain(a, 'exchange')];
    async function lose() {
      a.store.member.poll();
      await round.isSent;
      await rows('UPDATE $leases SET ends_at = 0');
      round.open();
      await eventually(() => a.errors.length > 0);
      expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
    }
    const cancels = () => [...new Set(written('mail.post').map(({ mail }) => mail.runId))];
    return { a, run, rows, lose, written, cancels };
  }

  test('its node does not begin a run again while it is still unwinding there', async () => {
    const end = latch();
    const job = vi.fn(() => 'again').mockReturnValueOnce(end.promise);
    const { a, run, lose, written, cancels } = await losing({ job });
    const renew = vi.spyOn(a.store.member.session.database, 'renew');
    await lose();
    await eventually(() => job.mock.calls.length > 1 || renew.mock.calls.some(([, round]) => round.released));
    expect(job).toHaveBeenCalledOnce();
    end.open('lost');
    await eventually(() => {
      a.store.member.session.onHint('work');
      return job.mock.calls.length === 2;
    });
    expect(await run.settled).toEqual({ status: 'completed', value: 'again' });
    expect([cancels(), written('family.release')]).toEqual([[], []]);
  });

  test('a result that was not stored is dropped, with no wait for a new lease', async () => {
    const end = latch();
    const { a, run, lose, cancels } = await losing({
      job: vi.fn(() => 'again').mockReturnValueOnce(end.promise),
    });
    const next = detain(a, 'change_lease');
    end.open('lost');
    await lose();
    expect(a.getRuns()).toEqual([]);
    next.open();
    expect([await run.settled, cancels()]).toEqual([{ status: 'completed', value: 'again' }, []]);
  });

  test.each(['before', 'after'])(
    'a cancel that was not stored holds, if its run unwinds %s',
    async (when) => {
      const end = latch();
      const { a, run, rows, lose } = await losing({ job: () => end.promise });
      run.cancel('enough');
      if (when === 'before') end.open();
      await lose();
      await eventually(
        async () =>
          (await rows("SELECT FROM $runs WHERE status = 'cancelled' UNION ALL SELECT FROM $mail")).length > 0,
      );
      end.open();
      expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
      expect(await a.describeRun('x')).toMatchObject({ state: 'cancelled' });
    },
  );

  test("a root's cancel is passed on, and its child's is left to the next node", async () => {
    const began = latch();
    const child = (_, ctx) => [began.open(), untilAborted(ctx.signal)][1];
    const { run, lose, cancels } = await losing({ job: (_, ctx) => ctx.run('child'), child });
    await began.promise;
    run.cancel('enough');
    await lose();
    expect([await run.settled, cancels()]).toEqual([{ status: 'cancelled', reason: 'enough' }, ['x']]);
  });

  /** A node, and a call that does what its lease's timer would. */
  async function timed(tasks) {
    const exchange = vi.spyOn(Lease.prototype, 'exchange');
    onTestFinished(() => exchange.mockRestore());
    const a = await fleet().join('a', { tasks: { ...tasks, first() {} } });
    await a.run('first');
    return { a, lapse: () => exchange.mock.contexts.at(-1).lapse() };
  }

  test('a run that is being accepted goes to the next lease', async () => {
    const job = vi.fn((_, ctx) => ctx.step('one', () => 'done'));
    const { a, lapse } = await timed({ job });
    const { write } = a.store;
    a.store.write = (changes) => {
      if (changes.some(({ type }) => type === 'run.add')) lapse();
      return write.call(a.store, changes);
    };
    const written = writesOf(a);
    expect(await a.run('job')).toBe('done');
    expect([job.mock.calls.length, written('run.add').length, written('run.watch')]).toEqual([1, 1, []]);
  });

  test('a run that is cancelled while it is being accepted does not begin, though its dispatch fails', async () => {
    const job = vi.fn();
    const { a, lapse } = await timed({ job });
    const { write } = a.store;
    a.store.write = async (changes) => {
      const added = changes.filter(({ type }) => type === 'run.add');
      if (added.length === 0) return write.call(a.store, changes);
      await write.call(a.store, added);
      throw lapse();
    };
    const dispatching = a.dispatch('job', 1, { signal: AbortSignal.abort() });
    await expect(dispatching).rejects.toMatchObject({ code: 'STORE_FAILED' });
    await a.waitUntilIdle();
    expect(job).not.toHaveBeenCalled();
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
  });

  test('a run that is cancelled while it is being accepted ends under the next lease', async () => {
    const { a, lapse } = await timed({ job() {} });
    const { write } = a.store;
    a.store.write = (changes) => {
      if (changes.some(({ type }) => type === 'run.add')) lapse();
      return write.call(a.store, changes);
    };
    const { run } = await a.dispatch('job', 1, { signal: AbortSignal.abort('enough') });
    await a.waitUntilIdle();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
  });

  test.each(['before', 'after'])(
    'a cancel that comes %s it is stored while a whilePaused body still keeps its run',
    async (when) => {
      const [began, mayEnd] = [latch(), latch()];
      const { a, lapse } = await timed({ job() {} });
      const { run } = await a.dispatch('job', 1, { delayMs: 600_000 });
      const body = a.whilePaused({}, () => [began.open(), mayEnd.promise][1]);
      await began.promise;
      const { write } = a.store;
      a.store.write = (changes) => {
        a.store.write = write;
        lapse();
        if (when === 'after') run.cancel('enough');
        return a.store.write(changes);
      };
      if (when === 'before') run.cancel('enough');
      a.store.member.poll();
      await eventually(async () => (await a.listRuns({ state: 'cancelled' })).runs.length === 1);
      mayEnd.open();
      await body;
      expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
    },
  );

  test("a dispatch's signal still cancels a run whose result was not stored", async () => {
    const [began, controller] = [latch(), new AbortController()];
    const job = vi.fn((_, ctx) => [began.open(), untilAborted(ctx.signal)][1]).mockReturnValueOnce('lost');
    const { a, lapse } = await timed({ job });
    const { write } = a.store;
    a.store.write = (changes) => {
      if (changes.some((change) => change.status === 'completed')) lapse();
      return write.call(a.store, changes);
    };
    const { run } = await a.dispatch('job', 1, { signal: controller.signal });
    await began.promise;
    controller.abort('enough');
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
  });

  test.each([
    ['its handle', (a) => a.getRuns()[0].cancel('enough')],
    ["its dispatch's signal", (_, controller) => controller.abort('enough')],
  ])('a cancel through %s holds, though it came after a result that was not stored', async (_, cancel) => {
    const controller = new AbortController();
    const job = vi.fn(() => 'again').mockReturnValueOnce('lost');
    const { a, lapse } = await timed({ job });
    const { write } = a.store;
    a.store.write = (changes) => {
      if (changes.some((change) => change.status === 'completed')) {
        a.store.write = write;
        cancel(a, controller);
        lapse();
      }
      return write.call(a.store, changes);
    };
    const { run } = await a.dispatch('job', 1, { signal: controller.signal });
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
    expect(job).toHaveBeenCalledOnce();
  });

  test.each(['before', 'after'])("a shutdown that is sent to a run's actor %s it holds", async (when) => {
    const [began, end] = [latch(), latch()];
    const job = vi.fn(() => 'again').mockImplementationOnce(() => [began.open(), end.promise][1]);
    const { a, lapse } = await timed({ job });
    const { run } = await a.dispatch('job');
    await began.promise;
    const { write } = a.store;
    a.store.write = (changes) => {
      a.store.write = write;
      lapse();
      if (when === 'after') run.actor.send({ type: 'shutdown' });
      end.open();
      return a.store.write(changes);
    };
    if (when === 'before') run.actor.send({ type: 'shutdown' });
    a.store.member.poll();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'its actor was sent shutdown' });
    expect(job).toHaveBeenCalledOnce();
  });

  test('a run that the store does not keep, as a BullMQ job is, goes on', async () => {
    const [began, end, accepted] = [latch(), latch(), latch()];
    const { a, lapse } = await timed({ job: () => [began.open(), end.promise][1] });
    const answers = { accept: accepted.open, refuse: accepted.fail, fail: accepted.fail };
    coreOf(a).dispatcher.dispatch({ task: 'job', external: { id: 'x' }, ...answers });
    const run = await accepted.promise;
    await began.promise;
    lapse();
    end.open('done');
    expect(await new Promise((resolve) => run.onSettled(resolve))).toEqual({
      status: 'completed',
      value: 'done',
    });
  });
});
