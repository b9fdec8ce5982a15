import { createSupervisor, postTurnJobs, postTurnWorker } from 'holdfast';
import { describe, expect, it } from 'vitest';
import { latch, untilAborted, watch } from '../support/harness.js';
import { draining, rowsOf } from './queue.js';

const tooMany = () => new Response('', { status: 429, headers: { 'retry-after': '30' } });
const drainsOf = ({ reports }) => reports.filter(({ type }) => type === 'drain.ended');

describe('waking', () => {
  it('returns before any job begins, and a burst gives one drain', async () => {
    const { jobs, seen, report, drain } = await draining({ rows: rowsOf(1, 2, 3) });
    expect(jobs.isRunning).toBe(false);
    for (let wake = 0; wake < 50; wake++) jobs.wake(report);
    expect([seen.fed, jobs.isRunning]).toEqual([[], true]);
    await drain();
    expect([seen.fed, jobs.cursor, jobs.isRunning]).toEqual([[1, 2, 3], 3, false]);
    expect(drainsOf(seen)).toEqual([{ type: 'drain.ended', status: 'completed', completed: 3, failed: 0 }]);
  });

  it('joins the drain under way, which from then on reports to the latest wake', async () => {
    const [rows, first, later] = [rowsOf(1), latch(), []];
    const { supervisor, jobs, seen, drain } = await draining({ rows, handle: () => first.promise });
    await drain();
    rows.push({ id: 2 });
    jobs.wake(() => expect.unreachable());
    jobs.wake(({ type, id }) => later.push([type, id]));
    expect(seen.fed).toEqual([1]);
    first.open();
    await jobs.waitUntilIdle();
    expect(seen.reports).toEqual([{ type: 'job.started', id: 1, attempt: 1 }]);
    expect(later).toEqual([
      ['job.completed', 1],
      ['job.started', 2],
      ['job.completed', 2],
      ['drain.ended', undefined],
    ]);
    expect(supervisor.worker('polish').status().cyclesCompleted).toBe(1);
  });

  it('during the last scan makes the drain scan again (G10)', async () => {
    const [rows, slow] = [[], latch()];
    const read = (after = 0) => {
      const found = rows.filter(({ id }) => id > after);
      return slow.promise.then(() => found);
    };
    const { jobs, seen, report, drain } = await draining({ read });
    await drain();
    rows.push({ id: 1 });
    jobs.wake(report);
    slow.open();
    await jobs.waitUntilIdle();
    expect([seen.fed, drainsOf(seen).length]).toEqual([[1], 1]);
  });

  it('under a hold feeds nothing until release (G1)', async () => {
    const { supervisor, jobs, seen, drain } = await draining({ rows: rowsOf(1) });
    const hold = supervisor.pause();
    await drain();
    expect([seen.reads, jobs.isRunning]).toEqual([0, true]);
    await hold.release();
    await jobs.waitUntilIdle();
    expect(seen.fed).toEqual([1]);
  });
});

describe('a storm of 429s', () => {
  it('leaves the prompt free, obeys Retry-After, and ends at once on cancel', async () => {
    const handle = () => Promise.reject(tooMany());
    const { supervisor, clock, jobs, seen, report, drain } = await draining({ rows: rowsOf(1, 2), handle });
    await drain();
    expect(await supervisor.run('exchange', 'next')).toBe('next');
    await clock.advance(29_999);
    expect(seen.fed).toEqual([1]);
    await clock.advance(1);
    expect(seen.fed).toEqual([1, 1]);
    jobs.wake(report);
    jobs.cancel('skipped');
    await clock.flush();
    expect([jobs.isRunning, clock.pendingTimers, seen.fed]).toEqual([false, 0, [1, 1]]);
    expect([jobs.cursor, jobs.failed()]).toEqual([undefined, []]);
    expect(drainsOf(seen)).toMatchObject([{ status: 'stopped', error: { code: 'CANCELLED' } }]);
  });
});

describe('cancel', () => {
  it('drops a wake of the same tick', async () => {
    const { jobs, seen, flush } = await draining({ rows: rowsOf(1) });
    jobs.wake();
    jobs.cancel();
    await flush();
    expect([seen.fed, jobs.isRunning]).toEqual([[], false]);
  });

  it('of a drain that its interval owes leaves the interval going (G10)', async () => {
    const { supervisor, clock, jobs, seen } = await draining({ intervalMs: 1000 });
    await jobs.waitUntilIdle();
    supervisor.pause();
    await clock.advance(1000);
    jobs.cancel();
    await supervisor.resume();
    await clock.advance(999);
    expect(seen.reads).toBe(1);
    await clock.advance(1);
    await jobs.waitUntilIdle();
    expect(seen.reads).toBe(2);
  });

  it('between jobs keeps the finished ones, and the rest are fed next time', async () => {
    const { jobs, seen, drain } = await draining({ rows: rowsOf(1, 2, 3) });
    jobs.wake(({ type }) => type === 'job.completed' && jobs.cancel());
    await jobs.waitUntilIdle();
    expect([seen.fed, jobs.cursor]).toEqual([[1], 1]);
    await drain();
    expect(seen.fed).toEqual([1, 2, 3]);
  });

  it('keeps a job that finished as a pause came (G6)', async () => {
    const work = latch();
    const { supervisor, jobs, seen, drain } = await draining({
      rows: rowsOf(1, 2),
      handle: () => work.promise,
    });
    await drain();
    const hold = supervisor.pause();
    work.open();
    await hold.confirmed();
    jobs.cancel();
    await jobs.waitUntilIdle();
    expect([seen.fed, jobs.cursor]).toEqual([[1], 1]);
  });

  it('does not let a job that returns after its signal pass as done', async () => {
    const handle = (_job, ctx) => untilAborted(ctx.signal);
    const { jobs, drain } = await draining({ rows: rowsOf(1), handle });
    await drain();
    jobs.cancel();
    await jobs.waitUntilIdle();
    expect([jobs.cursor, jobs.failed()]).toEqual([undefined, []]);
  });

  it('drops a drain that a hold is keeping back, but not a wake that comes after it', async () => {
    const handle = (_job, ctx) => seen.fed.length === 1 && untilAborted(ctx.signal);
    const { supervisor, jobs, seen, drain } = await draining({ rows: rowsOf(1), handle });
    supervisor.pause();
    await drain();
    jobs.cancel();
    await supervisor.resume();
    expect(jobs.isRunning).toBe(false);
    await drain();
    jobs.cancel();
    await drain();
    expect([seen.fed, jobs.cursor]).toEqual([[1, 1], 1]);
  });
});

describe('isolation', () => {
  it('fails only the job that throws or whose payload is corrupt', async () => {
    const rows = ['1', '{', 'null', '4'].map((payload, index) => ({ id: index + 1, payload }));
    const handle = ({ payload }) => JSON.parse(payload).toFixed();
    const { jobs, seen, drain } = await draining({ rows, handle, retry: { attempts: 1 } });
    await drain();
    expect(jobs.failed()).toMatchObject([{ id: 2, attempts: 1 }, { id: 3 }]);
    expect([jobs.cursor, drainsOf(seen)]).toMatchObject([
      4,
      [{ status: 'completed', completed: 2, failed: 2 }],
    ]);
  });

  it('backs off, keeps the steps of a job between its attempts, and shares none between jobs', async () => {
    const log = [];
    async function handle({ id }, ctx) {
      await ctx.step('ask', () => log.push(`ask ${id}`));
      log.push(`attempt ${ctx.attempt}`);
      if (id === 1 && ctx.attempt < 3) throw new Error('not yet');
    }
    const { clock, jobs, seen, drain } = await draining({ rows: rowsOf(1, 2), handle });
    await drain();
    await clock.advance(3000);
    await jobs.waitUntilIdle();
    expect(log).toEqual(['ask 1', 'attempt 1', 'attempt 2', 'attempt 3', 'ask 2', 'attempt 1']);
    expect(seen.reports.flatMap(({ waitMs }) => waitMs ?? [])).toEqual([1000, 2000]);
  });

  it('contains a reporter and a retryOn that throw (G12)', async () => {
    const fail = () => {
      throw new Error('broken');
    };
    const retry = { attempts: 2, retryOn: fail };
    const { jobs, errors, flush } = await draining({ rows: rowsOf(1), handle: fail, retry });
    jobs.wake(({ type }) => type === 'job.started' && fail());
    await jobs.waitUntilIdle();
    await flush();
    expect(
      errors
        .splice(0)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['job.started', 'retryOn']);
    expect(jobs.failed()).toHaveLength(1);
  });

  it.each([
    ['throws', () => Promise.reject(new Error('no such table')), /no such table/, []],
    ['ignores the cursor', () => rowsOf(1, 2), /jobs after that one/, [1, 2]],
    ['repeats a job', () => rowsOf(1, 1), /twice/, []],
    ['gives no array', () => undefined, /not an array/, []],
    ['gives a job with no id', () => [{}], /whose id is undefined/, []],
  ])('ends the drain with one report, and no spin, when the source %s', async (_, read, message, fed) => {
    const { clock, jobs, seen, errors, drain } = await draining({ read });
    await drain();
    await clock.advance(3_600_000);
    expect([seen.fed, jobs.isRunning, clock.pendingTimers]).toEqual([fed, false, 0]);
    expect(drainsOf(seen)).toMatchObject([{ status: 'failed' }]);
    expect(errors.splice(0)).toMatchObject([
      { name: 'polish', error: { message: expect.stringMatching(message) } },
    ]);
  });
});

describe('holds and teardown', () => {
  it('a job blocks confirmation by name, and the next one waits for release (G3)', async () => {
    const work = latch();
    const { supervisor, jobs, seen, drain } = await draining({
      rows: rowsOf(1, 2),
      handle: () => work.promise,
    });
    await drain();
    const hold = supervisor.pause();
    expect(supervisor.status().blockers).toMatchObject([{ name: 'polish', step: 'job 1' }]);
    work.open();
    await hold.confirmed();
    expect(seen.fed).toEqual([1]);
    await hold.release();
    await jobs.waitUntilIdle();
    expect(seen.fed).toEqual([1, 2]);
  });

  it('a job that an abort hold cuts short is fed again without a wake, and does not fail (G6)', async () => {
    const handle = (_job, ctx) => seen.fed.length === 1 && ctx.sleep(1000);
    const { supervisor, jobs, seen, drain } = await draining({
      rows: rowsOf(1),
      handle,
      retry: { attempts: 1 },
    });
    await drain();
    await supervisor.whilePaused({ mode: 'abort' }, () => {});
    await jobs.waitUntilIdle();
    expect([seen.fed, jobs.cursor, jobs.failed()]).toEqual([[1, 1], 1, []]);
  });

  it('waiting never throws: not on a time-out, nor during or after shutdown', async () => {
    const { supervisor, clock, jobs, drain } = await draining({
      rows: rowsOf(1),
      handle: () => latch().promise,
    });
    await drain();
    const [brief, patient] = [watch(jobs.waitUntilIdle({ timeoutMs: 10 })), watch(jobs.waitUntilIdle())];
    await clock.advance(10);
    expect([brief, patient.state]).toEqual([{ state: 'resolved', value: false }, 'pending']);
    void supervisor.shutdown();
    await clock.advance(10_000);
    expect(patient.state).toBe('resolved');
    jobs.wake();
    expect([await jobs.waitUntilIdle(), jobs.isRunning]).toEqual([true, false]);
  });
});

it('wrong options and names are coded errors', async () => {
  const good = { read: () => [], handle() {} };
  const coded = (code) => expect.objectContaining({ code });
  for (const bad of [
    undefined,
    {},
    { ...good, retry: {} },
    { ...good, retries: 1 },
    { ...good, intervalMs: -1 },
  ])
    expect(() => postTurnWorker(bad)).toThrow(coded('INVALID_OPTION'));
  const supervisor = createSupervisor({ workers: { plain: { work() {} }, polish: postTurnWorker(good) } });
  expect(() => postTurnJobs(supervisor, 'plain')).toThrow(coded('INVALID_OPTION'));
  expect(() => postTurnJobs(supervisor, 'nope')).toThrow(coded('UNKNOWN_WORKER'));
  expect(() => postTurnJobs(supervisor, 'polish').wake('loud')).toThrow(coded('INVALID_OPTION'));
  await supervisor.shutdown();
});
