// Throughput beside a bare BullMQ worker, and the time to confirm a pause across busy processes.
import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSupervisor } from 'holdfast';
import { attachQueue } from 'holdfast/bullmq';
import { connectCluster, redisStore } from 'holdfast/redis';
import { alternate, figure, median } from './report.mjs';

const JOBS = Number(process.env.JOBS ?? 10_000);
const CONCURRENCY = 16;
const FLEETS = (process.env.NODES ?? '2,8,32').split(',').filter(Boolean).map(Number);
const PAUSES = 30;
const LEAST_SHARE = 0.85;

/** A node with four runs that each reach a safe point every 20 ms. */
async function node(url, name) {
  const store = redisStore({ url, name });
  const loop = async (_, ctx) => {
    for (;;) await ctx.sleep(20);
  };
  const supervisor = createSupervisor({ store, tasks: { loop } });
  await supervisor.start();
  for (let run = 0; run < 4; run++) await supervisor.dispatch('loop');
  process.on('disconnect', () => process.exit());
  process.send('ready');
}

async function throughput(url) {
  const { Queue, Worker } = await import('bullmq');
  const connection = { url };
  const queue = new Queue('bench', { connection });
  const cpuMicros = { bare: [], holdfast: [] };

  /** From the first job's start until BullMQ has the last one's result. */
  const measure = (name, start) => async () => {
    await queue.obliterate({ force: true });
    await queue.addBulk(Array.from({ length: JOBS }, (_, n) => ({ name: 'job', data: { n } })));
    let [seen, began, cpu, lastBegan] = [0];
    const allBegan = new Promise((resolve) => {
      lastBegan = resolve;
    });
    const stop = await start(async ({ n }) => {
      if (seen === 0) [began, cpu] = [performance.now(), process.cpuUsage()];
      if (++seen === JOBS) lastBegan();
      return n;
    });
    await allBegan;
    while ((await queue.getCompletedCount()) < JOBS);
    const [seconds, { user, system }] = [(performance.now() - began) / 1000, process.cpuUsage(cpu)];
    cpuMicros[name].push((user + system) / JOBS);
    await stop();
    return JOBS / seconds;
  };

  const rates = await alternate(
    {
      bare: measure('bare', (handler) => {
        const worker = new Worker('bench', (job) => handler(job.data), {
          connection,
          concurrency: CONCURRENCY,
        });
        return () => worker.close();
      }),
      holdfast: measure('holdfast', async (job) => {
        const store = redisStore({ url, name: 'throughput' });
        const supervisor = createSupervisor({ store, concurrency: CONCURRENCY, tasks: { job } });
        await supervisor.start();
        await attachQueue(supervisor, { queue: 'bench', connection });
        return supervisor.shutdown;
      }),
    },
    7,
  );
  await queue.close();
  const share = rates.holdfast / rates.bare;
  console.log(`BullMQ: ${JOBS} empty jobs, ${CONCURRENCY} at a time, one process`);
  for (const [name, rate] of Object.entries(rates)) {
    figure(name, rate / 1000, `thousand jobs/s, at ${median(cpuMicros[name]).toFixed(0)} µs of CPU a job`);
  }
  figure(
    'holdfast / bare',
    share,
    `x   (at least ${LEAST_SHARE}: ${share >= LEAST_SHARE ? 'met' : 'MISSED'})`,
  );
}

async function timeToConfirm(url, count) {
  const name = `fleet-${count}`;
  const nodes = [];
  try {
    while (nodes.length < count) {
      nodes.push(fork(new URL(import.meta.url), ['node', url, name]));
      await once(nodes.at(-1), 'message');
    }
    const cluster = await connectCluster({ url, name });
    const times = [];
    for (let round = 0; round < PAUSES; round++) {
      await sleep(200);
      const asked = performance.now();
      const hold = await cluster.pause();
      await hold.confirmed({ timeoutMs: 60_000 });
      times.push(performance.now() - asked);
      await hold.release();
    }
    await cluster.close();
    figure(
      `${count} nodes, median`,
      median(times),
      `ms   (slowest of ${PAUSES}: ${Math.max(...times).toFixed(0)})`,
    );
  } finally {
    for (const child of nodes) child.kill();
  }
}

async function main() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const redis = spawn('redis-server', ['--port', port, '--bind', '127.0.0.1', '--save', '']);
  try {
    await new Promise((resolve, reject) => {
      redis.on('error', reject).stdout.on('data', (text) => text.includes('Ready to accept') && resolve());
    });
    const url = `redis://127.0.0.1:${port}`;
    if (JOBS > 0) await throughput(url);
    console.log('Time from pause() to confirmation, one process a node, all on this machine');
    for (const count of FLEETS) await timeToConfirm(url, count);
  } finally {
    redis.kill();
  }
}

const [role, ...terms] = process.argv.slice(2);
await (role === 'node' ? node(...terms) : main());
