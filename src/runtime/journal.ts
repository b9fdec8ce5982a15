import type { CancelTimer } from '../base/clock.js';
import { HoldfastError, messageOf, quietly } from '../base/errors.js';
import type { Blocker } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import type { StandingHold } from './standing-hold.js';
import type { Store, StoreChange, StoredState, StoreHost } from './store.js';

const RETRY_MS = 250;

export interface Written {
  /** Resolves on commit, however many tries that takes. It never rejects. */
  readonly committed: Promise<void>;
  /** Rejects if the first try fails. */
  readonly firstTry: Promise<void>;
}

/** The changes that share one commit. */
class Batch implements Written {
  changes: StoreChange[] = [];
  /** Changes that are dropped if the first try fails. */
  readonly refusable = new Set<StoreChange>();
  readonly committed: Promise<void>;
  readonly firstTry: Promise<void>;
  /** The count of writes issued when its last one was. */
  upTo = 0;
  commit!: () => void;
  fail!: (error: unknown) => void;

  constructor() {
    this.committed = new Promise((resolve) => {
      this.commit = resolve;
    });
    this.firstTry = quietly(
      new Promise((resolve, reject) => {
        this.fail = reject;
        void this.committed.then(resolve);
      }),
    );
  }
}

/**
 * Writes changes to the store, in order and in groups.
 * While writes fail it holds the supervisor and tries again, so that nothing finishes unrecorded.
 */
export class Journal {
  issued = 0;
  #committed = 0;
  #phase: 'unopened' | 'open' | 'closed' = 'unopened';
  /** Oldest first. */
  readonly #batches: Batch[] = [];
  #collecting: Batch | undefined;
  #isFlushing = false;
  #opened: Promise<boolean> | undefined;
  #onFailure: (() => void) | undefined;
  #cancelRetry: CancelTimer | undefined;
  #outage: { hold: StandingHold; error: HoldfastError } | undefined;

  constructor(
    private readonly kernel: Kernel,
    readonly store: Store,
  ) {}

  get isOpen(): boolean {
    return this.#phase === 'open';
  }

  get isClosed(): boolean {
    return this.#phase === 'closed';
  }

  /** Changes not yet committed, oldest first. */
  pending(): StoreChange[] {
    return this.#batches.flatMap((batch) => batch.changes);
  }

  hasCommitted(writes = this.issued): boolean {
    return this.#committed >= writes;
  }

  toBlocker(busyMs: number): Blocker {
    const name =
      this.#outage?.error.message ?? (this.isOpen ? 'a write to the store' : 'a store that is not open');
    return { kind: 'store', id: 'store', name, busyMs: Math.max(0, busyMs) };
  }

  /** A `refusable` change is given up after one failed try, and its caller must be told through `firstTry`. */
  write(change: StoreChange, kind?: 'refusable'): Written {
    if (this.isClosed || (kind && this.#outage)) {
      const refusal = new Batch();
      refusal.fail(this.#outage?.error ?? new HoldfastError('STORE_FAILED', 'The store is closed.'));
      // A hold taken after the close must never count as stored.
      if (this.isClosed) this.issued++;
      return refusal;
    }
    const batch = this.#collecting ?? new Batch();
    if (!this.#collecting) this.#batches.push(batch);
    this.#collecting = batch;
    batch.upTo = ++this.issued;
    batch.changes.push(change);
    if (kind) batch.refusable.add(change);
    this.#flushSoon();
    return batch;
  }

  /** Changes made before this are written after it. */
  async open(host: StoreHost): Promise<StoredState> {
    const opening = (async () => this.store.open(host))();
    this.#opened = opening.then(
      () => true,
      () => false,
    );
    const state = await opening;
    if (this.#phase === 'unopened') this.#phase = 'open';
    this.#flushSoon();
    return state;
  }

  /** Writes what is left and closes the store. Resolves to whether it was all written, and never rejects. */
  async close(): Promise<boolean> {
    const wasOpened = await this.#opened;
    const isWritten = await this.#drain();
    this.giveUp();
    try {
      if (wasOpened) await this.store.close();
    } catch (error) {
      this.kernel.events.report(error, 'store');
    }
    return isWritten;
  }

  /** Takes no more changes, and fails those that are left. */
  giveUp(): void {
    const error = new HoldfastError('STORE_FAILED', 'The store closed before this was written.');
    this.#phase = 'closed';
    this.#collecting = undefined;
    this.#cancelRetry?.();
    this.#onFailure?.();
    for (const batch of this.#batches.splice(0)) batch.fail(error);
  }

  async #drain(): Promise<boolean> {
    for (let last = this.#batches.at(-1); last && this.isOpen; last = this.#batches.at(-1)) {
      const { committed } = last;
      const isWritten = await new Promise<boolean>((resolve) => {
        this.#onFailure = () => resolve(false);
        void committed.then(() => resolve(true));
      });
      if (!isWritten) return false;
    }
    return true;
  }

  #flushSoon(): void {
    if (this.#isFlushing || !this.isOpen || this.#batches.length === 0) return;
    this.#isFlushing = true;
    this.kernel.pacer.next(() => void this.#flush());
  }

  async #flush(): Promise<void> {
    const [batch] = this.#batches;
    if (!batch) return;
    if (this.#collecting === batch) this.#collecting = undefined;
    try {
      if (batch.changes.length > 0) await this.store.write(batch.changes);
    } catch (error) {
      this.#failed(batch, error);
      return;
    }
    this.#batches.shift();
    this.#committed = batch.upTo;
    this.#isFlushing = false;
    this.kernel.turn.run(() => {
      this.kernel.sharedHolds.committed();
      if (this.#outage) this.kernel.holds.forget(this.#outage.hold);
      this.#outage = undefined;
      this.kernel.confirmations.committed();
    });
    batch.commit();
    this.#flushSoon();
  }

  #failed(batch: Batch, cause: unknown): void {
    const { holds, events, time } = this.kernel;
    const message = `The store could not write: ${messageOf(cause)}`;
    const error =
      cause instanceof HoldfastError ? cause : new HoldfastError('STORE_FAILED', message, { cause });
    batch.fail(error);
    batch.changes = batch.changes.filter((change) => !batch.refusable.has(change));
    if (this.isClosed) return;
    if (batch.changes.length === 0) {
      void this.#flush();
      return;
    }
    this.#onFailure?.();
    this.#cancelRetry = time.after(RETRY_MS, () => void this.#flush());
    if (this.#outage) return;
    this.#outage = { error, hold: holds.takePrivate('vote', { owner: 'store', reason: error.message }) };
    events.report(error, 'store');
  }
}
