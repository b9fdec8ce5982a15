import Database from 'better-sqlite3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readStoreStatus } from '../../src/sqlite/offline.js';
import { latch, started, watch } from '../support/harness.js';
import { lives } from './lives.js';

const RETRY_MS = 250;

/** Makes real writes fail in mid-transaction, at one kind of statement, until the returned function is called. */
function breakWrites(path, statement) {
  const db = new Database(path);
  onTestFinished(() => db.close());
  db.exec(`CREATE TRIGGER broken BEFORE ${statement} BEGIN SELECT raise(ABORT, 'no room'); END`);
  return () => db.exec('DROP TRIGGER broken');
}

test('when writes fail in mid-run, the supervisor holds itself, visibly, until they work again', async () => {
  const { boot, path } = lives();
  const [end, second] = [latch(), vi.fn(() => 'done')];
  const job = (_, ctx) => ctx.step('one', () => end.promise).then(() => ctx.step('two', second));
  const { supervisor, begin, clock, errors } = await boot({ tasks: { job } });
  const run = await begin('job');
  const mend = breakWrites(path, 'INSERT ON steps');
  end.open();
  await clock.advance(10 * RETRY_MS);
  expect(errors.splice(0)).toMatchObject([{ source: 'store', error: { code: 'STORE_FAILED', path } }]);
  expect(supervisor.status()).toMatchObject({
    state: 'pausing',
    holds: [{ owner: 'store', reason: expect.stringContaining('no room'), confirmed: false }],
  });
  expect(second).not.toHaveBeenCalled();
  await supervisor.resume('store');
  expect(await supervisor.dispatch('job')).toMatchObject({ reason: 'paused', holds: [{ owner: 'store' }] });
  await expect(supervisor.dispatch('job', 1, { whenPaused: 'queue' })).rejects.toMatchObject({
    code: 'STORE_FAILED',
  });

  mend();
  await clock.advance(RETRY_MS);
  expect(await run.settled).toEqual({ status: 'completed', value: 'done' });
  expect(supervisor.status()).toMatchObject({ state: 'running', holds: [] });
});

test('a dispatch that cannot be written rejects, leaves nothing behind, and holds nothing', async () => {
  const { boot, path } = lives();
  const job = vi.fn();
  const { supervisor, flush } = await boot({ tasks: { job } });
  const mend = breakWrites(path, "INSERT ON recent_runs WHEN new.input = '2'");
  const answers = [1, 2, 3].map((n) => watch(supervisor.dispatch('job', n, { key: `k${n % 2}` })));
  await flush();
  expect(answers.map(({ value }) => value.code)).toEqual(Array(3).fill('STORE_FAILED'));
  expect(supervisor.status()).toMatchObject({ state: 'running', runs: { accepting: 0 } });
  mend();
  await supervisor.run('job', 4, { key: 'k1' });
  expect(job.mock.calls.map(([n]) => n)).toEqual([4]);
  expect((await readStoreStatus(path)).runs).toMatchObject({ queued: 0, completed: 1 });
});

test('a commit that fails halfway is made whole by the next try, and no outcome is seen before it', async () => {
  const { boot, path } = lives();
  const end = latch();
  const life = await boot({ tasks: { job: (n) => end.promise.then(() => n) } });
  const runs = [await life.begin('job', 1), await life.begin('job', 2)];
  const mend = breakWrites(path, `UPDATE OF settled_at ON recent_runs WHEN new.id = '"${runs[1].id}"'`);
  end.open();
  await life.clock.advance(RETRY_MS);
  expect(runs.map((run) => run.status().state)).toEqual(['settling', 'settling']);
  mend();
  await life.clock.advance(RETRY_MS);
  await life.crash();
  expect(life.errors.splice(0)).toHaveLength(1);
  const { supervisor } = await boot();
  const outcomes = await Promise.all(runs.map(({ id }) => supervisor.getRun(id).settled));
  expect(outcomes.map(({ value }) => value)).toEqual([1, 2]);
});

test('while writes fail no hold is confirmed, and calls that need the store say so at once (G3)', async () => {
  const { boot, path } = lives();
  const { supervisor, clock, errors } = await boot({ workers: { sweep: { work() {} } } });
  await supervisor.pause({ owner: 'earlier' }).confirmed();
  const mend = breakWrites(path, 'INSERT ON holds');
  const confirmed = watch(supervisor.pause().confirmed({ timeoutMs: 1000 }));
  await clock.advance(1000);
  expect(confirmed.value).toMatchObject({ code: 'PAUSE_TIMEOUT', blockers: [{ kind: 'store' }] });
  await expect(supervisor.resume('earlier')).rejects.toMatchObject({ code: 'STORE_FAILED' });
  await expect(supervisor.worker('sweep').disable()).rejects.toMatchObject({ code: 'STORE_FAILED' });

  mend();
  await clock.advance(RETRY_MS);
  expect(supervisor.status().holds).toMatchObject([{ owner: 'operator', confirmed: true }]);
  expect(await readStoreStatus(path)).toMatchObject({
    holds: [{ owner: 'operator' }],
    disabledWorkers: ['sweep'],
  });
  expect(errors.splice(0)).toHaveLength(1);
});

test('a shutdown while writes fail names the store as stuck, and frees the file (G11)', async () => {
  const { boot, path } = lives();
  const { supervisor, clock, errors } = await boot();
  breakWrites(path, 'INSERT ON holds');
  supervisor.pause();
  await clock.flush();
  const stopping = supervisor.shutdown();
  await clock.advance(RETRY_MS);
  expect((await stopping).stuck).toMatchObject([{ kind: 'store', name: expect.stringContaining('no room') }]);
  expect((await readStoreStatus(path)).app).toBe('down');
  expect(errors.splice(0)).toHaveLength(1);
});

test('a message that is refused as writes begin to fail is not stored once they work again', async () => {
  const tasks = { job: (_, ctx) => ctx.receive('go') };
  const { store: real, clock } = lives().create();
  const [end, firstWrite] = [latch(), latch()];
  let failures = 0;
  async function write(changes) {
    if (failures === 0) return real.write(changes);
    failures--;
    firstWrite.open();
    await end.promise;
    throw new Error('no room');
  }
  const { supervisor, begin, flush, errors } = await started({ tasks, clock, store: { ...real, write } });
  const run = await begin('job');
  let sent;
  supervisor.on('hold.taken', ({ hold }) => {
    if (hold.owner === 'store') sent = watch(run.send({ type: 'go' }));
  });
  failures = 1;
  const holds = [supervisor.pause({ owner: 'first' })];
  await firstWrite.promise;
  holds.push(supervisor.pause({ owner: 'second' }));
  end.open();
  await flush();
  expect(sent.value).toMatchObject({ code: 'STORE_FAILED' });
  await clock.advance(RETRY_MS);
  expect(errors.splice(0)).toHaveLength(1);
  expect(real.records.messagesOf(run.id)).toEqual([]);
});
