import { checkLimit, LIMITS } from '../base/limits.js';

const KEPT = 'events kept for one run or worker during a whilePaused body';

/** What has come for one run or worker during a `whilePaused` body, in order (G9). */
export class Remembered<Event> {
  readonly events: Event[] = [];

  /** For the calls that can fill it, before they change anything. */
  checkRoom(): void {
    checkLimit(KEPT, this.events.length + 1);
  }

  /** Never throws, since timers and shutdown send events too. When it is full, an event replaces the latest of its type. */
  add(event: Event): void {
    const { events } = this;
    if (events.at(-1) === event) return;
    const earlier = events.length < LIMITS[KEPT] ? -1 : events.lastIndexOf(event);
    if (earlier >= 0) events.splice(earlier, 1);
    events.push(event);
  }
}
