import { createSupervisor } from 'holdfast';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { latch, watch } from '../support/harness.js';
import { postgresUrl } from '../support/postgres.js';
import { fleet } from './nodes.js';

/** A node on the app's own pool, whose only connection is in a transaction. */
async function inTransaction() {
  const pool = new pg.Pool({ connectionString: postgresUrl(), max: 1 });
  onTestFinished(() => pool.end());
  const { join } = fleet();
  const job = vi.fn((input) => input);
  const [node, other] = [await join('a', { tasks: { job } }, { pool }), await join('b', { tasks: { job } })];
  const transaction = await pool.connect();
  await transaction.query('BEGIN');
  const end = (how) => transaction.query(how).finally(() => transaction.release());
  return { node, other, job, transaction, end };
}

test('a run exists only once its transaction commits, which delays no pause and no other run', async () => {
  const { node, other, job, transaction, end } = await inTransaction();
  const { run } = await node.dispatch('job', 'mine', { transaction, id: 'order', key: 'k' });
  expect(await other.describeRun('order')).toBeUndefined();
  const twins = [
    other.run('job', 'by id', { id: 'order' }),
    other.dispatch('job', 'by key', { key: 'k' }),
  ].map(watch);
  expect(await other.run('job', 'unrelated', { id: 'another', key: 'l' })).toBe('unrelated');
  await node.whilePaused({ timeoutMs: 60_000 }, () => expect(job).toHaveBeenCalledOnce());
  expect(twins.map(({ state }) => state)).toEqual(['pending', 'pending']);
  await end('COMMIT');
  expect(await run.settled).toEqual({ status: 'completed', value: 'mine' });
  await vi.waitFor(() => expect(twins[0].value).toBe('mine'), 60_000);
});

test.each([
  ['the transaction', 'ROLLBACK'],
  ['a savepoint', 'ROLLBACK TO before; COMMIT'],
])('a rollback of %s settles the handle as cancelled, and frees the id', async (_, rollback) => {
  const { node, job, transaction, end } = await inTransaction();
  await transaction.query('SAVEPOINT before');
  const { run } = await node.dispatch('job', 1, { transaction, id: 'order' });
  await end(rollback);
  expect(await run.settled).toMatchObject({ status: 'cancelled' });
  expect(job).not.toHaveBeenCalled();
  expect(await node.run('job', 2, { id: 'order' })).toBe(2);
});

test('a second dispatch in the transaction joins the first, and a cancel waits for the commit', async () => {
  const { node, other, transaction, end } = await inTransaction();
  const hold = other.pause({ scope: { task: 'job' } });
  await hold.confirmed({ timeoutMs: 60_000 });
  const options = { transaction, key: 'k', whenPaused: 'queue' };
  const [first, second] = [await node.dispatch('job', 1, options), await node.dispatch('job', 2, options)];
  expect(second.run).toBe(first.run);
  first.run.cancel('no');
  await end('COMMIT');
  expect(await first.run.settled).toEqual({ status: 'cancelled', reason: 'no' });
});

test('run() refuses a transaction, and so does any other store', async () => {
  const { node, transaction, end } = await inTransaction();
  await expect(node.run('job', 1, { transaction })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  const inMemory = createSupervisor({ tasks: { job() {} } });
  await inMemory.start();
  await expect(inMemory.dispatch('job', 1, { transaction })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  await Promise.all([inMemory.shutdown(), end('ROLLBACK')]);
});

test('a transaction that is rolled back and tried again at once gives each handle its own outcome', async () => {
  const { node, transaction, end } = await inTransaction();
  const first = await node.dispatch('job', 1, { transaction, id: 'order' });
  await transaction.query('ROLLBACK; BEGIN');
  const second = await node.dispatch('job', 2, { transaction, id: 'order' });
  const cancelled = await first.run.settled;
  await end('COMMIT');
  expect(cancelled).toMatchObject({ status: 'cancelled' });
  expect(await second.run.settled).toEqual({ status: 'completed', value: 2 });
});

test.each(['node', 'other'])('a rollback is noticed though %s has taken the id since', async (taker) => {
  const nodes = await inTransaction();
  const { run } = await nodes.node.dispatch('job', 1, { transaction: nodes.transaction, id: 'order' });
  await nodes.end('ROLLBACK');
  expect(await nodes[taker].run('job', 2, { id: 'order' })).toBe(2);
  expect(await run.settled).toMatchObject({ status: 'cancelled' });
});

test('G11: shutdown answers a dispatch and a cancel that wait for a transaction', async () => {
  const { node, transaction, end } = await inTransaction();
  await node.dispatch('job', 1, { transaction, id: 'order' });
  const waiting = [node.dispatch('job', 2, { id: 'order' }), node.cancel('order')].map(watch);
  await node.shutdown();
  await end('ROLLBACK');
  await vi.waitFor(() => expect(waiting.map(({ state }) => state)).toEqual(['rejected', 'rejected']));
});

test('G11: a cancel is refused after shutdown, though a transaction took its run only then', async () => {
  const { node, transaction, end } = await inTransaction();
  onTestFinished(() => end('ROLLBACK'));
  const [isSent, mayGo] = [latch(), latch()];
  const query = async (...args) => {
    await [isSent.open(), mayGo.promise][1];
    return transaction.query(...args);
  };
  const dispatching = node.dispatch('job', 1, { transaction: { query }, id: 'order' });
  await isSent.promise;
  await node.shutdown({ graceMs: 0, abortMs: 0 });
  mayGo.open();
  expect(await (await dispatching).run.settled).toEqual({ status: 'interrupted' });
  await expect(node.cancel('order')).rejects.toMatchObject({ code: 'STORE_FAILED' });
});

test("a claim does not wait for the app's pool, which would stop all of its node's writes", async () => {
  const pool = new pg.Pool({ connectionString: postgresUrl(), max: 1 });
  onTestFinished(() => pool.end());
  const { join, web } = fleet();
  const tasks = {
    parent: (_, ctx) => ctx.run('child'),
    child: () => Promise.reject(new Error('no')),
    job() {},
  };
  const [front, node] = [await web({ tasks }), await join('a', { tasks }, { pool })];
  const { run } = await front.dispatch('parent');
  await run.settled;
  const taken = await pool.connect();
  try {
    await front.retry(run.id);
    await node.run('job', undefined, { id: 'later' });
  } finally {
    taken.release();
  }
});

test('hints that come while open transactions are being read share one more read', async () => {
  const { node, transaction, end } = await inTransaction();
  const { run } = await node.dispatch('job', 1, { transaction });
  const { session } = node.store.member;
  const [renew, mayAnswer] = [session.database.renew.bind(session.database), latch()];
  let reads = 0;
  session.database.renew = async (name, request) => {
    if (name === 'read_transactions') await [reads++, mayAnswer.promise][1];
    return renew(name, request);
  };
  for (let hints = 0; hints < 50; hints++) await session.onHint('work', '');
  const readsAtOnce = reads;
  mayAnswer.open();
  await end('ROLLBACK');
  expect(await run.settled).toMatchObject({ status: 'cancelled' });
  // They use the two connections that renew the leases.
  expect(readsAtOnce).toBeLessThanOrEqual(1);
});

test("a tick that waits for a transaction's key when its node shuts down is left to the next node", async () => {
  const pool = new pg.Pool({ connectionString: postgresUrl(), max: 1 });
  onTestFinished(() => pool.end());
  const { join, web } = fleet();
  const job = vi.fn((_, ctx) => ctx.meta.tick);
  const app = { tasks: { job }, schedules: { yearly: { cron: '0 0 1 1 *', task: 'job' } } };
  await (await join('first', app)).shutdown();
  const front = await web({ tasks: { job } }, { pool });
  const transaction = await pool.connect();
  await transaction.query('BEGIN');
  await front.dispatch('job', 1, { transaction, key: 'schedule:yearly' });
  const clock = { now: () => Date.now() + 366 * 86_400_000, setTimeout, clearTimeout };
  const a = await join('a', { ...app, clock });
  await a.shutdown();
  await transaction.query('ROLLBACK').finally(() => transaction.release());
  await join('b', { ...app, clock });
  await vi.waitFor(() => expect(job).toHaveBeenCalledOnce(), 60_000);
  expect(a.errors).toEqual([]);
});
