import { describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { SHORT_LEASE, talker, wiredFleet } from './faults/nodes.js';

const COMMITS = {
  'a dispatch': { losesAnswerTo: '"named"' },
  'a claim': { losesAnswerWith: /"roots": \["/ },
  'a step': { losesAnswerTo: '"steps"' },
  'a message': { losesAnswerTo: '"posts"' },
  'a delivery': { losesAnswerTo: '"delivered"' },
  'an outcome': { losesAnswerTo: '"ended"' },
};

/** As a caller would after `STORE_FAILED`, which leaves open whether the write was stored. */
const untilStored = (call) => eventually(call);

describe.each(Object.keys(COMMITS))('the lost answer to %s doubles nothing', (commit) => {
  it.each([
    ['while the lease lasts', 600_000],
    ['when the lease runs out meanwhile', SHORT_LEASE.leaseMs],
  ])('%s', async (_name, leaseMs) => {
    const { log, tasks } = talker();
    const { node, rows } = wiredFleet();
    const { supervisor, cable, owners } = await node('a', { store: { leaseMs }, tasks });
    const runsOut = leaseMs === SHORT_LEASE.leaseMs;
    Object.assign(cable.faults, COMMITS[commit]);
    const isOver = () => cable.faults.isDown && (!runsOut || owners().includes('store'));
    const mended = eventually(isOver).then(cable.plugIn);

    // Within the lease, the store itself must know a repeat.
    const named = (id: string) => (runsOut ? { id } : {});
    const options = { key: 'k', whenPaused: 'queue', ...named('run') };
    const { run } = await untilStored(() => supervisor.dispatch('talk', undefined, options));
    for (const type of ['say', 'bye'])
      await untilStored(() => supervisor.send(run.id, { type }, named(type)));
    expect(await run.settled).toMatchObject({ status: 'completed', value: ['say', 'bye'] });
    await mended;
    expect(await rows('runs')).toHaveLength(1);
    expect(log.filter((line) => line === 'before')).toHaveLength(1);
  });
});
