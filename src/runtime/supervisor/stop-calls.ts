import type { Activity } from '../../actors/activity.js';
import { familyOf } from '../../actors/family.js';
import { Run } from '../../actors/run.js';
import { DISMISSED } from '../storage/store-recorder.js';
import type { Parts } from './parts.js';

/* A user's requests to stop one run or worker. A run's lease is told first, to pass them on if it is lost. */

export function cancel({ node }: Parts, activity: Activity, reason: unknown): void {
  if (activity instanceof Run) node?.leases.stopAsked(activity, reason);
  activity.cancel(reason);
}

/** A `shutdown` for one actor. Only a run's own node can interrupt it, so from any other it is a cancel, as its record would say. */
export function dismiss({ node }: Parts, activity: Activity): void {
  if (node && activity instanceof Run) {
    if (activity.isDetached) return void node.cancel(activity, DISMISSED);
    node.leases.stopAsked(activity, DISMISSED);
  }
  if (activity instanceof Run && activity.state.name !== 'settling')
    for (const run of familyOf(activity)) run.isDismissed = true;
  activity.interrupt();
}
