import type { WhilePausedOptions } from '../actors/context.js';
import { A, check, checkOptions, invalidOption } from '../base/check.js';
import { quietly } from '../base/errors.js';
import type { Scope } from '../base/vocabulary.js';
import { CONFIRMATION_TIMEOUT_MS } from './confirmations.js';
import type { Kernel } from './kernel.js';
import { ownedKeyOf } from './standing-hold.js';
import type { Hold, PauseOptions, WaitOptions } from './types.js';

const DEFAULT_OWNER = 'operator';
const A_MODE = A.oneOf('drain', 'park', 'abort');
const SCOPED_RULES = { owner: A.name, reason: A.text, mode: A_MODE, expiresInMs: A.delay };
const PAUSE_RULES = { ...SCOPED_RULES, scope: A.object };
const WHILE_PAUSED_RULES = { reason: A.text, mode: A_MODE, scope: A.object, timeoutMs: A.timeLimit };

/** `pause`, on the supervisor or, with `fixedScope`, on a run or a worker. */
export function pause(kernel: Kernel, options: PauseOptions = {}, fixedScope?: Scope): Hold {
  const { plan, holds, confirmations } = kernel;
  checkOptions('pause', options, fixedScope ? SCOPED_RULES : PAUSE_RULES);
  plan.checkScope('pause.scope', options.scope);
  if (options.expiresInMs !== undefined && options.owner === undefined) {
    throw invalidOption(
      'pause.expiresInMs',
      "needs an explicit owner, or it would share the operator's hold",
    );
  }
  const scope = fixedScope ?? options.scope;
  const hold = holds.takeOwned({ ...options, owner: options.owner ?? DEFAULT_OWNER, scope });
  if (scope && 'run' in scope) {
    const run = kernel.registry.findRun(scope.run);
    if (run?.state.isFinal) holds.runSettled(run.id, run);
  }
  return {
    confirmed: async (wait) =>
      confirmations.wait(hold, timeLimitOf('confirmed', wait, CONFIRMATION_TIMEOUT_MS)),
    release: () => holds.release(hold),
  };
}

export function resume(kernel: Kernel, owner: string = DEFAULT_OWNER, scope?: Scope): Promise<void> {
  check('resume(owner)', owner, A.name);
  // A stored hold may name a task or a worker that has since been removed.
  const isStanding = scope && Object.keys(scope).length === 1 && kernel.holds.find(ownedKeyOf(owner, scope));
  if (!isStanding) kernel.plan.checkScope('resume(scope)', scope);
  return quietly(kernel.holds.resume(owner, scope));
}

export function checkWhilePaused(kernel: Kernel, options: WhilePausedOptions, body: unknown): void {
  check('whilePaused(options)', options, A.object);
  checkOptions('whilePaused', options, WHILE_PAUSED_RULES);
  kernel.plan.checkScope('whilePaused.scope', options.scope);
  check('whilePaused(body)', body, A.function);
}

export function timeLimitOf(subject: string, options: WaitOptions | undefined, defaultMs: number): number {
  checkOptions(subject, options, { timeoutMs: A.timeLimit });
  return options?.timeoutMs ?? defaultMs;
}
