import type { Activity } from '../../actors/activity.js';
import type { Queued } from '../../actors/execution/queued.js';
import { type Start, TaggedStep } from '../../actors/execution/tagged-step.js';
import { Run } from '../../actors/run.js';
import type { CancelTimer } from '../../base/clock.js';
import type { Ask, PermitRequest, Units } from '../api/fleet.js';
import type { StateParts } from '../state/parts.js';
import { inTurn, isBarred, isQueued, needsNoSlot, taskOf } from './askers.js';
import { type Entrant, placesOf, tagsOf } from './demand.js';
import { type Limiter, type LimitKind, Line } from './limiter.js';
import { Limits, MOST_MISSES } from './limits.js';

const MOST_ASKS = 2000;
const MOST_ASKS_OF_A_LINE = 100;

type Unit = Ask['needs'][number] & { readonly kind: LimitKind; readonly tag: string };

/** What the fleet has granted. It lasts only while the work that asked is in the gate's queue. */
interface Permit {
  readonly asker: Entrant;
  readonly units: Map<string, Unit>;
}

interface FleetLimitListener {
  changed(): void;
  /** There is something to tell the store, or to ask it. */
  needsRound(): void;
  unblock(queued: Queued): void;
  storeDue(run: Run, dueAt: number | undefined): void;
}

/**
 * Limits that hold across a fleet (G17). Work waits in the same lines, but leaves one only with a permit.
 *
 * 1. The store grants all the units that one piece of work needs, or none.
 * 2. A unit that is given back goes to the store, so no node keeps a limit to itself.
 * 3. A start counts as a unit in use until it is made, and enters its window only then. A node that takes the run
 *    over before that must ask for a start again.
 * 4. Work that has no slot keeps its permit only until a poll finds that work elsewhere could begin with it.
 */
export class FleetLimits extends Limits {
  readonly #hasTaskLimits: boolean;
  readonly #permits = new Map<Entrant, Permit>();
  readonly #starting = new Set<readonly Unit[]>();
  #made: Unit[] = [];
  readonly #refusals = new WeakMap<Entrant, { readonly name: string; readonly misses: number }>();
  #isStale = false;
  #isOffering = false;
  #cancelRetry: CancelTimer | undefined;

  constructor(
    parts: StateParts,
    private readonly listener: FleetLimitListener,
  ) {
    super(parts, undefined, listener.changed);
    this.#hasTaskLimits = [...parts.config.tasks.values()].some(({ concurrency }) => concurrency < Infinity);
  }

  override get isEmpty(): boolean {
    return super.isEmpty && !this.#hasTaskLimits;
  }

  /** The limiters that work waits behind. */
  get lines(): Iterable<Limiter> {
    return this.backedUp;
  }

  override stop(): void {
    super.stop();
    this.#cancelRetry?.();
  }

  override fullFor(entrant: Entrant): Limiter | undefined {
    if (this.isEmpty) return undefined;
    const full = super.fullFor(entrant);
    const granted = this.#permits.get(entrant)?.units;
    const lacking = full ? undefined : this.#unitsOf(entrant).find(({ name }) => !granted?.has(name));
    return lacking ? this.limiter(lacking.kind, lacking.tag) : full;
  }

  override countStart(entrant: Entrant): Start | undefined {
    const start = super.countStart(entrant);
    if (!start) return undefined;
    const units = this.#units('rate', tagsOf(entrant));
    this.#use(entrant, units);
    this.#starting.add(units);
    if (entrant instanceof Run) this.listener.storeDue(entrant, this.parts.time.now());
    const end = (wasMade: boolean) => {
      this.#starting.delete(units);
      if (wasMade) this.#made.push(...units);
      if (wasMade && entrant instanceof Run) this.listener.storeDue(entrant, entrant.dueAt);
      start.end(wasMade);
      this.#stir();
    };
    return { stored: undefined, end };
  }

  override block(queued: Queued, limiter: Limiter, queue: object): void {
    super.block(queued, limiter, queue);
    this.#stir();
  }

  override left(queued: Queued, blockedOn?: Queued['blockedOn']): void {
    super.left(queued, blockedOn);
    if (this.#permits.has(queued as Entrant)) this.#stir();
  }

  /** The store's answer may be another now. */
  askAgain(): void {
    if (this.backedUp.size + this.#permits.size > 0) this.#stir();
  }

  /** The next request asks anew for the permits that have found no slot. */
  offerUnused(): void {
    this.#isOffering = this.#permits.size > 0;
  }

  /** The store has forgotten what this node has. */
  lapse(): void {
    this.#permits.clear();
    this.#stir();
  }

  request(isFull: boolean): PermitRequest | undefined {
    if (!this.#isStale) return undefined;
    this.#isStale = false;
    let most = Math.min(this.parts.config.concurrency, MOST_ASKS);
    const waiting = this.#askers();
    const awaited = new Set(waiting.filter(needsNoSlot).map((step) => this.#refusals.get(step)?.name));
    for (const [entrant, { asker, units }] of this.#permits) {
      // It has found no slot, and the run in that slot may not leave it until its step has this unit.
      const isInTheWay = !needsNoSlot(asker) && [...units.keys()].some((name) => awaited.has(name));
      if (!isQueued(asker) || isInTheWay || units.size === 0) this.#permits.delete(entrant);
      else if (this.#isOffering && isFull && !needsNoSlot(asker)) {
        this.#permits.delete(entrant);
        waiting.push(asker);
      } else if (!(entrant instanceof TaggedStep)) most--;
    }
    this.#isOffering = false;
    const asked = inTurn(waiting, isFull).map((asker) => ({ asker, needs: this.#needsOf(asker) }));
    return {
      isFull,
      held: this.#held(),
      starts: sum(this.#made.splice(0)),
      most: Math.max(0, most),
      asks: asked.map(({ asker, needs }) => ({
        rank: [-asker.priority, asker.order],
        needs: [...needs.values()].flat(),
        insists: (this.#refusals.get(asker)?.misses ?? 0) >= MOST_MISSES,
        isFree: needsNoSlot(asker),
      })),
      answer: (answers, retryInMs) => {
        const { time } = this.parts;
        for (const [at, answer] of answers.entries()) {
          const { asker, needs } = asked[at] as (typeof asked)[number];
          if (answer === true) this.#grant(asker, needs);
          else if (answer !== undefined) this.#refuse(asker, [...needs.values()].flat()[answer] as Unit);
        }
        this.#cancelRetry?.();
        if (retryInMs !== undefined)
          this.#cancelRetry = time.after(retryInMs, () => this.askAgain(), 'background');
      },
    };
  }

  protected override takePlaces(entrant: Entrant): Limiter[] {
    const places = [...super.takePlaces(entrant), ...this.takeAll('task', taskOf(entrant), entrant)];
    this.#use(
      entrant,
      places.map(({ kind, tag }) => ({ name: `${kind}:${tag}` })),
    );
    return places;
  }

  protected override wakes({ allowed }: Limiter): boolean {
    return allowed === Infinity;
  }

  protected override change(limiter: Limiter): void {
    super.change(limiter);
    this.#stir();
  }

  #stir(): void {
    if (this.#isStale) return;
    this.#isStale = true;
    this.listener.needsRound();
  }

  #use(entrant: Entrant, used: readonly { name: string }[]): void {
    for (const { name } of used) this.#permits.get(entrant)?.units.delete(name);
  }

  #units(kind: LimitKind, tags: readonly string[]): Unit[] {
    return tags.flatMap((tag) => {
      const allowed = this.allowed(kind, tag);
      const perMs = kind === 'rate' ? this.table.get(kind, tag)?.perMs : undefined;
      return allowed < Infinity ? [{ name: `${kind}:${tag}`, kind, tag, allowed, perMs }] : [];
    });
  }

  #unitsOf(entrant: Entrant): Unit[] {
    if (this.places.has(entrant)) return [];
    return [
      ...this.#units('concurrency', placesOf(entrant)),
      ...this.#units('task', taskOf(entrant)),
      ...this.#units('rate', this.isStart(entrant) ? tagsOf(entrant) : []),
    ];
  }

  /** A step asks for its run and the steps around it too, as the gate will. */
  #needsOf(asker: Entrant): Map<Entrant, Unit[]> {
    if (!(asker instanceof TaggedStep)) return new Map([[asker, this.#unitsOf(asker)]]);
    const needy: Entrant[] = asker.owner.state.is.executing ? [] : [asker.owner as Activity];
    for (let at: TaggedStep | undefined = asker; at; at = at.enclosing)
      if (!at.state.is.flowing) needy.push(at);
    return new Map(needy.map((each) => [each, this.#unitsOf(each)]));
  }

  /** The first of each line, and as many more as this node alone would have room for. */
  #askers(): Entrant[] {
    const { supervisor } = this.parts;
    const firsts: Entrant[] = [];
    const others: Entrant[] = [];
    for (const { lines, allowed, used } of this.backedUp) {
      for (const line of [...(lines?.values() ?? [])]) {
        const count = Math.max(1, Math.min(allowed - used, MOST_ASKS_OF_A_LINE));
        for (const [at, asker] of (line.heap.first(count) as Entrant[]).entries()) {
          if (!isBarred(asker)) (at === 0 ? firsts : others).push(asker);
          // The gate moves it behind its hold, out of the way of the rest.
          else if (supervisor.state.is.open) this.#unblock(asker, line);
        }
      }
    }
    return [...firsts, ...others].slice(0, MOST_ASKS);
  }

  #held(): Units[] {
    const { concurrency, task } = this.limiters;
    const used = [...concurrency.values(), ...task.values()].filter((limiter) => limiter.used > 0);
    return sum([
      ...used.map(({ kind, tag, used: units }) => ({ name: `${kind}:${tag}`, units })),
      ...[...this.#permits.values()].flatMap(({ units }) => [...units.values()]),
      ...[...this.#starting].flat(),
    ]);
  }

  #grant(asker: Entrant, needs: ReadonlyMap<Entrant, Unit[]>): void {
    const line = asker.blockedOn;
    if (!(line instanceof Line) && !isQueued(asker)) return void this.#stir();
    for (const [entrant, units] of needs)
      this.#permits.set(entrant, { asker, units: new Map(units.map((unit) => [unit.name, unit])) });
    this.#refusals.delete(asker);
    if (line instanceof Line) this.#unblock(asker, line);
  }

  /** It moves to the line of the limit that is full. */
  #refuse(asker: Entrant, { name, kind, tag }: Unit): void {
    const line = asker.blockedOn;
    const last = this.#refusals.get(asker);
    this.#refusals.set(asker, {
      name,
      misses: (last?.misses ?? 0) + Number(last && last.name !== name ? 1 : 0),
    });
    if (last?.name !== name && needsNoSlot(asker) && this.#permits.size > 0) this.#stir();
    // Others must not leave room for work that no longer asks.
    if (!(line instanceof Line)) return void this.#stir();
    if (line.limiter.kind === kind && line.limiter.tag === tag) return;
    line.delete(asker);
    this.change(line.limiter);
    this.block(asker, this.limiter(kind, tag), line.queue);
  }

  #unblock(entrant: Entrant, line: Line): void {
    line.delete(entrant);
    this.listener.unblock(entrant);
    this.change(line.limiter);
  }
}

function sum(list: readonly (Omit<Units, 'units'> & { units?: number })[]): Units[] {
  const byName = new Map<string, Units>();
  for (const { name, perMs, units = 1 } of list)
    byName.set(name, { name, perMs, units: units + (byName.get(name)?.units ?? 0) });
  return [...byName.values()];
}
