import { describeBlockers, HoldfastError } from '../../base/errors.js';
import { type Blocker, MODE_STRENGTH } from '../../base/vocabulary.js';
import type { StoredHold, StoreHost } from '../api/store.js';
import type { StandingHold } from '../holds/standing-hold.js';
import type { ExclusiveParts } from '../while-paused/exclusive-queue.js';

/** What a cluster's store needs besides. A hold that lapsed ended with its run, so it counts as confirmed. */
export interface ClusterHost extends StoreHost {
  setHolds(holds: readonly StoredHold[], lapsedKeys?: readonly string[]): void;
  /** Whether the hold that this process is deleting has lapsed. */
  hasLapsed(key: string): boolean;
}

/** Follows the holds that a store brings from other processes. */
export class SharedHolds {
  /** Entry points that keep runs elsewhere. Each answers whether the run was its own and is now cancelled. */
  readonly cancellers = new Set<(runId: string, reason: string | undefined) => Promise<boolean>>();
  #listed: ReadonlyMap<string, StoredHold> | undefined;
  #lapsedKeys: readonly string[] = [];

  constructor(
    private readonly parts: ExclusiveParts,
    private readonly cancelHere: (runId: string, reason: string | undefined) => boolean,
  ) {}

  isListed(hold: StandingHold): boolean {
    return this.#listed?.has(hold.key) === true;
  }

  /** The list was applied around this process's own pending writes, so it is applied again as they land. */
  committed(): void {
    if (this.#listed) this.apply([...this.#listed.values()]);
  }

  /** A node that is only silent stays held. One that reports work during a body had been evicted while it ran (G9). */
  loseIfDisturbed(hold: StandingHold, remote: readonly Blocker[]): void {
    const work = remote.filter(({ kind }) => kind === 'run' || kind === 'worker' || kind === 'token');
    if (work.length > 0 && this.parts.exclusiveQueue.running.has(hold))
      this.#lose(hold, `another node came back with ${describeBlockers(work)} under way`);
  }

  /** A list that came while the store was opening is the later one, and may have been acknowledged (G3). */
  opened(holds: readonly StoredHold[]): void {
    this.apply(this.#listed ? [...this.#listed.values()] : holds);
  }

  /** For one try at opening the store. */
  toHost(): ClusterHost {
    this.#listed = undefined;
    const { time, events, batch, pauseDelegates, holdIndex, confirmations, tokens, exclusiveQueue } =
      this.parts;
    return {
      now: () => time.now(),
      report: (error) => events.report(error, 'store'),
      setHolds: (holds, lapsedKeys = []) =>
        batch.run(() => {
          this.#lapsedKeys = lapsedKeys;
          this.apply(holds);
        }),
      hasLapsed: (key) => [...holdIndex.all].some((hold) => hold.key === key && hold.is.lapsed),
      blockersOf: (key) => this.#blockersOf(key),
      recheck: () => {
        pauseDelegates.ask();
        batch.run(() => {
          for (const hold of holdIndex.all) confirmations.scheduleCheck(hold);
        });
      },
      // A call that is still waiting goes on waiting, and fails only if the store turns out to have dropped it.
      loseTurns: (reason) => {
        for (const hold of holdIndex.exclusives) {
          if (hold.is.confirmed || exclusiveQueue.running.has(hold)) this.#lose(hold, reason);
        }
      },
      leftRunning: () => [
        ...this.parts.registry.leftRunning,
        ...tokens.blockers(),
        ...exclusiveQueue.runningBlockers(),
      ],
      cancel: (runId, reason) => this.cancel(runId, reason),
      holdWhile: (owner, reason, isNeeded) => this.#holdWhile(owner, reason, isNeeded),
    };
  }

  apply(listed: readonly StoredHold[]): void {
    const { holds, holdIndex, confirmations } = this.parts;
    const pending = this.#pendingByKey();
    const inForce = new Set([...holdIndex.all].map(({ key }) => key));
    this.#listed = new Map(listed.map((terms) => [terms.key, terms]));
    const first = holds.find(listed.find(({ kind }) => kind === 'exclusive')?.key ?? '');
    const isCallerExposed = first?.except !== undefined && !first.is.sealed;
    for (const terms of listed) {
      // A call that is behind a handler's must not abort that handler, or it would lose its place each time (G10).
      const isBehind = terms.kind === 'exclusive' && !inForce.has(terms.key);
      if (isCallerExposed && isBehind && terms.mode === 'abort') continue;
      // A hold that was resumed before it was heard of is in force until the store has forgotten it, like any other.
      if (pending.get(terms.key) === 'hold.delete' && inForce.has(terms.key)) continue;
      const known = holds.find(terms.key);
      const wasRetaken = known && !pending.has(terms.key) && isWeaker(terms, known);
      if (wasRetaken) holds.forget(known);
      const hold = holds.adopt(terms);
      if (!pending.has(terms.key)) hold.expiresAt = terms.expiresAt;
    }
    const places = new Map(listed.map(({ key }, place) => [key, place]));
    for (const hold of [...holdIndex.all]) {
      if (hold.kind === 'vote' || !hold.is.standing || places.has(hold.key) || pending.has(hold.key))
        continue;
      // This process's own work stays held until its body has ended.
      if (hold.lost) this.#lose(hold, 'the cluster no longer has it');
      else holds.forget(hold, this.#lapsedKeys.includes(hold.key) ? 'lapsed' : 'released');
    }
    const placeOf = (hold: StandingHold) => (hold.is.sealed ? -1 : (places.get(hold.key) ?? listed.length));
    holdIndex.exclusives.sort((a, b) => placeOf(a) - placeOf(b));
    for (const hold of holdIndex.exclusives) confirmations.scheduleCheck(hold);
  }

  /** A pending delete outweighs a put, since the listed hold is then not the one that this process has. */
  #pendingByKey(): Map<string, 'hold.put' | 'hold.delete'> {
    const pending = new Map<string, 'hold.put' | 'hold.delete'>();
    for (const change of this.parts.writes?.pending() ?? []) {
      if (change.type === 'hold.put' && !pending.has(change.hold.key))
        pending.set(change.hold.key, change.type);
      if (change.type === 'hold.delete') pending.set(change.key, change.type);
    }
    return pending;
  }

  #blockersOf(key: string): Blocker[] | undefined {
    const hold = this.parts.holds.find(key);
    const listed = this.#listed?.get(key);
    return hold && listed && !isWeaker(hold, listed)
      ? this.parts.confirmations.localBlockersOf(hold)
      : undefined;
  }

  async cancel(runId: string, reason: string | undefined): Promise<boolean> {
    const isHere = this.cancelHere(runId, reason);
    const answers = await Promise.all([...this.cancellers].map((cancel) => cancel(runId, reason)));
    return isHere || answers.includes(true);
  }

  /** The hold is never confirmed: a process that is out of touch must not show its cluster as paused. */
  #holdWhile(owner: string, reason: string, isNeeded: () => boolean): () => void {
    const { pauseDelegates, confirmations, time } = this.parts;
    const blockersOf = (hold: StandingHold): Blocker[] =>
      hold.kind === 'vote' && hold.owner === owner
        ? [{ kind: 'store', id: owner, name: reason, busyMs: Math.max(0, time.now() - hold.since) }]
        : [];
    confirmations.sources.add(blockersOf);
    const remove = pauseDelegates.add(isNeeded, { owner, reason });
    pauseDelegates.ask();
    return () => {
      remove();
      confirmations.sources.delete(blockersOf);
    };
  }

  #lose({ lost, waiters }: StandingHold, reason: string): void {
    if (!lost || lost.signal.aborted) return;
    const { batch } = this.parts;
    const error = new HoldfastError('HOLD_LOST', `The whilePaused hold was lost: ${reason}.`);
    batch.whole(() => {
      for (const waiter of [...waiters]) waiter.fail(error);
      batch.later(() => lost.abort(error));
    });
  }
}

function isWeaker(hold: Pick<StoredHold, 'mode'>, than: Pick<StoredHold, 'mode'>): boolean {
  return MODE_STRENGTH[hold.mode] < MODE_STRENGTH[than.mode];
}
