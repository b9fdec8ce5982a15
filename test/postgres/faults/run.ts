import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { operate } from '../../../src/cluster/operator.js';
import { createCodec } from '../../../src/codec/codec.js';
import { PostgresStore } from '../../../src/postgres/store.js';
import { nodeProcess } from '../../cluster/faults/processes.js';
import { diceOf, nodeFaults, PATIENTLY, troubleFor } from '../../cluster/faults/trouble.js';
import { tempFolder } from '../../support/temp-folder.js';
import { judge } from './judge.js';
import { cableTo, ownPostgres } from './server.js';

const WORKLOAD = new URL('workload.mjs', import.meta.url);
const LEASE_MS = 1500;
const OPERATOR_LEASE_MS = 30_000;
const SKEWS_MS = [0, 3_600_000, -3_600_000, 700, -20_000];
const TASKS = 'mail mail mail tenant narrow metered ask parent nap talk'.split(' ');
const KEYS = [0, 1];
const WORDS = ['a', 'b'];
const LIMITS = {
  tenant: 2,
  database: 1,
  narrow: 1,
  provider: { count: 3, perMs: 300 },
  metered: { count: 3, perMs: 300 },
  sweeper: 1,
  ...Object.fromEntries(KEYS.map((key) => [`key-${key}`, 1])),
};

/**
 * Feeds a fleet through all of its nodes, pauses it again and again while things break, and judges the handlers' own
 * log. Beside `nodes` there is one that does not execute.
 */
export async function faultRun({ nodes: nodeCount, runs, pauses, faults: faultCount, seed }) {
  const dice = diceOf(seed);
  const { random, pick } = dice;
  const logPath = join(tempFolder(), 'log');
  const note = (line: string) =>
    appendFileSync(logPath, `${Number(process.hrtime.bigint()) / 1e6} ${line}\n`);
  const server = await ownPostgres();
  const everyNode = await Promise.all(
    Array.from({ length: nodeCount + 1 }, async (_, at) => {
      const settings = { logPath, limits: LIMITS, leaseMs: LEASE_MS, skewMs: SKEWS_MS[at % SKEWS_MS.length] };
      return nodeProcess(WORKLOAD, await cableTo(server.url), { ...settings, execute: at < nodeCount });
    }),
  );
  let isOver = false;
  onTestFinished(async () => {
    isOver = true;
    await trouble.over().catch(() => {});
    await Promise.all(everyNode.map((node) => node.kill()));
  });

  /** Short faults end within the lease, and long ones outlast it. */
  const outage = () => sleep(pick([100, LEASE_MS + 700]));
  const kinds = {
    ...nodeFaults(outage, (name) => operator.evict(name)),
    async 'server restarted'() {
      await server.crash();
      await outage();
      await server.start();
    },
    async 'answer to a commit lost'({ cable }) {
      cable.faults.losesAnswerTo = pick(['"steps"', '"heads"', '"posts"', '"named"', '"added"', '"claim"']);
      await sleep(200);
      await outage();
      cable.faults.losesAnswerTo = undefined;
      cable.plugIn();
    },
    async 'requests arrive late'({ cable }) {
      cable.faults.requestsWaitFor = sleep(LEASE_MS + 700);
      await cable.faults.requestsWaitFor;
      cable.faults.requestsWaitFor = undefined;
    },
    'clock set wrong': (node) => node.call('skewClock', pick(SKEWS_MS) + 5000),
  };
  const trouble = troubleFor({ nodes: everyNode, kinds, dice, note });

  // Its own dice, or the number of tries would change which faults a seed gives.
  const balancer = diceOf(seed);
  /** As a load balancer would, it tries any node until one has answered. */
  async function anywhere(name: string, ...args) {
    while (!isOver) {
      try {
        return await balancer.pick(everyNode).call(name, ...args);
      } catch (error) {
        if (error.code !== 'STORE_FAILED' && error.code !== 'ENDED') throw new Error(JSON.stringify(error));
        await sleep(50);
      }
    }
  }

  const accepted = new Map<string, string[] | undefined>();
  const feeding = new Set();
  const refusals: string[] = [];
  /** A dispatch with no id that is tried again may leave two runs, and both must complete. */
  async function feed(n: number): Promise<void> {
    const task = TASKS[n % TASKS.length];
    const options = {
      id: task === 'talk' || n % 3 === 0 ? `run-${n}` : undefined,
      delayMs: n % 37 ? undefined : 150,
    };
    const key = n % 25 === 0 ? n % KEYS.length : undefined;
    if (key !== undefined)
      accepted.set(await anywhere('dispatch', 'keyed', key, { key: `${key}` }), undefined);
    const id = await anywhere('dispatch', task, n % 4 === 0 ? 600 : 20, options);
    accepted.set(id, task === 'talk' ? WORDS : undefined);
    if (task !== 'talk') return;
    for (const word of WORDS) await anywhere('send', id, { type: 'say', word }, { id: word });
    await anywhere('send', id, { type: 'bye' }, { id: 'bye' });
  }

  const unsettled = () =>
    server.sql(`SELECT count(*)::int FROM holdfast.families WHERE root NOT LIKE 'second@%'`).then(
      ([{ count }]) => count + feeding.size,
      () => Infinity,
    );
  async function until(isReached: () => Promise<boolean>): Promise<boolean> {
    const deadline = Date.now() + PATIENTLY.timeoutMs;
    for (; Date.now() < deadline; await sleep(25)) if (await isReached()) return true;
    return false;
  }

  await Promise.all(everyNode.map((node, at) => node.boot(at < nodeCount ? `node-${at + 1}` : 'web')));
  const { cluster: operator } = await operate(
    new PostgresStore({ url: server.url, leaseMs: OPERATOR_LEASE_MS }, undefined),
  );
  onTestFinished(operator.close);
  for (let round = 0, fed = 0; round < pauses; round++) {
    const hasFault = trouble.begun < Math.floor((faultCount * (round + 1)) / pauses);
    if (hasFault) await trouble.over();
    while (fed < Math.round((runs * (round + 1)) / pauses)) {
      const fedOne = feed(fed++).catch((error) => refusals.push(error.message));
      feeding.add(fedOne);
      void fedOne.then(() => feeding.delete(fedOne));
    }
    await sleep(20 + random(80));
    // A dead node's runs move only while no pause covers the fleet.
    const isAhead = hasFault && random(2) === 0;
    if (isAhead) trouble.beginFault();
    if (isAhead) await trouble.over();
    await trouble.pauseOnce(operator, hasFault && !isAhead);
    // Without this, pauses would outrun the work and fall on a fleet with a backlog and nothing in hand.
    if (!(await until(async () => (await unsettled()) <= runs / pauses))) break;
  }
  await trouble.over();
  await until(async () => (await unsettled()) === 0);
  let unanswered = [];
  await until(async () => {
    unanswered = (await Promise.all(everyNode.map((node) => node.call('unanswered').catch(() => [])))).flat();
    return unanswered.length === 0;
  });
  const { holds } = await operator.status();
  await Promise.all(everyNode.map((node) => node.kill()));

  const { decode } = createCodec({});
  const rows = await server.sql(
    `SELECT id, outcome FROM holdfast.runs WHERE task <> 'tick' OR outcome IS NOT NULL`,
  );
  const stored = new Map(rows.map(({ id, outcome }) => [id, outcome && decode(outcome)]));
  return {
    ...judge(readFileSync(logPath, 'utf8'), { limits: LIMITS, leaseMs: LEASE_MS, accepted, stored }),
    accepted: accepted.size,
    faults: trouble.counts,
    trespasses: await server.sql('SELECT * FROM holdfast.trespasses'),
    exitCodes: everyNode.flatMap((node) => node.exitCodes),
    refusals,
    unanswered,
    holds,
  };
}
