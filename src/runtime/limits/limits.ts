import type { Activity } from '../../actors/activity.js';
import { goesFirst, type Queued } from '../../actors/execution/queued.js';
import { type Start, TaggedStep } from '../../actors/execution/tagged-step.js';
import type { Limit, LimitStatus } from '../api/limits.js';
import type { LimitTable } from '../config/limit-table.js';
import type { StateParts } from '../state/parts.js';
import { type Entrant, placesOf, tagsOf } from './demand.js';
import { Limiter, type LimitKind, Line } from './limiter.js';
import type { StartLog } from './start-log.js';
import { Windows } from './windows.js';

/** How often one limit may have room for work while later work has filled another, before that room is kept for it. */
export const MOST_MISSES = 4;
const MOST_SHOWN = 100;

/** Work that a limiter has woken, until it begins. */
interface Woken {
  by: Limiter | undefined;
  misses: number;
  reserved: Limiter[] | undefined;
}

/**
 * Counts places and starts by tag (G17).
 *
 * 1. Work takes all that it needs at once, and has nothing while it waits, so there is no deadlock.
 * 2. What a limiter blocks is out of the gate's queues, and costs nothing. A limiter with room sends back the first
 *    of each line, and the next when that one has left the queue again.
 * 3. A limiter exists only while it is in use.
 */
export class Limits {
  protected readonly table: LimitTable;
  protected readonly limiters = {
    concurrency: new Map<string, Limiter>(),
    rate: new Map<string, Limiter>(),
    task: new Map<string, Limiter>(),
  };
  readonly #windows: Windows;
  protected readonly places = new Map<Entrant, Limiter[]>();
  readonly #woken = new Map<Queued, Woken>();
  readonly #reserving = new Set<Queued>();
  protected readonly changed = new Set<Limiter>();
  protected readonly backedUp = new Set<Limiter>();

  constructor(
    protected readonly parts: StateParts,
    private readonly log: StartLog | undefined,
    private readonly onChange: () => void,
  ) {
    this.table = parts.config.limits;
    this.#windows = new Windows(parts, (limiter) => this.change(limiter));
  }

  get isEmpty(): boolean {
    return this.table.size === 0;
  }

  /** Takes up the starts of earlier processes. They count under a rate that is set later, too. */
  start(): void {
    const now = this.parts.time.now();
    for (const { at, keepMs, tags } of this.log?.load() ?? []) {
      for (const tag of tags) {
        const perMs = this.table.get('rate', tag)?.perMs ?? keepMs;
        if (at + perMs <= now) continue;
        const limiter = this.limiter('rate', tag);
        limiter.used++;
        this.#windows.add(limiter, Math.min(at, now), perMs);
      }
    }
  }

  stop(): void {
    this.#windows.stop();
    this.log?.stop();
  }

  /** `executing` is all that has a slot or places now. It keeps them, and is counted anew. */
  set(pattern: string, limit: Limit | undefined, executing: Iterable<Entrant>): void {
    this.table.set(`setLimit(${JSON.stringify(pattern)})`, pattern, limit);
    for (const byTag of Object.values(this.limiters)) {
      for (const limiter of pattern.endsWith('*') ? byTag.values() : [byTag.get(pattern)]) {
        if (!limiter) continue;
        const rate = limiter.kind === 'rate' && this.table.get('rate', limiter.tag);
        limiter.allowed = this.allowed(limiter.kind, limiter.tag);
        if (rate) this.#windows.resize(limiter, rate.perMs);
        this.change(limiter);
      }
    }
    for (const entrant of executing) {
      this.giveBack(entrant);
      this.take(entrant);
    }
  }

  /** Whether its beginning would be a start, and not a resuming or a replay. */
  isStart(entrant: Entrant): boolean {
    if (entrant.state.is.open) return false;
    return entrant instanceof TaggedStep || entrant.isAttemptNew;
  }

  /** A limiter that has no room for it. */
  fullFor(entrant: Entrant): Limiter | undefined {
    if (this.isEmpty) return undefined;
    const full = this.#firstFull('concurrency', placesOf(entrant), entrant);
    return full ?? (this.isStart(entrant) ? this.#firstFull('rate', tagsOf(entrant), entrant) : undefined);
  }

  take(entrant: Entrant): void {
    if (this.isEmpty) return;
    const places = this.takePlaces(entrant);
    if (places.length > 0) this.places.set(entrant, places);
  }

  giveBack(entrant: Entrant): void {
    if (this.places.size === 0) return;
    for (const limiter of this.places.get(entrant) ?? []) this.#free(limiter);
    this.places.delete(entrant);
  }

  /** A start fills its window from now, and ages only from when the work began. */
  countStart(entrant: Entrant): Start | undefined {
    const limiters = this.takeAll('rate', tagsOf(entrant), entrant);
    if (limiters.length === 0) return undefined;
    const perMsOf = ({ tag }: Limiter) => this.table.get('rate', tag)?.perMs ?? 0;
    const logged = this.log?.add(
      limiters.map(({ tag }) => tag),
      Math.max(...limiters.map(perMsOf)),
    );
    const end = (wasMade: boolean) => {
      const now = this.parts.time.now();
      for (const limiter of limiters) {
        if (wasMade) this.#windows.add(limiter, now, perMsOf(limiter));
        else this.#free(limiter);
      }
      if (wasMade) logged?.madeAt(now);
    };
    return { stored: logged?.stored, end };
  }

  /** `queue` is the one that it has been taken out of. */
  block(queued: Queued, limiter: Limiter, queue: object): void {
    limiter.block(queued, queue);
    this.backedUp.add(limiter);
    const woken = this.#woken.get(queued);
    if (!woken?.by) return;
    const { by } = woken;
    woken.by = undefined;
    this.change(by);
    // The one that woke it may have been dropped as idle, and made again.
    const isSame = by.kind === limiter.kind && by.tag === limiter.tag;
    if (isSame || !limiter.hasOvertaken(queued) || ++woken.misses < MOST_MISSES) return;
    const kept = this.limiter(by.kind, by.tag);
    if (kept.reservedFor && !goesFirst(queued, kept.reservedFor)) return;
    kept.reservedFor = queued;
    woken.reserved = [...(woken.reserved ?? []), kept];
    this.#reserving.add(queued);
  }

  /** It no longer waits for a limit: it has begun or ended, or a hold bars it. */
  left(queued: Queued, blockedOn?: Queued['blockedOn']): void {
    if (blockedOn instanceof Line) this.change(blockedOn.limiter);
    const woken = this.#woken.size > 0 ? this.#woken.get(queued) : undefined;
    if (!woken) return;
    if (woken.by) this.change(woken.by);
    this.#endReservations(queued);
    this.#woken.delete(queued);
  }

  /** A hold has been taken, and nothing may be kept for work that it bars. The rest earn theirs again. */
  dropReservations(): void {
    for (const queued of this.#reserving) this.#endReservations(queued);
  }

  /** Hands back the first of each line that has room now. */
  wake(unblock: (queued: Queued) => void): void {
    if (this.changed.size === 0) return;
    for (const limiter of this.changed) {
      for (const line of limiter.lines?.values() ?? []) {
        const first = line.heap.top as Queued;
        if (!this.wakes(limiter) || !limiter.hasRoomFor(first)) continue;
        line.delete(first);
        this.#woken.set(first, { misses: 0, reserved: undefined, ...this.#woken.get(first), by: limiter });
        unblock(first);
      }
      const byTag = this.limiters[limiter.kind];
      if (limiter.waiting === 0) this.backedUp.delete(limiter);
      if (limiter.isIdle && byTag.get(limiter.tag) === limiter) byTag.delete(limiter.tag);
    }
    this.changed.clear();
  }

  /** The limits with the most work behind them. */
  status(): LimitStatus[] {
    return [...this.backedUp]
      .filter(({ kind, waiting, allowed }) => kind !== 'task' && waiting > 0 && allowed < Infinity)
      .sort((a, b) => b.waiting - a.waiting)
      .slice(0, MOST_SHOWN)
      .map((limiter) => limiter.toStatus());
  }

  protected takePlaces(entrant: Entrant): Limiter[] {
    return this.takeAll('concurrency', placesOf(entrant), entrant);
  }

  /** Whether work that it has room for may go back to the gate. */
  protected wakes(_limiter: Limiter): boolean {
    return true;
  }

  #firstFull(kind: LimitKind, tags: readonly string[], entrant: Entrant): Limiter | undefined {
    for (const tag of tags) {
      const limiter = this.limiters[kind].get(tag);
      if (limiter && !limiter.hasRoomFor(entrant)) return limiter;
    }
    return undefined;
  }

  protected allowed(kind: LimitKind, tag: string): number {
    if (kind === 'task') return this.parts.config.tasks.get(tag)?.concurrency ?? Infinity;
    return (kind === 'rate' ? this.table.get(kind, tag)?.count : this.table.get(kind, tag)) ?? Infinity;
  }

  protected limiter(kind: LimitKind, tag: string): Limiter {
    const limiter = this.limiters[kind].get(tag) ?? new Limiter(kind, tag, this.allowed(kind, tag));
    this.limiters[kind].set(tag, limiter);
    return limiter;
  }

  protected takeAll(kind: LimitKind, tags: readonly string[], entrant: Entrant): Limiter[] {
    const limited = tags.filter((tag) => this.allowed(kind, tag) < Infinity);
    return limited.map((tag) => this.limiter(kind, tag).take(entrant));
  }

  #free(limiter: Limiter): void {
    limiter.used--;
    this.change(limiter);
  }

  #endReservations(queued: Queued): void {
    if (!this.#reserving.delete(queued)) return;
    const woken = this.#woken.get(queued) as Woken;
    for (const limiter of woken.reserved ?? []) {
      if (limiter.reservedFor === queued) limiter.reservedFor = undefined;
      this.change(limiter);
    }
    woken.reserved = undefined;
  }

  protected change(limiter: Limiter): void {
    this.changed.add(limiter);
    this.onChange();
  }
}

/** The tag of the limit that it waits behind. */
export function limitOver({ blockedOn }: Pick<Activity, 'blockedOn'>): string | undefined {
  return blockedOn instanceof Line && blockedOn.limiter.kind !== 'task' ? blockedOn.limiter.tag : undefined;
}
