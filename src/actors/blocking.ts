import type { Blocker, HoldMode } from '../base/vocabulary.js';
import type { WorkerTag } from '../machines/worker.js';
import type { Fiber } from './execution/fiber.js';
import type { State } from './statechart/chart.js';

/** Whether a hold of this mode has to wait for an activity in this state. */
export function blocks({ is }: State<WorkerTag>, mode: HoldMode): boolean {
  if (mode === 'park') return is.executing === true || is.unwinding === true;
  return is.open === true && !is.suspended && (mode === 'abort' || !is.standingBy);
}

/** Whether a hold is what keeps it still. One that waits for its turn at `whilePaused` is so under every mode. */
export function isHeldStill(activity: {
  state: State<WorkerTag>;
  isFree: boolean;
  mustPark: boolean;
}): boolean {
  const { is } = activity.state;
  return is.standingBy ? !activity.isFree : is.held === true && activity.mustPark;
}

/** Names the innermost step at work in a fiber, and says how long it has been. */
export function blockerOf(
  { kind, id, name }: Pick<Blocker, 'kind' | 'id' | 'name'>,
  within?: Fiber,
): Blocker {
  const fiber = within?.busiest();
  const labels: string[] = [];
  for (let at = fiber; at?.opening; at = at.parent) labels.unshift(at.opening.label);
  const busyMs = fiber ? fiber.execution.owner.host.time.monotonic() - fiber.busySince : 0;
  const step = labels.length > 0 ? { step: labels.join(' > ') } : {};
  return { kind, id, name, ...step, busyMs: Math.round(Math.max(0, busyMs)) };
}
