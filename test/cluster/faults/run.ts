import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { connectCluster } from 'holdfast/redis';
import { judge } from './judge.js';
import { killUnderHold } from './kills.js';
import { nodeProcess } from './processes.js';
import { startServer } from './server.js';
import { diceOf, nodeFaults, PATIENTLY, troubleFor } from './trouble.js';

const LEASE_MS = 1500;
const LOCK_MS = 2000;
const OPERATOR_LEASE_MS = 12_000;
const NODE = new URL('node.mjs', import.meta.url);

/** Feeds a fleet, pauses it again and again while things break, and judges the handlers' own log. */
export async function faultRun({ nodes: nodeCount, jobs, pauses, faults: faultCount, kills, seed }) {
  const dice = diceOf(seed);
  const { random, pick } = dice;

  const folder = mkdtempSync(join(tmpdir(), 'holdfast-faults-'));
  const logPath = join(folder, 'log');
  const redis = await startServer();
  const { url } = await redis.cable();
  const connection = { url, retryStrategy: () => 100, maxRetriesPerRequest: null };
  const [queue, naps] = ['faults', 'naps'].map((name) =>
    new Queue(name, { connection }).on('error', () => {}),
  );
  const settings = { logPath, leaseMs: LEASE_MS, lockMs: LOCK_MS };
  const nodes = await Promise.all(
    Array.from({ length: nodeCount }, async () => nodeProcess(NODE, await redis.cable(), settings)),
  );
  let operator;
  let evictedKeys = 0;
  /** Until an operator has checked the holds. */
  let hasLostData = false;

  /** Short faults end within the lease, and long ones outlast the lease and the locks. */
  const outage = () => sleep(pick([100, LOCK_MS + 700]));
  const FAULTS = {
    ...nodeFaults(outage, (name) => operator.evict(name)),
    'Redis restarted': () => redis.restart(outage),
    async 'keys evicted'() {
      hasLostData = true;
      const parts = pick([['holds', 'reports'], ['nodes'], ['holds', 'nodes', 'meta']]);
      evictedKeys += await redis.evict(parts.map((part) => `holdfast:{faults}:v1:${part}`));
    },
    async 'failover that loses writes'() {
      hasLostData = true;
      await redis.failOver();
    },
  };
  const note = (line: string) => appendFileSync(logPath, `${line}\n`);
  const trouble = troubleFor({ nodes, kinds: FAULTS, dice, note, hasLostData: () => hasLostData });

  /** What the docs ask of an operator after a loss: once every node is back, end the holds that should not stand. */
  async function recover(): Promise<void> {
    await trouble.over();
    let hold;
    while (!hold) hold = await operator.pause({ owner: 'recovery' }).catch(() => sleep(100));
    await hold.confirmed(PATIENTLY);
    for (const { owner, scope } of (await operator.status()).holds) await operator.resume(owner, scope);
    hasLostData = false;
  }

  try {
    await Promise.all(nodes.map((node, at) => node.boot(`node-${at + 1}`)));
    operator = await connectCluster({ url, name: 'faults', leaseMs: OPERATOR_LEASE_MS });
    const killedUnderHold: string[] = [];
    for (let round = 0, fed = 0; round < pauses; round++) {
      const batch = Array.from({ length: Math.round((jobs * (round + 1)) / pauses) - fed }, () => {
        const n = fed++;
        return { name: n % 3 === 0 ? 'report' : 'mail', data: { n }, opts: { jobId: `job-${n}` } };
      });
      await queue.addBulk(batch);
      await sleep(random(60));
      await trouble.pauseOnce(operator, trouble.begun < Math.floor((faultCount * (round + 1)) / pauses));
      if (hasLostData) await recover();
      if (killedUnderHold.length < Math.floor((kills * (round + 1)) / pauses)) {
        await trouble.over();
        killedUnderHold.push(await killUnderHold({ queue: naps, nodes, operator, patience: PATIENTLY }));
      }
      // Without this, pauses would outrun the work and fall on a fleet with a backlog and nothing in hand.
      const left = () => queue.getJobCountByTypes('waiting');
      while ((await left()) > 2 * batch.length) await sleep(20);
    }
    await trouble.over();
    const settleBy = Date.now() + 90_000;
    while ((await queue.getJobCountByTypes('completed', 'failed')) < jobs && Date.now() < settleBy)
      await sleep(100);
    const counts = await queue.getJobCounts('completed', 'failed', 'active', 'waiting', 'delayed');
    // The last fault may be a failover that loses a `whilePaused` hold's release. Nobody renews that hold, so it ends with its lease.
    const leaseEndsBy = Date.now() + OPERATOR_LEASE_MS + 1000;
    const isLeased = ({ owner }) => owner === 'whilePaused';
    while ((await operator.status()).holds.some(isLeased) && Date.now() < leaseEndsBy) await sleep(100);
    const { holds } = await operator.status();
    return {
      ...judge(readFileSync(logPath, 'utf8'), jobs),
      counts,
      faults: trouble.counts,
      evictedKeys,
      killedUnderHold,
      holds,
    };
  } finally {
    await trouble.over().catch(() => {});
    await Promise.all([operator?.close(), queue.close(), naps.close(), ...nodes.map((node) => node.kill())]);
    await redis.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}
