import type { CancelTimer } from '../../base/clock.js';
import { HoldfastError, messageOf, quietly } from '../../base/errors.js';
import type { Blocker } from '../../base/vocabulary.js';
import type { FleetChange } from '../api/fleet.js';
import type { RecordChange } from '../api/records.js';
import type { Store, StoreChange, StoredState, StoreHost } from '../api/store.js';
import type { StateParts } from '../state/parts.js';

export interface WriteListener {
  committed(): void;
  /** Writes have begun to fail. What it returns is called once everything that waited is written. */
  failing(error: HoldfastError): () => void;
}

const RETRY_MS = 250;
const LINGER_MS = 25;

/** Only a `RecordStore` or a `FleetStore` is sent the changes that `Store` does not have. */
type Change = StoreChange | RecordChange | FleetChange;

export interface Written {
  /** Resolves on commit, however many tries that takes. It never rejects. */
  readonly committed: Promise<void>;
  /** Rejects if the first try fails, or if the store is already failing. */
  readonly firstTry: Promise<void>;
}

/** The changes that share one commit. */
class Commit implements Written {
  changes: Change[] = [];
  /** Changes that are dropped if the first try fails. */
  readonly refusable: Change[] = [];
  readonly committed: Promise<void>;
  readonly firstTry: Promise<void>;
  /** The count of writes issued when its last one was. */
  upTo = 0;
  succeed!: () => void;
  fail!: (error: unknown) => void;

  constructor() {
    this.committed = new Promise((resolve) => {
      this.succeed = resolve;
    });
    this.firstTry = quietly(
      new Promise((resolve, reject) => {
        this.fail = reject;
        void this.committed.then(resolve);
      }),
    );
  }

  refuse(error: unknown): void {
    this.fail(error);
    const refused = new Set(this.refusable.splice(0));
    if (refused.size > 0) this.changes = this.changes.filter((change) => !refused.has(change));
  }
}

/**
 * Writes changes to the store, in order and in groups.
 * While writes fail it tries again, and the supervisor is held, so that nothing finishes unrecorded.
 */
export class WriteQueue {
  issued = 0;
  #committed = 0;
  #phase: 'unopened' | 'open' | 'closed' = 'unopened';
  /** Oldest first. */
  readonly #commits: Commit[] = [];
  #collecting: Commit | undefined;
  #isScheduled = false;
  /** Up to this count of writes, none may linger. */
  #dueUpTo = 0;
  #cancelLinger: CancelTimer | undefined;
  /** A write is in flight, or waits to be tried again. */
  #isWriting = false;
  #opened: Promise<boolean> | undefined;
  #onFailure: (() => void) | undefined;
  #cancelRetry: CancelTimer | undefined;
  #outage: { end(): void; error: HoldfastError } | undefined;

  constructor(
    private readonly parts: StateParts,
    private readonly listener: WriteListener,
    readonly store: Store,
  ) {}

  get isOpen(): boolean {
    return this.#phase === 'open';
  }

  get isClosed(): boolean {
    return this.#phase === 'closed';
  }

  /** Changes not yet committed, oldest first. */
  pending(): Change[] {
    return this.#commits.flatMap((commit) => commit.changes);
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
  write(change: Change, kind?: 'refusable'): Written {
    const written = this.#collect(change, kind);
    this.#hurry();
    return written;
  }

  /** For changes that come in streams: it goes with the next commit, or after a moment by itself. */
  writeLater(change: Change): Written {
    if (!this.isClosed) {
      this.#cancelLinger ??= this.parts.pacer.linger(LINGER_MS, () => this.#hurry());
    }
    return this.#collect(change, undefined);
  }

  /** Whether the store has yet to see these changes. */
  isCollecting(written: Written): boolean {
    return written === this.#collecting;
  }

  #hurry(): void {
    this.#cancelLinger?.();
    this.#cancelLinger = undefined;
    this.#dueUpTo = this.issued;
    this.#flushSoon();
  }

  #collect(change: Change, kind: 'refusable' | undefined): Written {
    if (this.isClosed || (kind && this.#outage)) {
      const refusal = new Commit();
      refusal.fail(this.#outage?.error ?? new HoldfastError('STORE_FAILED', 'The store is closed.'));
      // A hold taken after the close must never count as stored.
      if (this.isClosed) this.issued++;
      return refusal;
    }
    const commit = this.#collecting ?? new Commit();
    if (!this.#collecting) this.#commits.push(commit);
    this.#collecting = commit;
    commit.upTo = ++this.issued;
    commit.changes.push(change);
    if (kind) commit.refusable.push(change);
    if (this.#outage) commit.fail(this.#outage.error);
    return commit;
  }

  /** Does not wait for others to share the commit. An embedded store has committed when this returns. */
  flushNow(): void {
    if (this.isOpen && !this.#isWriting) void this.#flush();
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
      this.parts.events.report(error, 'store');
    }
    return isWritten;
  }

  /** Takes no more changes, and fails those that are left. */
  giveUp(): void {
    const error = new HoldfastError('STORE_FAILED', 'The store closed before this was written.');
    this.#phase = 'closed';
    this.#collecting = undefined;
    this.#cancelRetry?.();
    this.#cancelLinger?.();
    this.#onFailure?.();
    for (const commit of this.#commits.splice(0)) commit.fail(error);
  }

  async #drain(): Promise<boolean> {
    for (let last = this.#commits.at(-1); last && this.isOpen; last = this.#commits.at(-1)) {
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
    if (this.#isScheduled || this.#isWriting || !this.isOpen || this.#commits.length === 0) return;
    if (this.#committed >= this.#dueUpTo) return;
    this.#isScheduled = true;
    this.parts.pacer.next(() => {
      this.#isScheduled = false;
      this.flushNow();
    });
  }

  async #flush(): Promise<void> {
    const [commit] = this.#commits;
    if (!commit) return;
    this.#isWriting = true;
    if (this.#outage) this.#dropStepsOfCancelled();
    if (this.#collecting === commit) this.#collecting = undefined;
    try {
      if (commit.changes.length > 0) await this.store.write(commit.changes as StoreChange[]);
    } catch (error) {
      this.#failed(commit, error);
      return;
    }
    this.#commits.shift();
    this.#committed = commit.upTo;
    this.#isWriting = false;
    // First, so that the outcomes in it are delivered before a body that waited for it begins.
    commit.succeed();
    this.parts.batch.run(() => {
      this.listener.committed();
      this.#endOutage();
    });
    this.#flushSoon();
  }

  /** A step may be what does not fit, and cancelling its run must then be a way out. */
  #dropStepsOfCancelled(): void {
    const cancelled = new Set<string>();
    for (const change of this.pending()) {
      if (change.type === 'run.settle' && change.status === 'cancelled') cancelled.add(change.id);
    }
    if (cancelled.size === 0) return;
    for (const commit of this.#commits) {
      commit.changes = commit.changes.filter(
        (change) =>
          (change.type !== 'run.step' && change.type !== 'run.progress') || !cancelled.has(change.id),
      );
    }
  }

  /** The outage lasts until everything that waited is written, so work does not stir between two failures. */
  #endOutage(): void {
    if (!this.#outage || this.#commits.length > 0) return;
    const { end } = this.#outage;
    this.#outage = undefined;
    end();
  }

  #failed(commit: Commit, cause: unknown): void {
    const { events, time } = this.parts;
    const message = `The store could not write: ${messageOf(cause)}`;
    const error =
      cause instanceof HoldfastError ? cause : new HoldfastError('STORE_FAILED', message, { cause });
    commit.refuse(error);
    if (this.isClosed) return;
    if (commit.changes.length === 0) {
      void this.#flush();
      return;
    }
    // Those behind it have no try until this one is through, and their callers should not wait for that.
    for (const waiting of this.#commits) waiting.refuse(error);
    this.#onFailure?.();
    this.#cancelRetry = time.after(RETRY_MS, () => void this.#flush());
    if (this.#outage) return;
    // It stands before listeners hear of its hold, or a write of theirs could be both refused and kept.
    this.#outage = { error, end() {} };
    this.#outage.end = this.listener.failing(error);
    events.report(error, 'store');
  }
}
