import { join } from 'node:path';
import { sqliteStore } from 'holdfast/sqlite';
import { expect, it } from 'vitest';
import { folderWith } from '../assistant/folders.js';
import { latch } from '../support/harness.js';
import { draining, rowsOf, valueStore } from './queue.js';

const once = { attempts: 1 };
function handle(job) {
  if (job.isBad) throw new Error(`bad ${job.id}`);
}

it('the cursor waits at a job until its retries are spent, then moves in one commit with the failed list', async () => {
  const store = valueStore();
  const { clock, jobs, drain } = await draining({ rows: [{ id: 1, isBad: true }], handle, store });
  await drain();
  await clock.advance(2999);
  expect([jobs.cursor, store.commits]).toEqual([undefined, []]);
  await clock.advance(1);
  await jobs.waitUntilIdle();
  expect(store.commits).toEqual([['jobs.failed:polish', 'jobs.cursor:polish']]);
  expect(jobs.failed()).toEqual([{ id: 1, error: 'bad 1', attempts: 3, failedAt: clock.now() }]);
});

it('after a restart no finished job is fed again, and a mended one can be retried', async () => {
  const path = join(folderWith(), 'store.db');
  const rows = [{ id: 1 }, { id: 2, isBad: true }, { id: 3, isBad: true }];
  const first = await draining({ rows, handle, store: sqliteStore({ path }), retry: once });
  await first.drain();
  await first.supervisor.shutdown();

  rows[1] = { id: 2 };
  rows.push({ id: 4 });
  const { jobs, seen, drain } = await draining({ rows, handle, store: sqliteStore({ path }), retry: once });
  await drain();
  expect(seen.fed).toEqual([4]);
  expect(await jobs.retry()).toBe(2);
  await jobs.waitUntilIdle();
  expect([seen.fed, jobs.cursor, jobs.failed()]).toMatchObject([[4, 2, 3], 4, [{ id: 3 }]]);
  expect([await jobs.discard(9), await jobs.discard(3), jobs.failed()]).toEqual([0, 1, []]);
});

it('a failed job that has left the source stays listed, and says so', async () => {
  const rows = [{ id: 1, isBad: true }, { id: 2 }];
  const { jobs, seen, drain } = await draining({ rows, handle, retry: once });
  await drain();
  rows.shift();
  await jobs.retry(1);
  await jobs.waitUntilIdle();
  expect([seen.fed, jobs.failed()]).toMatchObject([
    [1, 2],
    [{ error: 'The source no longer has the job 1.' }],
  ]);
});

it('the next job waits for the commit of the last, also through a failed write', async () => {
  const [store, write] = [valueStore(), latch()];
  store.beforeWrite = () => write.promise;
  const { clock, jobs, seen, errors, drain } = await draining({ rows: rowsOf(1, 2), store });
  await drain();
  expect(seen.fed).toEqual([1]);
  write.fail(new Error('disk full'));
  await clock.advance(1000);
  expect([seen.fed, errors.splice(0)]).toMatchObject([[1], [{ source: 'store' }]]);
  store.beforeWrite = async () => {};
  await clock.advance(1000);
  await jobs.waitUntilIdle();
  expect([seen.fed, jobs.failed(), store.values.get('jobs.cursor:polish')]).toEqual([[1, 2], [], 2]);
});

it('a full failed list stops the drain before the cursor passes a job that it cannot list', async () => {
  const full = Array.from({ length: 10_000 }, (_, index) => ({
    id: -index,
    error: '',
    attempts: 1,
    failedAt: 0,
  }));
  const store = valueStore(new Map([['jobs.failed:polish', full]]));
  const { jobs, errors, drain } = await draining({
    rows: [{ id: 1, isBad: true }],
    handle,
    store,
    retry: once,
  });
  await drain();
  expect([jobs.cursor, errors.splice(0)]).toMatchObject([undefined, [{ error: { code: 'LIMIT_EXCEEDED' } }]]);
});

it('a failed list that the store cannot take ends the drain, instead of feeding a job for ever', async () => {
  const store = valueStore();
  const rows = [{ id: 1, isBad: true }];
  const { jobs, seen, errors, drain } = await draining({ rows, handle, store, retry: once });
  await drain();
  const marked = jobs.retry();
  store.encode = () => expect.unreachable('too large');
  await marked;
  await jobs.waitUntilIdle();
  expect([seen.fed, errors.splice(0)]).toMatchObject([[1, 1], [{ name: 'polish' }]]);
});
