import { HoldfastError } from '../../base/errors.js';
import { checkLimit } from '../../base/limits.js';
import type { Fiber } from './fiber.js';
import { PART } from './paths.js';

const CALLS = 'steps and children of one run';

/** Returns how often this fiber has now used the name. A step that begins again gives back the uses made inside it. */
export function countUse(fiber: Fiber, name: string, caller = fiber): number {
  const names = fiber.names ?? new Map<string, number>();
  fiber.names = names;
  checkLimit(CALLS, names.size + 1);
  const uses = (names.get(name) ?? 0) + 1;
  names.set(name, uses);
  for (let at: Fiber | undefined = caller; at && at !== fiber; at = at.enclosing) {
    const { parent, path, opening } = at;
    if (!parent || !opening?.step?.retained) continue;
    parent.undos ??= new Map();
    const undo = parent.undos.get(path) ?? [];
    undo.push(() => names.delete(name));
    parent.undos.set(path, undo);
  }
  return uses;
}

/** As a step begins, and not as it ends: a step inside it may outlive it, use more names, and begin again itself. */
export function giveBackUses({ undos }: Fiber, path: string): void {
  for (const undo of undos?.get(path) ?? []) undo();
  undos?.delete(path);
}

/** The path of a call that has a name, which is used once in a context. */
export function namedPath(
  fiber: Fiber,
  caller: Fiber,
  kind: 'step' | 'sleep' | 'child',
  name: string,
): string {
  const part = PART[kind === 'child' ? 'namedChild' : kind](name);
  // A failed try leaves the name to the next.
  if (fiber.failedCaller() || countUse(fiber, part, caller) === 1)
    return withRoom(fiber, `${fiber.path}/${part}`);
  const message = `The ${kind} name "${name}" is used twice in one context. Give each ${kind} its own name.`;
  throw new HoldfastError('DUPLICATE_STEP', message, { path: name });
}

/** Where a call that may be repeated is counted: in the innermost step, since replay skips a finished one's. */
export function countedIn(fiber: Fiber, caller: Fiber): Fiber {
  let within = fiber.failedCaller() ?? caller;
  while (within !== fiber && !within.opening?.step && within.enclosing) within = within.enclosing;
  return within;
}

export function countedPath(fiber: Fiber, caller: Fiber, part: string): string {
  const within = countedIn(fiber, caller);
  return withRoom(fiber, `${within.path}/${part}:${countUse(within, part)}`);
}

/** A call that is replayed has its place in the log already (G13). */
function withRoom({ execution }: Fiber, path: string): string {
  const { log } = execution.owner;
  if (!log.get(path)) checkLimit(CALLS, log.size + 1);
  return path;
}
