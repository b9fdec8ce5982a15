import type { WhilePausedOptions } from '../../actors/execution/context.js';
import { A, check, checkOptions, invalidOption } from '../../base/check.js';
import { quietly } from '../../base/errors.js';
import { MODES, type Scope } from '../../base/vocabulary.js';
import type { Hold, PauseOptions, WaitOptions } from '../api/types.js';
import { CONFIRMATION_TIMEOUT_MS } from '../holds/confirmations.js';
import { ownedKeyOf } from '../holds/standing-hold.js';
import type { Parts } from './parts.js';

const DEFAULT_OWNER = 'operator';
const A_MODE = A.oneOf(...MODES);
const SCOPED_RULES = { owner: A.name, reason: A.text, mode: A_MODE, expiresInMs: A.delay };
export const PAUSE_RULES = { ...SCOPED_RULES, scope: A.object };
const WHILE_PAUSED_RULES = { reason: A.text, mode: A_MODE, scope: A.object, timeoutMs: A.timeLimit };

/** `pause`, on the supervisor or, with `fixedScope`, on a run or a worker. */
export function pause(parts: Parts, options: PauseOptions = {}, fixedScope?: Scope): Hold {
  const { config, holds, confirmations } = parts;
  checkOptions('pause', options, fixedScope ? SCOPED_RULES : PAUSE_RULES);
  config.checkScope('pause.scope', options.scope);
  if (options.expiresInMs !== undefined && options.owner === undefined) {
    throw invalidOption(
      'pause.expiresInMs',
      "needs an explicit owner, or it would share the operator's hold",
    );
  }
  const scope = fixedScope ?? options.scope;
  const hold = holds.takeOwned({ ...options, owner: options.owner ?? DEFAULT_OWNER, scope });
  if (scope && 'run' in scope) {
    const run = parts.finder.known(scope.run);
    // A copy of another node's child ends before its descendants do, so that hold waits for the store's notice.
    const isCopy = parts.node && run?.isDetached && run.lineage;
    if (run?.state.isFinal && !isCopy && !parts.runs.orphans.areUnder(run.id)) holds.runSettled(run.id, run);
  }
  return {
    confirmed: async (wait) =>
      confirmations.wait(hold, timeLimitOf('confirmed', wait, CONFIRMATION_TIMEOUT_MS)),
    release: () => holds.release(hold),
  };
}

export function resume(parts: Parts, owner: string = DEFAULT_OWNER, scope?: Scope): Promise<void> {
  check('resume(owner)', owner, A.name);
  // A stored hold may name a task or a worker that has since been removed.
  const isStanding = scope && Object.keys(scope).length === 1 && parts.holds.find(ownedKeyOf(owner, scope));
  if (!isStanding) parts.config.checkScope('resume(scope)', scope);
  return quietly(parts.holds.resume(owner, scope));
}

export function checkWhilePaused(
  parts: Pick<Parts, 'config'>,
  options: WhilePausedOptions,
  body: unknown,
): void {
  check('whilePaused(options)', options, A.object);
  checkOptions('whilePaused', options, WHILE_PAUSED_RULES);
  parts.config.checkScope('whilePaused.scope', options.scope);
  check('whilePaused(body)', body, A.function);
}

export function timeLimitOf(subject: string, options: WaitOptions | undefined, defaultMs: number): number {
  checkOptions(subject, options, { timeoutMs: A.timeLimit });
  return options?.timeoutMs ?? defaultMs;
}
