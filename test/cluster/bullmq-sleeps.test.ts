import { describe, expect, it } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { PATIENTLY, sharedRedis } from './fleet.js';
import { queueOn } from './queue.js';

const HOUR = 3_600_000;

describe.skipIf(lacksProgram('redis-server'))('a job that sleeps', () => {
  const redis = sharedRedis();

  /** Its nodes share a clock that the test moves. Redis does not, so `promote` stands for the time's passing there. */
  function sleepers() {
    const rig = queueOn(redis);
    const time = { aheadMs: 0 };
    const clock = { now: () => Date.now() + time.aheadMs, setTimeout, clearTimeout };
    const nap = async (_, ctx) => {
      ctx.signal.addEventListener('abort', () => rig.log.push('signal'));
      await ctx.step('before', () => void rig.log.push('before'));
      try {
        await ctx.sleepFor('nap', HOUR);
      } finally {
        rig.log.push('woke');
      }
      return ctx.attempt;
    };
    const node = (name, options = {}) =>
      rig.node(name, { clock, ...options, tasks: { nap, ...options.tasks } });
    return { ...rig, time, node };
  }

  it('G15: is a delayed job, which delays no pause or shutdown, and goes on elsewhere with no attempt spent', async () => {
    const { queue, node, log, until, time } = sleepers();
    const a = await node('a', { concurrency: 1 });
    const job = await until(await queue.add('nap', {}), 'delayed');
    expect(job.delay / HOUR).toBeCloseTo(1, 1);
    await until(await queue.add('quick', {}), 'completed');
    await a.supervisor.whilePaused({ ...PATIENTLY, mode: 'drain' }, () => {});
    expect(await a.supervisor.shutdown()).toEqual({ stuck: [] });
    time.aheadMs = HOUR;
    await node('b');
    await job.promote();
    expect(await until(job, 'completed')).toMatchObject({ returnvalue: 1, attemptsMade: 1 });
    expect([log, a.errors]).toEqual([['before', 'a quick', 'woke'], []]);
  });

  it('G15: sleeps only what is left when it is woken early', async () => {
    const { queue, node, log, until, time } = sleepers();
    await node('a');
    const job = await until(await queue.add('nap', {}), 'delayed');
    time.aheadMs = 0.75 * HOUR;
    await job.promote();
    await eventually(async () => expect((await queue.getJob(job.id)).delay / HOUR).toBeCloseTo(0.25, 1));
    expect(log).toEqual(['before']);
  });

  it('comes due by itself, sleep after sleep', async () => {
    const { queue, node, until } = sleepers();
    const twice = async (_, ctx) => {
      const began = await ctx.step('began', () => Date.now());
      await ctx.sleepFor('one', 100);
      await ctx.sleepUntil('two', new Date(began + 200));
      return Date.now() - began;
    };
    await node('a', { tasks: { twice } });
    expect((await until(await queue.add('twice', {}), 'completed')).returnvalue).toBeGreaterThanOrEqual(200);
  });

  it('G1: does not wake under a hold', async () => {
    const { queue, node, log, until, time } = sleepers();
    const a = await node('a');
    const job = await until(await queue.add('nap', {}), 'delayed');
    const hold = a.supervisor.pause({ scope: { run: `${queue.name}:${job.id}` } });
    await hold.confirmed(PATIENTLY);
    time.aheadMs = HOUR;
    await job.promote();
    await eventually(async () => expect((await queue.getDelayed())[0]?.attemptsStarted).toBe(2));
    expect(log).toEqual(['before']);
    await hold.release();
    await until(job, 'completed');
  });

  it('G15: lets a drain confirm when it falls asleep, and is no longer active then', async () => {
    const { queue, node } = sleepers();
    const [reached, end] = [latch(), latch()];
    const late = async (_, ctx) => {
      await ctx.step('work', () => reached.open() ?? end.promise);
      await ctx.sleepFor('nap', HOUR);
    };
    const a = await node('a', { tasks: { late } });
    const job = await queue.add('late', {});
    await reached.promise;
    const hold = a.supervisor.pause({ mode: 'drain' });
    end.open();
    await hold.confirmed(PATIENTLY);
    expect(await job.getState()).toBe('delayed');
  });

  it('G8: is cancelled at once', async () => {
    const { queue, node, until, log } = sleepers();
    const a = await node('a');
    const job = await until(await queue.add('nap', {}, { attempts: 3 }), 'delayed');
    expect(await a.jobs.cancel(job.id, 'enough')).toBe(true);
    expect([(await until(job, 'failed')).failedReason, log]).toEqual(['Cancelled: enough', ['before']]);
  });

  it('G8: is cancelled by the handle of the run that left it', async () => {
    const { queue, node, until, log } = sleepers();
    const a = await node('a');
    const job = await until(await queue.add('nap', {}, { attempts: 3 }), 'delayed');
    a.supervisor.getRun(`${queue.name}:${job.id}`).cancel('enough');
    expect([(await until(job, 'failed')).failedReason, log]).toEqual(['Cancelled: enough', ['before']]);
  });

  it('G8: says so when its handle cancels it too late, after its queue has closed', async () => {
    const { queue, node, until } = sleepers();
    const a = await node('a');
    const job = await until(await queue.add('nap', {}), 'delayed');
    await a.jobs.close();
    a.supervisor.getRun(`${queue.name}:${job.id}`).cancel('enough');
    await eventually(() => a.errors.length > 0);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
    expect(await job.getState()).toBe('delayed');
  });

  it.each(['nap', 'failing'])('G8: is cancelled at once on its way to being delayed: %s', async (task) => {
    const { queue, node, until } = sleepers();
    const [reached, cancelled] = [latch(), latch()];
    const method = task === 'nap' ? 'moveToDelayed' : 'moveToFailed';
    const slowed = (job) => {
      const move = job[method].bind(job);
      job[method] = async (...args) => {
        reached.open();
        await cancelled.promise;
        return move(...args);
      };
      return task;
    };
    const failing = () => Promise.reject(new Error('down'));
    const a = await node('a', { tasks: { failing }, attach: { task: slowed } });
    const job = await queue.add(task, {}, { attempts: 3, backoff: HOUR });
    await reached.promise;
    expect(await a.jobs.cancel(job.id, 'enough')).toBe(true);
    cancelled.open();
    expect((await until(job, 'failed')).failedReason).toBe('Cancelled: enough');
  });

  it('stays active while a step is open beside the sleep', async () => {
    const { queue, node, until } = sleepers();
    const [reached, end] = [latch(), latch()];
    const both = (_, ctx) =>
      Promise.all([ctx.sleepFor('nap', HOUR), ctx.step('work', () => reached.open() ?? end.promise)]);
    await node('a', { tasks: { both } });
    const job = await queue.add('both', {});
    await reached.promise;
    expect(await job.getState()).toBe('active');
    end.open();
    expect((await until(job, 'delayed')).attemptsStarted).toBe(1);
  });

  it('stays active while its child has a value that cannot be stored', async () => {
    const { queue, node, until } = sleepers();
    const child = async (_, ctx) => {
      const answer = await ctx.step('closure', () => () => 42);
      await ctx.sleepFor('nap', 50);
      return answer();
    };
    await node('a', { tasks: { child, parent: (_, ctx) => ctx.run('child') } });
    expect(await until(await queue.add('parent', {}), 'completed')).toMatchObject({
      returnvalue: 42,
      attemptsStarted: 1,
    });
  });

  it('is due with the first of its children', async () => {
    const { queue, node, until } = sleepers();
    const child = (ms, ctx) => ctx.sleepFor('nap', ms);
    const parent = (_, ctx) =>
      Promise.all([ctx.sleepFor('own', 3 * HOUR), ctx.run('child', 2 * HOUR), ctx.run('child', HOUR)]);
    await node('a', { tasks: { child, parent } });
    expect((await until(await queue.add('parent', {}), 'delayed')).delay / HOUR).toBeCloseTo(1, 1);
  });

  it("G15: keeps its child's due time and steps when it moves to another node", async () => {
    const { queue, node, log, until, time } = sleepers();
    const tasks = { parent: (_, ctx) => ctx.run('nap') };
    const a = await node('a', { tasks });
    const job = await queue.add('parent', {});
    await until(job, 'delayed');
    expect(await a.supervisor.shutdown()).toEqual({ stuck: [] });
    time.aheadMs = HOUR;
    await node('b', { tasks });
    await job.promote();
    await until(job, 'completed');
    expect(log).toEqual(['before', 'woke']);
  });
});
