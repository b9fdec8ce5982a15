/** The parts of a run's record, in the same shape on every store. Times are milliseconds since 1970. */

/** The path of the one record that a stateful handler overwrites. It keeps its value when its run has completed. */
export const STATE_PATH = '/#state';

/** What is known of a step beside its value, as plain JSON. A step that format 1 stored has none of it. */
export interface StepDetails {
  readonly attempt?: number;
  readonly startedAt?: number;
  readonly endedAt?: number;
  /** When a sleep ends, a receive times out, or a step is tried again. */
  readonly dueAt?: number;
  readonly childId?: string | undefined;
  /** The child of the run that this one retries, whose record the next child here goes on from. */
  readonly retryOf?: string | undefined;
  /** The attempt, and the tries of the steps around it, that a failure belongs to. A final failure has none. */
  readonly epoch?: string;
  /** What the edge that made the step knows it by. */
  readonly note?: object;
  /** It ended with steps or children still unwinding, and its caller has not heard of it yet. */
  readonly isUnwinding?: true;
}

/** One context call that replay must answer the same way: a step, a child, a sleep or a receive. */
export interface StepRecord {
  readonly path: string;
  readonly status: 'pending' | 'completed' | 'failed';
  /** Its result or its error. In a durable store it is encoded, and `undefined` means that there is none. */
  readonly value?: unknown;
  readonly details: StepDetails;
}

/** A message that a run has accepted. */
export interface MessageRecord {
  /** Rises with each message of one run. */
  readonly number: number;
  readonly id?: string | undefined;
  readonly sentAt: number;
  /** Encoded in a durable store. `undefined` once it has been received, when only its `id` still matters. */
  readonly value: unknown;
}

/** Consecutive entries of a run's stream of progress. It may grow until the write that has it begins. */
export interface ProgressChunk {
  /** The number of its last entry. Entries are numbered from 1, and none is skipped. */
  readonly number: number;
  /** The characters of all the run's entries, up to its last. */
  readonly size: number;
  /** The paths that had reported by then, and might begin again. */
  readonly open: readonly string[];
  /** Each is JSON text, with no line break. */
  readonly entries: readonly string[];
}
