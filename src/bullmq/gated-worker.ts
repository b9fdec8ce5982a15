import type * as BullMq from 'bullmq';
import { HoldfastError, messageOf } from '../base/errors.js';

export interface WorkerTerms {
  readonly bullmq: typeof BullMq;
  readonly queue: string;
  readonly workerOptions: BullMq.WorkerOptions;
}

export interface WorkerHooks {
  /** Decides whether a job may be taken now, and if so calls `take`. */
  fetch(take: () => Promise<BullMq.Job | undefined>): Promise<BullMq.Job | undefined>;
  process(job: BullMq.Job): Promise<unknown>;
}

export const DEFAULT_LOCK_MS = 30_000;

/** Made once BullMQ is loaded. A class for each queue would undo what V8 has learnt of BullMQ's code. */
let GatedWorker: typeof BullMq.Worker | undefined;

/**
 * A BullMQ worker whose loop and locks are left to the caller. BullMQ's own `pause` will not do: a worker that was
 * already waiting still takes the next job, so the gate stands between the wait and the taking.
 */
export function createGatedWorker(
  { bullmq, queue, workerOptions }: WorkerTerms,
  hooks: WorkerHooks,
): BullMq.Worker {
  GatedWorker ??= gate(bullmq.Worker);
  const given = Object.entries(workerOptions).filter(([, value]) => value !== undefined);
  const worker = new GatedWorker(queue, (job) => hooks.process(job), {
    lockDuration: DEFAULT_LOCK_MS,
    runRetryDelay: 1000,
    ...(Object.fromEntries(given) as BullMq.WorkerOptions),
    connection: patient(workerOptions.connection),
    autorun: false,
    skipLockRenewal: true,
  });
  return Object.assign(worker, { hooks });
}

function gate(Worker: typeof BullMq.Worker) {
  return class extends Worker {
    declare readonly hooks: WorkerHooks;

    protected override moveToActive(token: string, name?: string) {
      // BullMQ's types leave out that there may be no job.
      return this.hooks.fetch(() => super.moveToActive(token, name)) as Promise<BullMq.Job>;
    }
  } as typeof BullMq.Worker;
}

/** By default ioredis gives a command up after 20 reconnections, and a job that was done would be recorded as failed. */
function patient(connection: BullMq.ConnectionOptions): BullMq.ConnectionOptions {
  const isPlain = Object.getPrototypeOf(connection) === Object.prototype && !('duplicate' in connection);
  return isPlain ? { ...connection, maxRetriesPerRequest: null } : connection;
}

/** It has no `cause`, because ioredis's errors carry the command that failed, and that may be AUTH. */
export function queueFailure(queue: string, error: unknown): HoldfastError {
  const cause = messageOf(error) || String((error as { code?: unknown }).code);
  return new HoldfastError('STORE_FAILED', `The queue "${queue}" met an error: ${cause}`);
}
