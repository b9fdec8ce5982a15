import { nanoid } from 'nanoid';
import { quietly } from '../base/errors.js';
import { checkLimit } from '../base/limits.js';
import { type HoldMode, MODE_STRENGTH, type Outcome, type Scope } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import { ownedKeyOf, StandingHold, scopeKeyOf } from './standing-hold.js';
import type { StoredHold } from './store.js';

export interface HoldTerms {
  readonly owner: string;
  readonly reason?: string | undefined;
  readonly mode?: HoldMode | undefined;
  readonly scope?: Scope | undefined;
  readonly expiresInMs?: number | undefined;
}

const DONE = Promise.resolve();

/**
 * Takes and ends holds.
 *
 * 1. A hold is in `coverage` before the call that takes it returns, whatever else is going on (G1).
 * 2. Only its owner or its expiry ends it (G4).
 * 3. A stored hold bars work until the store has forgotten it, so nothing runs while the store says paused.
 */
export class Holds {
  readonly #byKey = new Map<string, StandingHold>();

  constructor(private readonly kernel: Kernel) {}

  find(key: string): StandingHold | undefined {
    return this.#byKey.get(key);
  }

  /** Takes an owner's hold, or strengthens the one that it has. */
  takeOwned(terms: HoldTerms): StandingHold {
    const key = ownedKeyOf(terms.owner, terms.scope);
    return this.#takeAndStore(() => this.adopt({ ...this.#fill(terms), key, kind: 'owned' }));
  }

  /** Takes a hold that no `resume` can name. */
  takePrivate(kind: 'exclusive' | 'vote', terms: HoldTerms, caller?: StandingHold['except']): StandingHold {
    const hold = new StandingHold({ ...this.#fill(terms), key: `${kind}:${nanoid()}`, kind }, this.#nodeName);
    hold.except = caller;
    if (kind === 'exclusive') hold.lost = new AbortController();
    return this.#takeAndStore(() => this.#add(hold));
  }

  /** Puts a hold in force without storing it. Where one with its key stands, the stronger terms of the two do. */
  adopt(terms: StoredHold): StandingHold {
    const standing = this.#byKey.get(terms.key);
    if (!standing) return this.#add(new StandingHold(terms, this.#nodeName));
    standing.reason = terms.reason ?? standing.reason;
    const expiresAt = Math.max(standing.expiresAt ?? Infinity, terms.expiresAt ?? Infinity);
    standing.expiresAt = expiresAt === Infinity ? undefined : expiresAt;
    this.#armExpiry(standing);
    if (MODE_STRENGTH[terms.mode] > MODE_STRENGTH[standing.mode]) {
      standing.mode = terms.mode;
      this.kernel.confirmations.doubt(standing);
      this.#enforce(standing);
    }
    return standing;
  }

  resume(owner: string, scope: Scope | undefined): Promise<void> {
    const key = ownedKeyOf(owner, scope);
    const hold = this.#byKey.get(key);
    if (hold) return this.release(hold);
    // The store may have a hold that this process has not heard of yet, or one whose end is not committed.
    const { journal, coverage } = this.kernel;
    if (!journal || journal.isClosed) return DONE;
    const isEnding = [...coverage.withReach(scopeKeyOf(scope))].some((other) => other.key === key);
    if (journal.isOpen && !journal.store.cluster && !isEnding) return DONE;
    const written = journal.write({ type: 'hold.delete', key });
    return journal.isOpen ? quietly(written.firstTry) : DONE;
  }

  release(hold: StandingHold, as: 'released' | 'lapsed' = 'released'): Promise<void> {
    if (hold.phase !== 'standing') return hold.ended ?? DONE;
    const { journal } = this.kernel;
    const written = this.#isStored(hold) ? journal?.write({ type: 'hold.delete', key: hold.key }) : undefined;
    if (!written || !journal?.isOpen) {
      this.forget(hold, as);
      hold.ended = journal?.isClosed && hold.kind === 'owned' ? written?.firstTry : undefined;
    } else {
      this.#end(hold, as === 'lapsed' ? as : 'ending');
      const lifted = written.committed.then(() => {
        hold.ended = undefined;
        this.#lift(hold);
      });
      hold.ended = written.firstTry.then(() => lifted);
    }
    return quietly(hold.ended ?? DONE);
  }

  /** Ends a hold in this process alone. */
  forget(hold: StandingHold, as: 'released' | 'lapsed' = 'released'): void {
    if (hold.phase === 'standing') this.#end(hold, as);
    this.#lift(hold);
  }

  /** A hold on a run has nothing left to cover once that run has settled. An interrupted one, or a job, may come back. */
  runSettled(id: string, run?: { outcome: Outcome | undefined; isRetriedElsewhere: boolean }): void {
    if (run?.outcome?.status === 'interrupted' || run?.isRetriedElsewhere) return;
    for (const hold of [...this.kernel.coverage.withReach(`run:${id}`)]) {
      if (hold.kind === 'owned') void this.release(hold, 'lapsed');
    }
  }

  stopTimers(): void {
    for (const hold of this.kernel.coverage.all) hold.cancelExpiry?.();
  }

  get #nodeName(): string | undefined {
    return this.kernel.journal?.store.cluster?.nodeName;
  }

  #fill({ owner, reason, mode = 'park', scope, expiresInMs = Infinity }: HoldTerms) {
    const since = this.kernel.time.now();
    return {
      owner,
      reason,
      mode,
      scope,
      since,
      expiresAt: expiresInMs < Infinity ? since + expiresInMs : undefined,
    };
  }

  #isStored({ kind }: StandingHold): boolean {
    return kind === 'owned' || (kind === 'exclusive' && this.kernel.journal?.store.cluster !== undefined);
  }

  /** The write is issued before listeners run and before the hold is judged, so its confirmation waits for it. */
  #takeAndStore(take: () => StandingHold): StandingHold {
    const { journal, confirmations, turn } = this.kernel;
    return turn.whole(() => {
      const hold = take();
      // A subscriber may have released it already.
      if (journal && this.#isStored(hold) && hold.phase === 'standing') {
        journal.write({ type: 'hold.put', hold: hold.toStored() });
        confirmations.doubt(hold);
      }
      return hold;
    });
  }

  #add(hold: StandingHold): StandingHold {
    const { coverage, events } = this.kernel;
    checkLimit('holds', coverage.all.size + 1);
    this.#byKey.set(hold.key, hold);
    coverage.add(hold);
    this.#armExpiry(hold);
    events.emit('hold.taken', { hold: hold.toInfo() });
    this.#enforce(hold);
    return hold;
  }

  #enforce(hold: StandingHold): void {
    const { turn, supervisor, registry, coverage, confirmations, turns } = this.kernel;
    turn.run(() => {
      if (!coverage.all.has(hold)) return;
      const covered = [...registry.open].filter((activity) => coverage.covers(hold, activity));
      confirmations.recount(hold, covered);
      supervisor.send('pause');
      for (const activity of covered) activity.send('pause');
      for (const worker of registry.workers.values()) {
        if (!worker.state.is.open && coverage.covers(hold, worker)) worker.send('pause');
      }
      registry.syncDeadlines();
      turns.review();
    });
  }

  #armExpiry(hold: StandingHold): void {
    const { time, journal, supervisor } = this.kernel;
    hold.cancelExpiry?.();
    // A cluster ends its holds by its own clock.
    if (hold.expiresAt === undefined || journal?.store.cluster || supervisor.state.isFinal) return;
    hold.cancelExpiry = time.after(hold.expiresAt - time.now(), () => void this.release(hold), 'background');
  }

  #end(hold: StandingHold, phase: StandingHold['phase']): void {
    hold.phase = phase;
    // It bars work here until it is lifted, but other nodes may hear of its end first.
    if (phase !== 'ending' || this.#nodeName !== undefined) hold.isConfirmed = false;
    hold.cancelExpiry?.();
    this.#byKey.delete(hold.key);
    this.kernel.confirmations.ended(hold);
  }

  #lift(hold: StandingHold): void {
    const { coverage, turn, supervisor, gate, remembering, confirmations, turns, events } = this.kernel;
    if (hold.phase === 'ending') hold.phase = 'released';
    hold.isConfirmed = false;
    if (!coverage.delete(hold)) return;
    turn.run(() => {
      supervisor.send('resume');
      gate.released(hold);
      if (hold.except) for (const next of coverage.exclusives) this.#enforce(next);
      if (hold.isSealing) for (const activity of [...remembering]) activity.replay();
      confirmations.lifted();
      turns.review();
      events.emit('hold.released', { hold: hold.toInfo() });
    });
  }
}
