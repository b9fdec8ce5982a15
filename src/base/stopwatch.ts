// Read once, since the global is a getter that costs more than the clock itself.
const steadyClock = performance;

/**
 * The time since a request was sent, never too little. The steady clock stands still while a machine sleeps, and the
 * wall clock can be set back, so the larger of the two counts.
 */
export class Stopwatch {
  readonly #steady = steadyClock.now();
  readonly #wall = Date.now();

  get elapsedMs(): number {
    return Math.max(steadyClock.now() - this.#steady, Date.now() - this.#wall);
  }
}
