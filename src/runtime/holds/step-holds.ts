import type { Activity } from '../../actors/activity.js';
import type { StepState, TaggedStep } from '../../actors/execution/tagged-step.js';
import type { Blocker, HoldMode } from '../../base/vocabulary.js';
import { MODE_STRENGTH } from '../../base/vocabulary.js';
import type { HoldParts } from './holds.js';
import type { StandingHold } from './standing-hold.js';

/** Whether a hold of this mode has to wait for a step in this state. */
function blocks({ is }: StepState, mode: HoldMode): boolean {
  if (!is.open) return false;
  return mode === 'park' ? is.executing === true || is.unwinding === true : !is.suspended;
}

/** Applies holds on a tag to the steps that carry it. Such a step blocks a confirmation as a run does (G3). */
export class StepHolds {
  /** The open steps by the scopes that name them, each with how it shows as a blocker. */
  readonly #byReach = new Map<string, Set<TaggedStep>>();
  readonly #blockers = new Map<TaggedStep, { toBlocker(): Blocker }>();

  constructor(private readonly parts: HoldParts) {}

  strengthOver(step: TaggedStep): number {
    return this.#over(step).reduce((most, hold) => Math.max(most, MODE_STRENGTH[hold.mode]), 0);
  }

  /** A `drain` lets a step go on that it waits for, or that is part of a run or a step that it waits for. */
  barrierOf(step: TaggedStep): StandingHold | undefined {
    const { enclosing, owner, state } = step;
    const isAwaited = (hold: StandingHold) =>
      blocks(state, 'drain') ||
      this.parts.holdIndex.covers(hold, owner as Activity) ||
      this.#waitsForTryOf(enclosing, hold) ||
      this.parts.holdIndex.waitsForStepAbove(hold, owner as Activity);
    return this.#over(step).find((hold) => hold.mode !== 'drain' || !isAwaited(hold));
  }

  seals(step: TaggedStep): boolean {
    return this.#over(step).some((hold) => hold.is.sealed);
  }

  moved(step: TaggedStep, from: StepState): void {
    const { confirmations } = this.parts;
    if (step.state.is.open && !from.is.open) this.#add(step);
    const blocker = this.#blockers.get(step);
    if (!blocker) return;
    for (const hold of this.#over(step)) {
      if (!blocks(step.state, hold.mode)) {
        if (hold.blockers.delete(blocker) && hold.blockers.size === 0) confirmations.scheduleCheck(hold);
      } else if (!hold.blockers.has(blocker)) {
        hold.blockers.add(blocker);
        confirmations.invalidate(hold);
      }
    }
    if (!step.state.is.open) this.#delete(step);
  }

  /** Called in the batch in which the hold's other blockers were counted. */
  enforced(hold: StandingHold): void {
    const covered = this.#under(hold).filter((step) => this.#over(step).includes(hold));
    for (const step of covered) this.moved(step, step.state);
    for (const step of covered) step.tell('pause');
  }

  released(hold: StandingHold): void {
    for (const step of this.#under(hold)) step.released();
  }

  /** A step on an outer context may outlive the try that made it, and a later try joins it. */
  #waitsForTryOf(step: TaggedStep | undefined, hold: StandingHold): boolean {
    if (!step || !this.#over(step).includes(hold)) return false;
    if (!step.state.isFinal) return step.state.is.open === true;
    const isLaterTry = ({ owner, call }: TaggedStep) => owner === step.owner && call.path === step.call.path;
    return (
      this.#under(hold).some((each) => isLaterTry(each) && blocks(each.state, 'drain')) ||
      this.#waitsForTryOf(step.enclosing, hold)
    );
  }

  #under({ reach }: StandingHold): TaggedStep[] {
    return [...(this.#byReach.get(reach) ?? [])];
  }

  #over({ allTags, owner }: TaggedStep): readonly StandingHold[] {
    return this.parts.holdIndex.onTags(allTags, owner as Activity);
  }

  #add(step: TaggedStep): void {
    this.#blockers.set(step, { toBlocker: () => (step.owner as Activity).toBlocker(step.fiber) });
    for (const tag of step.allTags) {
      this.#byReach.set(`tag:${tag}`, (this.#byReach.get(`tag:${tag}`) ?? new Set()).add(step));
    }
  }

  #delete(step: TaggedStep): void {
    this.#blockers.delete(step);
    for (const tag of step.allTags) {
      const named = this.#byReach.get(`tag:${tag}`);
      if (named?.delete(step) && named.size === 0) this.#byReach.delete(`tag:${tag}`);
    }
  }
}
