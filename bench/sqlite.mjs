// The SQLite store: durable runs against bare inserts, and start-up against the number of stored runs.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'better-sqlite3';
import { createSupervisor } from 'holdfast';
import { sqliteStore } from 'holdfast/sqlite';
import { nanoid } from 'nanoid';

const AT_A_TIME = 64;
const ROUNDS = 15;
const PER_ROUND = AT_A_TIME * 400;
const STORED = [12_500, 25_000, 50_000, 100_000];

const tasks = { job: ({ n }) => n };
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const whole = (number) => Math.round(number).toLocaleString('en');

async function perSecond(work) {
  const start = performance.now();
  await work();
  return (PER_ROUND / (performance.now() - start)) * 1000;
}

/** The cheapest table there is: a row per job, with its id and input, and no index. */
function bareInserts(path, sync) {
  const db = new Database(path);
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = ${sync}; PRAGMA fullfsync = ${sync === 'full'};
           CREATE TABLE jobs (id TEXT, input TEXT)`);
  const insert = db.prepare('INSERT INTO jobs VALUES (?, ?)');
  const commit = db.transaction(() => {
    for (let n = 0; n < AT_A_TIME; n++) insert.run(nanoid(), JSON.stringify({ n }));
  });
  const round = () => {
    for (let done = 0; done < PER_ROUND; done += AT_A_TIME) commit();
  };
  return { round, close: () => db.close() };
}

/** Each caller awaits a run's output, so every run is committed twice: when accepted, and when settled. */
async function durableRuns(path, sync) {
  const supervisor = createSupervisor({ tasks, store: sqliteStore({ path, sync }) });
  await supervisor.start();
  const caller = async () => {
    for (let n = 0; n < PER_ROUND / AT_A_TIME; n++) await supervisor.run('job', { n });
  };
  return { round: () => Promise.all(Array.from({ length: AT_A_TIME }, caller)), close: supervisor.shutdown };
}

async function compareRates(folder, sync, target) {
  const bare = bareInserts(join(folder, `bare-${sync}.db`), sync);
  const durable = await durableRuns(join(folder, `runs-${sync}.db`), sync);
  const rounds = [];
  for (let round = 0; round <= ROUNDS; round++)
    rounds.push([await perSecond(bare.round), await perSecond(durable.round)]);
  const [inserts, runs] = [0, 1].map((side) => median(rounds.slice(1).map((round) => round[side])));
  bare.close();
  await durable.close();
  console.log(
    `sync ${sync}: ${whole(runs)} runs/s, ${whole(inserts)} inserts/s, ratio ${(runs / inserts).toFixed(2)} (${target})`,
  );
}

async function fill(path, count) {
  const supervisor = createSupervisor({ tasks, store: sqliteStore({ path }) });
  await supervisor.start();
  supervisor.pause();
  await Promise.all(
    Array.from({ length: count }, (_, n) => supervisor.dispatch('job', { n }, { whenPaused: 'queue' })),
  );
  await supervisor.shutdown();
}

/** Runs in a process of its own, so that each size starts cold. */
async function measureStart(path) {
  const heapUsed = () => {
    globalThis.gc();
    return process.memoryUsage().heapUsed;
  };
  const supervisor = createSupervisor({ tasks, store: sqliteStore({ path }) });
  const [before, start] = [heapUsed(), performance.now()];
  await supervisor.start();
  const ms = performance.now() - start;
  console.log(JSON.stringify({ ms, bytes: heapUsed() - before, runs: supervisor.status().runs.queued }));
  await supervisor.shutdown();
}

async function compareStarts(folder) {
  const perRun = [];
  for (const count of STORED) {
    const path = join(folder, `stored-${count}.db`);
    await fill(path, count);
    const args = ['--expose-gc', fileURLToPath(import.meta.url), '--start', path];
    const starts = [0, 1, 2].map(() => JSON.parse(execFileSync(process.execPath, args)));
    const [ms, bytes, runs] = ['ms', 'bytes', 'runs'].map((name) =>
      median(starts.map((start) => start[name])),
    );
    perRun.push([ms / runs, bytes / runs]);
    console.log(
      `start with ${whole(runs)} stored runs: ${whole(ms)} ms, ${(bytes / 2 ** 20).toFixed(1)} MiB of heap`,
    );
  }
  const [time, memory] = [0, 1].map((side) => (perRun.at(-1)[side] / perRun[0][side]).toFixed(2));
  console.log(
    `cost per run, largest store over smallest: time ${time}, memory ${memory} (target: 1 or less, which is linear)`,
  );
}

if (process.argv[2] === '--start') await measureStart(process.argv[3]);
else {
  const folder = mkdtempSync(join(tmpdir(), 'holdfast-bench-'));
  try {
    await compareRates(folder, 'full', 'the default; target: 0.20 or more');
    await compareRates(folder, 'normal', 'target: 0.20 or more');
    await compareStarts(folder);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
