export type { Context, WhilePausedBody, WhilePausedOptions, WorkerContext } from './actors/context.js';
export type { Clock } from './base/clock.js';
export { type ErrorCode, HoldfastError } from './base/errors.js';
export type { Blocker, HoldInfo, HoldMode, Outcome, RefusalReason, Scope } from './base/vocabulary.js';
export { type PostTurnJobs, postTurnJobs } from './jobs/handle.js';
export type { FailedJob, Job, JobReport, JobReporter, PostTurnOptions } from './jobs/types.js';
export { postTurnWorker } from './jobs/worker.js';
export type { Handler, SupervisorOptions, TaskOptions, WorkerDefinition } from './runtime/definitions.js';
export { createDelegateHub, type DelegateHub, type Unsubscribe } from './runtime/delegates.js';
export type { SupervisorEvents } from './runtime/events.js';
export type { RetryOptions } from './runtime/retry.js';
export type {
  RunState,
  RunStatus,
  SupervisorState,
  SupervisorStatus,
  WorkerState,
  WorkerStatus,
} from './runtime/status.js';
export type { Store, StoreChange, StoredHold, StoredRun, StoredState, StoreHost } from './runtime/store.js';
export { createSupervisor } from './runtime/supervisor.js';
export type {
  AcquireResult,
  ActivityActorEvent,
  AnySupervisor,
  ChartSnapshot,
  DispatchOptions,
  DispatchResult,
  Hold,
  HoldfastActor,
  PauseOptions,
  Refusal,
  RunHandle,
  ShutdownOptions,
  Supervisor,
  SupervisorActorEvent,
  Token,
  WaitOptions,
  WorkerHandle,
} from './runtime/types.js';
