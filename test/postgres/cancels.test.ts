import { machineTask } from 'holdfast/machine';
import { describe, expect, test, vi } from 'vitest';
import { createMachine } from 'xstate';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { fleet, untilState } from './nodes.js';

describe('a run that has moved with a lost lease is cancelled from its former node', () => {
  async function moved(handler, options) {
    const { join, rows } = fleet();
    const began = latch();
    const a = await join('a', { tasks: { job: handler } });
    const { run } = await a.dispatch('job', 1, options);
    await untilState(a, run.id, 'running');
    await join('b', { tasks: { job: (_, ctx) => [began.open(), untilAborted(ctx.signal)][1] } });
    a.pause({ scope: { node: 'a' } });
    await untilState(a, run.id, 'pausing');
    await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
    await began.promise;
    // Until its writes have caught up and the store's hold has ended, a cancel would report the loss again.
    await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
    return { a, run };
  }

  test("by its dispatch's signal", async () => {
    const controller = new AbortController();
    const { a, run } = await moved((_, ctx) => untilAborted(ctx.signal), { signal: controller.signal });
    await eventually(() => a.getRuns().length === 0);
    controller.abort('enough');
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
  });

  test('while its handler has yet to unwind there', async () => {
    const end = latch();
    const { a, run } = await moved(() => end.promise, {});
    run.cancel('enough');
    await eventually(async () => (await a.listRuns({ state: 'cancelled' })).runs.length === 1);
    end.open();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
  });
});

test.each([
  ['its handle', (_, child) => child.cancel('enough')],
  ['its actor', (_, child) => child.actor.send({ type: 'cancel', reason: 'enough' })],
  ["the supervisor's actor", (a, { id }) => a.actor.send({ type: 'cancel', runId: id, reason: 'enough' })],
])(
  'G8: a child that has moved with a lost lease is cancelled through %s on its former node',
  async (_, cancel) => {
    const { join, rows } = fleet();
    const [began, beganAgain, end] = [latch(), latch(), latch()];
    const parent = (_, ctx) => ctx.run('child').catch((error) => error.code);
    const a = await join('a', { tasks: { parent, child: (_, { id }) => [began.open(id), end.promise][1] } });
    const { run } = await a.dispatch('parent');
    const child = a.getRun(await began.promise);
    await join('b', {
      tasks: { parent, child: (_, ctx) => [beganAgain.open(), untilAborted(ctx.signal)][1] },
    });
    const hold = a.pause({ scope: { node: 'a' } });
    await untilState(a, child.id, 'pausing');
    await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
    await beganAgain.promise;
    await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
    cancel(a, child);
    await untilState(a, run.id, 'completed');
    end.open();
    await hold.release();
    expect(await child.settled).toEqual({ status: 'cancelled', reason: 'enough' });
    expect(await run.settled).toEqual({ status: 'completed', value: 'CANCELLED' });
  },
);

test('a shutdown that is sent to the actor of a run that this node does not have cancels it', async () => {
  const front = await fleet().web({ tasks: { job() {} } });
  const { run } = await front.dispatch('job');
  run.actor.send({ type: 'shutdown' });
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'its actor was sent shutdown' });
  expect(await front.describeRun(run.id)).toMatchObject({ state: 'cancelled' });
});

test('G8: a cancel whose reason cannot be read is carried out without it', async () => {
  const { join, web, rows } = fleet();
  const app = { tasks: { job: (_, ctx) => ctx.receive('never') }, unloadAfterMs: 0 };
  const [before, front] = [await join('before', app), await web(app)];
  const { run } = await front.dispatch('job', 1);
  await untilState(front, run.id, 'waiting');
  await before.shutdown();
  await front.cancel(run.id, 'enough');
  await rows("UPDATE $mail SET value = '{'");
  const after = await join('after', app);
  expect(await run.settled).toEqual({ status: 'cancelled', reason: undefined });
  expect(after.errors.splice(0)).toMatchObject([{ code: 'STORE_CORRUPT' }]);
});

test('a run whose state the new machine lacks can be cancelled', async () => {
  const { join } = fleet();
  const app = (initial) => ({
    tasks: { order: machineTask(createMachine({ initial, states: { [initial]: { on: { GO: {} } } } })) },
  });
  const before = await join('before', app('old'));
  await before.dispatch('order', undefined, { id: 'x' });
  await untilState(before, 'x', 'waiting');
  await before.shutdown();
  const after = await join('after', app('new'));
  const { run } = await after.dispatch('order', undefined, { id: 'x' });
  expect(await after.cancel('x', 'obsolete')).toBe(true);
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'obsolete' });
  expect(new Set(after.errors.splice(0).map(({ code }) => code))).toEqual(new Set(['UNKNOWN_VERSION']));
});

describe('a cancel that a hold kept from taking effect, when a deploy then removes the code to unwind', () => {
  const order = (initial) =>
    machineTask(createMachine({ initial, states: { [initial]: { on: { GO: {} } } } }));
  const handler = (_, ctx) => ctx.receive('never');

  async function deployed(older, newer, keptIn) {
    const { join, rows } = fleet();
    const before = await join('before', { tasks: { order: older }, unloadAfterMs: 0 });
    await before.dispatch('order', undefined, { id: 'x' });
    await untilState(before, 'x', 'waiting');
    await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
    await before.pause({ owner: 'deploy' }).confirmed({ timeoutMs: 60_000 });
    await before.cancel('x', 'obsolete');
    await before.shutdown();
    // As a node leaves it that took the cancel and then crashed.
    if (keptIn === 'record')
      await rows(`WITH taken AS (DELETE FROM $mail RETURNING value)
        UPDATE $runs SET status = 'awake', state = 'queued', cancel = (SELECT value FROM taken)`);
    const after = await join('after', { tasks: { order: newer } });
    await after.resume('deploy');
    return after;
  }

  test.each(['mail', 'record'])('ends the run when it is repeated (kept in its %s)', async (keptIn) => {
    const after = await deployed(handler, { version: 2, handler }, keptIn);
    after.errors.splice(0);
    expect(await after.cancel('x', 'again')).toBe(true);
    expect(await after.describeRun('x')).toMatchObject({
      outcome: { status: 'cancelled', reason: 'obsolete' },
    });
  });

  test.each(['mail', 'record'])('ends a machine whose state is gone (kept in its %s)', async (keptIn) => {
    const after = await deployed(order('old'), order('new'), keptIn);
    await eventually(() => after.errors.length > 0);
    await after.waitUntilIdle();
    after.errors.splice(0);
    expect(await after.describeRun('x')).toMatchObject({
      outcome: { status: 'cancelled', reason: 'obsolete' },
    });
  });
});

describe("G10: a cancelled root's children have yet to unwind, when a deploy removes their code", () => {
  const parent = (_, ctx) => ctx.run('child');
  const handler = (_, ctx) => ctx.receive('never');
  const machine = (initial) =>
    machineTask(createMachine({ initial, states: { [initial]: { on: { GO: {} } } } }));

  async function deployed(older, newer) {
    const { join, rows } = fleet();
    const before = await join('before', { tasks: { parent, child: older }, unloadAfterMs: 0 });
    await before.dispatch('parent', 1, { id: 'x', key: 'k' });
    await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
    await before.pause({ owner: 'deploy', scope: { task: 'child' } }).confirmed({ timeoutMs: 60_000 });
    await before.cancel('x', 'obsolete');
    await untilState(before, 'x', 'cancelled');
    await before.shutdown();
    const [{ id: childId }] = await rows('SELECT id FROM $runs WHERE settled_at IS NULL');
    const after = await join('after', { tasks: { parent, child: newer } });
    await after.resume('deploy', { task: 'child' });
    return { after, childId, families: () => rows('SELECT root FROM $families') };
  }

  test.each(['root', 'child'])('a cancel of the %s ends the family', async (which) => {
    const { after, childId, families } = await deployed(handler, { version: 2, handler });
    after.errors.splice(0);
    const { run } = await after.dispatch('parent', 1, { key: 'k' });
    await after.cancel(which === 'root' ? 'x' : childId, 'again');
    expect(await families()).toEqual([]);
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'obsolete' });
    expect(await after.describeRun(childId)).toMatchObject({ state: 'cancelled' });
  });

  test('a machine whose state is gone ends by itself', async () => {
    const { after, families } = await deployed(machine('old'), machine('new'));
    await eventually(() => after.errors.length > 0);
    await after.waitUntilIdle();
    after.errors.splice(0);
    expect(await families()).toEqual([]);
  });
});

test('a cancel by id resolves once it is stored, also on the node that has the run', async () => {
  const a = await fleet().join('a', { tasks: { job: (_, ctx) => ctx.receive('never') } });
  const { run } = await a.dispatch('job');
  await untilState(a, run.id, 'waiting');
  const { database } = a.store.member.session;
  const [isSent, mayArrive, { renew }] = [latch(), latch(), database];
  database.renew = async (name, request) => {
    if (name === 'exchange') await [isSent.open(), mayArrive.promise][1];
    return renew.call(database, name, request);
  };
  const cancelling = a.cancel(run.id);
  expect(await Promise.race([cancelling, isSent.promise.then(() => 'sent')])).toBe('sent');
  mayArrive.open();
  expect(await cancelling).toBe(true);
  expect(await run.settled).toMatchObject({ status: 'cancelled' });
});

test("G10: a handle settles when its own node has unwound the cancelled run's last child", async () => {
  const { join, rows } = fleet();
  const tasks = { parent: (_, ctx) => ctx.run('child'), child: (_, ctx) => ctx.receive('never') };
  const [a, b] = [await join('a', { tasks }), await join('b', { tasks, unloadAfterMs: 0 })];
  const away = a.pause({ scope: { node: 'a' } });
  const { run } = await a.dispatch('parent', 1, { whenPaused: 'queue' });
  await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
  const hold = a.pause({ scope: { task: 'child' } });
  await hold.confirmed({ timeoutMs: 60_000 });
  await a.cancel(run.id, 'enough');
  await untilState(a, run.id, 'cancelled');
  await b.shutdown();
  await Promise.all([away.release(), hold.release()]);
  await a.waitUntilIdle();
  await eventually(() => run.status().state === 'cancelled');
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
});

test.each([{}, { key: 'k' }])(
  'G8: a run that is still unwinding on another node is not retried by hand (%o)',
  async (options) => {
    const { join, web } = fleet();
    const [inStep, end] = [latch(), latch()];
    const job = (_, ctx) => ctx.step('pay', () => [inStep.open(), end.promise][1]).then(() => 'paid');
    const [front] = [await web({ tasks: { job } }), await join('a', { tasks: { job } })];
    const { run } = await front.dispatch('job', 1, options);
    await inStep.promise;
    await front.cancel(run.id);
    await untilState(front, run.id, 'cancelled');
    await expect(front.retry(run.id)).rejects.toMatchObject({ code: 'INVALID_STATE' });
    end.open();
    await run.settled;
    expect(await (await front.retry(run.id)).run.settled).toEqual({ status: 'completed', value: 'paid' });
  },
);

describe('a cancel of an unknown id, in the tick in which that id is then dispatched', () => {
  test('leaves the new run alone', async () => {
    const a = await fleet().join('a', { tasks: { job: () => 'done' } });
    const [wasCancelled, { run }] = await Promise.all([a.cancel('x'), a.dispatch('job', 1, { id: 'x' })]);
    expect(wasCancelled).toBe(false);
    expect(await run.settled).toEqual({ status: 'completed', value: 'done' });
  });

  test('does not keep a later cancel from stopping it', async () => {
    let calls = 0;
    const a = await fleet().join('a', { tasks: { job: () => calls++ } });
    const [, { run }] = await Promise.all([
      a.cancel('x', 'early'),
      a.dispatch('job', 1, { id: 'x' }),
      a.cancel('x', 'late'),
    ]);
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'late' });
    expect(calls).toBe(0);
  });
});

describe('a cancel ends a run that has nothing to unwind, though a hold keeps every node from claiming it', () => {
  const CANCELLED = { status: 'cancelled', reason: 'no' };

  test('when its node lets it go before reading the cancel', async () => {
    const { join, web, rows } = fleet();
    const tasks = { job() {} };
    const front = await web({ tasks });
    const { run } = await front.dispatch('job');
    await run.pause().confirmed({ timeoutMs: 60_000 });
    await rows(`INSERT INTO $leases (token, session, renewed_at, ends_at) VALUES ('other', 'other', 0, 'infinity');
      UPDATE $families SET token = 'other', lane = NULL`);
    await front.cancel(run.id, 'no');
    await rows(`UPDATE $leases SET ends_at = 0 WHERE token = 'other'`);
    await join('a', { tasks });
    await eventually(async () => (await rows(`SELECT FROM $leases WHERE token = 'other'`)).length === 0);
    expect(await front.describeRun(run.id)).toMatchObject({ outcome: CANCELLED });
    expect(await run.settled).toEqual(CANCELLED);
    await eventually(() => front.status().holds.length === 0);
  });

  test('when it waits for a retry, and was suspended in an earlier attempt', async () => {
    const { join, rows } = fleet();
    const handler = (_, ctx) => ctx.receive('go').then(() => Promise.reject(new Error('again')));
    const tasks = { job: { handler, retry: { attempts: 2, baseMs: 3_600_000, maxMs: 3_600_000 } } };
    const [a] = [await join('a', { tasks }), await join('b', { tasks })];
    const { run } = await a.dispatch('job');
    await eventually(async () => (await rows(`SELECT FROM $runs WHERE status = 'suspended'`)).length === 1);
    await a.send(run.id, { type: 'go' });
    await eventually(async () => (await rows('SELECT FROM $families WHERE wake_at > 0')).length === 1);
    await run.pause().confirmed({ timeoutMs: 60_000 });
    await a.cancel(run.id, 'no');
    expect(await a.describeRun(run.id)).toMatchObject({ outcome: CANCELLED });
    expect(await run.settled).toEqual(CANCELLED);
  });

  test('when a shutdown has left it queued with its child, whose steps a retry by hand keeps', async () => {
    const { join } = fleet();
    const [pay, paid] = [vi.fn(() => 'paid'), latch()];
    const app = (rest) => ({
      tasks: {
        parent: (_, ctx) => ctx.run('child'),
        child: (_, ctx) => ctx.step('pay', pay).then((value) => rest(ctx).then(() => value)),
      },
    });
    const before = await join(
      'before',
      app((ctx) => [paid.open(), ctx.sleep(600_000)][1]),
    );
    await before.dispatch('parent', 1, { id: 'x' });
    await paid.promise;
    await before.pause({ scope: { run: 'x' } }).confirmed({ timeoutMs: 60_000 });
    await before.shutdown();
    const after = await join(
      'after',
      app(async () => {}),
    );
    await after.cancel('x', 'no');
    expect((await after.listRuns()).runs).toMatchObject([{ state: 'cancelled' }, { state: 'cancelled' }]);
    expect(await (await after.retry('x')).run.settled).toEqual({ status: 'completed', value: 'paid' });
    expect(pay).toHaveBeenCalledOnce();
  });
});

describe('G8: a cancel that needs a node does not wait for a hold that keeps its family in the store', () => {
  test('of a child alone', async () => {
    const { join, rows } = fleet();
    const began = latch();
    const child = vi.fn((_, ctx) => [began.open(), ctx.sleep(600_000)][1]);
    const parent = vi.fn((_, ctx) => ctx.run('child').catch(() => 'went on'));
    const before = await join('before', { tasks: { parent, child } });
    await before.dispatch('parent', 1, { id: 'x' });
    await began.promise;
    await before.pause({ owner: 'ana', scope: { task: 'parent' } }).confirmed({ timeoutMs: 60_000 });
    await before.shutdown();
    const after = await join('after', { tasks: { parent, child } });
    const [{ id }] = await rows(`SELECT id FROM $runs WHERE task = 'child'`);
    await after.cancel(id);
    await untilState(after, id, 'cancelled');
    expect([parent.mock.calls.length, child.mock.calls.length]).toEqual([1, 1]);
    await after.resume('ana', { task: 'parent' });
    await eventually(async () => (await after.describeRun('x')).outcome?.value === 'went on');
  });

  test.each(['before', 'after'])('of a withheld outcome, %s its lease has ended', async (when) => {
    const { join, web, rows } = fleet();
    const [began, end] = [latch(), latch()];
    const job = vi.fn(() => [began.open(), end.promise][1].then(() => 'done'));
    const [front, a] = [await web({ tasks: { job } }), await join('a', { tasks: { job } })];
    const { run } = await front.dispatch('job');
    await began.promise;
    const hold = a.pause({ scope: { run: run.id } });
    end.open();
    await hold.confirmed({ timeoutMs: 60_000 });
    await rows(`INSERT INTO $leases (token, session, renewed_at, ends_at) VALUES ('other', 'other', 0, 'infinity');
      UPDATE $families SET token = 'other'`);
    await a.shutdown({ graceMs: 0 }).catch(() => {});
    a.errors.splice(0);
    if (when === 'before') await front.cancel(run.id);
    await rows(`UPDATE $leases SET ends_at = 0 WHERE token = 'other'`);
    await join('b', { tasks: { job } });
    await eventually(async () => (await rows(`SELECT FROM $leases WHERE token = 'other'`)).length === 0);
    if (when === 'after') await front.cancel(run.id);
    await untilState(front, run.id, 'completed');
    expect([await run.settled, job.mock.calls.length]).toEqual([{ status: 'completed', value: 'done' }, 1]);
  });
});
