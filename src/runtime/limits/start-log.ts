import { nanoid } from 'nanoid';
import type { CancelTimer } from '../../base/clock.js';
import type { StateParts } from '../state/parts.js';
import type { Values } from '../storage/values.js';

/** Starts that were counted together: a tag for each, and how long they matter. */
export interface Starts {
  at: number;
  keepMs: number;
  readonly tags: string[];
}

/** Where rates' recent starts outlive the process. */
export interface StartLog {
  /** Those that earlier processes made. */
  load(): Starts[];
  /** `stored` resolves on commit. `madeAt` says when the work did begin, which is later. */
  add(tags: readonly string[], keepMs: number): { stored: Promise<void>; madeAt(at: number): void };
  stop(): void;
}

export const RATE_STARTS = 'rate.starts:';

/** Keeps the starts of one tick in one named value, so that a start costs the same however wide its window is. */
export class ValueStartLog implements StartLog {
  readonly #timers = new Map<string, CancelTimer>();
  #open: { starts: Starts; entry: ReturnType<StartLog['add']> } | undefined;
  #isStopped = false;

  constructor(
    private readonly parts: Pick<StateParts, 'time' | 'calendar' | 'events'> & { values: Values },
  ) {}

  load(): Starts[] {
    const stored = this.parts.values.withPrefix(RATE_STARTS) as [string, Starts][];
    for (const [key, starts] of stored) this.#expire(key, starts);
    return stored.map(([, starts]) => starts).sort((a, b) => a.at - b.at);
  }

  add(tags: readonly string[], keepMs: number): ReturnType<StartLog['add']> {
    this.#open ??= this.#begin();
    const { starts, entry } = this.#open;
    starts.tags.push(...tags);
    starts.keepMs = Math.max(starts.keepMs, keepMs);
    return entry;
  }

  stop(): void {
    this.#isStopped = true;
    for (const cancel of this.#timers.values()) cancel();
  }

  #begin() {
    const key = RATE_STARTS + nanoid();
    const starts: Starts = { at: this.parts.time.now(), keepMs: 0, tags: [] };
    let writing: Promise<void> | undefined;
    const write = () => {
      writing ??= Promise.resolve().then(() => {
        writing = undefined;
        if (this.#open?.starts === starts) this.#open = undefined;
        return this.#commit(key, starts);
      });
      return writing;
    };
    const madeAt = (at: number) => {
      if (at <= starts.at) return;
      starts.at = at;
      void write();
    };
    return { starts, entry: { stored: write(), madeAt } };
  }

  /** Starts that are too many for one value are split. Never rejects, since work waits for it. */
  async #commit(key: string, starts: Starts): Promise<void> {
    try {
      const committed = this.parts.values.commit(key, starts);
      this.#expire(key, starts);
      await committed;
    } catch (error) {
      if (starts.tags.length < 2) return this.parts.events.report(error, 'store');
      const middle = starts.tags.length >> 1;
      const halves = [starts.tags.slice(0, middle), starts.tags.slice(middle)];
      await Promise.all(halves.map((tags, half) => this.#commit(`${key}.${half}`, { ...starts, tags })));
    }
  }

  #expire(key: string, { at, keepMs }: Starts): void {
    if (this.#isStopped) return;
    const forget = () => {
      this.#timers.delete(key);
      this.parts.values.delete(key);
    };
    this.#timers.get(key)?.();
    this.#timers.set(key, this.parts.calendar.at(at + keepMs, forget));
  }
}
