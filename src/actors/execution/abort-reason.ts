import { causesOf, type ErrorCode, type ErrorFields, HoldfastError } from '../../base/errors.js';
import type { Outcome } from '../../base/vocabulary.js';

/** Why a signal fired. The error is made on first use, because its stack trace costs more than a run. */
export class AbortReason {
  #error: HoldfastError | undefined;

  constructor(
    readonly code: ErrorCode,
    private readonly message: string,
    private readonly fields?: ErrorFields,
  ) {}

  get error(): HoldfastError {
    this.#error ??= new HoldfastError(this.code, this.message, this.fields);
    return this.#error;
  }
}

export function cancelled(subject: string, reason: unknown, runId?: string, parentId?: string): AbortReason {
  const isText = typeof reason === 'string';
  const message = `${subject} was cancelled${isText ? `: ${reason}` : '.'}`;
  return new AbortReason('CANCELLED', message, {
    runId,
    ...(isText ? { reason } : { cause: reason }),
    ...(parentId !== undefined && { details: { parentId } }),
  });
}

export function interrupted(subject: string, runId?: string): AbortReason {
  return new AbortReason('INTERRUPTED', `${subject} was interrupted by shutdown.`, { runId });
}

/** Whether a call on the supervisor failed only because that is shutting down. */
export function isFromShutdown(thrown: unknown): boolean {
  return causesOf(thrown).some(
    (error) =>
      error instanceof HoldfastError && (error.code === 'INTERRUPTED' || error.reason === 'shutting-down'),
  );
}

export function ended(): AbortReason {
  return new AbortReason(
    'ENDED',
    'The handler or step that owns this context has ended. Await every context call.',
  );
}

export function aborted(subject: string): AbortReason {
  return new AbortReason('ABORTED', `${subject} was aborted by a hold, and will run again.`);
}

/** What a caller who wanted a run's output gets instead. */
export function errorFor(
  outcome: Exclude<Outcome, { status: 'completed' }>,
  subject: string,
  runId: string,
  parentId?: string,
): unknown {
  if (outcome.status === 'failed') return outcome.error;
  return (
    outcome.status === 'interrupted'
      ? interrupted(subject, runId)
      : cancelled(subject, outcome.reason, runId, parentId)
  ).error;
}

/** Shared by every fiber that ends with nothing pending. */
export const ALREADY_ENDED = ended();

/** The result of a fiber whose signal fired. Few of these errors are ever read. */
export class Stopped {
  readonly status = 'failed';

  constructor(private readonly reason: AbortReason) {}

  get error(): unknown {
    return this.reason.error;
  }
}
