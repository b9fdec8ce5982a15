import { compileSuite } from './suite.mjs';

/** Tests run on test clocks, so one that has left the event loop idle for this long will never end. */
const LONGEST_IDLE_MS = 300;

const idleMs = () => performance.eventLoopUtilization().idle;

/**
 * A Stryker test runner that stays in one process. Vitest's starts a worker and loads every package again for each
 * mutant, which takes seconds, and a statechart is all module-level code, whose mutants need that loading.
 */
class InProcessRunner {
  #load;
  #fail = () => {};
  /** Neighbouring mutants tend to die of the same test, so the latest killers go first. */
  #killers = [];

  capabilities() {
    return { reloadEnvironment: true };
  }

  async init() {
    this.#load = await compileSuite();
    for (const event of ['uncaughtException', 'unhandledRejection']) {
      process.removeAllListeners(event);
      process.on(event, (error) => this.#fail(error));
    }
  }

  async dryRun() {
    const stryker = activate({});
    const tests = [];
    for (const { id, name, run } of this.#load()) {
      const start = performance.now();
      stryker.currentTestId = id;
      const failureMessage = await this.#failureOf(run);
      // Stryker's statuses: 0 passed, 1 failed.
      tests.push({
        id,
        name,
        failureMessage,
        status: failureMessage ? 1 : 0,
        timeSpentMs: performance.now() - start,
      });
    }
    return { status: 'complete', tests, mutantCoverage: stryker.mutantCoverage };
  }

  async mutantRun({ activeMutant, testFilter, hitLimit }) {
    const stryker = activate({ activeMutant: activeMutant.id, hitLimit, hitCount: 0 });
    const result = await this.#runUntilFailure(testFilter);
    stryker.activeMutant = undefined;
    // What this mutant left running must not fail the next one. If it never ends, Stryker restarts the process.
    do await new Promise(setImmediate);
    while (process.getActiveResourcesInfo().includes('Immediate'));
    return result;
  }

  async #runUntilFailure(wanted) {
    let tests;
    try {
      tests = this.#load().filter(({ id }) => !wanted || wanted.includes(id));
    } catch (error) {
      return { status: 'killed', killedBy: [], failureMessage: `Loading failed: ${error}`, nrOfTests: 0 };
    }
    tests.sort((a, b) => this.#killers.lastIndexOf(b.id) - this.#killers.lastIndexOf(a.id));
    for (const [index, { id, run }] of tests.entries()) {
      const failureMessage = await this.#failureOf(run);
      if (!failureMessage) continue;
      this.#killers = [...this.#killers.filter((killer) => killer !== id), id];
      return { status: 'killed', killedBy: [id], failureMessage, nrOfTests: index + 1 };
    }
    return { status: 'survived', nrOfTests: tests.length };
  }

  #failureOf(run) {
    const idleBefore = idleMs();
    let watchdog;
    return new Promise((resolve) => {
      this.#fail = (error) => resolve(String(error).slice(0, 300) || 'It failed.');
      watchdog = setInterval(
        () => idleMs() - idleBefore > LONGEST_IDLE_MS && this.#fail('It never ends.'),
        50,
      );
      run().then(() => resolve(undefined), this.#fail);
    }).finally(() => clearInterval(watchdog));
  }
}

/** Instrumented code takes this object as it loads, and asks it which mutant is active. */
function activate(state) {
  globalThis.__stryker__ = state;
  return state;
}

/** A state's description is prose for the charts, and `types` is read only by the compiler. */
const prose = {
  shouldIgnore({ node }) {
    const isProse = node.type === 'ObjectProperty' && ['description', 'types'].includes(node.key.name);
    return isProse ? 'It has no effect at run time.' : undefined;
  },
};

export const strykerPlugins = [
  { kind: 'TestRunner', name: 'in-process', factory: () => new InProcessRunner() },
  { kind: 'Ignore', name: 'prose', value: prose },
];
