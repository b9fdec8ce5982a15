import { goesFirst } from '../../actors/execution/queued.js';
import type { Run } from '../../actors/run.js';
import type { CancelTimer } from '../../base/clock.js';
import type { ClaimAnswer, ClaimRequest, Lane, Need } from '../api/fleet.js';
import { type Limiter, Line } from '../limits/limiter.js';
import type { Leases } from './leases.js';
import type { FleetParts } from './parts.js';

const MOST_CLAIMED = 200;
/** A node that is alone claims ahead up to here. Past twice as many, it lets the store keep the order. */
const CLAIMED_AHEAD = 1000;
/** The most runs that a node keeps in one limit's line, while others could take them. */
const WIDEST = 100;

type Subject = Pick<Run, 'kind' | 'id' | 'name' | 'tags' | 'dueAt'>;

const reachesOf = ({ name, tags }: Subject) => [
  `task:${name}`,
  ...tags.flatMap((tag) => [`tag:${tag}`, `rate:${tag}`]),
];
/** A rate has a lane of its own, since it bars only starts. */
const reachOf = ({ kind, tag }: Limiter) => `${kind === 'concurrency' ? 'tag' : kind}:${tag}`;
const widthOf = ({ allowed }: Limiter) => Math.min(allowed, WIDEST);

/**
 * Decides where a family waits: in this node's memory, or in the store, where any node can claim it.
 *
 * 1. A node keeps what it can begin now, and a few runs in each limit's line. The rest it releases.
 * 2. A node that is alone keeps its whole queue, as it would with a store of its own.
 * 3. Nothing new is kept while the store has older work that this node could take.
 */
export class Placement {
  isAlone = false;
  #hasBacklog = true;
  #blockers: ReadonlySet<string> = new Set();
  #isStale = true;
  readonly #learnt = new Map<string, Need>();
  /** Roots with no attempt under way. */
  readonly #idle = new Set<Run>();
  #isReviewDue = false;
  #alarm: { readonly at: number | undefined; readonly cancel?: CancelTimer } | undefined;

  constructor(
    private readonly parts: FleetParts,
    private readonly leases: Leases,
    private readonly needsRound: () => void,
  ) {}

  needs(): Need[] {
    const listed = [...this.parts.config.tasks.values()].flatMap((task) => [task, ...task.previous.values()]);
    return [...listed.map(({ name: task, version }) => ({ task, version })), ...this.#learnt.values()];
  }

  keeps(run: Subject): boolean {
    const { fleet, gate, registry, holdIndex } = this.parts;
    if (!fleet.executes || this.#hasBacklog) return false;
    if (this.#blockers.size > 0 && reachesOf(run).some((reach) => this.#blockers.has(reach))) return false;
    if (this.isAlone) return true;
    if (run.dueAt !== undefined || holdIndex.over(run).length > 0) return false;
    return gate.queue.freeSlots(run.name) > registry.countOf('accepting');
  }

  /** Says that the run is going into the store, and returns its lane there. */
  enqueued(run: Subject): Lane {
    const lane = this.#laneBehindHold(run) ?? {};
    if (run.dueAt === undefined && !lane.blocker) this.#hasBacklog = true;
    this.#isStale = true;
    return lane;
  }

  /** The store may have something new to claim, or this node may have room for it. */
  lookAgain(): void {
    this.#isStale = true;
    this.needsRound();
  }

  moved(run: Run, wasExecuting: boolean): void {
    const { is, name } = run.state;
    const isIdle = !is.open && (is.ready || name === 'delayed' || name === 'retrying');
    if (isIdle && !run.lineage) {
      this.#idle.add(run);
      this.reviewSoon();
    } else this.#idle.delete(run);
    const hasMoreRoom = wasExecuting !== (is.executing === true) || run.state.isFinal;
    if (hasMoreRoom && (this.#hasBacklog || this.#blockers.size > 0) && this.#want() > 0) this.lookAgain();
  }

  /** `mayWake` says that this round's own mail may make a family ready. */
  request(mayWake: boolean): ClaimRequest | undefined {
    const { fleet, holdIndex, limits } = this.parts;
    if (!fleet.executes || !(mayWake || this.#isStale || this.#hasBacklog)) return undefined;
    this.#isStale = false;
    const room = new Map<string, { room: number; width?: number }>();
    for (const limiter of limits.lines) {
      const width = widthOf(limiter);
      room.set(reachOf(limiter), { room: Math.max(0, width - limiter.waiting), width });
    }
    for (const { reach, isGlobal } of holdIndex.all) if (!isGlobal) room.set(reach, { room: 0 });
    return { want: this.#want(), needs: this.needs(), room };
  }

  hear({ hasMore, blockers, strangers, nextAt }: ClaimAnswer): void {
    const { config, supervisor } = this.parts;
    const listed = new Set(this.needs().map(({ task, version }) => `${version}:${task}`));
    // A machine may take any older version, so no list has them all.
    const learnt = strangers.filter(
      ({ task, version }) => config.taskAt(task, version) && !listed.has(`${version}:${task}`),
    );
    for (const need of learnt) this.#learnt.set(`${need.version}:${need.task}`, need);
    this.#hasBacklog = hasMore;
    this.#blockers = new Set(blockers);
    if (this.#alarm?.at !== nextAt || (nextAt ?? Infinity) <= this.parts.time.now())
      this.#setAlarm(supervisor.state.is.closed ? undefined : nextAt);
    // Once the gate has dealt with what came.
    if (hasMore || learnt.length > 0) this.parts.pacer.next(() => this.#want() > 0 && this.lookAgain());
  }

  stop(): void {
    this.#alarm?.cancel?.();
  }

  reviewSoon(): void {
    if (this.#isReviewDue || this.#idle.size === 0 || !this.#sharesQueue) return;
    this.#isReviewDue = true;
    this.parts.pacer.next(() => {
      this.#isReviewDue = false;
      if (this.#sharesQueue && this.parts.supervisor.state.is.working)
        this.parts.batch.run(() => this.#review());
    });
  }

  get #sharesQueue(): boolean {
    return !this.isAlone || (this.#hasBacklog && this.parts.registry.queued > 2 * CLAIMED_AHEAD);
  }

  #setAlarm(at: number | undefined): void {
    this.#alarm?.cancel?.();
    this.#alarm =
      at === undefined ? undefined : { at, cancel: this.parts.calendar.at(at, () => this.lookAgain()) };
  }

  #want(): number {
    const { supervisor, gate, registry } = this.parts;
    if (!supervisor.state.is.open) return 0;
    const free = gate.queue.freeSlots() - registry.countOf('accepting');
    const ahead = this.isAlone ? CLAIMED_AHEAD - registry.queued : 0;
    // Claiming ahead by ones would cost a read for each.
    return Math.min(Math.max(free, ahead >= MOST_CLAIMED ? ahead : 0, 0), MOST_CLAIMED);
  }

  #review(): void {
    const { gate, supervisor, unloader } = this.parts;
    const hasSlots = supervisor.state.is.open === true && gate.queue.freeSlots() > 0;
    let slots = hasSlots ? gate.queue.freeSlots() : 0;
    const inLine = new Map<Limiter, number>();
    for (const run of [...this.#idle].sort((a, b) => (goesFirst(a, b) ? -1 : 1))) {
      // A run that is suspected of a crash has a delay that only this node knows.
      if (run.children?.size || !this.leases.has(run) || (run.state.name === 'delayed' && run.hasBegun))
        continue;
      // A shutdown or a cancel waits for a `whilePaused` body, and must still find the run here (G10).
      if (run.remembered) continue;
      let lane = this.#laneBehindHold(run);
      if (!lane && run.blockedOn instanceof Line) {
        const { limiter } = run.blockedOn;
        const place = (inLine.get(limiter) ?? 0) + 1;
        inLine.set(limiter, place);
        if (hasSlots && place <= widthOf(limiter)) continue;
        lane = { blocker: reachOf(limiter), width: widthOf(limiter) };
      } else if (!lane && run.state.is.ready && slots-- > 0) continue;
      if (!unloader.letGo([run], (each) => gate.withdraw(each))) continue;
      this.#idle.delete(run);
      this.leases.release([run], lane);
    }
  }

  #laneBehindHold(run: Subject): Lane | undefined {
    const hold = this.parts.holdIndex.over(run).find(({ isGlobal }) => !isGlobal);
    return hold && { blocker: hold.reach };
  }
}
