import type { AnyActorRef, AnyEventObject } from 'xstate';
import type { Time } from '../base/clock.js';
import type { Pacer } from '../base/pacer.js';
import type { Turn } from '../base/turn.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Activity, ActivityState } from './activity.js';
import type { Call } from './call.js';
import type { WhilePausedBody, WhilePausedOptions } from './context.js';
import type { Line } from './line.js';
import type { Run } from './run.js';

/** What runs and workers need of the runtime around them. */
export interface Host {
  readonly time: Time;
  readonly turn: Turn;
  readonly pacer: Pacer;
  readonly rootActor: AnyActorRef;
  readonly isStopping: boolean;
  readonly coverage: Coverage;
  readonly votes: { readonly count: number; ask(): void };
  /** Activities with events to carry out when a `whilePaused` body ends. */
  readonly remembering: Set<Activity>;
  moved(activity: Activity, from: ActivityState, event: string): void;
  /** An event that someone sent to the activity's actor. */
  request(activity: Activity, event: AnyEventObject): void;
  startChild(call: Call, key: string, task: string, input: unknown): Promise<Run>;
  whilePaused<Value>(caller: Line, options: WhilePausedOptions, body: WhilePausedBody<Value>): Promise<Value>;
  attemptOpened(run: Run): void;
  runBegan(run: Run): void;
  /** Returns how long to wait before another attempt, or `undefined` to give up. */
  attemptFailed(run: Run, error: unknown): number | undefined;
  retrying(run: Run, waitMs: number): void;
  cycleFailed(worker: Activity, error: unknown): void;
  progressed(activity: Activity, value: unknown): void;
  settled(run: Run, outcome: Outcome): void;
}

export interface Coverage {
  /** The strength of the strongest hold that covers it, or 0. */
  strengthOver(activity: Activity): number;
  /** The hold that keeps it from beginning an attempt, if any. */
  barrierOf(activity: Activity): unknown;
  seals(activity: Activity): boolean;
  isOwnBodyRunning(activity: Activity): boolean;
}

/** Where a run is kept, when it must outlive the process. A promise resolves on commit and never rejects. */
export interface Ledger {
  /** An attempt is about to begin. The handler waits for a promise, if one is returned. */
  began(run: Run): Promise<void> | undefined;
  /** Throws if the value cannot be stored. */
  stepped(run: Run, path: string, value: unknown): Promise<void>;
  /** The run is between attempts, or shutdown ended it. */
  rested(run: Run): void;
  /** Throws if a handler's result cannot be stored. */
  checkResult(value: unknown): void;
  decided(run: Run, outcome: Outcome, delivery: 'withheld' | 'settled'): Promise<void>;
}
