import { nanoid } from 'nanoid';
import { quietly } from '../../base/errors.js';
import { checkLimit } from '../../base/limits.js';
import { type HoldMode, MODE_STRENGTH, type Outcome, type Scope } from '../../base/vocabulary.js';
import type { Fleet } from '../api/fleet.js';
import type { StoredHold } from '../api/store.js';
import type { ConfirmationParts, Confirmations } from './confirmations.js';
import type { Covered } from './covered.js';
import { ownedKeyOf, StandingHold, scopeKeyOf } from './standing-hold.js';

export interface HoldParts extends ConfirmationParts {
  readonly confirmations: Confirmations;
  readonly covered: Covered;
  readonly fleet: Fleet | undefined;
}

interface HoldListener {
  /** A hold has come into force, or grown stronger. */
  enforced(hold: StandingHold): void;
  lifted(hold: StandingHold): void;
}

interface HoldTerms {
  readonly owner: string;
  readonly reason?: string | undefined;
  readonly mode?: HoldMode | undefined;
  readonly scope?: Scope | undefined;
  readonly expiresInMs?: number | undefined;
}

/** A hold lapses when its scope is a run, and that run has settled. */
type Ending = 'released' | 'lapsed';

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

  constructor(
    private readonly parts: HoldParts,
    private readonly listener: HoldListener,
  ) {}

  find(key: string): StandingHold | undefined {
    return this.#byKey.get(key);
  }

  /** Takes an owner's hold, or strengthens the one that it has. */
  takeOwned(terms: HoldTerms): StandingHold {
    const key = ownedKeyOf(terms.owner, terms.scope);
    if (!this.#byKey.has(key)) this.#checkRoom();
    return this.#takeAndStore(() => this.adopt({ ...this.#fill(terms), key, kind: 'owned' }));
  }

  /** Takes a hold that no `resume` can name. */
  takePrivate(kind: 'exclusive' | 'vote', terms: HoldTerms, caller?: StandingHold['except']): StandingHold {
    if (kind === 'exclusive') this.#checkRoom();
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
      this.parts.confirmations.invalidate(standing, 'strengthened');
      this.#enforce(standing);
    }
    return standing;
  }

  resume(owner: string, scope: Scope | undefined): Promise<void> {
    const key = ownedKeyOf(owner, scope);
    const hold = this.#byKey.get(key);
    if (hold) return this.release(hold);
    // The store may have a hold that this process has not heard of yet, or one whose end is not committed.
    const { writes, holdIndex } = this.parts;
    if (!writes || writes.isClosed) return DONE;
    const isEnding = [...holdIndex.withReach(scopeKeyOf(scope))].some((other) => other.key === key);
    if (writes.isOpen && !writes.store.cluster && !isEnding) return DONE;
    const written = writes.write({ type: 'hold.delete', key });
    return writes.isOpen ? quietly(written.firstTry) : DONE;
  }

  release(hold: StandingHold, as: Ending = 'released'): Promise<void> {
    if (!hold.is.standing) return hold.ended ?? DONE;
    const { writes } = this.parts;
    const written = this.#isStored(hold) ? writes?.write({ type: 'hold.delete', key: hold.key }) : undefined;
    if (!written || !writes?.isOpen) {
      this.forget(hold, as);
      hold.ended = writes?.isClosed && hold.kind === 'owned' ? written?.firstTry : undefined;
    } else {
      this.#end(hold, as, true);
      const lifted = written.committed.then(() => {
        hold.ended = undefined;
        this.#lift(hold);
      });
      hold.ended = written.firstTry.then(() => lifted);
    }
    return quietly(hold.ended ?? DONE);
  }

  /** Ends a hold in this process alone. */
  forget(hold: StandingHold, as: Ending = 'released'): void {
    if (hold.is.standing) this.#end(hold, as, false);
    this.#lift(hold);
  }

  /** A hold on a run has nothing left to cover once that run has settled. An interrupted one, or a job, may come back. */
  runSettled(id: string, run?: { outcome: Outcome | undefined; isRetriedElsewhere: boolean }): void {
    if (run?.outcome?.status === 'interrupted' || run?.isRetriedElsewhere) return;
    const { holdIndex, confirmations, batch, fleet } = this.parts;
    for (const hold of [...holdIndex.withReach(`run:${id}`)].filter(({ kind }) => kind === 'owned')) {
      const lapse = () => void this.release(hold, 'lapsed');
      // A record's end does not say that the run has unwound on every node that has had it (G3).
      if (fleet) confirmations.watch(hold, { confirm: () => batch.later(lapse), fail() {} });
      else lapse();
    }
  }

  stopTimers(): void {
    for (const hold of this.parts.holdIndex.all) hold.cancelExpiry?.();
  }

  get #nodeName(): string | undefined {
    return this.parts.writes?.store.cluster?.nodeName;
  }

  #fill({ owner, reason, mode = 'park', scope, expiresInMs = Infinity }: HoldTerms) {
    const since = this.parts.time.now();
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
    return kind === 'owned' || (kind === 'exclusive' && this.parts.writes?.store.cluster !== undefined);
  }

  /** The write is issued before listeners run and before the hold is judged, so its confirmation waits for it. */
  #takeAndStore(take: () => StandingHold): StandingHold {
    const { writes, confirmations, batch } = this.parts;
    return batch.whole(() => {
      const hold = take();
      // A subscriber may have released it already.
      if (writes && this.#isStored(hold) && hold.is.standing) {
        writes.write({ type: 'hold.put', hold: hold.toStored() });
        confirmations.invalidate(hold);
      }
      return hold;
    });
  }

  /** Only a caller can be refused. A vote, a stored hold and another node's must stand however many there are. */
  #checkRoom(): void {
    checkLimit('holds', this.parts.holdIndex.all.size + 1);
  }

  #add(hold: StandingHold): StandingHold {
    const { holdIndex, events } = this.parts;
    this.#byKey.set(hold.key, hold);
    holdIndex.add(hold);
    this.#armExpiry(hold);
    events.emit('hold.taken', { hold: hold.toInfo() });
    this.#enforce(hold);
    return hold;
  }

  #enforce(hold: StandingHold): void {
    const { batch, supervisor, registry, holdIndex, confirmations } = this.parts;
    batch.run(() => {
      if (!holdIndex.all.has(hold)) return;
      const candidates = [...this.parts.covered.candidatesOf(hold)];
      const covered = candidates.filter((each) => each.state.is.open && holdIndex.covers(hold, each));
      confirmations.recount(hold, covered);
      supervisor.send('pause');
      for (const activity of covered) activity.send('pause');
      for (const worker of registry.workers.values()) {
        if (!worker.state.is.open && holdIndex.covers(hold, worker)) worker.send('pause');
      }
      this.parts.covered.syncDeadlines(candidates);
      this.listener.enforced(hold);
    });
  }

  #armExpiry(hold: StandingHold): void {
    const { time, writes, supervisor } = this.parts;
    hold.cancelExpiry?.();
    // A cluster ends its holds by its own clock.
    if (hold.expiresAt === undefined || writes?.store.cluster || supervisor.state.isFinal) return;
    hold.cancelExpiry = time.after(hold.expiresAt - time.now(), () => void this.release(hold), 'background');
  }

  #end(hold: StandingHold, as: Ending, isLiftedLater: boolean): void {
    hold.send(as, { barsUntilLifted: isLiftedLater && this.#nodeName === undefined });
    hold.cancelExpiry?.();
    this.#byKey.delete(hold.key);
    this.parts.confirmations.ended(hold, isLiftedLater);
  }

  #lift(hold: StandingHold): void {
    const { holdIndex, batch, supervisor, registry, confirmations, events } = this.parts;
    const was = hold.is;
    hold.send('lifted');
    if (!holdIndex.delete(hold)) return;
    batch.run(() => {
      supervisor.send('resume');
      this.listener.lifted(hold);
      if (hold.except) for (const next of holdIndex.exclusives) this.#enforce(next);
      if (was.sealed) for (const activity of [...registry.remembering]) activity.replay();
      confirmations.lifted();
      events.emit('hold.released', { hold: hold.toInfo() });
    });
  }
}
