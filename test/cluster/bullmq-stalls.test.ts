import { describe, expect, it } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { command, expectBlocked, ownRedis, PATIENTLY, replicaOf, sharedRedis } from './fleet.js';
import { queueOn } from './queue.js';

const attach = { stalledInterval: 20, maxStalledCount: 0 };

describe.skipIf(lacksProgram('redis-server'))('a job that stalls', () => {
  const redis = sharedRedis();
  const expireLock = (queue, job) => command(redis, 'DEL', `${queue.toKey(job.id)}:lock`);

  it.each([
    ['parked', 'staged', undefined],
    ['waiting for a held child', 'parent', { task: 'staged' }],
  ])('G6: is not failed for a crash while it was %s, however often', async (_, task, scope) => {
    const { queue, node, open, log, until } = queueOn(redis);
    const tasks = { parent: (_, ctx) => ctx.run('staged') };
    const job = await queue.add(task, {});
    for (const [name, step] of [
      ['a', 'first'],
      ['b', 'second'],
    ]) {
      const victim = await node(name, { attach, tasks, store: { name: queue.name + name } });
      await eventually(() => expect(log).toContain(`${name} ${step}`));
      const hold = victim.supervisor.pause({ scope });
      open(`${name} ${step}`);
      await hold.confirmed(PATIENTLY);
      // From here on Redis hears nothing of it, as after a kill.
      victim.cable.unplug();
      await expireLock(queue, job);
    }
    open('c first', 'c second');
    await node('c', { attach, tasks });
    expect(await until(job, 'completed')).toMatchObject({ stalledCounter: 0, attemptsMade: 1 });
  });

  it('G3: a pause is not confirmed until Redis knows that the job is parked', async () => {
    const { queue, node, logged } = queueOn(redis);
    const reached = latch();
    const a = await node('a', { tasks: { nap: (_, ctx) => reached.open() ?? ctx.sleep(3_600_000) } });
    await queue.add('nap', {});
    await reached.promise;
    a.cable.unplug();
    const hold = a.supervisor.pause();
    await expectBlocked(hold, [{ kind: 'store', name: `a write to the queue ${queue.name}` }]);
    a.cable.plugIn();
    await hold.confirmed(PATIENTLY);
    await logged();
  });

  it('G6: is not failed when it parked while Redis was out of reach, and its lock ran out', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const b = await node('b', { attach });
    await b.supervisor.pause({ scope: { node: 'b' } }).confirmed(PATIENTLY);
    const a = await node('a', { attach });
    const job = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause({ scope: { node: 'a' } });
    const [answers, requests] = [latch(), latch()];
    a.cable.faults.answersWaitFor = answers.promise;
    open('a first', 'a second');
    await eventually(async () =>
      expect(await command(redis, 'HKEYS', queue.toKey(job.id))).toContainEqual(
        expect.stringContaining('step'),
      ),
    );
    // A look at the lock from here on would be answered with the step, and stop the run before it has parked.
    a.cable.faults.requestsWaitFor = requests.promise;
    await expireLock(queue, job);
    await until(job, 'waiting');
    answers.open();
    await eventually(() => expect(a.supervisor.status().runs.paused).toBe(1));
    requests.open();
    await hold.confirmed(PATIENTLY);
    await eventually(async () => expect((await queue.getJob(job.id)).stalledCounter).toBe(0));
    await hold.release();
    await until(job, 'completed');
  });

  it('still fails for a crash after its pause has ended', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const a = await node('a', { attach });
    const job = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause();
    open('a first');
    await hold.confirmed(PATIENTLY);
    await hold.release();
    await logged('a first', 'a second');
    await eventually(async () => expect((await queue.getJob(job.id)).stalledCounter).toBe(0));
    a.cable.unplug();
    await expireLock(queue, job);
    await node('b', { attach });
    expect((await until(job, 'failed')).failedReason).toContain('stalled');
  });

  it('does not stall when the primary becomes a replica under it', async () => {
    const primary = await ownRedis();
    const replica = await replicaOf(primary);
    const { queue, node, open, logged, until } = queueOn(primary);
    const a = await node('a');
    const job = await queue.add('staged', {});
    await logged('a first');
    a.proxy.faults.serverPort = a.cable.faults.serverPort = replica.port;
    await command(primary, 'FAILOVER');
    await eventually(async () => expect(await command(primary, 'INFO')).toContain('master_link_status:up'));
    open('a first', 'a second');
    expect(await until(job, 'completed')).toMatchObject({ attemptsStarted: 1 });
  });
});
