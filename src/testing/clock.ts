import { A, check, checkOptions } from '../base/check.js';
import type { Clock } from '../base/clock.js';
import { HoldfastError } from '../base/errors.js';

/** A clock that moves only when it is told to. Pass it as `clock`. */
export interface TestClock extends Clock {
  now(): number;
  /** Fires each timer that comes due, in order, and lets promises settle before and after each one. */
  advance(ms: number): Promise<void>;
  /** Lets everything happen that needs no time to pass. */
  flush(): Promise<void>;
  /** How many timers are set. */
  readonly pendingTimers: number;
}

/** Confirming a pause and committing to a store each take a turn of the event loop, and one can follow another. */
const TURNS_PER_FLUSH = 8;
const MOST_TIMERS_AT_ONE_TIME = 10_000;
const { setImmediate: immediate, setTimeout: timeout } = globalThis;

async function flush(): Promise<void> {
  for (let turn = 0; turn < TURNS_PER_FLUSH; turn++)
    await new Promise((resolve) => (immediate ?? timeout)(resolve));
}

/** Makes a test clock that starts at `now` (default 0). */
export function createTestClock(options: { readonly now?: number } = {}): TestClock {
  checkOptions('createTestClock', options, { now: A.finite });
  const timers = new Set<{ at: number; callback: () => void }>();
  let now = options.now ?? 0;

  function firstDue(by: number) {
    let first: { at: number; callback: () => void } | undefined;
    for (const timer of timers) if (timer.at <= by && (!first || timer.at < first.at)) first = timer;
    return first;
  }

  return {
    now: () => now,
    flush,
    get pendingTimers() {
      return timers.size;
    },
    setTimeout(callback, ms) {
      const timer = { at: now + Math.max(0, ms), callback };
      timers.add(timer);
      return timer;
    },
    clearTimeout: (timer) => void timers.delete(timer as { at: number; callback: () => void }),
    async advance(ms) {
      check('advance(ms)', ms, A.delay);
      const end = now + ms;
      await flush();
      let spare = MOST_TIMERS_AT_ONE_TIME + timers.size;
      for (let timer = firstDue(end); timer; timer = firstDue(end)) {
        spare = timer.at > now ? MOST_TIMERS_AT_ONE_TIME + timers.size : spare - 1;
        if (spare < 0) {
          throw new HoldfastError(
            'LIMIT_EXCEEDED',
            'Timers of 0 ms keep setting new ones, so time cannot advance.',
          );
        }
        timers.delete(timer);
        now = Math.max(now, timer.at);
        timer.callback();
        await flush();
      }
      now = Math.max(now, end);
    },
  };
}
