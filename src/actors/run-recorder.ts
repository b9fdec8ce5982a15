import type { MessageRecord, StepRecord } from '../base/records.js';
import type { Outcome } from '../base/vocabulary.js';
import type { StepSink } from './execution/step-log.js';
import type { PendingCancel, RunPast } from './run-spec.js';
import type { Suspension } from './suspension.js';

/** Where a run is kept, when it must outlive the process. A promise resolves on commit and never rejects. */
export interface RunRecorder<Run> extends Omit<StepSink, 'write'> {
  readonly offers: Readonly<Record<'sleeps' | 'messages' | 'history', boolean>>;
  /** Gives one execution its own copy of the input that the run was made with. */
  readInput(kept: unknown): unknown;
  readMessages?(run: Run): MessageRecord[];
  /** For a recorder that is not the store's: how the child at this path is kept, and what it has been through. */
  forChild?(
    path: string,
    epoch: string,
  ): { recorder: RunRecorder<Run>; past: RunPast; dueAt?: number | undefined };
  /** An execution is about to begin. The handler waits for a promise, if one is returned, and gets the steps in it. */
  began(run: Run): Promise<readonly StepRecord[] | undefined> | undefined;
  stepped(
    run: Run,
    step: StepRecord,
    received: number | undefined,
    dropped?: readonly string[],
  ): Promise<void>;
  /** The run is between attempts, or shutdown ended it. */
  rested(run: Run): void;
  /** Without a `suspension` it must stay in memory. It may be unloaded once a returned promise has resolved. */
  suspended(run: Run, suspension: Suspension | undefined): Promise<void> | undefined;
  /** It is no longer suspended. */
  resumed?(run: Run): void;
  /** It was cancelled while unloaded, or after it was interrupted to go on elsewhere. */
  willCancel?(run: Run, outcome: PendingCancel): void;
  /** Whether it is left parked when it is interrupted. Its recorder interrupts it again when its holds end. */
  spares?(run: Run): boolean;
  /** It was interrupted while its supervisor went on. */
  dismissed?(run: Run): Promise<void>;
  /** Throws if a handler's result cannot be stored. */
  checkResult(value: unknown): void;
  decided(run: Run, outcome: Outcome, delivery: 'withheld' | 'settled'): Promise<void>;
}
