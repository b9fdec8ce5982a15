import type { Activity } from '../../actors/activity.js';
import type { Registry } from '../state/registry.js';
import type { HoldIndex } from './hold-index.js';
import type { StandingHold } from './standing-hold.js';
import { EVERYTHING } from './standing-hold.js';

/**
 * Finds the activities under a scoped hold, at a cost that does not depend on how many others there are.
 * The index of tasks and tags is built for the first hold that needs it, and dropped with the last.
 */
export class Covered {
  /** Activities that have been open or held, and their ancestors, by the scopes that name them. */
  #byReach: Map<string, Set<Activity>> | undefined;
  readonly #indexed = new Set<Activity>();
  /** Children that have outlived their parent, as after a lost lease or a restart. Its holds cover them, and it leads to them no more. */
  readonly #orphans = new Set<Activity>();

  constructor(
    private readonly registry: Registry,
    private readonly holdIndex: HoldIndex,
  ) {}

  /** Every open or held activity that the hold covers, and perhaps others. */
  candidatesOf({ reach, kind }: StandingHold): Iterable<Activity> {
    const { registry } = this;
    // Which callers one such hold leaves out depends on the others.
    if (reach === EVERYTHING || kind === 'exclusive') return new Set([...registry.held, ...registry.open]);
    const name = reach.slice(reach.indexOf(':') + 1);
    const named = reach.startsWith('run:')
      ? registry.runs.get(name)
      : reach.startsWith('worker:') && registry.workers.get(name);
    const family = new Set<Activity>(named === false ? this.#index().get(reach) : named && [named]);
    for (const orphan of this.#orphans) family.add(orphan);
    for (const { children, dropped } of family) {
      for (const child of children?.values() ?? []) family.add(child);
      for (const child of dropped ?? []) family.add(child);
    }
    return family;
  }

  /** A hold on a child stops its ancestors' deadlines, though their states do not change. */
  syncDeadlines(candidates: Iterable<Activity>): void {
    const ancestors = new Set<Activity | undefined>(candidates);
    for (const activity of ancestors) {
      if (activity?.children?.size) activity.syncDeadline();
      ancestors.add(activity?.parent);
    }
  }

  addOrphan(activity: Activity): void {
    this.#orphans.add(activity);
  }

  moved(activity: Activity): void {
    const { is, isFinal } = activity.state;
    if (isFinal) this.#ended(activity);
    if (!this.#byReach) return;
    if (this.holdIndex.all.size === 0) this.#drop();
    else if (isFinal) this.delete(activity);
    else if (is.open || is.held || activity.parent) this.#add(activity, this.#byReach);
  }

  delete(activity: Activity): void {
    if (!this.#indexed.delete(activity)) return;
    for (const reach of reachesOf(activity)) {
      const named = this.#byReach?.get(reach);
      if (named?.delete(activity) && named.size === 0) this.#byReach?.delete(reach);
    }
  }

  #ended(activity: Activity): void {
    const { children, dropped } = activity;
    this.#orphans.delete(activity);
    if (!children?.size && !dropped?.size) return;
    for (const child of [...(children?.values() ?? []), ...(dropped ?? [])])
      if (!child.state.isFinal) this.#orphans.add(child);
  }

  #index(): Map<string, Set<Activity>> {
    if (this.#byReach) return this.#byReach;
    const byReach = new Map<string, Set<Activity>>();
    for (const activity of [
      ...this.registry.open,
      ...this.registry.held,
      ...this.registry.workers.values(),
    ]) {
      for (const each of [activity, ...(activity.children?.values() ?? [])]) this.#add(each, byReach);
    }
    this.#byReach = byReach;
    return byReach;
  }

  #add(activity: Activity, byReach: Map<string, Set<Activity>>): void {
    for (let at: Activity | undefined = activity; at && !this.#indexed.has(at); at = at.parent) {
      this.#indexed.add(at);
      for (const reach of reachesOf(at)) byReach.set(reach, (byReach.get(reach) ?? new Set()).add(at));
    }
  }

  #drop(): void {
    this.#byReach = undefined;
    this.#indexed.clear();
  }
}

function reachesOf({ kind, name, tags }: Activity): string[] {
  return [...(kind === 'run' ? [`task:${name}`] : []), ...tags.map((tag) => `tag:${tag}`)];
}
