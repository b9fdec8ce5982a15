import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { detain, fleet, untilState } from './nodes.js';

test('a node where a lost run is still unwinding answers for it as the store has it', async () => {
  const { join, rows } = fleet();
  const end = latch();
  const a = await join('a', { tasks: { job: () => end.promise } });
  const { run } = await a.dispatch('job', undefined, { id: 'claimed' });
  await untilState(a, run.id, 'running');
  await a.send(run.id, { type: 'early' });
  const job = (_, ctx) =>
    ctx.id === run.id
      ? Promise.reject(new Error('no'))
      : Promise.all([ctx.receive('early', { timeoutMs: 0 }), ctx.receive('go')]);
  const b = await join('b', { tasks: { job } });
  a.pause({ scope: { node: 'a' } });
  await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
  await untilState(b, run.id, 'failed');
  await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
  expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);

  expect(await a.describeRun(run.id)).toMatchObject({ state: 'failed' });
  const retried = await a.retry(run.id, { whenPaused: 'queue' });
  await a.send(run.id, { type: 'go' });
  expect(await retried.run.settled).toEqual({
    status: 'completed',
    value: [{ type: 'early' }, { type: 'go' }],
  });
  end.open();
});

test.each([
  ['has timed out', { timeoutMs: 1 }, (ctx) => ctx.step('slow', ctx.slow)],
  [
    'has thrown',
    {},
    (ctx) =>
      Promise.all([ctx.step('slow', ctx.slow), ctx.step('bad', () => Promise.reject(new Error('no')))]),
  ],
])(
  'G18: a run that %s, and loses its lease while it unwinds, is not retried there',
  async (_, terms, body) => {
    const { join, rows } = fleet();
    const [isUnwinding, end, attempts] = [latch(), latch(), []];
    const slow = ({ signal }) => untilAborted(signal).then(() => [isUnwinding.open(), end.promise][1]);
    const handler = (_, ctx) => (attempts.push(ctx.attempt) === 1 ? body({ step: ctx.step, slow }) : 'a');
    const a = await join('a', { tasks: { job: { ...terms, retry: { attempts: 2, baseMs: 0 }, handler } } });
    const { run } = await a.dispatch('job');
    await isUnwinding.promise;
    await join('b', { tasks: { job: () => 'b' } });
    await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
    await untilState(a, run.id, 'completed');
    await eventually(() => a.errors.length > 0 && a.status().holds.length === 0);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);

    end.open();
    expect(await run.settled).toEqual({ status: 'completed', value: 'b' });
    expect(attempts).toEqual([1]);
  },
);

test('G4: a hold on a run ends, though that run settled while it was unwinding on its former node', async () => {
  const { join, rows } = fleet();
  const end = latch();
  const a = await join('a', { tasks: { job: () => end.promise } });
  // This gives out no handle.
  a.actor.send({ type: 'dispatch', task: 'job' });
  await eventually(async () => (await rows('SELECT FROM $runs WHERE is_executing')).length === 1);
  const [{ id }] = await rows('SELECT id FROM $runs');
  a.pause({ scope: { run: id } });
  await eventually(async () => (await rows("SELECT FROM $runs WHERE watchers <> '{}'")).length === 1);
  await rows('UPDATE $leases SET ends_at = 0');
  await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
  expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
  await a.cancel(id);
  await eventually(
    async () => (await rows('SELECT FROM $families UNION ALL SELECT FROM $notices')).length === 0,
  );

  end.open();
  await eventually(() => a.status().holds.length === 0);
});

test('G8: a cancel holds, though its run was released and the lease was lost before either was stored', async () => {
  const { join, rows } = fleet();
  const tasks = { job: (_, ctx) => ctx.receive('never') };
  const first = await join('first', { tasks, unloadAfterMs: 0 });
  await first.dispatch('job', 1, { id: 'x' });
  await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
  await first.shutdown();
  const a = await join('a', { tasks, unloadAfterMs: 600_000 });
  // A node that is alone releases no run that is ready.
  await join('b', { tasks: { other() {} } });
  // It brings the run to this node, and does not wake it.
  await a.send('x', { type: 'other' });
  await eventually(() => a.getRuns().length === 1);
  const [run] = a.getRuns();
  const hold = a.pause({ scope: { task: 'job' } });
  await hold.confirmed();

  const round = detain(a, 'exchange');
  a.store.member.poll();
  await round.isSent;
  run.cancel('enough');
  await eventually(() => a.getRuns().length === 0);
  await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
  round.open();
  await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
  expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
  await hold.release();
  await untilState(a, 'x', 'cancelled');
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
});

test("a lost run's cancel does not reach a later run that has its id", async () => {
  const { join, rows } = fleet();
  const end = latch();
  const a = await join('a', { tasks: { job: () => end.promise } }, { keepSettled: 0 });
  const { run } = await a.dispatch('job', 1, { id: 'x' });
  await eventually(async () => (await rows('SELECT FROM $runs WHERE is_executing')).length === 1);
  run.cancel('enough');
  await eventually(async () => (await rows("SELECT FROM $runs WHERE status = 'cancelled'")).length === 1);
  await rows('UPDATE $leases SET ends_at = 0');
  await eventually(() => a.errors.length > 0 && a.status().holds.length === 0);
  expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
  await eventually(async () => (await rows('SELECT FROM $runs')).length === 0);
  const b = await join('b', { tasks: { later: (_, ctx) => ctx.receive('go') } });
  const later = await b.dispatch('later', 1, { id: 'x' });

  end.open();
  await eventually(() => a.getRuns().length === 0);
  // It goes to the store after all that the first run's end has written.
  await a.send('x', { type: 'go' });
  expect(await later.run.settled).toEqual({ status: 'completed', value: { type: 'go' } });
});
