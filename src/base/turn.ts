/**
 * Keeps user code out of half-done work.
 *
 * 1. What the runtime does in one `run` is whole: listeners and abort handlers are queued with `later`,
 *    and called when the outermost `run` ends.
 * 2. XState calls subscribers in mid-transition. What they ask for is queued the same way.
 */
export class Turn {
  #depth = 0;
  #observing = 0;
  #queue: (() => void)[] = [];

  constructor(private readonly onError: (error: unknown) => void) {}

  run(work: () => void): void {
    if (this.#observing > 0) this.later(work);
    else this.whole(work);
  }

  /** Runs at once even in mid-transition, so `work` itself sends to actors only through `run`. */
  whole<Value>(work: () => Value): Value {
    this.#depth++;
    try {
      return work();
    } finally {
      this.#leave();
    }
  }

  later(work: () => void): void {
    this.#queue.push(work);
    if (this.#depth === 0) this.#drainSoon();
  }

  /** Runs code inside which an actor is in mid-transition. */
  observe<Argument>(work: (argument: Argument) => void, argument: Argument): void {
    this.#observing++;
    try {
      work(argument);
    } catch (error) {
      this.onError(error);
    } finally {
      this.#observing--;
    }
  }

  #leave(): void {
    while (this.#depth === 1 && this.#observing === 0 && this.#queue.length > 0) {
      const batch = this.#queue;
      this.#queue = [];
      for (const work of batch) {
        try {
          work();
        } catch (error) {
          this.onError(error);
        }
      }
    }
    if (--this.#depth === 0 && this.#queue.length > 0) this.#drainSoon();
  }

  #drainSoon(): void {
    queueMicrotask(() => this.whole(() => {}));
  }
}
