import { createSupervisor } from 'holdfast';
import { figure, target } from '../report.mjs';

async function heap() {
  await new Promise(setImmediate);
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

async function kilobytesEach(count, isPaused) {
  let begun = 0;
  const never = new Promise(() => {});
  const task = async () => {
    begun++;
    await never;
  };
  const supervisor = createSupervisor({ tasks: { task } });
  await supervisor.start();
  if (isPaused) supervisor.pause();
  const before = await heap();
  const outputs = Array.from({ length: count }, (_, index) =>
    supervisor.run('task', index, { whenPaused: 'queue' }),
  );
  while (!isPaused && begun < count) await new Promise(setImmediate);
  const after = await heap();
  await Promise.allSettled([...outputs, supervisor.shutdown({ graceMs: 0, abortMs: 0 })]);
  return (after - before) / count / 1024;
}

const churning = createSupervisor({
  concurrency: 16,
  tasks: {
    async task(index, ctx) {
      await ctx.step('work', () => index);
      if (index % 10 === 0) throw new Error('failed');
    },
  },
});
await churning.start();

async function heapAfter(runs) {
  for (let batch = 0; batch < runs / 1000; batch++) {
    const answers = await Promise.all(
      Array.from({ length: 1000 }, (_, index) => churning.dispatch('task', index)),
    );
    const hold = churning.pause({ mode: ['drain', 'park', 'abort'][batch % 3] });
    for (let index = 1; index < 1000; index += 10) answers[index].run.cancel();
    await hold.confirmed();
    await hold.release();
    await churning.waitUntilIdle();
  }
  return heap();
}

console.log('Heap');
const early = await heapAfter(100_000);
const late = await heapAfter(900_000);
figure('after 100,000 runs with pauses, cancels and failures', early / 2 ** 20, 'MB');
figure('after 1,000,000', late / 2 ** 20, 'MB');
target('ratio', late / early, 1.1);
target('per queued run', await kilobytesEach(100_000, true), 1, 'KB');
target('per live run', await kilobytesEach(10_000, false), 6, 'KB');
