import type { Activity, ChildRun } from '../../actors/activity.js';
import { blocks } from '../../actors/blocking.js';
import { MODE_STRENGTH } from '../../base/vocabulary.js';
import { EVERYTHING, type StandingHold } from './standing-hold.js';

/** What a scope can name: an activity, or a dispatch that is not one yet. */
export interface Subject {
  readonly kind: 'run' | 'worker';
  readonly id?: string;
  readonly name: string;
  readonly tags: readonly string[];
  readonly parent?: Subject | undefined;
}

const NONE: readonly StandingHold[] = [];

/** The standing holds, indexed by scope, so that finding those over a run does not depend on how many stand. */
export class HoldIndex {
  readonly all = new Set<StandingHold>();
  /** `whilePaused` holds in the order of their turns. */
  exclusives: StandingHold[] = [];
  readonly #byReach = new Map<string, Set<StandingHold>>();
  readonly #byKind = { task: 0, worker: 0, tag: 0, run: 0, node: 0, [EVERYTHING]: 0 };
  /** The answer for every subject, while no hold has a scope or leaves a caller out. */
  #overEverything: readonly StandingHold[] | undefined;

  get isGloballyHeld(): boolean {
    return this.#byKind[EVERYTHING] > 0;
  }

  withReach(reach: string): Iterable<StandingHold> {
    return this.#byReach.get(reach) ?? NONE;
  }

  add(hold: StandingHold): void {
    this.all.add(hold);
    this.#byReach.set(hold.reach, (this.#byReach.get(hold.reach) ?? new Set()).add(hold));
    this.#count(hold, 1);
    if (hold.kind === 'exclusive') this.exclusives.push(hold);
  }

  delete(hold: StandingHold): boolean {
    if (!this.all.delete(hold)) return false;
    const siblings = this.#byReach.get(hold.reach);
    siblings?.delete(hold);
    if (siblings?.size === 0) this.#byReach.delete(hold.reach);
    this.#count(hold, -1);
    if (hold.kind === 'exclusive') this.exclusives = this.exclusives.filter((other) => other !== hold);
    return true;
  }

  over(subject: Subject): readonly StandingHold[] {
    if (this.all.size === this.#byKind[EVERYTHING] && this.exclusives.length === 0) {
      this.#overEverything ??= [...this.all];
      return this.#overEverything;
    }
    const found: StandingHold[] = [];
    const collect = (reach: string) => {
      for (const hold of this.withReach(reach)) {
        if (!this.#leavesOut(hold, subject) && !(subject.parent && found.includes(hold))) found.push(hold);
      }
    };
    const kinds = this.#byKind;
    if (this.isGloballyHeld) collect(EVERYTHING);
    for (let at: Subject | undefined = subject; at; at = at.parent) {
      if (at.kind === 'worker' && kinds.worker > 0) collect(`worker:${at.name}`);
      if (at.kind === 'run' && kinds.task > 0) collect(`task:${at.name}`);
      if (at.kind === 'run' && kinds.run > 0 && at.id) collect(`run:${at.id}`);
      if (kinds.tag > 0) for (const tag of at.tags) collect(`tag:${tag}`);
    }
    return found;
  }

  /** The holds on these tags, for a step of this activity. */
  onTags(tags: readonly string[], activity: Activity): readonly StandingHold[] {
    if (this.#byKind.tag === 0) return NONE;
    const holds = tags.flatMap((tag) => [...this.withReach(`tag:${tag}`)]);
    return holds.filter((hold) => !this.#leavesOut(hold, activity));
  }

  covers(hold: StandingHold, subject: Subject): boolean {
    return this.over(subject).includes(hold);
  }

  strengthOver(activity: Activity): number {
    let strength = 0;
    for (const hold of this.over(activity)) strength = Math.max(strength, MODE_STRENGTH[hold.mode]);
    return strength;
  }

  /** A `drain` hold lets a child through while it waits for that child's parent, unless the parent is only unwinding. */
  barrierOf(activity: Activity): StandingHold | undefined {
    const { parent } = activity;
    const isAwaited = parent !== undefined && blocks(parent.state, 'drain') && !parent.state.is.unwinding;
    for (const hold of this.over(activity)) {
      if (hold.mode !== 'drain') return hold;
      if (!(isAwaited && this.covers(hold, parent)) && !this.waitsForStepAbove(hold, activity)) return hold;
    }
    return undefined;
  }

  /** Whether a `drain` waits for a tagged step that cannot end before this child, or an ancestor of it, has. */
  waitsForStepAbove(hold: StandingHold, activity: Activity): boolean {
    for (let at = activity; at.parent && !at.parent.state.is.unwinding; at = at.parent) {
      const call = (at as ChildRun).joiner?.call;
      const step = call?.isPending ? call.caller.tagged : undefined;
      if (!step?.state.is.open || step.state.is.suspended) continue;
      if (this.onTags(step.allTags, at.parent).includes(hold)) return true;
    }
    return false;
  }

  seals(activity: Activity): boolean {
    return this.exclusives.some((hold) => hold.is.sealed && this.covers(hold, activity));
  }

  isOwnBodyRunning(activity: Activity): boolean {
    return this.exclusives.some((hold) => hold.except === activity && hold.is.standing);
  }

  /** A call that waits for its turn must not stop the body that has it, or neither would get anywhere. */
  #leavesOut(hold: StandingHold, subject: Subject): boolean {
    if (hold.kind !== 'exclusive') return false;
    const [first] = this.exclusives;
    return hold.except === subject || (first?.is.sealed === true && first.except === subject);
  }

  #count(hold: StandingHold, change: 1 | -1): void {
    this.#overEverything = undefined;
    this.#byKind[hold.reach.split(':', 1)[0] as 'task'] += change;
  }
}
