import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { figure, median } from '../report.mjs';

const RUNS = Number(process.env.RUNS ?? 3000);
const EMPTY_RUNS = Number(process.env.EMPTY_RUNS ?? 20_000);
const SINGLES = Number(process.env.SINGLES ?? 200);
const IN_FLIGHT = Number(process.env.IN_FLIGHT ?? 64);
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const HAS_PEERS = process.env.PEERS !== '0';
const LEAST_LEAD = 5;

const PEERS = new URL('../peers/', import.meta.url);
const ENGINES = {
  holdfast: new URL('holdfast.mjs', import.meta.url),
  DBOS: new URL('dbos.mjs', PEERS),
  'graphile-worker': new URL('graphile.mjs', PEERS),
};

function installPeers() {
  if (!HAS_PEERS || existsSync(new URL('node_modules/.package-lock.json', PEERS))) return;
  console.error('Installing DBOS and graphile-worker in bench/peers.');
  const flags = ['--no-package-lock', '--ignore-scripts', '--no-audit', '--no-fund'];
  execFileSync('npm', ['install', ...flags], { cwd: PEERS, stdio: ['ignore', 'ignore', 'inherit'] });
}

/** Starts one process for each role, in order, and ends them all when `use` has. */
async function withSides(engine, roles, url, use) {
  const children = [];
  const answerOf = (child) =>
    new Promise((resolve, reject) => {
      const fail = () => reject(new Error(`${engine} ended early.`));
      child.once('exit', fail).once('message', (answer) => child.off('exit', fail) && resolve(answer));
    });
  try {
    for (const role of roles) {
      children.push(fork(new URL('side.mjs', import.meta.url), [ENGINES[engine].href, role, url, IN_FLIGHT]));
      await answerOf(children.at(-1));
    }
    return await use((role, ask, terms) => {
      const child = children[roles.indexOf(role)];
      child.send({ ask, terms });
      return answerOf(child);
    });
  } finally {
    await Promise.all(children.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }
}

/** Adds what the server saw for each run: the statements that clients sent, and the transactions that wrote. */
async function counted(server, count, work) {
  const read = async () => {
    const [row] = await server.sql(`SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8 AS commits,
      (SELECT coalesce(sum(calls), 0)::float8 FROM pg_stat_statements WHERE dbid <> d.oid) AS statements
      FROM pg_database AS d WHERE datname = current_database()`);
    return row;
  };
  const before = await read();
  const result = await work();
  const after = await read();
  const each = (name) => (after[name] - before[name]) / count;
  return { ...result, statements: each('statements'), commits: each('commits') };
}

/** The engines take turns, each on a new database, and each figure is the median of its rounds. */
async function inTurns(server, names, measure) {
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++)
    for (const name of names) samples[name].push(await server.withDatabase((url) => measure(name, url)));
  return (name, pick) => median(samples[name].map(pick));
}

async function threeSteps(server, roles) {
  installPeers();
  const names = HAS_PEERS ? ['holdfast', 'DBOS'] : ['holdfast'];
  const of = await inTurns(server, names, (name, url) =>
    withSides(name, roles, url, async (ask) => {
      const drive = (count, width) =>
        counted(server, count, () => ask(roles.at(-1), 'drive', { count, width }));
      await drive(Math.ceil(RUNS / 3), IN_FLIGHT);
      return { many: await drive(RUNS, IN_FLIGHT), one: await drive(SINGLES, 1) };
    }),
  );
  const rate = (name) => of(name, ({ many }) => many.perSecond);
  const latency = (name) => of(name, ({ one }) => one.medianMs);
  const costs = (name, load) =>
    ['statements', 'commits']
      .map((cost) => `${of(name, (all) => all[load][cost]).toFixed(2)} ${cost}`)
      .join(', ');
  for (const name of names) {
    figure(`${name}, ${IN_FLIGHT} in flight`, rate(name) / 1000, `k runs/s   (each: ${costs(name, 'many')})`);
    figure(`${name}, one at a time, median`, latency(name), `ms         (each: ${costs(name, 'one')})`);
  }
  if (!HAS_PEERS) return;
  const verdict = (isMet) => (isMet ? 'met' : 'MISSED');
  const [lead, share] = [rate('holdfast') / rate('DBOS'), latency('holdfast') / latency('DBOS')];
  figure('runs a second, over DBOS', lead, `x   (at least ${LEAST_LEAD}: ${verdict(lead >= LEAST_LEAD)})`);
  figure('latency, over DBOS', share, `x   (below 1: ${verdict(share < 1)})`);
}

export async function own(server) {
  console.log(`${RUNS} runs of three steps, in the process that starts them`);
  await threeSteps(server, ['own']);
}

export async function remote(server) {
  console.log(`${RUNS} runs of three steps, started and awaited by one process and executed by another`);
  await threeSteps(server, ['executor', 'dispatcher']);
}

export async function empty(server) {
  installPeers();
  console.log(
    `${EMPTY_RUNS} empty runs, added by one process and then worked off by another, ${IN_FLIGHT} at a time`,
  );
  const names = HAS_PEERS ? ['holdfast', 'graphile-worker', 'graphile-worker, batching'] : ['holdfast'];
  const count = EMPTY_RUNS;
  const of = await inTurns(server, names, (name, url) =>
    withSides(name.split(',')[0], ['adder', 'worker'], url, async (ask) => ({
      adding: await counted(server, count, () => ask('adder', 'drive', { count, width: IN_FLIGHT })),
      working: await counted(server, count, () =>
        ask('worker', 'workOff', { count, isBatching: name.endsWith('batching') }),
      ),
    })),
  );
  for (const phase of ['adding', 'working']) {
    for (const name of names) {
      const [rate, statements, commits] = ['perSecond', 'statements', 'commits'].map((key) =>
        of(name, (all) => all[phase][key]),
      );
      const costs = `${statements.toFixed(2)} statements, ${commits.toFixed(2)} commits`;
      figure(`${name}, ${phase}`, rate / 1000, `k runs/s   (each: ${costs})`);
    }
  }
}
