// Time from pause() to confirmation for threads and for process trees, and the cost of a thread's checkpoint.
// Threads import this file too, for the functions that it exports.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import { createSupervisor } from 'holdfast';
import { runProcess, threadTask } from 'holdfast/node';
import { figure, median, target } from './report.mjs';

const CYCLES = 200;
const CALLS = 20_000_000;

export function spin({ counts, index }, { checkpoint }) {
  for (;;) {
    checkpoint();
    Atomics.add(counts, index, 1);
  }
}

export function checkpointCost(_input, { checkpoint }) {
  const word = new Int32Array(new SharedArrayBuffer(4));
  const loads = () => {
    for (let call = 0; call < CALLS; call++) if (Atomics.load(word, 0) !== 0) return;
  };
  const checkpoints = () => {
    for (let call = 0; call < CALLS; call++) checkpoint();
  };
  const nanosEach = (loop) => {
    const start = performance.now();
    loop();
    return ((performance.now() - start) * 1e6) / CALLS;
  };
  const rounds = Array.from({ length: 7 }, () => [nanosEach(loads), nanosEach(checkpoints)]);
  return [0, 1].map((column) => median(rounds.map((round) => round[column])));
}

async function started() {
  const tree = 'sh -c "sleep 600 & wait" & echo up; wait';
  const supervisor = createSupervisor({
    tasks: {
      spin: threadTask(import.meta.url, { export: 'spin' }),
      checkpointCost: threadTask(import.meta.url, { export: 'checkpointCost' }),
      tree: (onOutput, ctx) => runProcess(ctx, 'sh', ['-c', tree], { onPause: 'freeze', onOutput }),
    },
  });
  await supervisor.start();
  return supervisor;
}

/** `untilRunning` makes sure that every pause meets work that is really under way. */
async function timeToConfirm(label, supervisor, untilRunning) {
  const samples = [];
  for (let cycle = 0; cycle < CYCLES; cycle++) {
    await untilRunning();
    const start = performance.now();
    const hold = supervisor.pause();
    await hold.confirmed();
    samples.push(performance.now() - start);
    await hold.release();
  }
  samples.sort((a, b) => a - b);
  figure(`${label}, median`, median(samples), 'ms');
  figure(`${label}, 99th percentile`, samples[Math.ceil(CYCLES * 0.99) - 1], 'ms');
  await supervisor.shutdown({ graceMs: 0 });
}

async function threads(count) {
  const supervisor = await started();
  const counts = new Int32Array(new SharedArrayBuffer(4 * count));
  for (let index = 0; index < count; index++) await supervisor.dispatch('spin', { counts, index });
  await timeToConfirm(`${count} spinning thread${count > 1 ? 's' : ''}`, supervisor, async () => {
    const before = counts.slice();
    while (before.some((was, index) => Atomics.load(counts, index) === was)) await sleep(1);
  });
}

async function trees(count) {
  const supervisor = await started();
  for (let index = 0; index < count; index++) await new Promise((up) => void supervisor.dispatch('tree', up));
  await timeToConfirm(`${count} tree${count > 1 ? 's' : ''} of 3 processes`, supervisor, () => sleep(3));
}

if (isMainThread) {
  console.log(`From pause() to confirmed, ${CYCLES} times each, on ${availableParallelism()} cores`);
  for (const count of [1, 4]) await threads(count);
  for (const count of [1, 16]) await trees(count);

  const supervisor = await started();
  const [load, checkpoint] = await supervisor.run('checkpointCost');
  await supervisor.shutdown();
  console.log("A thread's checkpoint, with nothing held");
  figure('checkpoint()', checkpoint, 'ns');
  figure('a bare atomic load', load, 'ns');
  target('ratio', checkpoint / load, 1.5);
}
