import type { StateValue } from 'xstate';
import type { AsyncContext } from '../base/async-context.js';
import { Countdown } from '../base/clock.js';
import type { Outcome, Result } from '../base/vocabulary.js';
import type { RunEffect, RunFact } from '../machines/run.js';
import type { ActivityEvent, ActivityState, ChildRun } from './activity.js';
import { AbortReason } from './execution/abort-reason.js';
import type { Execution } from './execution/execution.js';
import type { Fiber } from './execution/fiber.js';
import { FiberContext } from './execution/fiber-context.js';
import type { StepSink } from './execution/step-log.js';
import type { SpecWith } from './run-data.js';
import { runChart } from './run-data.js';
import type { RunRecorder } from './run-recorder.js';
import { type SettlingHost, SettlingRun } from './run-settling.js';
import { forgetUnheard, hasManyWaits, suspensionOf, wakeAtOf } from './suspension.js';

export type RunSpec = SpecWith<RunRecorder<Run>>;

/** What a run needs of the runtime, beyond what a worker does. */
export interface RunHost extends SettlingHost {
  readonly unloadAfterMs: number;
  readonly limits: { fullFor(run: Run): unknown };
  /** Throws `UNSUPPORTED` unless a run that is kept by this recorder, or by none, can have these. */
  require(wait: 'sleeps' | 'messages', recorder: RunRecorder<Run> | undefined): void;
  /** The tag of the limit that it waits behind, or that one of its steps does. */
  limitOver(run: Run): string | undefined;
  /** Cancels a run that no machine drives, if its store still has it to go on with. */
  cancelStored(run: Run, reason: unknown): void;
  /** Of a root, since a child's may be its parent's. Its machine has yet to hear of it, and may keep it for later. */
  cancelAsked(run: Run): void;
  /** In a fleet, whether it has lost its lease while parked. It is interrupted when its holds end. */
  spares(run: Run): boolean;
  unloaded(run: Run): void;
  attemptOpened(run: Run): void;
  runBegan(run: Run): void;
  /** Returns how long to wait before another attempt, or `undefined` to give up. */
  attemptFailed(run: Run, error: unknown): number | undefined;
  retrying(run: Run, waitMs: number): void;
  settled(run: Run, outcome: Outcome): void;
}

/** One run: the facts and effects of its machine. */
export class Run
  extends SettlingRun
  implements Record<RunFact, boolean>, Record<RunEffect, (event: ActivityEvent) => void>
{
  declare readonly host: RunHost;
  declare readonly recorder: RunRecorder<Run> | undefined;
  /** Where the handle that was given out for it finds it. */
  ref: { run: Run; handle?: unknown } | undefined;
  #context: AsyncContext | undefined;
  #suspendedChildren = 0;
  #hasLeftWait = false;

  constructor(host: RunHost, spec: RunSpec, order: number) {
    super(host, spec, order);
    this.#context = spec.context;
  }

  /** A run that only a store has, in the state that its record shows. */
  static detached(host: RunHost, spec: RunSpec, state: StateValue): Run {
    const run = new Run(host, spec, spec.past?.order ?? 0);
    run.state = runChart.stateAt(state);
    run.isDetached = true;
    return run;
  }

  get callerContext(): AsyncContext | undefined {
    return this.#context;
  }

  require(wait: 'sleeps' | 'messages'): void {
    this.host.require(wait, this.recorder);
  }

  cancel(reason?: unknown): void {
    if (this.isRetriedElsewhere && this.state.name === 'interrupted')
      this.recorder?.willCancel?.(this, { status: 'cancelled', reason });
    else if (this.state.isFinal || this.isDetached) this.host.cancelStored(this, reason);
    else {
      this.cancelReason ??= reason;
      if (!this.lineage) this.host.cancelAsked(this);
      this.tell('cancel');
    }
  }

  interrupt(): void {
    if (!this.host.spares(this) && !this.recorder?.spares?.(this)) this.tell('interrupt');
  }

  invoke(root: Fiber): unknown {
    const { host, task, suspension } = this;
    this.suspension = this.dueAt = undefined;
    if (suspension && this.isCancelPending) forgetUnheard(this.log, suspension);
    this.startedAt ??= host.time.now();
    host.runBegan(this);
    if (task.timeoutMs !== undefined) {
      const leftMs = suspension?.deadlineLeftMs ?? task.timeoutMs;
      root.execution.setCountdown(root, new Countdown(host.time, leftMs, () => this.tell('timeout')));
    }
    const { handler } = task;
    return handler(this.input, new FiberContext(root));
  }

  override prepare(): Promise<void> | undefined {
    this.openLog?.release();
    return this.recorder?.began(this)?.then((steps) => steps && this.log.load(steps));
  }

  unwound({ result, root }: Execution): void {
    if (this.execution?.root !== root) return;
    const reason = root.abortReason?.code;
    const hasFailed = result?.status === 'failed';
    if (this.isCancelPending && !reason) this.tell('cancel');
    else if (hasFailed && !reason && this.openLog?.forgetIfDegraded(result.error)) this.tell('withdraw');
    else {
      // Delegates and `retryOn` are about to run, and a hold that they bring must not discard a finished attempt.
      if (this.host.pauseDelegates.count > 0 || hasFailed) this.tell('returned');
      if (result && (!reason || reason === 'TIMEOUT' || reason === 'STORE_CORRUPT')) this.#judge(result);
    }
    // The handler's end is a safe point too.
    this.host.pauseDelegates.ask();
    this.tell('unwound');
  }

  override childSettled(child: ChildRun): void {
    super.childSettled(child);
    const mayHaveMoved = this.#suspendedChildren > 0 || this.execution?.waits.durable;
    // It is about to be interrupted like that child, and its call would otherwise pass for a durable wait.
    const isFollowing = child.outcome?.status === 'interrupted' && this.host.isStopping;
    if (mayHaveMoved && !isFollowing && this.state.name !== 'settling') this.tell('childMoved');
  }

  get hasFailed(): boolean {
    return this.outcome?.status === 'failed';
  }

  get hasOutcome(): boolean {
    return this.outcome !== undefined;
  }

  get isDelayed(): boolean {
    return this.dueAt !== undefined && this.dueAt > this.host.time.now();
  }

  get isLimited(): boolean {
    return this.host.limits.fullFor(this) !== undefined;
  }

  /** A retry has a due time until it begins. */
  override get isAttemptNew(): boolean {
    return !this.suspension && (!this.hasBegun || this.dueAt !== undefined);
  }

  override keepAttemptNew(): void {
    this.dueAt = this.host.time.now();
  }

  get mustWithhold(): boolean {
    return this.mustPark && !this.host.isStopping;
  }

  get awaitsOnlyDurably(): boolean {
    const waits = this.execution?.waits;
    if (!waits || this.isCancelPending || waits.gate + waits.sleep + waits.wait + waits.turn > 0)
      return false;
    return waits.durable + waits.child > 0 && this.#suspendedChildren === (this.children?.size ?? 0);
  }

  get wasSuspended(): boolean {
    return this.suspension !== undefined && !this.state.is.suspended;
  }

  /** Only a run that could be unloaded has a `suspension`. */
  get isLeftWaiting(): boolean {
    return this.#hasLeftWait || this.suspension !== undefined;
  }

  override openAttempt(): void {
    super.openAttempt();
    this.outcome = this.dueAt = undefined;
    // To listeners, an unloaded run has stayed.
    if (!this.suspension) this.host.attemptOpened(this);
  }

  signalTimeout(): void {
    const message = `${this.subject} took longer than its timeoutMs of ${this.task.timeoutMs}.`;
    this.execution?.root.fire(new AbortReason('TIMEOUT', message, { runId: this.id }));
  }

  spendAttempt(): void {
    this.attempt++;
    this.dueAt = this.host.time.now() + (this.retryInMs ?? 0);
  }

  announceRetry(): void {
    this.host.retrying(this, this.retryInMs ?? 0);
  }

  startTimer(): void {
    const { time } = this.host;
    this.cancelTimer = time.after(this.retryInMs ?? (this.dueAt ?? 0) - time.now(), () => this.tell('due'));
  }

  startAlarm(event: ActivityEvent): void {
    const { calendar, time } = this.host;
    const wakeAt = this.suspension && wakeAtOf(this.suspension);
    this.#context = undefined;
    this.openLog?.forgetErrors();
    for (const child of this.children?.values() ?? []) child.joiner = undefined;
    if (wakeAt !== undefined && wakeAt <= time.now()) this.tell('due');
    else if (wakeAt !== undefined) this.cancelTimer = calendar.at(wakeAt, () => this.tell('due'));
    if (event === 'unload') this.host.unloaded(this);
  }

  recordSuspension(): void {
    const { execution, host, recorder } = this;
    // During shutdown it only passes through `suspended`, and has been interrupted by now.
    this.#hasLeftWait = !execution;
    if (!execution || !recorder) return;
    const record = () => {
      const suspension = suspensionOf(execution, this.progress);
      const stored = recorder.suspended(this, suspension);
      if (!stored) return undefined;
      this.suspension = suspension;
      return () => void stored.then(() => this.suspension === suspension && this.tell('unload'));
    };
    const isPutOff = recorder.offers.history && hasManyWaits(execution);
    if (isPutOff) recorder.rested(this);
    const unload = isPutOff ? () => record()?.() : record();
    if (unload) this.cancelTimer = host.time.after(host.unloadAfterMs, unload, 'background');
  }

  recordRest(): void {
    this.recorder?.rested(this);
  }

  override settle(): void {
    this.#context = undefined;
    super.settle();
  }

  protected override sink(): StepSink | undefined {
    const { recorder } = this;
    const write: StepSink['write'] = (step, received, dropped) =>
      (recorder as RunRecorder<Run>).stepped(this, step, received, dropped);
    return recorder && { encode: recorder.encode, decode: recorder.decode, write };
  }

  protected override context(): AsyncContext {
    return this.#context ?? super.context();
  }

  protected override moved(from: ActivityState, event: ActivityEvent): void {
    super.moved(from, event);
    const { is, name } = this.state;
    if (from.is.suspended === is.suspended) return;
    this.#hasLeftWait = name === 'settling';
    if (from.is.suspended && is.open) {
      this.suspension = undefined;
      this.recorder?.resumed?.(this);
    }
    if (!(this.parent instanceof Run)) return;
    this.parent.#suspendedChildren += is.suspended ? 1 : -1;
    this.parent.tell('childMoved');
  }

  #judge(result: Result): void {
    let judged = result;
    try {
      if (result.status === 'completed') this.recorder?.checkResult(result.value);
    } catch (error) {
      judged = { status: 'failed', error };
    }
    this.outcome = judged.status === 'failed' ? { status: 'failed', error: judged.error } : judged;
    if (judged.status !== 'failed') return;
    this.retryInMs = this.host.attemptFailed(this, judged.error);
    if (!this.mayRetry && !this.isRetriedElsewhere) this.openLog?.blame(judged.error);
  }
}
