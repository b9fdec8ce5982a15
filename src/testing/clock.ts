import { A, check, checkOptions } from '../base/check.js';
import type { Clock } from '../base/clock.js';
import { Timeline } from './timeline.js';

/** A clock that moves only when it is told to. Pass it as `clock`. */
export interface TestClock extends Clock {
  now(): number;
  /**
   * Fires each timer that comes due, those set on the way too, by time and then in the order of their setting.
   * It flushes before and after each one, and rejects if one throws.
   */
  advance(ms: number): Promise<void>;
  /** Lets promises and the supervisor's bookkeeping settle, with no time passing. It does not wait for I/O. */
  flush(): Promise<void>;
  /** How many timers are set. */
  readonly pendingTimers: number;
}

/** Makes a test clock that starts at `now` (default 0). */
export function createTestClock(options: { readonly now?: number } = {}): TestClock {
  checkOptions('createTestClock', options, { now: A.finite });
  const timeline = new Timeline(options.now ?? 0);
  return {
    ...timeline.clock,
    flush: timeline.flush,
    get pendingTimers() {
      return timeline.pendingTimers;
    },
    async advance(ms) {
      check('advance(ms)', ms, A.delay);
      await timeline.advanceTo(timeline.now + ms);
    },
  };
}
