import type { Outcome, Result } from '../base/vocabulary.js';
import type { Child, Owner } from './execution/execution.js';
import type { Entry } from './execution/step-log.js';

export interface RecordedChild extends Child {
  /** Its path in its parent. */
  readonly childKey: string | undefined;
  readonly outcome: Outcome | undefined;
  /** A shutdown was sent to it, so no restart goes on with it. */
  readonly isDismissed: boolean;
  readonly acceptedAt: number;
  /** What its parent's call rejects with. */
  errorForParent(outcome: Exclude<Outcome, { status: 'completed' }>): unknown;
}

type Parent = Owner & { readonly host: { report(error: unknown): void } };

/** Puts a child's end into its parent's log, and once the child `hasEnded` gives it to the call that waits. */
export function logChildEnd(parent: Parent, path: string, child: RecordedChild, outcome: Outcome): void {
  const { attempt, host, log } = parent;
  const { joiner } = child;
  const result: Result =
    outcome.status === 'completed' ? outcome : { status: 'failed', error: child.errorForParent(outcome) };
  const epoch = result.status === 'failed' ? (joiner?.epoch ?? String(attempt)) : undefined;
  const details = {
    attempt,
    startedAt: child.acceptedAt,
    endedAt: host.time.now(),
    childId: child.id,
    epoch,
    // After a crash it must not go ahead of what its parent heard while it was unwinding (G13).
    ...(!child.hasEnded && { isUnwinding: true as const }),
  };
  let entry: Entry;
  try {
    entry = log.put(path, result, details);
  } catch (error) {
    // The child is kept in memory only, so a later process makes its result again.
    host.report(error);
    entry = log.putInMemory(path, outcome.status === 'completed' && outcome.value, details);
  }
  if (child.hasEnded) joiner?.ended(entry, result);
}
