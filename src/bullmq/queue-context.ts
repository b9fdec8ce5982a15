import type * as BullMq from 'bullmq';
import type { Core } from '../runtime/extension.js';
import type { JobRecords } from './job-records.js';
import type { SetAside } from './set-aside.js';

/** What the leases on one queue share. */
export interface QueueContext {
  readonly core: Core;
  readonly bullmq: typeof BullMq;
  readonly queue: string;
  readonly records: JobRecords;
  readonly setAside: SetAside;
  taskOf(job: BullMq.Job): string;
  cancel(jobId: string, reason: string | undefined): Promise<boolean>;
  report(error: unknown): void;
  /** Says that a hold may have lost a blocker. */
  recheck(): void;
}
