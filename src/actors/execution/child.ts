import { captureContext, HAS_ASYNC_CONTEXT } from '../../base/async-context.js';
import { HoldfastError } from '../../base/errors.js';
import type { Result } from '../../base/vocabulary.js';
import { Call } from './call.js';
import type { ChildOptions } from './context.js';
import type { Child } from './execution.js';
import type { Fiber } from './fiber.js';
import { fingerprint, formerFingerprint } from './fingerprint.js';
import { countedPath, countUse, namedPath } from './names.js';
import { PART } from './paths.js';
import { Replay } from './replay.js';

/** Starts a child run, or rejoins the one that an earlier execution started here. Its end is recorded like a step's. */
export function runChild<Output>(
  fiber: Fiber,
  task: string,
  input: unknown,
  options?: ChildOptions,
  /** Hears of the call. If that is rejected before the child is accepted, the child never starts. */
  onCall?: (call: Call) => void,
): Promise<Output> {
  const { execution } = fiber;
  const { owner } = execution;
  const { log, host } = owner;
  const caller = fiber.innermost();
  // Code beside the body may ask for a child, which waits for the hold. A browser cannot tell the two apart.
  if (HAS_ASYNC_CONTEXT ? isPartOfBody(caller) : owner.isInOwnBody) {
    const message = `A whilePaused body cannot wait for the child run "${task}": its own hold may stop that run.`;
    throw new HoldfastError('INVALID_STATE', message);
  }
  const path = pathOf(fiber, caller, task, input, options?.name);
  const pending = fiber.calls.rejoin<Output>(path, caller);
  if (pending) return pending;
  const call = new Call<Output>(fiber, `the child run "${task}"`, caller, path);
  onCall?.(call);
  const context = captureContext();
  const replay = Replay.of(execution);
  const joiner: Child['joiner'] = {
    call,
    epoch: caller.epoch,
    ended: (entry, result) => replay.deliver(call, entry, result),
  };

  /** A child that failed before any call had rejoined it knew only the attempt. Its failure is this try's. */
  const recorded = () => {
    const entry = log.get(path);
    const attempt = String(owner.attempt);
    const isUnclaimed = entry?.details.epoch === attempt && joiner.epoch !== attempt;
    return isUnclaimed ? host.batch.whole(() => log.heard(entry, joiner.epoch)) : entry;
  };

  /** Returns whether there was a child, or a record of one. */
  const rejoin = (): boolean => {
    const child = owner.children?.get(path);
    if (!child || child.hasEnded) return replay.answer(call, recorded());
    child.joiner = joiner;
    call.waitFor('child');
    caller.tagged?.joined();
    return true;
  };

  const start = () => {
    const details = { attempt: caller.attempt, startedAt: host.time.now() };
    const { childId, retryOf } = log.get(path)?.details ?? {};
    // Its schema may take a while.
    execution.foreignWaits++;
    call.waitFor('wait');
    host.startChild({
      call,
      path,
      task,
      input,
      options,
      retryOf,
      accept(child) {
        execution.foreignWaits--;
        child.joiner = joiner;
        log.put(path, undefined, { ...details, childId: child.id });
        if (call.isPending) call.waitFor('child');
      },
      fail(error) {
        execution.foreignWaits--;
        if (!call.isPending) return;
        const result: Result = { status: 'failed', error };
        // No child was made, so the steps that a retry by hand keeps are still the last one's.
        const end = { endedAt: host.time.now(), epoch: joiner.epoch, childId, retryOf };
        const record = () => log.put(path, result, { ...details, ...end });
        replay.deliver(call, host.batch.whole(record), result);
      },
    });
  };

  if (!call.rejectIfStopped() && !rejoin()) call.passToBegin(() => context.runInAsyncScope(start));
  return call.promise;
}

function isPartOfBody(fiber: Fiber | undefined): boolean {
  return fiber !== undefined && (fiber.isExclusive || isPartOfBody(fiber.enclosing));
}

/** A child that format 1 stored is still found where that release put it. */
function pathOf(fiber: Fiber, caller: Fiber, task: string, input: unknown, name: string | undefined): string {
  const { log, children } = fiber.execution.owner;
  const path =
    name === undefined
      ? countedPath(fiber, caller, PART.child(task, fingerprint(input)))
      : namedPath(fiber, caller, 'child', name);
  if (!log.hasFormerChildren) return path;
  const part = PART.formerChild(task, formerFingerprint(input));
  const former = `${fiber.path}/${part}:${countUse(fiber, part, caller)}`;
  return log.get(former) || children?.has(former) ? former : path;
}
