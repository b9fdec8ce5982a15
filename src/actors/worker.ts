import { nanoid } from 'nanoid';
import { HoldfastError } from '../base/errors.js';
import {
  createWorkerMachine,
  type WorkerEffect,
  type WorkerFact,
  type WorkerTag,
} from '../machines/worker.js';
import type { ChildRun, Host } from './activity.js';
import { Activity, type ActivityEvent, type ActivityState } from './activity.js';
import { AbortReason } from './execution/abort-reason.js';
import type { WorkerContext } from './execution/context.js';
import type { Execution } from './execution/execution.js';
import type { Fiber } from './execution/fiber.js';
import { FiberContext } from './execution/fiber-context.js';
import { NO_META } from './run-spec.js';
import { Chart } from './statechart/chart.js';

/** A worker's definition, checked and with its defaults filled in. */
export interface WorkerConfig {
  readonly name: string;
  readonly work: (context: WorkerContext) => unknown;
  readonly intervalMs: number | undefined;
  readonly isSingleton: boolean;
  readonly tags: readonly string[];
  readonly restart: { readonly max: number; readonly windowMs: number; readonly baseMs: number };
}

const LONGEST_BACK_OFF_MS = 30_000;
const chart = new Chart<WorkerTag>(createWorkerMachine);

export class Worker
  extends Activity
  implements Record<WorkerFact, boolean>, Record<WorkerEffect, (event: ActivityEvent) => void>
{
  readonly kind = 'worker';
  readonly name: string;
  readonly tags: readonly string[];
  readonly meta = NO_META;
  readonly isCancelPending = false;
  contextId = '';
  input: unknown;
  hasFailed = false;
  /** Of its latest cycle, which no other node then owes. */
  wasCancelled = false;
  cyclesCompleted = 0;
  cyclesFailed = 0;
  lastError: unknown;
  /** Set where steps belong to a job, and not to a wake's payload. */
  keepsStepsOnWake = false;
  #wake: { payload: unknown } | undefined;
  #failedAt: number[] = [];
  #forward: ((payload: unknown) => void) | undefined;

  constructor(
    host: Host,
    readonly config: WorkerConfig,
  ) {
    super(chart, host, config.name);
    this.name = config.name;
    this.tags = config.tags;
  }

  get chart(): Chart<WorkerTag> {
    return chart;
  }

  get stepIdBase(): string {
    return this.contextId;
  }

  require(wait: 'sleeps' | 'messages'): never {
    const message = `${this.subject} has no durable ${wait}, since a cycle is not stored. Use them in a task, and dispatch that.`;
    throw new HoldfastError('UNSUPPORTED', message);
  }

  openMailbox(): never {
    return this.require('messages');
  }

  wake(payload: unknown): void {
    if (this.#forward) return void this.#forward(payload);
    this.#wake = { payload };
    this.tell('wake');
  }

  /** Another node of the fleet runs it from now on, and `forward` takes its wakes there. */
  moveElsewhere(forward: (payload: unknown) => void): void {
    if (this.#forward) return;
    this.#forward = forward;
    if (this.owesCycleIn(this.state)) {
      forward(this.#wake ? this.#wake.payload : this.input);
      // That cycle is the next node's. If the worker comes back, it begins afresh, as after a newer wake.
      this.#wake = { payload: undefined };
    }
    for (const [path, child] of this.children ?? []) this.#drop(path, child);
    this.tell('moved');
  }

  owesCycleIn({ is }: ActivityState): boolean {
    return is.due === true || (is.open === true && !this.wasCancelled);
  }

  moveHere(): void {
    if (!this.#forward) return;
    this.#forward = undefined;
    this.tell('moved');
  }

  /** Lets the cycle under way answer the wakes that have come since it began, so that they owe no other. */
  takeWake(): boolean {
    const wasWoken = this.#readWake();
    if (wasWoken) this.tell('taken');
    return wasWoken;
  }

  cancel(reason?: unknown): void {
    this.cancelReason = reason;
    this.tell('cancel');
  }

  interrupt(): void {
    this.tell('shutdown');
  }

  invoke(root: Fiber): unknown {
    const { work } = this.config;
    return work(new FiberContext(root));
  }

  unwound({ result, root }: Execution): void {
    if (this.execution?.root !== root) return;
    this.batch.run(() => {
      if (result?.status === 'failed' && !root.abortReason) this.#judge(result.error);
      this.send('unwound');
    });
  }

  /** No cycle is under way or owed. */
  get isIdle(): boolean {
    const { off, open, due } = this.state.is;
    return off === true || !(open || due);
  }

  get isElsewhere(): boolean {
    return this.#forward !== undefined;
  }

  get isHeld(): boolean {
    return !this.isFree;
  }

  /** The cycle that it owes had begun, and no wake has asked for another. */
  get isCutShort(): boolean {
    return this.contextId !== '' && !this.#wake;
  }

  get hasInterval(): boolean {
    return this.config.intervalMs !== undefined;
  }

  /** A cycle that was cut short goes on with its finished steps, unless a wake has brought newer work. */
  override openAttempt(): void {
    if (this.#readWake() && !this.keepsStepsOnWake) this.forgetSteps();
    this.contextId ||= nanoid();
    this.hasFailed = this.wasCancelled = false;
    this.cancelReason = undefined;
    super.openAttempt();
  }

  override signalCancel(): void {
    this.wasCancelled = true;
    super.signalCancel();
  }

  signalStop(): void {
    this.execution?.root.fire(
      new AbortReason('CANCELLED', `${this.subject} was stopped.`, { reason: 'stopped' }),
    );
    this.dropChildren();
  }

  /** A stopped cycle is owed again, and must not fail for rejoining a child that this has cancelled. */
  dropChildren(): void {
    for (const [path, child] of this.children ?? []) {
      if (child.outcome?.status !== 'completed') this.#drop(path, child);
      child.cancel(this.cancelReason ?? 'its parent ended');
    }
  }

  startRest(): void {
    const { intervalMs } = this.config;
    if (intervalMs !== undefined) this.#startTimer(intervalMs, 'due');
  }

  startBackOff(): void {
    this.#startTimer(this.retryInMs ?? 0, 'elapsed');
  }

  countCompleted(): void {
    this.cyclesCompleted++;
    this.attempt = 1;
  }

  countFailed(): void {
    this.cyclesFailed++;
    this.attempt++;
    this.forgetSteps();
  }

  forgetFailures(): void {
    this.#failedAt = [];
  }

  dropCycle(): void {
    this.input = this.progress = undefined;
    this.forgetSteps();
  }

  /** Forgets steps and cancels children, except at the paths that are spared. */
  forgetSteps(isSpared?: (path: string) => boolean): void {
    if (isSpared) this.openLog?.keepOnly(isSpared);
    else this.openLog = undefined;
    this.contextId = '';
    for (const [path, child] of this.children ?? []) {
      if (isSpared?.(path)) continue;
      this.#drop(path, child);
      if (!this.host.isStopping) child.cancel('its parent ended');
    }
  }

  #drop(path: string, child: ChildRun): void {
    this.children?.delete(path);
    this.dropped ??= new Set();
    this.dropped.add(child);
  }

  #readWake(): boolean {
    if (!this.#wake) return false;
    this.input = this.#wake.payload;
    this.#wake = undefined;
    return true;
  }

  #startTimer(ms: number, event: 'due' | 'elapsed'): void {
    this.clearTimer();
    this.cancelTimer = this.host.time.after(ms, () => this.tell(event), 'background');
  }

  #judge(error: unknown): void {
    const { max, windowMs, baseMs } = this.config.restart;
    const now = this.host.time.monotonic();
    const recent = [...this.#failedAt.filter((at) => now - at <= windowMs), now];
    this.#failedAt = max === Infinity ? recent.slice(-32) : recent;
    // The waits must fit in the window, or a worker that always throws would never reach its limit.
    const longestMs = Math.min(LONGEST_BACK_OFF_MS, max === Infinity ? Infinity : windowMs / (max + 1));
    this.retryInMs = recent.length > max ? undefined : Math.min(baseMs * 2 ** (recent.length - 1), longestMs);
    this.hasFailed = true;
    this.lastError = error;
    this.host.cycleFailed(this, error);
  }
}
