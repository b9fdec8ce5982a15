// The SQLite store: durable runs against bare inserts, and start-up and reads against the number of stored runs.
// `--against FOLDER` compares durable runs with another built holdfast instead, and `--records` times only the reads.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import Database from 'better-sqlite3';
import { createSupervisor } from 'holdfast';
import { sqliteStore } from 'holdfast/sqlite';
import { nanoid } from 'nanoid';

const AT_A_TIME = 64;
const ROUNDS = 15;
const PER_ROUND = AT_A_TIME * 400;
const STORED = [12_500, 25_000, 50_000, 100_000];
const SUSPENDED = [10_000, 1_000_000];

const tasks = {
  job: ({ n }) => n,
  steps: async ({ n }, ctx) => {
    for (const name of ['one', 'two', 'three']) await ctx.step(name, () => n);
  },
};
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
async function durableRuns(
  path,
  sync,
  { task = 'job', count = PER_ROUND, build = { createSupervisor, sqliteStore } } = {},
) {
  const supervisor = build.createSupervisor({ tasks, store: build.sqliteStore({ path, sync }) });
  await supervisor.start();
  const caller = async () => {
    for (let n = 0; n < count / AT_A_TIME; n++) await supervisor.run(task, { n });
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

/** By processor time, in short rounds that take turns, so that it also means something on a busy machine. */
async function compareBuilds(folder, other) {
  const load = (entry) => import(pathToFileURL(resolve(other, 'dist', entry)));
  const theirs = { ...(await load('index.js')), ...(await load('sqlite/index.js')) };
  const builds = {
    theirs,
    'this build': { createSupervisor, sqliteStore },
    'only this store': { ...theirs, sqliteStore },
  };
  for (const [task, count] of Object.entries({ job: AT_A_TIME * 50, steps: AT_A_TIME * 16 })) {
    const sides = [];
    for (const [name, build] of Object.entries(builds)) {
      sides.push({
        name,
        costs: [],
        ...(await durableRuns(join(folder, `${task} ${name}.db`), 'full', { task, count, build })),
      });
    }
    for (let round = 0; round < 3 * ROUNDS; round++) {
      for (const side of sides) {
        const start = process.cpuUsage();
        await side.round();
        const { user, system } = process.cpuUsage(start);
        if (round >= ROUNDS) side.costs.push((user + system) / count);
      }
    }
    for (const { name, costs, close } of sides) {
      await close();
      const ratio = median(sides[0].costs) / median(costs);
      console.log(
        `${task}, ${name}: ${median(costs).toFixed(1)} µs a run, rate ${ratio.toFixed(2)} of theirs`,
      );
    }
  }
}

const HOST = { now: Date.now, report: console.error };
const idOf = (n) => `run-${(Math.imul(n, 0x9e3779b1) >>> 0).toString(16)}`;

/** Each has a step, a key, a tag and an alarm, and every other one is a child. Ten share each time of acceptance. */
async function fillSuspended(path, count) {
  const store = sqliteStore({ path, sync: 'normal' });
  await store.open(HOST);
  for (let from = 0; from < count; from += 10_000) {
    const numbers = Array.from({ length: 10_000 }, (_, n) => from + n);
    const adds = numbers.flatMap((n) => {
      const [id, rootId] = [idOf(n), n % 2 ? idOf(n - 1) : undefined];
      const [task, tags] = n < 10 ? ['rare', ['rare']] : [`task${n % 2}`, [`tag${n % 2}`]];
      const terms = { task, tags, key: id, rootId, parent: rootId && { id: rootId, path: '/child' } };
      const run = {
        id,
        input: `{"n":${n}}`,
        priority: 0,
        order: n + 1,
        acceptedAt: Math.floor(n / 10),
        ...terms,
      };
      return [
        { type: 'run.add', run },
        { type: 'run.begin', id },
        { type: 'run.step', id, path: '/ask', value: '1' },
      ];
    });
    const suspends = numbers.map((n) => ({
      type: 'run.suspend',
      id: idOf(n),
      wakeAt: n % 7,
      suspension: '{}',
    }));
    await store.write([...adds, ...suspends]);
  }
  await store.close();
}

function heapUsed() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

async function openSuspended(path, count) {
  const store = sqliteStore({ path, sync: 'normal' });
  const { records } = store;
  const [before, start] = [heapUsed(), performance.now()];
  await store.open(HOST);
  records.awake();
  records.lastOrder();
  records.alarms(undefined, 100);
  const counted = records.countSuspended().reduce((sum, group) => sum + group.count, 0);
  const ms = performance.now() - start;
  console.log(
    `open with ${whole(counted)} suspended runs: ${whole(ms)} ms, ${whole((heapUsed() - before) / 1024)} KiB of heap`,
  );
  const any = () => Math.floor((Math.random() * count) / 2) * 2;
  const list = (query) => () => records.list({ limit: 50, ...query });
  const calls = {
    find: () => records.find(idOf(any())),
    findSuspended: () => records.findSuspended('task0', idOf(any())),
    familyOf: () => records.familyOf(idOf(any())),
    stepsOf: () => records.stepsOf(idOf(any())),
    'all that waking a run reads': () => {
      const id = idOf(any());
      return [records.find(id), records.familyOf(id), records.stepsOf(id), records.messagesOf(id)];
    },
    alarms: () => records.alarms({ wakeAt: 3, order: any() }, 50),
    list: list({}),
    'list, far back': () => records.list({ limit: 50, before: { acceptedAt: 10 + any() / 10, order: 0 } }),
    'list by status': list({ status: 'suspended' }),
    'list by an absent status': list({ status: 'failed' }),
    'list by a rare task': list({ task: 'rare' }),
    'list by an absent task': list({ task: 'none' }),
    'list by a rare tag': list({ tag: 'rare' }),
    'list by an absent tag': list({ tag: 'none' }),
    'list by a task and a tag that never meet': list({ task: 'task0', tag: 'tag1' }),
    'list by everything': list({ status: 'suspended', task: 'task1', tag: 'tag1', since: 5, until: 500 }),
    'wake, step and suspend in two commits': async () => {
      const id = idOf(any());
      await store.write([
        { type: 'run.begin', id },
        { type: 'run.step', id, path: '/again', value: '1' },
      ]);
      await store.write([{ type: 'run.suspend', id, wakeAt: 8, suspension: '{}' }]);
    },
  };
  return { store, calls };
}

async function compareRecords(folder) {
  const sizes = [];
  for (const count of SUSPENDED) {
    const path = join(folder, `suspended-${count}.db`);
    await fillSuspended(path, count);
    sizes.push(await openSuspended(path, count));
  }
  for (const name of Object.keys(sizes[0].calls)) {
    const times = sizes.map(() => []);
    for (let round = 0; round < 1000; round++) {
      for (const [size, { calls }] of sizes.entries()) {
        const start = performance.now();
        await calls[name]();
        times[size].push((performance.now() - start) * 1000);
      }
    }
    const [small, large] = times.map(median);
    console.log(
      `${name}: ${whole(small)} µs, then ${whole(large)} µs, ratio ${(large / small).toFixed(2)} (target: 2 or less)`,
    );
  }
  for (const { store } of sizes) await store.close();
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
    if (process.argv[2] === '--against') await compareBuilds(folder, process.argv[3]);
    else if (process.argv[2] === '--records') await compareRecords(folder);
    else {
      await compareRates(folder, 'full', 'the default; target: 0.25 or more');
      await compareRates(folder, 'normal', 'target: 0.25 or more');
      await compareStarts(folder);
      await compareRecords(folder);
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
