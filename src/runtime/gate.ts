import { type Activity, type ActivityState, blocks } from '../actors/activity.js';
import type { Attempt } from '../actors/attempt.js';
import type { Kernel } from './kernel.js';
import type { ReadyQueue } from './ready-queue.js';
import type { StandingHold } from './standing-hold.js';

/**
 * The one place where user work begins (G1).
 *
 * 1. It offers one activity a slot at a time, and that activity's machine accepts or refuses.
 * 2. It works in a microtask of its own, so a release and a new hold in one tick wake nothing (G5).
 * 3. What a hold refuses is shelved on that hold, and costs nothing until the hold ends.
 */
export class Gate {
  #isScheduled = false;
  #hasReleases = false;
  #nextOrder = 0;

  constructor(
    private readonly kernel: Kernel,
    readonly queue: ReadyQueue,
  ) {}

  takeNumber(): number {
    return this.#nextOrder++;
  }

  /** Follows an activity's tags: `ready` is a place in the queue, and `executing` is a slot. */
  moved(activity: Activity, from: ActivityState): void {
    const { is } = activity.state;
    if (from.is.ready && !is.ready) this.#leaveQueue(activity, from);
    if (is.executing && !activity.hasSlot) this.queue.setSlot(activity, true);
    if (activity.hasSlot && !is.executing && !is.unwinding) {
      this.queue.setSlot(activity, false);
      this.schedule();
    }
    if (activity.children && blocks(activity.state, 'drain') && !blocks(from, 'drain'))
      this.#unshelveChildren(activity);
    if (is.ready && !from.is.ready) {
      this.queue.add(activity);
      this.schedule();
    }
  }

  released(hold: StandingHold): void {
    for (const activity of hold.shelved) {
      activity.shelf = undefined;
      this.queue.add(activity);
    }
    hold.shelved.clear();
    this.#hasReleases = true;
    this.schedule();
  }

  schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    void RESOLVED.then(this.#pump);
  }

  readonly #pump = (): void => {
    const { pacer, votes } = this.kernel;
    for (let next = this.#next(); next; next = this.#next()) {
      if (pacer.isDue()) {
        pacer.next(this.#pump);
        return;
      }
      if (votes.count > 0) {
        votes.ask();
        if (this.#next() !== next) continue;
      }
      this.#offerSlot(next);
    }
    this.#isScheduled = false;
  };

  #next(): Activity | undefined {
    const { registry, supervisor, turn } = this.kernel;
    while (this.#hasReleases) {
      this.#hasReleases = false;
      turn.run(() => {
        for (const activity of [...registry.held]) activity.send('resume');
        registry.syncDeadlines();
      });
    }
    const { is } = supervisor.state;
    return is.working ? this.queue.next(is.open === true) : undefined;
  }

  #offerSlot(activity: Activity): void {
    const wasOpen = activity.state.is.open;
    activity.tell('begin');
    const { attempt } = activity;
    if (activity.state.is.ready) this.#shelve(activity);
    else if (attempt && !wasOpen) {
      const prepared = activity.prepare();
      if (!prepared) this.#begin(attempt);
      else {
        void prepared.then(() => {
          this.kernel.votes.ask();
          this.#begin(attempt);
        });
      }
    }
  }

  /** Subscribers have run since the machine said yes, and one of them may have taken a hold. */
  #begin(attempt: Attempt): void {
    const { activity } = attempt;
    if (activity.attempt !== attempt) return;
    if (!activity.isFree) activity.tell('withdraw');
    attempt.begin();
  }

  /** A drain that barred a child while its parent was between attempts now waits for both. */
  #unshelveChildren({ children }: Activity): void {
    for (const child of children?.values() ?? []) {
      if (!child.shelf?.delete(child)) continue;
      child.shelf = undefined;
      this.queue.add(child);
      this.schedule();
    }
  }

  #shelve(activity: Activity): void {
    const hold = this.kernel.coverage.barrierOf(activity);
    if (!hold || activity.shelf) return;
    this.queue.delete(activity, activity.state);
    activity.shelf = hold.shelved.add(activity);
  }

  #leaveQueue(activity: Activity, from: ActivityState): void {
    if (activity.shelf) activity.shelf.delete(activity);
    else this.queue.delete(activity, from);
    activity.shelf = undefined;
  }
}

const RESOLVED = Promise.resolve();
