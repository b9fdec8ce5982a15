import { type Activity, type ActivityState, activityOf } from '../../actors/activity.js';
import { blocks } from '../../actors/blocking.js';
import type { Execution } from '../../actors/execution/execution.js';
import type { Queued } from '../../actors/execution/queued.js';
import { type Start, TaggedStep } from '../../actors/execution/tagged-step.js';
import { blankContext } from '../../base/async-context.js';
import type { PauseParts } from '../holds/parts.js';
import type { StandingHold } from '../holds/standing-hold.js';
import type { StepHolds } from '../holds/step-holds.js';
import type { Entrant } from '../limits/demand.js';
import type { Limits } from '../limits/limits.js';
import { Blocking } from './blocking.js';
import type { ReadyQueue } from './ready-queue.js';
import { StepGate } from './step-gate.js';

export interface GateParts extends PauseParts {
  readonly limits: Limits;
  readonly stepHolds: StepHolds;
}

/**
 * The one place where user work begins (G1).
 *
 * 1. It offers one activity a slot at a time, and that activity's machine accepts or refuses.
 * 2. It works in a microtask of its own, so a release and a new hold in one tick wake nothing (G5).
 * 3. What a hold or a limit refuses is blocked on that, and costs nothing until it ends or has room.
 */
export class Gate {
  readonly steps: StepGate;
  readonly #blocking: Blocking;
  readonly #context = blankContext();
  #isScheduled = false;
  readonly #toReview = new Set<StandingHold>();

  constructor(
    private readonly parts: GateParts,
    readonly queue: ReadyQueue,
  ) {
    this.#blocking = new Blocking(queue, parts.limits);
    this.steps = new StepGate(parts, queue, this.#blocking, () => this.schedule());
  }

  /** Follows an activity's tags: `ready` is a place in the queue, and `executing` is a slot. */
  moved(activity: Activity, from: ActivityState): void {
    const { is } = activity.state;
    if (from.is.ready && !is.ready) this.#blocking.leave(activity, from);
    if (is.executing && !activity.hasSlot) {
      this.queue.setSlot(activity, true);
      this.parts.limits.take(activity);
    }
    if (activity.hasSlot && !is.executing && !is.unwinding) {
      this.queue.setSlot(activity, false);
      this.parts.limits.giveBack(activity);
      this.schedule();
    }
    if (activity.children && blocks(activity.state, 'drain') && !blocks(from, 'drain'))
      this.#unblockChildren(activity);
    if (activity.children?.size && from.is.unwinding && !is.unwinding) this.#reviewDrainsAbove(activity);
    if (is.ready && !from.is.ready) {
      this.queue.add(activity);
      this.schedule();
    }
  }

  /** For work that has been taken out of where it was blocked. */
  unblock(queued: Queued): void {
    this.#blocking.unblock(queued);
    this.schedule();
  }

  /** A ready run leaves this process. */
  withdraw(activity: Activity): void {
    if (activity.state.is.ready) this.#blocking.leave(activity, activity.state);
  }

  released(hold: StandingHold): void {
    this.#review(hold);
    if (!hold.except) return;
    // A drain that was next in line left out this body's caller, and so barred its children. Now it waits for both.
    for (const next of this.parts.holdIndex.exclusives) if (next.mode === 'drain') this.#review(next);
  }

  /** A drain that barred a child before this step had joined it now waits for both. */
  joined({ allTags, owner }: TaggedStep): void {
    for (const hold of this.parts.holdIndex.onTags(allTags, owner as Activity))
      if (hold.mode === 'drain') this.#review(hold);
  }

  schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    // Whoever asked first is not the caller of all that begins (G14).
    this.#context.runInAsyncScope(() => void RESOLVED.then(this.#pump));
  }

  readonly #pump = (): void => {
    const { pacer, pauseDelegates } = this.parts;
    for (let next = this.#next(); next; next = this.#next()) {
      if (pacer.isDue()) {
        pacer.next(this.#pump);
        return;
      }
      if (pauseDelegates.count > 0) {
        pauseDelegates.ask();
        if (this.#next() !== next) continue;
      }
      if (next instanceof TaggedStep) this.steps.offer(next);
      else this.#offerSlot(next);
    }
    this.#isScheduled = false;
  };

  #next(): Entrant | undefined {
    const { supervisor, batch, limits } = this.parts;
    while (this.#toReview.size > 0) batch.run(() => this.#resume());
    limits.wake(this.#blocking.unblock);
    const { is } = supervisor.state;
    return is.working ? this.queue.next(is.open === true) : undefined;
  }

  /** Asks again all that the hold has kept back. */
  #review(hold: StandingHold): void {
    this.#blocking.unblockAll(hold.blocked);
    this.#toReview.add(hold);
    this.schedule();
  }

  #resume(): void {
    const { covered } = this.parts;
    const holds = [...this.#toReview];
    this.#toReview.clear();
    const wide = holds.find((hold) => hold.isGlobal);
    const candidates = new Set((wide ? [wide] : holds).flatMap((hold) => [...covered.candidatesOf(hold)]));
    for (const activity of candidates) if (activity.state.is.held) activity.send('resume');
    covered.syncDeadlines(candidates);
    for (const hold of holds) this.parts.stepHolds.released(hold);
  }

  #offerSlot(activity: Activity): void {
    const { limits } = this.parts;
    const wasOpen = activity.state.is.open;
    const isStart = !limits.isEmpty && limits.isStart(activity);
    activity.tell('begin');
    const { execution } = activity;
    if (activity.state.is.ready) this.#block(activity);
    else if (execution && !wasOpen) {
      const prepared = activity.prepare();
      const start = isStart ? limits.countStart(activity) : undefined;
      // Shutdown may give up on it before `#begin`, and its record must then ask for another start (G17).
      if (start) activity.keepAttemptNew();
      const awaited = start?.stored ? start.stored.then(() => prepared) : prepared;
      if (!awaited) this.#begin(execution, start);
      else {
        void awaited.then(() => {
          this.parts.pauseDelegates.ask();
          this.#begin(execution, start);
        });
      }
    }
  }

  /** Subscribers have run since the machine said yes, and one of them may have taken a hold. */
  #begin(execution: Execution, start: Start | undefined): void {
    const activity = activityOf(execution.root);
    if (activity.execution !== execution) return void start?.end(false);
    if (!activity.isFree) activity.tell('withdraw');
    const isMade = !execution.root.abortReason;
    execution.begin();
    start?.end(isMade);
  }

  /** A drain that barred a child while its parent was between attempts now waits for both. */
  #unblockChildren({ children }: Activity): void {
    for (const child of children?.values() ?? []) {
      if (!(child.blockedOn instanceof Set) || !child.blockedOn.delete(child)) continue;
      this.unblock(child);
    }
  }

  /** A drain that waits for a step above a run has barred that run's descendants only while it unwound. */
  #reviewDrainsAbove(activity: Activity): void {
    const { holdIndex } = this.parts;
    for (const hold of holdIndex.all)
      if (hold.mode === 'drain' && holdIndex.waitsForStepAbove(hold, activity)) this.#review(hold);
  }

  #block(activity: Activity): void {
    if (activity.blockedOn) return;
    // A hold that would stop an open one has taken it out of the queue.
    const hold = activity.state.is.open ? undefined : this.parts.holdIndex.barrierOf(activity);
    const limiter = hold ? undefined : this.parts.limits.fullFor(activity);
    if (hold) this.#blocking.block(activity, hold.blocked);
    else if (limiter) this.#blocking.limit(activity, limiter);
  }
}

const RESOLVED = Promise.resolve();
