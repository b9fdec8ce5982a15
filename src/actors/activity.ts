import type { AnyEventObject } from 'xstate';
import type { CancelTimer } from '../base/clock.js';
import { checkLimit } from '../base/limits.js';
import type { Turn } from '../base/turn.js';
import { type Blocker, type HoldMode, MODE_STRENGTH } from '../base/vocabulary.js';
import type { RunEvent } from '../machines/run.js';
import type { WorkerEvent, WorkerTag } from '../machines/worker.js';
import { Attempt } from './attempt.js';
import { Cause, cancelled, interrupted } from './cause.js';
import type { Chart, State } from './chart.js';
import type { WorkerContext } from './context.js';
import type { Place } from './driven-actor.js';
import { Driver } from './driver.js';
import type { Host } from './host.js';
import type { Run } from './run.js';

export type ActivityEvent = RunEvent | WorkerEvent;
export type ActivityState = State<WorkerTag>;

/** Whether a hold of this mode has to wait for an activity in this state. */
export function blocks({ is }: ActivityState, mode: HoldMode): boolean {
  if (mode === 'park') return is.executing === true || is.unwinding === true;
  return is.open === true && (mode === 'abort' || !is.standingBy);
}

/** What runs and workers share: the facts and effects of an attempt. */
export abstract class Activity extends Driver<ActivityEvent, WorkerTag> {
  abstract readonly kind: 'run' | 'worker';
  abstract readonly name: string;
  abstract readonly tags: readonly string[];
  /** The id that a handler's context shows. */
  abstract readonly contextId: string;
  parent: Activity | undefined;
  input: unknown;
  attempt: Attempt | undefined;
  attemptNumber = 1;
  /** The results of finished steps and children, by path. */
  steps: Map<string, unknown> | undefined;
  /** Unsettled children, by path. */
  children: Map<string, Run> | undefined;
  /** Children from an earlier process or an aborted attempt, not yet rejoined. One may settle first, and must not run again. */
  childrenToRejoin: Map<string, Run> | undefined;
  progress: unknown;
  cancelReason: unknown;
  /** Its place at the gate. */
  priority = 0;
  order = 0;
  heapIndex = -1;
  ahead: Activity | undefined;
  behind: Activity | undefined;
  shelf: Set<Activity> | undefined;
  hasSlot = false;
  protected retryInMs: number | undefined;
  protected cancelTimer: CancelTimer | undefined;
  #remembered: ActivityEvent[] | undefined;

  constructor(
    chart: Chart<WorkerTag>,
    readonly host: Host,
    readonly id: string,
  ) {
    super(chart);
  }

  abstract invoke(context: WorkerContext): unknown;
  abstract unwound(attempt: Attempt): void;
  abstract cancel(reason?: unknown): void;
  /** Ends it as shutdown does once the grace is over. */
  abstract interrupt(): void;

  get turn(): Turn {
    return this.host.turn;
  }

  get subject(): string {
    return `The ${this.kind} "${this.name}"`;
  }

  /** Keeps a finished step's result. Throws if it cannot be stored. */
  keep(path: string, value: unknown): Promise<void> | undefined {
    this.keepInMemory(path, value);
    return undefined;
  }

  keepInMemory(path: string, value: unknown): void {
    this.steps ??= new Map();
    this.steps.set(path, value);
  }

  /** A child that another has replaced at its path is no longer this one's concern. */
  childSettled(child: Run): void {
    const { childKey, outcome } = child;
    if (childKey === undefined || this.children?.get(childKey) !== child) return;
    this.children.delete(childKey);
    if (outcome?.status === 'completed') this.keepInMemory(childKey, outcome.value);
  }

  /** Resolves when the handler may be called, if it has to wait at all. */
  prepare(): Promise<void> | undefined {
    return undefined;
  }

  /** Carries out what came during a `whilePaused` body (G9). */
  replay(): void {
    const events = this.#remembered ?? [];
    this.#remembered = undefined;
    this.host.remembering.delete(this);
    // A run's cancel is stored when it is asked for, so no shutdown may overtake it.
    if (this.kind === 'run' && events.includes('cancel')) this.send('cancel');
    for (const event of events) this.send(event);
  }

  toBlocker(): Blocker {
    const line = this.attempt?.root.busiest();
    const labels: string[] = [];
    for (let at = line; at?.label !== undefined; at = at.parent) labels.unshift(at.label);
    const busyMs = line ? Math.max(0, this.host.time.now() - line.busySince) : 0;
    const step = labels.length > 0 ? { step: labels.join(' > ') } : {};
    return { kind: this.kind, id: this.id, name: this.name, ...step, busyMs };
  }

  get isFree(): boolean {
    return this.host.coverage.barrierOf(this) === undefined;
  }

  get mayGoOn(): boolean {
    return !this.mustPark;
  }

  get mustPark(): boolean {
    return this.host.coverage.strengthOver(this) >= MODE_STRENGTH.park;
  }

  get mustAbort(): boolean {
    return this.host.coverage.strengthOver(this) === MODE_STRENGTH.abort;
  }

  get isSealed(): boolean {
    return this.host.coverage.seals(this);
  }

  get isStopping(): boolean {
    return this.host.isStopping && !this.isSealed;
  }

  get needsSlot(): boolean {
    const waits = this.attempt?.waits;
    return waits !== undefined && waits.gate + waits.sleep > 0;
  }

  get awaitsOnlyTurn(): boolean {
    const waits = this.attempt?.waits;
    return waits !== undefined && waits.turn > 0 && waits.gate + waits.sleep + waits.wait + waits.child === 0;
  }

  get mayRetry(): boolean {
    return this.retryInMs !== undefined;
  }

  openAttempt(): void {
    this.retryInMs = undefined;
    this.attempt = new Attempt(this);
  }

  watchForQuiet(): void {
    this.attempt?.watchForQuiet();
  }

  goOn(): void {
    const { attempt } = this;
    // Steps are user code, which never runs inside a turn.
    queueMicrotask(() => attempt?.wake());
  }

  remember(event: ActivityEvent): void {
    this.#remembered ??= [];
    checkLimit('events kept for one run or worker during a whilePaused body', this.#remembered.length + 1);
    if (this.#remembered.at(-1) !== event) this.#remembered.push(event);
    this.host.remembering.add(this);
  }

  clearTimer(): void {
    this.cancelTimer?.();
    this.cancelTimer = undefined;
  }

  signalAbort(): void {
    if (this.children?.size)
      this.childrenToRejoin = new Map([...(this.childrenToRejoin ?? []), ...this.children]);
    this.attempt?.root.fire(
      new Cause('ABORTED', `${this.subject} was aborted by a hold, and will run again.`),
    );
  }

  signalCancel(): void {
    this.attempt?.root.fire(cancelled(this.subject, this.cancelReason));
    this.cancelChildren();
  }

  signalShutdown(): void {
    this.attempt?.root.fire(interrupted(this.subject));
  }

  cancelChildren(): void {
    for (const child of this.children?.values() ?? []) child.cancel(this.cancelReason ?? 'its parent ended');
  }

  protected override needsActorIn(state: ActivityState): boolean {
    return state.is.open === true;
  }

  protected place(): Place {
    const parent = this.parent && !this.parent.state.isFinal ? this.parent.actor : this.host.rootActor;
    return { id: this.id, parent };
  }

  protected receive(event: AnyEventObject): void {
    this.host.request(this, event);
  }

  protected moved(from: ActivityState, event: ActivityEvent): void {
    if (from.is.open && !this.state.is.open) {
      if (event === 'abandon') this.attempt?.root.abandon();
      this.attempt = undefined;
    }
    this.host.moved(this, from, event);
  }
}
