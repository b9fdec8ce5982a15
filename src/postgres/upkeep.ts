import type { Time } from '../base/clock.js';
import type { Database } from './database.js';
import { PRUNED_AT_ONCE } from './sql/reads.js';

const TIDY_MS = 1000;
/** Upkeep takes the server at most about a hundredth of its time, beside what it deletes. */
const REST_FACTOR = 100;

export interface Retention {
  readonly keepSettled: number;
  readonly keepSettledMs: number;
}

interface Tally {
  readonly settled: number;
  readonly excessUpTo: number | null;
}

/** What any node does for the fleet: it frees dead nodes' runs, and prunes the history in small batches. */
export class Upkeep {
  #isReaping = false;
  #tidyAt = 0;
  #spentMs = 0;

  constructor(
    private readonly database: Database,
    private readonly time: Time,
    private readonly retention: Retention | undefined,
  ) {}

  async reap(): Promise<void> {
    if (this.#isReaping) return;
    this.#isReaping = true;
    try {
      while (await this.database.renew('reap', { now: this.time.now() }));
    } finally {
      this.#isReaping = false;
    }
  }

  async tidyIfDue(): Promise<void> {
    const { database, time, retention } = this;
    const began = performance.now();
    if (!retention || began < this.#tidyAt) return;
    this.#tidyAt = Infinity;
    this.#spentMs = 0;
    try {
      const keep = retention.keepSettled;
      const { settled, excessUpTo } = await database.call<Tally>('tidy', { now: time.now(), keep });
      this.#spentMs = performance.now() - began;
      // The count alone would have each node delete the same excess again.
      const deleted = await this.#prune(excessUpTo ?? -Infinity, settled - keep);
      await this.#prune(time.now() - retention.keepSettledMs, settled - deleted);
    } finally {
      this.#tidyAt = performance.now() + Math.max(TIDY_MS, REST_FACTOR * this.#spentMs);
    }
  }

  async #prune(upTo: number, most: number): Promise<number> {
    let deleted = 0;
    for (
      let batch = PRUNED_AT_ONCE;
      batch === PRUNED_AT_ONCE && deleted < most && upTo > -Infinity;
      deleted += batch
    ) {
      const began = performance.now();
      batch = await this.database.call<number>('prune', { upTo, most: most - deleted });
      // A short batch has passed over all that is spared, and the next will again.
      if (batch < Math.min(PRUNED_AT_ONCE, most - deleted)) this.#spentMs += performance.now() - began;
    }
    return deleted;
  }
}
