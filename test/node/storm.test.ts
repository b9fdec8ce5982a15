import fc from 'fast-check';
import { createSupervisor } from 'holdfast';
import {
  configureThreads,
  connectSupervisor,
  openSupervisorPort,
  runOnThread,
  runProcess,
} from 'holdfast/node';
import { expect, it } from 'vitest';
import { statesOf, treeFolder } from './process-support.js';
import { aWhile, fixture } from './support.js';
import { sharedCells, WORK } from './thread-support.js';

const SEEDS = Number(process.env.HOLDFAST_NODE_STORMS ?? 2);
const MOVES = [
  'dispatch',
  'dispatch',
  'cancel',
  'pause',
  'abort',
  'pauseRun',
  'resume',
  'resume',
  'vote',
  'body',
  'wait',
];

it.each([...Array(SEEDS).keys()])(
  'G3, G7, G10: threads and processes in one run are still under every confirmed hold, and all end (seed %i)',
  async (seed) => {
    const thread = sharedCells();
    const tree = treeFolder();
    const onThread = (step) => runOnThread(step, WORK, thread.cells, { export: 'count' });
    const inProcess = (step) =>
      runProcess(step, 'sh', [fixture('tree.sh')], { cwd: tree.folder, onPause: 'freeze' });
    const both = (_input, ctx) => Promise.all([ctx.step('thread', onThread), ctx.step('process', inProcess)]);
    const supervisor = createSupervisor({ concurrency: 3, tasks: { both } });
    configureThreads(supervisor, { size: 2 });
    await supervisor.start();
    const remote = connectSupervisor(openSupervisorPort(supervisor));
    const runs = [];
    const runAt = (pick) => runs[pick % runs.length];
    const patiently = { timeoutMs: 60_000 };
    let isVoting = false;

    async function expectStill() {
      const before = [thread.count(), tree.ticks()];
      await aWhile(15);
      expect([thread.count(), tree.ticks()]).toEqual(before);
    }

    async function resumeAll() {
      await Promise.all([
        supervisor.resume(),
        ...runs.map(({ id }) => supervisor.resume('operator', { run: id })),
      ]);
    }

    async function hold(mode, pick) {
      const taken = supervisor.pause({ mode });
      if (pick % 2 === 0) await taken.confirmed(patiently).then(expectStill);
    }

    const moves = {
      dispatch: async () => runs.push((await supervisor.dispatch('both', 0, { whenPaused: 'queue' })).run),
      cancel: (pick) => runAt(pick)?.cancel(),
      pause: (pick) => hold('park', pick),
      abort: (pick) => hold('abort', pick),
      pauseRun: (pick) => runAt(pick)?.pause(),
      resume: resumeAll,
      vote() {
        isVoting = !isVoting;
        remote.vote(isVoting);
      },
      body: (pick) => supervisor.whilePaused(patiently, () => runAt(pick)?.cancel() ?? expectStill()),
      wait: (pick) => aWhile(pick),
    };

    try {
      const move = fc.tuple(fc.constantFrom(...MOVES), fc.nat(80));
      for (const [name, pick] of fc.sample(move, { seed, numRuns: 40, unbiased: true }))
        await moves[name](pick);
      await moves.dispatch();
      remote.vote(false);
      await resumeAll();
      await tree.pids();
      thread.finish();
      tree.finish();
      for (const { settled } of runs) expect(['completed', 'cancelled']).toContain((await settled).status);
      expect(statesOf(await tree.pids())).toEqual(['gone']);
    } finally {
      expect(await supervisor.shutdown({ abortMs: 60_000 })).toEqual({ stuck: [] });
    }
  },
);
