import { describe, expect, it } from 'vitest';
import { expectBlocked, PATIENTLY } from '../cluster/fleet.js';
import { eventually } from '../support/eventually.js';
import { SHORT_LEASE, wiredFleet } from './faults/nodes.js';

const WEB = { store: { execute: false } };

describe('a node that dies', () => {
  it('G18, G3: loses its runs when its lease ends, and blocks a pause until it is evicted', async () => {
    const { node, spawn, log, logged, open } = wiredFleet();
    const [a, { supervisor, evict }] = await Promise.all([spawn('a', SHORT_LEASE), node('web', WEB)]);
    const id = await a.call('dispatch', 'staged');
    await logged('a second');
    await eventually(async () => (await supervisor.describeRun(id)).steps[0]?.status === 'completed');
    await a.kill();
    open('b');
    const b = await spawn('b');
    expect(await b.call('run', 'staged', undefined, { id })).toEqual(['a', 'b', 'b']);
    expect(log()).toEqual(['a first', 'a second', 'b second', 'b third']);

    const hold = supervisor.pause();
    await expectBlocked(hold, [{ kind: 'node', name: 'a', step: 'unreachable' }]);
    await eventually(() => evict('a'));
    await hold.confirmed(PATIENTLY);
  });

  it('is killed by one run again and again, which fails in the end, and fails no other', async () => {
    const { node, spawn, log } = wiredFleet();
    const never = () => expect.unreachable();
    const { supervisor } = await node('web', { ...WEB, tasks: { killer: never, bystander: never } });
    const dispatch = async (task) => (await supervisor.dispatch(task)).run.settled;
    let outcomes;
    void Promise.all(['bystander', 'killer', 'bystander'].map(dispatch)).then((all) => {
      outcomes = all;
    });
    const a = await spawn('a', SHORT_LEASE);
    while (!outcomes) {
      await eventually(() => outcomes !== undefined || !a.isUp);
      if (!outcomes) await a.boot('a').catch(() => {});
    }
    expect(outcomes).toMatchObject([
      { status: 'completed' },
      { status: 'failed', error: { code: 'TOO_MANY_RECOVERIES' } },
      { status: 'completed' },
    ]);
    expect(log().length).toBeLessThanOrEqual(7);
  });
});

it('G18: a frozen node that comes back writes nothing, and its handle gets the outcome of the next', async () => {
  const { spawn, log, logged, open, rows } = wiredFleet();
  const a = await spawn('a', SHORT_LEASE);
  const output = a.call('run', 'staged');
  await logged('a second');
  a.signal('SIGSTOP');
  await spawn('b');
  await logged('b second');
  open('a');
  a.signal('SIGCONT');
  await eventually(async () => (await a.call('status')).active === 0 && (await rows('leases')).length === 2);
  expect((await rows('steps')).filter(({ status }) => status === 'completed')).toHaveLength(1);
  open('b');
  expect(await output).toEqual(['a', 'b', 'b']);
  expect(log()).toEqual(['a first', 'a second', 'b second', 'b third']);
});

it("a node whose clock is set forward does not use up a schedule's ticks", async () => {
  const { spawn, log } = wiredFleet();
  const a = await spawn('a', {
    ...SHORT_LEASE,
    schedules: { second: { cron: '* * * * * *', task: 'tick' } },
  });
  a.cable.unplug();
  await a.call('skewClock', 3_600_000);
  const { nextAt } = (await a.call('status')).schedules.second;
  expect(nextAt).toBeLessThan(Date.now() + 2000);
  await eventually(() => Date.now() > nextAt + 100);
  a.cable.plugIn();
  await eventually(() => log().some((line) => Number(line.slice(2)) > nextAt));
  expect(Number(log().at(-1).slice(2))).toBeLessThan(Date.now() + 250);
});

it.each(['silent', 'refusing'])(
  'G11: a node shuts down while its server is %s, and its process ends',
  async (how) => {
    const { spawn, logged, open } = wiredFleet();
    const a = await spawn('a');
    await a.call('dispatch', 'staged');
    await logged('a second');
    if (how === 'silent') a.cable.faults.isSilent = true;
    else a.cable.unplug();
    // More than it has connections for, so that some are still connecting, and some wait for one.
    await a.call('read', 10);
    open('a');
    await a.call('shutdown', { graceMs: 100, abortMs: 100 });
    await expect.poll(() => a.exitCodes, { timeout: 20_000 }).toEqual([0]);
  },
);
