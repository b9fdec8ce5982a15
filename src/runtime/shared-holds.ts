import { HoldfastError } from '../base/errors.js';
import { type Blocker, MODE_STRENGTH } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import type { StandingHold } from './standing-hold.js';
import type { StoredHold, StoreHost } from './store.js';

/** Follows the holds that a store brings from other processes. */
export class SharedHolds {
  /** Entry points that keep runs elsewhere. Each answers whether the run was its own and is now cancelled. */
  readonly cancellers = new Set<(runId: string, reason: string | undefined) => Promise<boolean>>();
  #listed: readonly StoredHold[] | undefined;

  constructor(private readonly kernel: Kernel) {}

  isListed(hold: StandingHold): boolean {
    return this.#listed?.some(({ key }) => key === hold.key) === true;
  }

  /** The list was applied around this process's own pending writes, so it is applied again as they land. */
  committed(): void {
    if (this.#listed) this.apply(this.#listed);
  }

  toHost(): StoreHost {
    const { time, events, turn, votes, coverage, confirmations, registry, lifecycle, turns } = this.kernel;
    return {
      now: () => time.now(),
      report: (error) => events.report(error, 'store'),
      setHolds: (holds) => turn.run(() => this.apply(holds)),
      blockersOf: (key) => this.#blockersOf(key),
      recheck: () => {
        votes.ask();
        turn.run(() => {
          for (const hold of coverage.all) confirmations.judgeSoon(hold);
        });
      },
      loseTurns: (reason) => {
        for (const hold of coverage.exclusives) this.#lose(hold, reason);
      },
      leftRunning: () => [...lifecycle.leftRunning, ...registry.tokenBlockers(), ...turns.runningBlockers()],
      cancel: async (runId, reason) => {
        const run = registry.runs.get(runId);
        run?.cancel(reason);
        const answers = await Promise.all([...this.cancellers].map((cancel) => cancel(runId, reason)));
        return run !== undefined || answers.includes(true);
      },
      holdWhile: (owner, reason, isNeeded) => {
        const remove = votes.add(isNeeded, { owner, reason });
        votes.ask();
        return remove;
      },
    };
  }

  #blockersOf(key: string): Blocker[] | undefined {
    const hold = this.kernel.holds.find(key);
    const listed = this.#listed?.find((terms) => terms.key === key);
    if (!hold || !listed || MODE_STRENGTH[hold.mode] < MODE_STRENGTH[listed.mode]) return undefined;
    return this.kernel.confirmations.localBlockersOf(hold);
  }

  apply(listed: readonly StoredHold[]): void {
    const { holds, coverage, journal, confirmations } = this.kernel;
    const pending = new Map<string, 'hold.put' | 'hold.delete'>();
    for (const change of journal?.pending() ?? []) {
      if (change.type === 'hold.put' && !pending.has(change.hold.key))
        pending.set(change.hold.key, change.type);
      if (change.type === 'hold.delete') pending.set(change.key, change.type);
    }
    this.#listed = listed;
    for (const terms of listed) {
      const known = holds.find(terms.key);
      // A hold that was resumed before it was heard of is in force until the store has forgotten it, like any other.
      const isInForce = () => [...coverage.all].some(({ key }) => key === terms.key);
      if (pending.get(terms.key) === 'hold.delete' && isInForce()) continue;
      const wasRetaken =
        known && !pending.has(terms.key) && MODE_STRENGTH[terms.mode] < MODE_STRENGTH[known.mode];
      if (wasRetaken) holds.forget(known);
      const hold = holds.adopt(terms);
      if (!pending.has(terms.key)) hold.expiresAt = terms.expiresAt;
    }
    const places = new Map(listed.map(({ key }, place) => [key, place]));
    for (const hold of [...coverage.all]) {
      if (hold.kind === 'vote' || hold.phase !== 'standing' || places.has(hold.key) || pending.has(hold.key))
        continue;
      // This process's own work stays held until its body has ended.
      if (hold.lost) this.#lose(hold, 'its lease ran out');
      else holds.forget(hold);
    }
    const placeOf = (hold: StandingHold) => (hold.isSealing ? -1 : (places.get(hold.key) ?? listed.length));
    coverage.exclusives.sort((a, b) => placeOf(a) - placeOf(b));
    for (const hold of coverage.exclusives) confirmations.judgeSoon(hold);
  }

  #lose(hold: StandingHold, reason: string): void {
    const error = new HoldfastError('HOLD_LOST', `The whilePaused hold was lost: ${reason}.`);
    if (!hold.lost) return;
    for (const waiter of [...hold.waiters]) waiter.fail(error);
    hold.lost.abort(error);
  }
}
