import { asJson } from '../base/json.js';
import type { Wait } from '../base/vocabulary.js';
import type { Execution } from './execution/execution.js';
import { Replay } from './execution/replay.js';
import type { StepLog } from './execution/step-log.js';

const MANY_WAITS = 32;

/** What a suspended run needs, to go on as if it had stayed in memory. */
export interface Suspension {
  readonly waits: readonly Wait[];
  readonly since?: number;
  readonly deadlineLeftMs?: number | undefined;
  readonly progress?: unknown;
}

export function wakeAtOf({ waits }: Suspension): number | undefined {
  const soonest = waits.reduce(
    (at, wait) => Math.min(at, 'until' in wait && wait.until !== undefined ? wait.until : at),
    Infinity,
  );
  return soonest < Infinity ? soonest : undefined;
}

/** A cancelled run unwinds at its wait, so it must not go on with a child's end that came while it was unloaded (G8). */
export function forgetUnheard(log: StepLog, { since = Infinity }: Suspension): void {
  log.keepOnly((path) => {
    const { childId, endedAt = since } = log.get(path)?.details ?? {};
    return childId === undefined || endedAt <= since;
  });
}

/** Writing all of them each time that one ends would be quadratic, so they are written only to unload the run. */
export function hasManyWaits(execution: Execution): boolean {
  return Replay.of(execution).waits.size > MANY_WAITS;
}

/** `undefined` if replay could not bring the execution back to where it is, or would have to at once. */
export function suspensionOf(execution: Execution, progress: unknown): Suspension | undefined {
  const { waits } = Replay.of(execution);
  if (execution.isPinned || execution.waits.branch > 0 || waits.hasMessage) return undefined;
  return {
    waits: waits.describe(),
    since: execution.owner.host.time.now(),
    deadlineLeftMs: execution.root.countdown?.leftMs,
    progress: asJson(progress),
  };
}
