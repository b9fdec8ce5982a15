import type { Activity } from '../../actors/activity.js';
import { Run } from '../../actors/run.js';
import { DISMISSED } from '../storage/store-recorder.js';
import type { Parts } from './parts.js';

/**
 * A user's cancel, through a handle or an actor. A lost lease passes on no child's cancel, since a parent that is
 * being stopped cancels children too. So in a fleet this one goes by mail as well, as a cancel by id does (G8).
 */
export function cancel({ node, keeper }: Parts, activity: Activity, reason: unknown): void {
  const isChild = activity instanceof Run && activity.lineage && activity.recorder === keeper;
  const isDriven = isChild && !activity.isDetached && !activity.state.isFinal;
  activity.cancel(reason);
  if (isDriven) node?.mailCancel(activity.id, reason, activity.name);
}

/** A `shutdown` for one actor. Only a run's own node can interrupt it, so from any other it is a cancel, as its record would say. */
export function dismiss({ node, keeper }: Parts, activity: Activity): void {
  if (node && activity instanceof Run && activity.recorder === keeper) {
    if (activity.isDetached) return void node.cancel(activity, DISMISSED);
    node.leases.dismissed(activity);
  }
  activity.interrupt();
}
