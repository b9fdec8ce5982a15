import type { Activity } from '../../actors/activity.js';
import type { RetryOptions } from '../../base/retry-options.js';
import { MAX_RETRY_AFTER_MS, retryInMs } from '../config/retry.js';
import { httpFailureOf } from '../config/retry-after.js';
import type { PauseParts } from '../holds/parts.js';

interface RateLimitParts extends Pick<PauseParts, 'time'> {
  readonly holds: Pick<PauseParts['holds'], 'takeOwned'>;
  readonly events: Pick<PauseParts['events'], 'report'>;
}

/** Applies the task's `rateLimit`, and a `retry`, to a failed attempt or a step's failed try. Returns the wait before the next, if there is one. */
export function judgeFailure(
  { config, time, holds, events }: PauseParts,
  run: Activity,
  retry: RetryOptions | undefined,
  attempt: number,
  error: unknown,
  isRetriedHere = true,
): number | undefined {
  const rateLimit = run.kind === 'run' ? config.tasks.get(run.name)?.rateLimit : undefined;
  try {
    if (rateLimit)
      holdIfRateLimited({ time, holds, events }, error, rateLimit, retry, `the task "${run.name}"`);
    return retry && (isRetriedHere ? retryInMs(retry, error, attempt, time.now()) : undefined);
  } catch (thrown) {
    events.report(thrown, 'delegate', 'retryOn');
    return undefined;
  }
}

/** A 429 holds the tag for its `Retry-After`, or else for `holdMs`. */
export function holdIfRateLimited(
  { time, holds, events }: RateLimitParts,
  error: unknown,
  { tag, holdMs = 2000 }: { readonly tag: string; readonly holdMs?: number },
  retry: RetryOptions | undefined,
  subject: string,
): void {
  const { status, retryAfterMs = holdMs } = httpFailureOf(error, time.now());
  if (status !== 429) return;
  const expiresInMs = Math.min(retryAfterMs, retry?.maxRetryAfterMs ?? MAX_RETRY_AFTER_MS);
  try {
    holds.takeOwned({ owner: 'rate-limit', reason: `${subject} got a 429`, scope: { tag }, expiresInMs });
  } catch (refusal) {
    // At the limit of holds, the 429 is still retried as itself.
    events.report(refusal, 'run');
  }
}
