import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { connectCluster } from 'holdfast/redis';
import { startRedis } from '../../support/redis.js';
import { judge } from './judge.js';
import { startNode } from './processes.js';

const LEASE_MS = 1500;
const LOCK_MS = 2000;
const PATIENTLY = { timeoutMs: 90_000 };

/** Feeds a fleet, pauses it again and again while things break, and judges the handlers' own log. */
export async function faultRun({ nodes: nodeCount, jobs, pauses, faults: faultCount, seed }) {
  let state = seed;
  const random = (below: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
  const pick = <Item>(items: readonly Item[]) => items[random(items.length)] as Item;

  const folder = mkdtempSync(join(tmpdir(), 'holdfast-faults-'));
  const logPath = join(folder, 'log');
  const redis = await startRedis({ appendOnly: true });
  const queue = new Queue('faults', {
    connection: { url: redis.url, retryStrategy: () => 100, maxRetriesPerRequest: null },
  });
  queue.on('error', () => {});
  const settings = { logPath, leaseMs: LEASE_MS, lockMs: LOCK_MS };
  const nodes = await Promise.all(Array.from({ length: nodeCount }, () => startNode(redis.port, settings)));
  let operator;

  /** Short faults end within the lease, and long ones outlast the lease and the locks. */
  const outage = () => sleep(pick([100, LOCK_MS + 700]));
  const FAULTS = {
    async 'kill -9, back under its name'(node) {
      await node.kill();
      await node.boot(node.name);
    },
    async SIGSTOP(node) {
      node.signal('SIGSTOP');
      await outage();
      node.signal('SIGCONT');
    },
    async 'Redis restarted'() {
      await redis.kill();
      await outage();
      await redis.start();
    },
    async 'connections cut'({ cable }) {
      cable.unplug();
      await outage();
      cable.plugIn();
    },
    async 'kill -9, evicted'(node) {
      await node.kill();
      while (
        await operator.evict(node.name).then(
          () => false,
          (error) => error.code !== 'INVALID_OPTION',
        )
      )
        await sleep(100);
      await node.boot(`${node.name}+`);
    },
    async 'cable silent'({ cable }) {
      cable.faults.isSilent = true;
      await outage();
      cable.plugIn();
      cable.cut();
    },
  };
  const faults: Record<string, number> = {};
  let begun = 0;
  let fault = Promise.resolve();
  function beginFault(): void {
    const [name, inflict] = Object.entries(FAULTS)[begun++ % 6];
    faults[name] = (faults[name] ?? 0) + 1;
    fault = inflict(pick(nodes));
  }

  /** The fault comes just before the pause is asked for, or inside it. */
  async function pauseOnce(hasFault: boolean): Promise<void> {
    if (hasFault) await fault;
    const isInside = hasFault && random(3) === 0;
    // A node that a fault may rename cannot be a scope.
    const byNode =
      Object.keys(FAULTS)[(hasFault ? begun : begun + 5) % 6] === 'kill -9, evicted'
        ? undefined
        : { node: pick(nodes).name };
    const scope = pick([undefined, undefined, undefined, { task: 'mail' }, byNode]);
    const options = { mode: pick(['park', 'park', 'drain', 'abort']), scope };
    const confirmed = () =>
      appendFileSync(logPath, `confirmed ${Object.entries(scope ?? { all: 'all' })[0].join(' ')}\n`);
    const stay = async () => {
      confirmed();
      if (isInside) beginFault();
      if (isInside) await fault;
      await sleep(20 + random(60));
      appendFileSync(logPath, 'ending\n');
    };
    if (hasFault && !isInside) beginFault();

    if (random(2) === 0) return operator.whilePaused({ ...options, ...PATIENTLY }, stay);
    let hold;
    while (!hold) hold = await operator.pause(options).catch(() => sleep(100));
    await hold.confirmed(PATIENTLY);
    await stay();

    // A release that Redis cannot take now is tried again by the client.
    await hold.release().catch(() => {});
  }

  try {
    await Promise.all(nodes.map((node, at) => node.boot(`node-${at + 1}`)));
    operator = await connectCluster({ url: redis.url, name: 'faults', leaseMs: 120_000 });
    for (let round = 0, fed = 0; round < pauses; round++) {
      const batch = Array.from({ length: Math.round((jobs * (round + 1)) / pauses) - fed }, () => {
        const n = fed++;
        return { name: n % 3 === 0 ? 'report' : 'mail', data: { n }, opts: { jobId: `job-${n}` } };
      });
      await queue.addBulk(batch);
      await sleep(random(60));
      await pauseOnce(begun < Math.floor((faultCount * (round + 1)) / pauses));
      // Without this, pauses would outrun the work and fall on a fleet with a backlog and nothing in hand.
      const left = () => queue.getJobCountByTypes('waiting');
      while ((await left()) > 2 * batch.length) await sleep(20);
    }
    await fault;
    const settleBy = Date.now() + 90_000;
    while ((await queue.getJobCountByTypes('completed', 'failed')) < jobs && Date.now() < settleBy)
      await sleep(100);
    const counts = await queue.getJobCounts('completed', 'failed', 'active', 'waiting', 'delayed');
    const { holds } = await operator.status();
    return { ...judge(readFileSync(logPath, 'utf8'), jobs), counts, faults, holds };
  } finally {
    await fault.catch(() => {});
    await Promise.all([operator?.close(), queue.close(), ...nodes.map((node) => node.close())]);
    await redis.stop();
    rmSync(folder, { recursive: true, force: true });
  }
}
