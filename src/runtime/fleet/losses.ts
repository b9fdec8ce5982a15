import type { Activity } from '../../actors/activity.js';
import { isHeldStill } from '../../actors/blocking.js';
import type { FleetParts } from './parts.js';

/**
 * Stops the runs and singleton cycles of a lost lease (G18). Unwinding runs user code, so one that a pause has
 * parked is left as it is until its holds end, or until it would go on (G3).
 */
export class Losses {
  readonly #stops = new Map<Activity, () => void>();

  constructor(private readonly parts: FleetParts) {}

  add(activity: Activity, stop: () => void): void {
    this.#stops.set(activity, stop);
  }

  /** Asked at each interrupt, since a parent passes its own on to its children. */
  spares(activity: Activity): boolean {
    return this.#stops.has(activity) && !this.parts.supervisor.state.is.closed && this.#isParked(activity);
  }

  /** After `add`, and when the holds have changed. */
  review(): void {
    if (this.#stops.size === 0) return;
    this.parts.batch.run(() => {
      for (const activity of this.#stops.keys()) this.#stopUnlessParked(activity);
    });
  }

  moved(activity: Activity): void {
    if (this.#stops.has(activity)) this.parts.batch.later(() => this.#stopUnlessParked(activity));
  }

  #stopUnlessParked(activity: Activity): void {
    const stop = this.#stops.get(activity);
    if (!stop || this.spares(activity)) return;
    this.#stops.delete(activity);
    stop();
  }

  /** The holds that a node takes on itself while it is out of touch are never confirmed, and do not count. */
  #isParked(activity: Activity): boolean {
    const { gate, holdIndex } = this.parts;
    const { is } = activity.state;
    if (!is.open || is.executing || is.unwinding || is.ready || is.suspended) return false;
    if (gate.steps.of(activity).some((step) => step.state.is.open && step.mustPark)) return true;
    return (
      isHeldStill(activity) &&
      holdIndex.over(activity).some((hold) => hold.kind !== 'vote' || hold.is.confirmed)
    );
  }
}
