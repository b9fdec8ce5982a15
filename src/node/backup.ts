import { resolve } from 'node:path';
import { A, check, checkOptions } from '../base/check.js';
import { HoldfastError, messageOf } from '../base/errors.js';
import { type HoldMode, MODES } from '../base/vocabulary.js';
import { activityOf, type Context, FiberContext, nextBodyPath } from '../runtime/extension.js';
import { type BackupPaths, checkClosed, checkPaths } from './backup-checks.js';
import { type BackupProgress, type BackupResult, copyVerified } from './backup-copy.js';

export type { BackupProgress, BackupResult };

/** Options of `backup`. */
export interface BackupOptions {
  /** The file to copy. */
  readonly source: string;
  /** The copy's own name, not a folder. Missing folders are made. */
  readonly destination: string;
  /** Makes the file whole and lets go of it. It runs once the pause is confirmed. */
  close?(): unknown;
  /** Runs whenever `close` was called, even if that threw, and before the hold is released. */
  reopen?(): unknown;
  /** Replaces an existing destination, once the new copy is verified. Default `false`. */
  readonly overwrite?: boolean;
  onProgress?(progress: BackupProgress): void;
  /** Ends the copy, with `CANCELLED`. It does not cut short the wait for confirmation. */
  readonly signal?: AbortSignal;
  /** The hold's reason. Default `'backup'`. */
  readonly reason?: string;
  /** The hold's mode. Default `'park'`. */
  readonly mode?: HoldMode;
  /** How long to wait for confirmation. Default 5,000. */
  readonly timeoutMs?: number;
}

type Stage = 'check' | 'close' | 'copy' | 'reopen';

const RULES = {
  source: A.name,
  destination: A.name,
  close: A.function,
  reopen: A.function,
  overwrite: A.boolean,
  onProgress: A.function,
  signal: A.signal,
  reason: A.text,
  mode: A.oneOf(...MODES),
  timeoutMs: A.timeLimit,
};

/**
 * Copies one file while nothing runs. Pass the supervisor or, inside a worker or a run, its context.
 * The destination's name is only ever given to a whole, verified copy. Rejects with `BACKUP_FAILED`, whose
 * `details.stage` says where, or with what `whilePaused` does.
 */
export async function backup(
  supervisor: Pick<Context, 'whilePaused'>,
  options: BackupOptions,
): Promise<BackupResult> {
  check('backup(supervisor)', supervisor, A.objectWith('whilePaused'));
  check('backup(options)', options, A.object);
  checkOptions('backup', options, RULES);
  check('backup.source', options.source, A.name);
  check('backup.destination', options.destination, A.name);
  const { overwrite = false, reason = 'backup', mode, timeoutMs } = options;
  const paths = { source: resolve(options.source), destination: resolve(options.destination), overwrite };

  throwIfCancelled(options.signal);
  const memo = supervisor instanceof FiberContext ? memoOf(supervisor) : undefined;
  const earlier = memo?.recall();
  if (!earlier) {
    await checkPaths(paths).catch((cause) => {
      throw failure(paths, 'check', cause);
    });
  }
  // Called even with a copy in hand, since a context knows its `whilePaused` calls by their order.
  return supervisor.whilePaused({ reason, mode, timeoutMs }, async (hold) => {
    const saved = earlier ?? (await closeAndCopy(paths, options, hold.signal));
    memo?.keep(saved);
    return saved;
  });
}

/** An `abort` hold has the caller begin again, and it must not fail on finding its own copy in the way (G6). */
function memoOf(ctx: Context) {
  const fiber = FiberContext.fiberOf(ctx);
  const { log, attempt } = activityOf(fiber);
  // Named as a body's result, so that it goes with a job that is sent back to its queue.
  const key = nextBodyPath(fiber, attempt, 'backup');
  return {
    recall: () => log.recall(key)?.value as BackupResult | undefined,
    keep: (saved: BackupResult) => void log.memos.set(key, saved),
  };
}

async function closeAndCopy(paths: BackupPaths, options: BackupOptions, held: AbortSignal) {
  const { signal } = options;
  const goOn = () => {
    held.throwIfAborted();
    throwIfCancelled(signal);
  };
  goOn();
  let stage: Stage = 'close';
  let outcome: BackupResult | HoldfastError;
  try {
    await options.close?.();
    await checkClosed(paths.source);
    stage = 'copy';
    outcome = await copyVerified(paths, (progress) => {
      options.onProgress?.(progress);
      goOn();
    });
  } catch (cause) {
    const isStopped = stage === 'copy' && (held.aborted || signal?.aborted) && cause instanceof HoldfastError;
    outcome = isStopped ? cause : failure(paths, stage, cause);
  }
  try {
    await options.reopen?.();
  } catch (cause) {
    throw notReopened(paths, outcome, cause);
  }
  if (outcome instanceof HoldfastError) throw outcome;
  return outcome;
}

function throwIfCancelled(signal: AbortSignal | undefined): void {
  if (signal?.aborted)
    throw new HoldfastError('CANCELLED', 'The backup was cancelled.', { cause: signal.reason });
}

function failure({ destination }: BackupPaths, stage: Stage, cause: unknown): HoldfastError {
  const message = `No backup was made: ${stage === 'close' ? 'closing failed: ' : ''}${messageOf(cause)}`;
  return new HoldfastError('BACKUP_FAILED', message, { path: destination, details: { stage }, cause });
}

/** An app that has lost its database needs to hear that first, whatever became of the copy. */
function notReopened(
  paths: BackupPaths,
  outcome: BackupResult | HoldfastError,
  cause: unknown,
): HoldfastError {
  const hasFailed = outcome instanceof HoldfastError;
  const copy = hasFailed ? outcome.message : `The backup itself is whole, at ${outcome.path}.`;
  return new HoldfastError(
    'BACKUP_FAILED',
    `Reopening ${paths.source} failed (${messageOf(cause)}). ${copy}`,
    {
      path: paths.destination,
      details: { stage: 'reopen', ...(hasFailed ? { copyError: outcome } : { saved: outcome }) },
      cause,
    },
  );
}
