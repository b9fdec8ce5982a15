// Starts Redis and three workers, feeds them orders, and changes the ledger's format under `holdfast exec`.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Queue } from 'bullmq';
import { audit, createLedger } from './ledger.js';

const ORDERS_AFTERWARDS = 200;
const folder = mkdtempSync(join(tmpdir(), 'holdfast-fleet-'));
const children: ChildProcess[] = [];

const say = (text: string) => console.log(`\n== ${text}`);
const nodeArguments = (file: string) => ['--import', 'tsx', fileURLToPath(new URL(file, import.meta.url))];

/** Starts a program, and resolves once it has printed that it is ready. */
function start(command: string, args: string[], readyText: string): Promise<ChildProcess> {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  children.push(child);
  return new Promise((resolve, reject) => {
    child.stdout.on('data', (text) => String(text).includes(readyText) && resolve(child));
    child.on('exit', () => reject(new Error(`${command} ended before it was ready.`)));
    child.on('error', (error) =>
      reject(new Error(`This example needs ${command} on the PATH (${error.message}).`)),
    );
  });
}

async function startRedis(): Promise<string> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  await start(
    'redis-server',
    ['--port', `${port}`, '--bind', '127.0.0.1', '--dir', folder, '--save', ''],
    'Ready to accept',
  );
  return `redis://127.0.0.1:${port}`;
}

async function holdfast(url: string, subcommand: string, ...rest: string[]): Promise<void> {
  const args = [
    ...nodeArguments('../../src/cli/main.ts'),
    subcommand,
    '--redis',
    url,
    '--name',
    'shop',
    ...rest,
  ];
  const [code] = await once(spawn(process.execPath, args, { stdio: 'inherit' }), 'exit');
  if (code !== 0) throw new Error(`holdfast ${subcommand} ended with code ${code}.`);
}

/** Orders go on arriving during the migration. The producer is plain BullMQ, and knows nothing of holds. */
async function feed(queue: Queue, until: Promise<unknown>): Promise<number> {
  let isOver = false;
  const stop = () => {
    isOver = true;
  };
  until.then(stop, stop);
  let fed = 0;
  for (let left = ORDERS_AFTERWARDS; left > 0; left -= isOver ? 10 : 0) {
    await queue.addBulk(Array.from({ length: 10 }, () => ({ name: 'book', data: { order: ++fed } })));
    await sleep(50);
    while (!isOver && (await queue.getWaitingCount()) > 200) await sleep(50);
  }
  return fed;
}

async function migrate(url: string): Promise<void> {
  say('holdfast status');
  await holdfast(url, 'status');
  say('holdfast exec --mode drain -- migrate');
  const command = [process.execPath, ...nodeArguments('migrate.ts'), folder];
  await holdfast(
    url,
    'exec',
    '--mode',
    'drain',
    '--reason',
    'dollars to cents',
    '--timeout',
    '60s',
    '--lease',
    '30s',
    '--',
    ...command,
  );
}

async function main(): Promise<void> {
  createLedger(folder);
  const url = await startRedis();
  say(`Redis is at ${url}. Starting three workers.`);
  const startWorker = (name: string) =>
    start(process.execPath, [...nodeArguments('worker.ts'), url, name, folder], 'ready');
  await Promise.all(['ada', 'brook', 'cleo'].map(startWorker));

  const queue = new Queue('orders', { connection: { url } });
  try {
    const migrated = migrate(url);
    const fed = await feed(queue, migrated);
    await migrated;
    while ((await queue.getJobCountByTypes('completed', 'failed')) < fed) await sleep(100);
    const { booked, wrong } = audit(folder);
    say(`${fed} orders sent, ${booked} booked, ${wrong} in the wrong unit.`);
    if (booked !== fed || wrong > 0) process.exitCode = 1;
  } finally {
    await queue.close();
  }
}

/** Workers first, so that they can deregister. */
async function stopAll(): Promise<void> {
  for (const child of children.splice(0).reverse()) if (child.kill()) await once(child, 'exit');
  rmSync(folder, { recursive: true, force: true });
}

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void stopAll().then(() => process.exit(1)));
try {
  await main();
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await stopAll();
}
