import type { Entry, View } from '../view-types.js';

const KEPT_OF_EACH_KIND = 3000;

const kindOf = (entry: Entry) =>
  entry.kind === 'move' ? entry.actor.machine : entry.kind === 'refused' ? 'refusal' : 'hold';

/** The log as this page has heard it. Like the server, it bounds each kind by itself. */
export class History {
  instance = '';
  cursor = 0;
  /** Oldest first. */
  entries: readonly Entry[] = [];
  /** Entries that came too fast to be sent. */
  skipped = 0;
  /** For each machine, the time since which no change of state has been missed. */
  readonly #wholeSince = new Map<string, number>();
  #watchedSince = 0;

  wholeSince(machine: string): number {
    return this.#wholeSince.get(machine) ?? this.#watchedSince;
  }

  add({ instance, watchedSince, log }: View): void {
    if (instance !== this.instance) {
      Object.assign(this, { instance, entries: [], skipped: 0 });
      this.#wholeSince.clear();
    }
    this.#watchedSince = watchedSince;
    this.cursor = log.cursor;
    this.skipped += log.skipped;
    for (const [machine, at] of Object.entries(log.gaps)) this.#wholeSince.set(machine, at);
    if (log.entries.length === 0) return;

    const counts = new Map<string, number>();
    const isKept = (entry: Entry) => {
      const kind = kindOf(entry);
      const newer = counts.get(kind) ?? 0;
      counts.set(kind, newer + 1);
      if (newer === KEPT_OF_EACH_KIND) this.#wholeSince.set(kind, Math.max(entry.at, this.wholeSince(kind)));
      return newer < KEPT_OF_EACH_KIND;
    };
    this.entries = [...this.entries, ...log.entries].reverse().filter(isKept).reverse();
  }
}
