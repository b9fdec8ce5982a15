import { show } from '../../base/check.js';
import { HoldfastError } from '../../base/errors.js';
import type { Message } from '../../base/vocabulary.js';
import { Call } from './call.js';
import type { Fiber } from './fiber.js';
import { fingerprint } from './fingerprint.js';
import type { Pattern } from './matching.js';
import { countedPath, namedPath } from './names.js';
import { PART } from './paths.js';
import { Replay } from './replay.js';
import type { OpenWait } from './waits.js';

export function sleepUntil(fiber: Fiber, name: string, dueAt: number): Promise<void> {
  fiber.execution.owner.require('sleeps');
  const caller = fiber.innermost();
  const path = namedPath(fiber, caller, 'sleep', name);
  return (
    fiber.calls.rejoin(path, caller) ??
    waitDurably(new Call(fiber, `the sleep "${name}"`, caller, path), path, dueAt)
  );
}

export function receive(fiber: Fiber, pattern: Pattern, timeoutMs = Infinity): Promise<Message | undefined> {
  const { owner } = fiber.execution;
  owner.openMailbox();
  const types = [...new Set(pattern.types)].sort();
  const match = pattern.match && { ...pattern.match };
  const key = PART.receive(types, fingerprint([types, match ?? {}]));
  const subject = `receive of ${types.map(show).join(' or ')}`;
  const caller = fiber.innermost();
  const path = countedPath(fiber, caller, key);
  const pending = fiber.calls.rejoin<Message | undefined>(path, caller);
  if (pending) return pending;
  // A step's next try replays its receives while the last try's latest is still open.
  if (owner.log.get(path)?.status !== 'completed' && Replay.of(fiber.execution).waits.isReceiving(key)) {
    const remedy =
      'One that lost a race stays open, and would swallow a message. To race, give one receive several types or a timeoutMs.';
    throw new HoldfastError('INVALID_STATE', `A ${subject} with the same match is still open. ${remedy}`);
  }
  const dueAt = timeoutMs < Infinity ? owner.host.time.now() + timeoutMs : undefined;
  return waitDurably(new Call(fiber, `the ${subject}`, caller, path), path, dueAt, {
    types: [...pattern.types],
    match,
    key,
  });
}

/** The due time that was recorded when the wait was first reached outweighs `dueAt`. */
function waitDurably<Value>(
  call: Call<Value>,
  path: string,
  dueAt: number | undefined,
  pattern?: OpenWait['pattern'],
): Promise<Value> {
  const { execution } = call.fiber;
  const { log, host, isCancelPending } = execution.owner;
  const replay = Replay.of(execution);
  const entry = log.get(path);
  if (call.rejectIfStopped() || replay.answer(call, entry)) return call.promise;
  if (isCancelPending) call.waitFor('durable');
  else {
    const details = entry?.details ?? { attempt: call.caller.attempt, startedAt: host.time.now(), dueAt };
    if (!entry && dueAt !== undefined) host.batch.whole(() => log.put(path, undefined, details));
    replay.waits.open(
      {
        call,
        path,
        pattern,
        startedAt: details.startedAt ?? 0,
        dueAt: details.dueAt,
        heapIndex: -1,
      },
      !entry,
    );
  }
  return call.promise;
}
