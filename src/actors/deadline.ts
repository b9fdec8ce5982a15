import type { WorkerTag } from '../machines/worker.js';
import type { Execution } from './execution/execution.js';
import { familyOf } from './family.js';
import type { State } from './statechart/chart.js';

/** What these rules read of a run or a worker. */
interface Timed {
  readonly host: { readonly holdIndex: { readonly all: { readonly size: number } } };
  readonly state: State<WorkerTag>;
  readonly execution: Execution | undefined;
  readonly children: ReadonlyMap<string, Timed> | undefined;
  readonly mustPark: boolean;
  readonly isFree: boolean;
}

/** Whether deadlines count now. They do not while it can only wait for a hold or a store outage (G6). */
export function spendsDeadline(activity: Timed): boolean {
  const { execution, state } = activity;
  if (!execution?.hasBegun || state.is.suspended) return false;
  if (state.is.executing) return state.is.flowing === true || execution.stepsBeingStored === 0;
  return state.name === 'waiting' && execution.waits.child > 0 && !hasHeldChild(activity);
}

/** Whether a hold keeps one of its descendants from going on. A `drain` lets one that has begun finish. */
export function hasHeldChild(activity: Timed): boolean {
  // This is asked each time that a child moves.
  if (activity.host.holdIndex.all.size === 0) return false;
  for (const member of familyOf(activity)) {
    const { is } = member.state;
    if (member !== activity && (is.open && !is.suspended ? member.mustPark : !member.isFree)) return true;
  }
  return false;
}
