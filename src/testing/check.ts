import { invalidOption } from '../base/check.js';
import { loadPeer } from '../peers/peer.js';
import { type AppUnderTest, type CheckPlan, type PauseCheckOptions, planCheck } from './check-options.js';
import { Scenario } from './scenario.js';
import { type Step, scenariosOf } from './steps.js';
import type { Violation } from './violation.js';

/** What a check that passed has covered. */
export interface PauseCheckReport {
  readonly seed: number;
  readonly scenarios: number;
  readonly steps: number;
  /** How often a hold was confirmed. */
  readonly confirmations: number;
  /** How often each probe's effect happened. */
  readonly effects: Readonly<Record<string, number>>;
}

/** A stuck app would cost the whole wait for I/O at every try, so shrinking waits for this share of it. */
const IO_SHARE_IN_SHRINKING = 0.005;
const PARK: Step = { type: 'pause', mode: 'park', scope: undefined, owner: 0, ending: 'settle' };

/**
 * Plays an app's actions in many orders with pauses, cancels, time and shutdown. Rejects with `INVARIANT_BROKEN`,
 * a seed and the shortest trace that it can find, if an effect happens under a confirmed hold or after shutdown,
 * or if a pause, a run or a shutdown never completes. Needs the package fast-check.
 */
export async function checkPauseInvariants<App extends AppUnderTest>(
  options: PauseCheckOptions<App>,
): Promise<PauseCheckReport> {
  const plan = planCheck(options);
  const fc = await loadPeer('fast-check', 'checkPauseInvariants', (missing) =>
    import('fast-check').catch(missing),
  );
  const hasty = { ...plan, ioWaitMs: plan.ioWaitMs * IO_SHARE_IN_SHRINKING };
  const tally = new Tally(plan);
  let first: Violation | undefined;
  let shortest: Step[] = [];
  let crash: { error: unknown } | undefined;

  async function holdsFor(steps: Step[]): Promise<boolean> {
    const scenario = new Scenario(first ? hasty : plan);
    const violation = await scenario.play(steps);
    tally.add(scenario, steps);
    // Shrinking must not wander off to another fault.
    if (!violation || (first && violation.kind !== first.kind)) return true;
    first ??= violation;
    shortest = steps;
    return false;
  }

  const property = fc.asyncProperty(scenariosOf(fc, plan), async (steps) => {
    try {
      return crash !== undefined || (await holdsFor(steps));
    } catch (error) {
      crash = { error };
      return false;
    }
  });
  await fc.assert(property, { seed: plan.seed, numRuns: plan.scenarios }).catch((error) => {
    if (!first) crash ??= { error };
  });
  if (crash && !first) throw crash.error;
  if (!first) return tally.report();
  throw (await bestAccount(plan, first, shortest)).toError(plan.seed);
}

/** Replays the shortest trace with the whole wait for I/O, and keeps the first one if it no longer fails. */
async function bestAccount<App extends AppUnderTest>(
  plan: CheckPlan<App>,
  first: Violation,
  shortest: Step[],
) {
  if (first.kind === 'effect after shutdown') {
    // Work that bypasses the supervisor gets past a pause too, and that is the plainer way to show it.
    const paused = await new Scenario(plan).play(
      shortest.map((step) => (step.type === 'shutdown' ? PARK : step)),
    );
    if (paused?.kind === 'effect under a hold') return paused;
  }
  const again = await new Scenario(plan).play(shortest);
  return again?.kind === first.kind ? again : first;
}

class Tally<App extends AppUnderTest> {
  #steps = 0;
  #confirmations = 0;
  readonly #effects: number[] = [];

  constructor(private readonly plan: CheckPlan<App>) {}

  add({ stages }: Scenario<App>, steps: readonly Step[]): void {
    this.#steps += steps.length;
    for (const { effects } of stages) {
      this.#confirmations += effects.confirmations;
      for (const [index, rises] of effects.rises.entries())
        this.#effects[index] = (this.#effects[index] ?? 0) + rises;
    }
  }

  /** A probe that never moves would pass any app. */
  report(): PauseCheckReport {
    const { seed, scenarios, probes } = this.plan;
    const blind = probes.find((_, index) => !this.#effects[index]);
    if (blind) {
      const problem = `never rose in ${scenarios} scenarios (seed ${seed}), so it checked nothing`;
      throw invalidOption(blind.path, `${problem}. Add an action that causes it, or try more scenarios`);
    }
    const effects = Object.fromEntries(probes.map(({ name }, index) => [name, this.#effects[index] ?? 0]));
    return { seed, scenarios, steps: this.#steps, confirmations: this.#confirmations, effects };
  }
}
