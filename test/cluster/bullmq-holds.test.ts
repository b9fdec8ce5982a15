import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DelayedError } from 'bullmq';
import { jobOf } from 'holdfast/bullmq';
import { backup } from 'holdfast/node';
import { describe, expect, it } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { tempFolder } from '../support/temp-folder.js';
import { expectBlocked, PATIENTLY, sharedRedis } from './fleet.js';
import { clientOf, queueOn } from './queue.js';

describe.skipIf(lacksProgram('redis-server'))('BullMQ jobs under holds', () => {
  const redis = sharedRedis();

  it('G1: a held node fetches nothing, though it was already waiting for a job', async () => {
    const { queue, node, log, until } = queueOn(redis);
    const a = await node('a');
    await until(await queue.add('quick', {}), 'completed');
    await a.supervisor.pause().confirmed(PATIENTLY);
    const job = await queue.add('quick', { n: 1 });
    await a.supervisor.whilePaused(PATIENTLY, () => {});
    expect([log.length, await job.getState()]).toEqual([1, 'waiting']);
    await a.supervisor.resume();
    expect(await until(job, 'completed')).toMatchObject({ returnvalue: { n: 1 }, attemptsStarted: 1 });
    expect(a.errors).toEqual([]);
  });

  it('G6: a job whose fetch is in flight when the pause comes does not begin, and keeps its attempts', async () => {
    const { queue, node, log, until } = queueOn(redis);
    const a = await node('a', { start: false });
    const job = await queue.add('quick', {});
    const answers = latch();
    a.cable.faults.answersWaitFor = answers.promise;
    await a.supervisor.start();
    await until(job, 'active');
    const hold = a.supervisor.pause();
    await expectBlocked(hold, [{ kind: 'store', name: `a fetch from the queue ${queue.name}` }]);
    answers.open();
    await hold.confirmed(PATIENTLY);
    expect([log, await job.getState(), (await queue.getJob(job.id)).attemptsMade]).toEqual([
      [],
      'waiting',
      0,
    ]);
    await hold.release();
    await until(job, 'completed');
  });

  it.each([undefined, { task: 'staged' }])(
    'G3: after a drain of %j no job of it is active',
    async (scope) => {
      const { queue, node, open, logged, addMany } = queueOn(redis);
      const a = await node('a', { concurrency: 2, attach: { concurrency: 3 } });
      await addMany('staged', 3);
      await logged('a first', 'a first');
      await eventually(() => expect(a.supervisor.status().runs.queued).toBe(1));
      const hold = a.supervisor.pause({ mode: 'drain', scope });
      open('a first', 'a second');
      await hold.confirmed(PATIENTLY);
      expect(await queue.getJobCounts('active', 'completed')).toEqual({ active: 0, completed: 2 });
    },
  );

  it('a job that is parked for longer than its lock is taken by no other node', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const attach = { lockDuration: 3000, stalledInterval: 50 };
    const a = await node('a', { attach });
    const job = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause({ scope: { node: 'a' } });
    open('a first', 'a second');
    await hold.confirmed(PATIENTLY);
    await node('b', { attach });
    await new Promise((resolve) => setTimeout(resolve, 3500));
    await hold.release();
    expect(await until(job, 'completed')).toMatchObject({
      returnvalue: { by: ['a', 'a'] },
      stalledCounter: 0,
    });
  });

  it('G3: a parked job that loses its lock runs no code under the hold, and no step after it', async () => {
    const { queue, node, open, logged } = queueOn(redis);
    const a = await node('a');
    const job = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause();
    open('a first', 'a second');
    await hold.confirmed(PATIENTLY);
    const client = await clientOf(queue);
    await client.set(`${queue.toKey(job.id)}:lock`, 'another node');
    // Each look at the lock is one GET, and looks never overlap.
    const reads = async () =>
      Number(/cmdstat_get:calls=(\d+)/.exec(await client.call('INFO', 'commandstats'))[1]);
    const before = await reads();
    await eventually(async () => expect(await reads()).toBeGreaterThan(before + 4));
    expect(a.supervisor.status()).toMatchObject({ state: 'paused', runs: { paused: 1 } });
    await hold.release();
    await eventually(() => expect(a.supervisor.status().runs.interrupted).toBe(1));
    await logged('a first');
  });

  it('when one of two nodes is paused, the other gets all the jobs', async () => {
    const { node, log, addMany, completed } = queueOn(redis);
    const [a] = [await node('a'), await node('b')];
    await a.supervisor.pause({ scope: { node: 'a' } }).confirmed(PATIENTLY);
    await addMany('quick', 50);
    await completed(50);
    expect(log).toEqual(Array(50).fill('b quick'));
  });

  it('G6: an aborted job goes on elsewhere after its finished steps, with no attempt spent', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const a = await node('a');
    const job = await queue.add('staged', {});
    open('a first', 'b second');
    await logged('a first', 'a second');
    const hold = a.supervisor.pause({ mode: 'abort', scope: { node: 'a' } });
    open('a second');
    await hold.confirmed(PATIENTLY);
    expect(await job.getState()).toBe('waiting');
    await node('b');
    const returnvalue = { by: ['a', 'b'], year: 1970, attempt: 1 };
    expect(await until(job, 'completed')).toMatchObject({ returnvalue, attemptsMade: 1 });
    await logged('a first', 'a second', 'b second');
  });

  it('G11: shutdown hands a parked job back before it resolves', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const a = await node('a');
    const job = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause({ scope: { node: 'a' } });
    open('a first', 'b second');
    await hold.confirmed(PATIENTLY);
    expect(await a.supervisor.shutdown()).toEqual({ stuck: [] });
    expect(await job.getState()).toBe('waiting');
    await node('b');
    expect(await until(job, 'completed')).toMatchObject({ returnvalue: { by: ['a', 'b'], attempt: 1 } });
  });

  it('jobs under a scoped hold neither spin nor crowd out others, and come back at its release', async () => {
    const { queue, node, open, logged, addMany, completed } = queueOn(redis);
    let aheadMs = 0;
    const clock = { now: () => Date.now() + aheadMs, setTimeout, clearTimeout };
    const a = await node('a', { concurrency: 2, clock });
    await addMany('staged', 20);
    await logged('a first', 'a first');
    const hold = a.supervisor.pause({ scope: { task: 'staged' } });
    // A hold of this age delays its jobs for a minute, so none comes due by itself on a busy machine.
    aheadMs = 60_000;
    open('a first', 'a second');
    await addMany('quick', 20);
    await completed(20);
    await hold.confirmed(PATIENTLY);
    const delayed = await queue.getDelayed();
    expect(delayed.map(({ attemptsStarted, attemptsMade }) => [attemptsStarted, attemptsMade])).toEqual(
      Array(18).fill([1, 0]),
    );
    await hold.release();
    await completed(40);
    // A job that came due by itself would have no `delay` left either, but a later `processedOn`.
    const early = await Promise.all(
      delayed.map(
        async ({ id, processedOn, delay }) => (await queue.getJob(id)).processedOn < processedOn + delay,
      ),
    );
    expect(early).toContain(true);
  });

  it('G7: a handler that moves its own job makes no other job run twice', async () => {
    const { node, addMany, completed } = queueOn(redis);
    const finished = [];
    const postponing = async ({ n }, ctx) => {
      const job = jobOf(ctx);
      if (job.attemptsStarted > 1) return void finished.push(n);
      await job.moveToDelayed(Date.now(), job.token);
      throw new DelayedError();
    };
    const a = await node('a', { concurrency: 100, tasks: { postponing } });
    await addMany('postponing', 30);
    await completed(30);
    expect([finished.length, a.errors]).toEqual([30, []]);
  });

  it('a parent that waits for a held child leaves room for other jobs', async () => {
    const { queue, node, until } = queueOn(redis);
    const tasks = { parent: (_, ctx) => ctx.run('note', 'child') };
    const a = await node('a', { concurrency: 1, tasks });
    const hold = a.supervisor.pause({ scope: { task: 'note' } });
    const parent = await queue.add('parent', {});
    await until(await queue.add('quick', {}), 'completed');
    await hold.release();
    await until(parent, 'completed');
  });

  describe.each(['job', 'child'])('G6: when an abort sends a job back, in the %s', (where) => {
    /** Aborts the job once `first` has returned, and gives what that returns in the next execution. */
    async function afterAbort(first) {
      const { queue, node } = queueOn(redis);
      const [reached, end] = [latch(), latch()];
      const child = async (_, ctx) => {
        const value = await first(ctx).catch(({ code }) => code);
        reached.open();
        await ctx.wait(end.promise);
        return value;
      };
      const a = await node('a', {
        tasks: { child, job: where === 'job' ? child : (_, ctx) => ctx.run('child') },
      });
      const { id } = await queue.add('job', {});
      await reached.promise;
      await a.supervisor.whilePaused({ ...PATIENTLY, mode: 'abort' }, () => end.open());
      await eventually(async () => expect(await queue.getJobState(id)).toBe('completed'));
      const { attemptsStarted, returnvalue } = await queue.getJob(id);
      expect([attemptsStarted, a.errors]).toEqual([2, []]);
      return returnvalue;
    }

    it('a whilePaused body that finished does not run again', async () => {
      let bodies = 0;
      expect(await afterAbort((ctx) => ctx.whilePaused(PATIENTLY, () => ++bodies))).toBe(1);
    });

    it('a backup does not find its own copy in the way', async () => {
      const folder = tempFolder();
      const paths = { source: join(folder, 'data'), destination: join(folder, 'copy') };
      writeFileSync(paths.source, 'abc');
      expect(await afterAbort((ctx) => backup(ctx, { ...paths, ...PATIENTLY }))).toMatchObject({ bytes: 3 });
    });
  });

  it("a job's handler can take its turn at whilePaused among other jobs", async () => {
    const { queue, node, addMany, until, completed } = queueOn(redis);
    const tasks = {
      migrate: (_, ctx) => ctx.whilePaused({ ...PATIENTLY, mode: 'drain' }, () => queue.getActiveCount()),
    };
    await Promise.all([node('a', { tasks }), node('b', { tasks })]);
    const [, job] = await Promise.all([addMany('quick', 30), queue.add('migrate', {}), addMany('quick', 30)]);
    expect((await until(job, 'completed')).returnvalue).toBe(1);
    await completed(61);
  });
});
