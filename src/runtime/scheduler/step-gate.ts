import type { Activity, ActivityState } from '../../actors/activity.js';
import type { Queued } from '../../actors/execution/queued.js';
import type { StepState, TaggedStep } from '../../actors/execution/tagged-step.js';
import type { StepHolds } from '../holds/step-holds.js';
import type { Entrant } from '../limits/demand.js';
import { type Limits, limitOver } from '../limits/limits.js';
import type { Blocking } from './blocking.js';
import type { ReadyQueue } from './ready-queue.js';

/** The tagged steps of one run or worker that have not ended. */
class Steps {
  readonly all = new Set<TaggedStep>();
  readonly ready = new Set<TaggedStep>();
  readonly placed = new Set<TaggedStep>();
  /** Ready ones that wait for the run itself to move, or a step around them. */
  readonly blocked = new Set<Queued>();
  /** Ready ones behind a limit of the run's, or of a step around them. A sibling may get that place first. */
  readonly indirect = new Set<TaggedStep>();
}

/**
 * The gate's work for tagged steps. A step has places only while its run has a slot, and it takes them together with
 * whatever its run and the steps around it need to go on (G17).
 */
export class StepGate {
  readonly #byOwner = new Map<Activity, Steps>();

  constructor(
    private readonly parts: { readonly limits: Limits; readonly stepHolds: StepHolds },
    private readonly queue: ReadyQueue,
    private readonly blocking: Blocking,
    private readonly schedule: () => void,
  ) {}

  get isEmpty(): boolean {
    return this.#byOwner.size === 0;
  }

  placed(): TaggedStep[] {
    return [...this.#byOwner.values()].flatMap((steps) => [...steps.placed]);
  }

  of(owner: Activity): TaggedStep[] {
    return [...(this.#byOwner.get(owner)?.all ?? [])];
  }

  /** The tag of a limit that one of its steps waits behind. */
  limitOver(owner: Activity): string | undefined {
    for (const step of this.#byOwner.get(owner)?.ready ?? []) if (limitOver(step)) return limitOver(step);
    return undefined;
  }

  moved(step: TaggedStep, from: StepState): void {
    const owner = step.owner as Activity;
    const { is, isFinal } = step.state;
    const steps = this.#byOwner.get(owner) ?? new Steps();
    this.#byOwner.set(owner, steps);
    if (from.is.ready) this.#dequeue(step, steps, from);
    this.#syncPlaces(step, steps, from);
    if (is.ready) this.#enqueue(step, steps);
    if (isFinal) steps.all.delete(step);
    else steps.all.add(step);
    if (steps.all.size === 0) this.#byOwner.delete(owner);
    else if (is.flowing) this.#unblock(steps);
    if (is.executing && from.is.ready && from.is.open) this.#requeue(steps.indirect, steps);
  }

  ownerMoved(owner: Activity, from: ActivityState): void {
    const steps = this.#byOwner.get(owner);
    if (!steps) return;
    const { is } = owner.state;
    this.#unblock(steps);
    if (is.executing !== from.is.executing && this.queue.isBounded(owner)) this.#requeue(steps.ready, steps);
    else if (is.executing && !from.is.executing) this.#requeue(steps.indirect, steps);
    if (is.unwinding || !is.open || (is.executing && !is.flowing)) return;
    for (const step of [...(is.suspended ? steps.all : steps.placed)])
      step.tell(is.flowing ? 'resume' : 'quiet');
  }

  offer(step: TaggedStep): void {
    const { limits, stepHolds } = this.parts;
    const owner = step.owner as Activity;
    const chain: TaggedStep[] = [];
    for (let at: TaggedStep | undefined = step; at; at = at.enclosing)
      if (!at.state.is.flowing) chain.unshift(at);
    const hold = chain.map((each) => stepHolds.barrierOf(each)).find(Boolean);
    if (hold) return void this.blocking.block(step, hold.blocked);
    const needy: Entrant[] = owner.state.is.executing ? chain : [owner, ...chain];
    const steps = this.#byOwner.get(owner) as Steps;
    steps.indirect.delete(step);
    for (const each of needy.toReversed()) {
      const limiter = limits.fullFor(each);
      if (!limiter) continue;
      if (each !== step) steps.indirect.add(step);
      return void this.blocking.limit(step, limiter);
    }
    if (!owner.state.is.executing) {
      owner.tell('ready');
      if (owner.state.is.open) owner.tell('begin');
    }
    for (const each of chain) {
      if (!each.isReachable) break;
      each.tell('ready');
      each.tell('begin');
    }
    if (step.state.is.ready) this.blocking.block(step, steps.blocked);
  }

  #syncPlaces(step: TaggedStep, { placed }: Steps, from: StepState): void {
    const { limits } = this.parts;
    const { is, isFinal } = step.state;
    const hadPlaces = step.hasPlaces;
    step.hasPlaces = is.executing === true || (is.keeping === true && hadPlaces);
    if (step.hasPlaces && !hadPlaces) {
      placed.add(step);
      limits.take(step);
    }
    const hasLeft = !step.hasPlaces && placed.delete(step);
    if (hasLeft) limits.giveBack(step);
    // Steps on an outer context may go on without it, and need places of their own for the tags that they shared.
    if ((hasLeft || isFinal) && step.hasInnerSteps)
      for (const inner of placed) if (inner.isInside(step)) this.#recount(inner);
    // It keeps its places while it unwinds, so it must have none that a step around it needs to go on.
    if (is.unwinding && from.is.executing && step.enclosing) this.#recount(step);
  }

  #recount(step: TaggedStep): void {
    this.parts.limits.giveBack(step);
    this.parts.limits.take(step);
  }

  #enqueue(step: TaggedStep, steps: Steps): void {
    const owner = step.owner as Activity;
    step.needsSlot = !owner.state.is.executing && this.queue.isBounded(owner);
    steps.ready.add(step);
    this.queue.add(step);
    this.schedule();
  }

  #dequeue(step: TaggedStep, steps: Steps, queuedAs: StepState): void {
    steps.indirect.delete(step);
    if (steps.ready.delete(step)) this.blocking.leave(step, queuedAs);
  }

  #requeue(some: Iterable<TaggedStep>, steps: Steps): void {
    for (const step of [...some]) {
      this.#dequeue(step, steps, step.state);
      this.#enqueue(step, steps);
    }
  }

  #unblock({ blocked }: Steps): void {
    if (blocked.size === 0) return;
    this.blocking.unblockAll(blocked);
    this.schedule();
  }
}
