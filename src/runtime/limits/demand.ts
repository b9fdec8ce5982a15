import type { Activity } from '../../actors/activity.js';
import { TaggedStep } from '../../actors/execution/tagged-step.js';

/** What can be limited. */
export type Entrant = Activity | TaggedStep;

const NONE: readonly string[] = [];

/** A run counts under its ancestors' tags too. A worker's cycle is not counted. */
function tagsOfRun(run: Activity): readonly string[] {
  if (run.kind === 'worker') return NONE;
  if (!run.parent) return run.tags;
  const tags = new Set<string>();
  for (let at: Activity | undefined = run; at; at = at.parent) for (const tag of at.tags) tags.add(tag);
  return [...tags];
}

/** The tags whose rates count its start. */
export function tagsOf(entrant: Entrant): readonly string[] {
  return entrant instanceof TaggedStep ? entrant.tags : tagsOfRun(entrant);
}

/** The tags that it needs a place under. A step uses the places of its run, and of the steps around it. */
export function placesOf(entrant: Entrant): readonly string[] {
  if (!(entrant instanceof TaggedStep)) return tagsOfRun(entrant);
  const shared = [...tagsOfRun(entrant.owner as Activity)];
  for (let at = entrant.enclosing; at; at = at.enclosing) if (lends(at, entrant)) shared.push(...at.tags);
  return entrant.tags.filter((tag) => !shared.includes(tag));
}

/** One that rests has no place to lend, but takes its places again before a step inside it goes on. */
function lends(around: TaggedStep, inner: TaggedStep): boolean {
  return around.hasPlaces || (!around.state.is.flowing && !inner.state.is.executing);
}
