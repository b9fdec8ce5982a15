import { postTurnJobs, postTurnWorker } from 'holdfast';
import { expect, test, vi } from 'vitest';
import { readStoreStatus } from '../../src/sqlite/offline.js';
import { latch, untilAborted } from '../support/harness.js';
import { lives, never } from './lives.js';

const DAY_MS = 86_400_000;

test('accepted means committed, and concurrent callers share one commit', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { job: never } });
  const answers = await Promise.all(
    Array.from({ length: 64 }, (_, n) => first.supervisor.dispatch('job', n)),
  );
  await first.crash();
  expect(first.commits).toEqual([Array(64).fill('run.add')]);

  const { supervisor } = await boot({ tasks: { job: (n) => n } });
  const outcomes = await Promise.all(answers.map(({ run }) => supervisor.getRun(run.id).settled));
  expect(outcomes.map(({ value }) => value)).toEqual([...Array(64).keys()]);
});

test('a finished step is committed before the handler sees its result, and keeps its id (G6)', async () => {
  const { boot } = lives();
  const [paid, ids] = [vi.fn(() => new Date(5)), new Set()];
  const name = 'half an emoji \ud83d, a/slash and a \0';
  const job = (after) => async (_, ctx) => {
    const result = await ctx.step('outer', (outer) => {
      ids.add(outer.id);
      return outer.step(name, paid).then(after);
    });
    return result;
  };
  const first = await boot({ tasks: { job: job(() => first.crash().then(never)) } });
  const { id } = await first.begin('job');

  const { supervisor } = await boot({ tasks: { job: job((date) => date) } });
  expect(await supervisor.getRun(id).settled).toEqual({ status: 'completed', value: new Date(5) });
  expect([paid.mock.calls.length, ids.size]).toEqual([1, 1]);
});

test('shutdown in mid-run: the run goes on after its last finished step, and a cancelled one does not', async () => {
  const { boot } = lives();
  const log = [];
  const job = (second) => async (name, ctx) => {
    await ctx.step('one', () => log.push(`${name} one`));
    return ctx.step('two', (step) => second(name, step));
  };
  const first = await boot({ tasks: { job: job((_, step) => untilAborted(step.signal)) } });
  const [kept, cancelled] = [await first.begin('job', 'kept'), await first.begin('job', 'cancelled')];
  cancelled.cancel('enough');
  await first.stop();
  expect(await kept.settled).toEqual({ status: 'interrupted' });

  const { supervisor } = await boot({ tasks: { job: job((name) => log.push(`${name} two`)) } });
  expect(log).toEqual(['kept one', 'cancelled one', 'kept two']);
  expect(supervisor.getRun(kept.id).status()).toMatchObject({ state: 'completed', attempt: 1 });
  expect(await supervisor.getRun(cancelled.id).settled).toEqual({ status: 'cancelled', reason: 'enough' });
});

test.each(['while its handler is unwinding', 'under a whilePaused body'])(
  'a run that is cancelled, and killed %s, stays cancelled (G8)',
  async (moment) => {
    const { boot } = lives();
    const first = await boot({ tasks: { job: (_, ctx) => ctx.wait(never()).catch(never) } });
    const run = await first.begin('job');
    if (moment.includes('whilePaused')) first.supervisor.whilePaused({}, never).catch(() => {});
    await first.flush();
    run.cancel('no');
    await first.flush();
    expect(run.status().state).not.toBe('cancelled');
    await first.crash();

    const job = vi.fn();
    const { supervisor } = await boot({ tasks: { job } });
    expect(await supervisor.getRun(run.id).settled).toEqual({ status: 'cancelled', reason: 'no' });
    expect(job).not.toHaveBeenCalled();
  },
);

test('killed with three runs active, the active count is three after restart, and tokens are gone', async () => {
  const { boot, path } = lives();
  const first = await boot({ concurrency: 3, tasks: { job: never } });
  for (let n = 0; n < 5; n++) await first.begin('job');
  first.supervisor.acquire('request');
  first.supervisor.pause();
  await first.flush();
  expect(first.supervisor.status().active).toBe(4);
  await first.crash();
  expect((await readStoreStatus(path)).active).toBe(3);

  const { supervisor } = await boot({ tasks: { job: () => 1 } });
  expect(supervisor.status()).toMatchObject({ state: 'paused', active: 3, runs: { queued: 5 } });
  await supervisor.resume();
  await supervisor.waitUntilIdle();
  expect([supervisor.status().active, (await readStoreStatus(path)).active]).toEqual([0, 0]);
});

test.each([
  ['result', (end) => end.open({ n: 1n }), { status: 'completed', value: { n: 1n } }],
  ['failure', (end) => end.fail(new RangeError('far')), { status: 'failed', error: new RangeError('far') }],
])(
  'a withheld %s stays withheld through two crashes, and is delivered, not computed again',
  async (_, finish, outcome) => {
    const { boot } = lives();
    const end = latch();
    const job = vi.fn(() => end.promise);
    let life = await boot({ tasks: { job } });
    const { id } = await life.begin('job');
    const hold = life.supervisor.pause();
    finish(end);
    await hold.confirmed();
    for (let crash = 0; crash < 2; crash++) {
      await life.crash();
      life = await boot({ tasks: { job } });
      expect(life.supervisor.getRun(id).status().state).toBe('withheld');
      expect(life.commits).toEqual([]);
    }
    await life.supervisor.resume();
    expect(await life.supervisor.getRun(id).settled).toStrictEqual(outcome);
    await life.crash();
    expect(await (await boot()).supervisor.getRun(id).settled).toStrictEqual(outcome);
    expect(job).toHaveBeenCalledOnce();
  },
);

test('priority, order, key, tags and due time survive a crash', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { job: never } });
  first.supervisor.pause();
  const stage = (name, options) => first.begin('job', name, { whenPaused: 'queue', ...options });
  await stage('tagged', { tags: ['slow'] });
  await stage('delayed', { delayMs: 5000, priority: 9 });
  const keyed = await stage('keyed', { key: 'clé \ud83d' });
  await stage('second');
  await stage('urgent', { priority: 0.5 });
  await first.crash();

  const order = [];
  const { supervisor, clock, begin } = await boot(
    { concurrency: 1, tasks: { job: (name) => void order.push(name) } },
    { downMs: 1000 },
  );
  expect((await begin('job', 'twin', { key: 'clé \ud83d', whenPaused: 'queue' })).id).toBe(keyed.id);
  supervisor.pause({ scope: { tag: 'slow' } });
  await supervisor.resume();
  await clock.advance(3999);
  expect(order).toEqual(['urgent', 'keyed', 'second']);
  await clock.advance(1);
  expect(order.at(-1)).toBe('delayed');
});

test('a retry keeps its attempt and its wait, and a crash spends no attempt', async () => {
  const { boot } = lives();
  const attempts = [];
  const handler = (_, { attempt }) =>
    attempts.push(attempt) === 1 ? Promise.reject(new Error('again')) : never();
  const tasks = { job: { handler, retry: { attempts: 2, baseMs: 1000, jitter: 0 } } };
  const first = await boot({ tasks });
  await first.begin('job');
  await first.stop();
  const second = await boot({ tasks }, { downMs: 400 });
  await second.clock.advance(599);
  expect(attempts).toEqual([1]);
  await second.clock.advance(1);
  await second.crash();
  await boot({ tasks });
  expect(attempts).toEqual([1, 2, 2]);
});

test('a stored run whose task no longer exists is kept and reported, and goes on once the task is back', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { old: (_, ctx) => ctx.run('child'), child: never } });
  const { id } = await first.begin('old');
  await first.crash();

  const child = vi.fn(() => 'done');
  const second = await boot({ tasks: { child } });
  expect(second.errors.splice(0)).toMatchObject([
    { source: 'store', error: { code: 'UNKNOWN_TASK', details: { task: 'old', count: 1, runIds: [id] } } },
  ]);
  expect(child).not.toHaveBeenCalled();
  await second.stop();
  const { supervisor } = await boot({ tasks: { old: (_, ctx) => ctx.run('child'), child } });
  expect(await supervisor.getRun(id).settled).toEqual({ status: 'completed', value: 'done' });
  expect(child).toHaveBeenCalledOnce();
});

test('settled runs are pruned by count, oldest first, and by age', async () => {
  const { boot, path } = lives({ keepSettled: 3 });
  const options = { keepSettled: 0, tasks: { job: (n, ctx) => ctx.step('only', () => n) } };
  const found = ({ supervisor }) => ids.map((id) => supervisor.getRun(id) !== undefined);
  const ids = [];
  const first = await boot(options);
  for (let n = 0; n < 5; n++) {
    await first.clock.advance(DAY_MS);
    ids.push((await first.begin('job', n)).id);
  }
  expect(found(first)).toEqual([false, false, true, true, true]);
  await first.crash();

  const second = await boot(options, { downMs: 28.5 * DAY_MS });
  expect(found(second)).toEqual([false, false, false, true, true]);
  expect((await readStoreStatus(path)).runs.completed).toBe(2);
  await second.clock.advance(10 * DAY_MS);
  ids.push((await second.begin('job', 5)).id);
  expect(found(second)).toEqual([false, false, false, false, false, true]);
  expect((await readStoreStatus(path)).runs.completed).toBe(1);
});

test('a shutdown writes nothing for runs that are only queued', async () => {
  const life = await lives().boot({ tasks: { job: never } });
  await life.begin('job', undefined, { delayMs: 1000 });
  await life.stop();
  expect(life.commits).toEqual([['run.add']]);
});

test("a worker's cursor and its failed jobs survive a crash", async () => {
  const { boot } = lives();
  const handle = vi.fn(({ id }) => (id === 2 ? Promise.reject(new Error('bad job')) : undefined));
  const read = (afterId) => [1, 2, 3].filter((id) => id > (afterId ?? 0)).map((id) => ({ id }));
  const workers = { polish: postTurnWorker({ read, handle, retry: { attempts: 1 } }) };
  for (let restart = 0; restart < 2; restart++) {
    const life = await boot({ workers });
    const jobs = postTurnJobs(life.supervisor, 'polish');
    jobs.wake();
    await jobs.waitUntilIdle();
    await life.crash();
    expect([jobs.cursor, jobs.failed().map(({ id }) => id)]).toEqual([3, [2]]);
    life.errors.length = 0;
  }
  expect(handle).toHaveBeenCalledTimes(3);
});

test('a key goes on joining the newer of two recovered runs that share it', async () => {
  const { boot } = lives();
  const tasks = { job: (ms, ctx) => ctx.sleep(ms) };
  const first = await boot({ tasks });
  await first.begin('job', 10, { key: 'k' });
  await first.stop();
  const stranding = await boot({ tasks: { job: { version: 2, handler: tasks.job } } });
  stranding.errors.length = 0;
  const newer = await stranding.begin('job', 1000, { key: 'k' });
  await stranding.crash();
  const second = await boot({
    tasks: { job: { version: 2, handler: tasks.job, previous: { 1: tasks.job } } },
  });
  await second.clock.advance(100);
  expect((await second.begin('job', 0, { key: 'k' })).id).toBe(newer.id);
});

test.each([
  ['run', (supervisor) => supervisor.run('part')],
  ['whilePaused', (supervisor) => supervisor.whilePaused({ scope: { task: 'part' } }, () => 'done')],
])('G6: a step whose %s is refused for shutdown has not failed, and runs again', async (_, call) => {
  const { boot } = lives();
  const [first, second] = [latch(), latch()];
  const tasks = ({ promise }) => ({
    part: () => 'done',
    whole: (_, ctx) => ctx.step('call', () => promise.then(call)),
  });
  const before = await boot({ tasks: tasks(first) });
  const run = await before.begin('whole');
  const stopping = before.supervisor.shutdown({ graceMs: 60_000 });
  first.open(before.supervisor);
  await stopping;
  expect(await run.settled).toEqual({ status: 'interrupted' });
  const { supervisor } = await boot({ tasks: tasks(second) });
  second.open(supervisor);
  expect(await supervisor.getRun(run.id).settled).toEqual({ status: 'completed', value: 'done' });
});
