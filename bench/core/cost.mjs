import { Effect } from 'effect';
import { all, run as runOperation, spawn, until } from 'effection';
import fastq from 'fastq';
import { createSupervisor } from 'holdfast';
import PQueue from 'p-queue';
import { alternate, figure, microsEach, target } from '../report.mjs';

const RUNS = 20_000;
const CONCURRENCY = 16;
const ROUNDS = 11;
const task = async () => {};
const inputs = Array.from({ length: RUNS }, (_, index) => index);
const eachRun = (start) => microsEach(RUNS, () => Promise.all(inputs.map(start)));

function compare(title, costs) {
  console.log(title);
  for (const [name, cost] of Object.entries(costs)) {
    const share = name === 'holdfast' ? '' : `   (holdfast takes ${(costs.holdfast / cost).toFixed(2)} x)`;
    figure(name, cost, `µs${share}`);
  }
  target(
    'holdfast / p-queue with a signal per task',
    costs.holdfast / costs['p-queue, a signal per task'],
    1,
  );
}

const costs = await alternate(
  {
    async holdfast() {
      const supervisor = createSupervisor({ concurrency: CONCURRENCY, tasks: { task } });
      await supervisor.start();
      const cost = await eachRun((input) => supervisor.run('task', input));
      await supervisor.shutdown();
      return cost;
    },
    'p-queue, a signal per task'() {
      const queue = new PQueue({ concurrency: CONCURRENCY });
      return eachRun(() => queue.add(task, { signal: new AbortController().signal }));
    },
    'p-queue'() {
      const queue = new PQueue({ concurrency: CONCURRENCY });
      return eachRun(() => queue.add(task));
    },
    fastq() {
      const queue = fastq.promise(task, CONCURRENCY);
      return eachRun((input) => queue.push(input));
    },
    // Effection has no limiter in its core, so 16 loops each spawn one cancellable task at a time.
    Effection() {
      let next = 0;
      function* loop() {
        while (next++ < RUNS) yield* yield* spawn(() => until(task()));
      }
      return microsEach(RUNS, () => runOperation(() => all(Array.from({ length: CONCURRENCY }, loop))));
    },
    Effect() {
      const program = Effect.forEach(inputs, () => Effect.promise(task), { concurrency: CONCURRENCY });
      return microsEach(RUNS, () => Effect.runPromise(program));
    },
  },
  ROUNDS,
);

compare(`An empty task, ${RUNS} runs, ${CONCURRENCY} at a time`, costs);

// Above, V8 drops each library's compiled code between its rounds. An app's one supervisor keeps it.
const lasting = createSupervisor({ concurrency: CONCURRENCY, tasks: { task } });
const queue = new PQueue({ concurrency: CONCURRENCY });
await lasting.start();
const warm = await alternate(
  {
    holdfast: () => eachRun((input) => lasting.run('task', input)),
    'p-queue, a signal per task': () =>
      eachRun(() => queue.add(task, { signal: new AbortController().signal })),
    'p-queue': () => eachRun(() => queue.add(task)),
  },
  ROUNDS,
);
await lasting.shutdown();
compare('The same, with one supervisor and one queue for all rounds', warm);

const AWAITS = 3_000_000;
const supervisor = createSupervisor({
  tasks: {
    async checkpoints(_, ctx) {
      for (let index = 0; index < AWAITS; index++) await ctx.checkpoint();
    },
    async awaits() {
      for (let index = 0; index < AWAITS; index++) await undefined;
    },
  },
});
await supervisor.start();
const loop = (name) => () => microsEach(AWAITS / 1000, () => supervisor.run(name));
const { checkpoints, awaits } = await alternate(
  { checkpoints: loop('checkpoints'), awaits: loop('awaits') },
  7,
);
console.log('A safe point with no hold');
figure('await ctx.checkpoint()', checkpoints, 'ns');
figure('a bare await', awaits, 'ns');
target('checkpoint / await', checkpoints / awaits, 2);
