import { quietly } from '../base/errors.js';
import type { Journal } from './journal.js';

/** Small named values that a store keeps: worker enablement, cursors and failed jobs. */
export class Values {
  readonly #byKey = new Map<string, unknown>();

  constructor(private readonly journal: Journal | undefined) {}

  get(key: string): unknown {
    return this.#byKey.get(key);
  }

  /** Resolves on commit, or at once before `start()`. Throws if the value cannot be stored. */
  put(key: string, value: unknown): Promise<void> {
    const { journal } = this;
    const encoded = journal?.store.encode ? journal.store.encode(value, key) : value;
    this.#byKey.set(key, value);
    const written = journal?.write({ type: 'value.put', key, value: encoded });
    return written && (journal?.isOpen || journal?.isClosed) ? quietly(written.firstTry) : Promise.resolve();
  }

  /** What was put before `start()` is newer than what was stored. */
  load(stored: ReadonlyMap<string, unknown>): void {
    for (const [key, value] of stored) if (!this.#byKey.has(key)) this.#byKey.set(key, value);
  }
}

export function disabledKey(worker: string): string {
  return `worker.disabled:${worker}`;
}
