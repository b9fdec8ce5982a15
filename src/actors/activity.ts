import type { AnyEventObject } from 'xstate';
import type { AsyncContext } from '../base/async-context.js';
import { blankContext } from '../base/async-context.js';
import type { Batch } from '../base/batch.js';
import type { CancelTimer } from '../base/clock.js';
import type { Outcome } from '../base/vocabulary.js';
import { type Blocker, MODE_STRENGTH } from '../base/vocabulary.js';
import type { RunEvent } from '../machines/run.js';
import type { WorkerEvent, WorkerTag } from '../machines/worker.js';
import { blockerOf } from './blocking.js';
import { logChildEnd, type RecordedChild } from './child-end.js';
import { spendsDeadline } from './deadline.js';
import { aborted, cancelled, interrupted } from './execution/abort-reason.js';
import type { Meta } from './execution/context.js';
import type { Owner } from './execution/execution.js';
import { Execution } from './execution/execution.js';
import type { Fiber } from './execution/fiber.js';
import type { Mailbox } from './execution/mailbox.js';
import { isFormerChild } from './execution/paths.js';
import type { Queued } from './execution/queued.js';
import type { StepSink } from './execution/step-log.js';
import { StepLog } from './execution/step-log.js';
import type { HostOf } from './host.js';
import { Remembered } from './remembered.js';
import type { Chart, State } from './statechart/chart.js';
import { isWatched, type Place } from './statechart/driven-actor.js';
import { Driver } from './statechart/driver.js';

export type ActivityEvent = RunEvent | WorkerEvent;
export type ActivityState = State<WorkerTag>;

export type Host = HostOf<Activity>;

export type ChildRun = Activity & RecordedChild;

/** What runs and workers share: the facts and effects of an attempt. */
export abstract class Activity extends Driver<ActivityEvent, WorkerTag> implements Owner, Queued {
  abstract readonly kind: 'run' | 'worker';
  abstract readonly name: string;
  abstract readonly tags: readonly string[];
  /** The id that a handler's context shows. */
  abstract readonly contextId: string;
  abstract readonly stepIdBase: string;
  abstract readonly input: unknown;
  abstract readonly meta: Meta;
  abstract readonly isCancelPending: boolean;
  parent: Activity | undefined;
  execution: Execution | undefined;
  attempt = 1;
  /** Unsettled children, by path. */
  children: Map<string, ChildRun> | undefined;
  /** Unsettled children that it has cancelled or left, and will not rejoin. Its holds still cover them. */
  dropped: Set<ChildRun> | undefined;
  progress: unknown;
  /** How often it has reported progress. */
  reports = 0;
  cancelReason: unknown;
  /** Its place at the gate. */
  priority = 0;
  order = 0;
  heapIndex = -1;
  ahead: Queued | undefined;
  behind: Queued | undefined;
  blockedOn: Queued['blockedOn'];
  hasSlot = false;
  remembered: Remembered<ActivityEvent> | undefined;
  protected retryInMs: number | undefined;
  protected cancelTimer: CancelTimer | undefined;
  protected openLog: StepLog | undefined;

  constructor(
    chart: Chart<WorkerTag>,
    readonly host: Host,
    readonly id: string,
  ) {
    super(chart);
  }

  abstract invoke(root: Fiber): unknown;
  abstract unwound(execution: Execution): void;
  abstract require(wait: 'sleeps' | 'messages'): void;
  abstract openMailbox(): Mailbox;
  abstract cancel(reason?: unknown): void;
  /** Ends it as shutdown does once the grace is over. */
  abstract interrupt(): void;

  get batch(): Batch {
    return this.host.batch;
  }

  get subject(): string {
    return `The ${this.kind} "${this.name}"`;
  }

  /** No execution of it is to come, in this process or a later one. */
  get isOver(): boolean {
    return this.state.isFinal || this.state.name === 'settling';
  }

  get isKept(): boolean {
    return false;
  }

  get isInOwnBody(): boolean {
    return this.host.holdIndex.isOwnBodyRunning(this);
  }

  progressed(value: unknown, fiber: Fiber): void {
    this.progress = value;
    this.reports++;
    this.host.progressed(this, value, fiber);
  }

  get log(): StepLog {
    this.openLog ??= new StepLog(this.sink());
    return this.openLog;
  }

  syncDeadline(): void {
    if (this.execution?.hasCountdowns) this.execution.spendDeadlineIf(spendsDeadline(this));
  }

  addChild(path: string, child: ChildRun): void {
    this.children ??= new Map();
    this.children.set(path, child);
    if (isFormerChild(path)) this.log.hasFormerChildren = true;
  }

  /**
   * Records how a child ends, in the commit that has the child's own end. The call that waits for it hears once
   * the child `hasEnded`. A child that another has replaced at its path is no longer this one's concern.
   */
  recordChild(child: ChildRun, outcome: Outcome): void {
    const path = child.childKey;
    if (path === undefined || this.children?.get(path) !== child) return;
    if (this.isCancelPending || this.isOver) return;
    // The parent is kept for a restart like its child, instead of failing because of it.
    if (outcome.status === 'interrupted' && this.host.isStopping && !child.isDismissed) {
      this.batch.later(() => this.interrupt());
      return;
    }
    logChildEnd(this, path, child, outcome);
    if (child.hasEnded && this.state.is.suspended && !this.execution) this.tell('ready');
  }

  childSettled(child: ChildRun): void {
    if (child.childKey !== undefined && this.children?.get(child.childKey) === child)
      this.children.delete(child.childKey);
    this.dropped?.delete(child);
    this.syncDeadline();
  }

  /** Resolves when the handler may be called, if it has to wait at all. */
  prepare(): Promise<void> | undefined {
    return undefined;
  }

  /** Carries out what came during a `whilePaused` body (G9). */
  replay(): void {
    const events = this.remembered?.events ?? [];
    this.remembered = undefined;
    this.host.remembering.delete(this);
    // A run's cancel is stored when it is asked for, so no shutdown may overtake it.
    if (this.kind === 'run' && events.includes('cancel')) this.send('cancel');
    for (const event of events) this.send(event);
  }

  toBlocker(within = this.execution?.root): Blocker {
    return blockerOf(this, within);
  }

  /** Whether its next execution is the first of an attempt, which a rate counts. */
  get isAttemptNew(): boolean {
    return false;
  }

  /** Unless its handler is called this time, the next execution is still the first. */
  keepAttemptNew(): void {}

  get isFree(): boolean {
    return this.host.holdIndex.barrierOf(this) === undefined;
  }

  get mayGoOn(): boolean {
    return !this.mustPark;
  }

  get mustPark(): boolean {
    return this.host.holdIndex.strengthOver(this) >= MODE_STRENGTH.park;
  }

  get mustAbort(): boolean {
    return this.host.holdIndex.strengthOver(this) === MODE_STRENGTH.abort;
  }

  get isSealed(): boolean {
    return this.host.holdIndex.seals(this);
  }

  get isStopping(): boolean {
    return this.host.isStopping && !this.isSealed;
  }

  get needsSlot(): boolean {
    const waits = this.execution?.waits;
    return waits !== undefined && waits.gate + waits.sleep > 0;
  }

  get awaitsOnlyTurn(): boolean {
    const waits = this.execution?.waits;
    return (
      waits !== undefined &&
      waits.turn > 0 &&
      waits.gate + waits.sleep + waits.wait + waits.durable + waits.child === 0
    );
  }

  get mayRetry(): boolean {
    return this.retryInMs !== undefined;
  }

  openAttempt(): void {
    this.retryInMs = undefined;
    this.execution = new Execution(this, this.context());
  }

  watchForQuiet(): void {
    this.execution?.watchForQuiet();
  }

  goOn(): void {
    const { execution } = this;
    // Steps are user code, which never runs inside a batch.
    queueMicrotask(() => execution?.wake());
  }

  remember(event: ActivityEvent): void {
    this.remembered ??= new Remembered();
    this.remembered.add(event);
    this.host.remembering.add(this);
  }

  clearTimer(): void {
    this.cancelTimer?.();
    this.cancelTimer = undefined;
  }

  signalAbort(): void {
    this.execution?.root.fire(aborted(this.subject));
  }

  signalCancel(): void {
    this.execution?.root.fire(
      cancelled(this.subject, this.cancelReason, this.kind === 'run' ? this.id : undefined),
    );
    this.cancelChildren();
  }

  signalShutdown(): void {
    this.execution?.root.fire(interrupted(this.subject));
  }

  cancelChildren(): void {
    for (const child of this.children?.values() ?? []) child.cancel(this.cancelReason ?? 'its parent ended');
  }

  protected sink(): StepSink | undefined {
    return undefined;
  }

  /** The `AsyncLocalStorage` values that its handler sees (G14). */
  protected context(): AsyncContext {
    return blankContext();
  }

  protected override needsActorIn(next: ActivityState): boolean {
    return (next.is.open || this.state.is.open) === true && isWatched(this.host.rootActor);
  }

  protected place(): Place {
    // From the top down, since a chain that comes back from the store has no actors, and may be very long.
    const lacking: Activity[] = [];
    for (let at = this.parent; at && !at.state.isFinal && !at.hasActor; at = at.parent) lacking.push(at);
    for (const ancestor of lacking.reverse()) ancestor.ensureActor();
    const parent =
      this.parent && !this.parent.state.isFinal ? this.parent.ensureActor() : this.host.rootActor;
    return { id: this.id, parent };
  }

  protected receive(event: AnyEventObject): void {
    this.host.request(this, event);
  }

  protected moved(from: ActivityState, event: ActivityEvent): void {
    if (from.is.open && !this.state.is.open) {
      if (event !== 'unwound') this.execution?.root.abandon();
      if (this.execution?.onClosed) this.batch.later(this.execution.onClosed);
      this.execution = undefined;
      this.openLog?.release();
    }
    this.host.moved(this, from, event);
    this.syncDeadline();
  }
}

/** An execution's owner is always a run or a worker. */
export function activityOf({ execution }: Fiber): Activity {
  return execution.owner as Activity;
}
