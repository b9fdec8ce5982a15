import { MODE_STRENGTH } from '../../base/vocabulary.js';
import type { StepEffect, StepEvent, StepFact, StepTag } from '../../machines/step.js';
import { createStepMachine } from '../../machines/step.js';
import type { State } from '../statechart/chart.js';
import { Chart } from '../statechart/chart.js';
import type { Call, CallKind } from './call.js';
import type { Fiber } from './fiber.js';
import type { Queued } from './queued.js';

export type StepState = State<StepTag>;

/** A start that a rate has counted. It must be ended once, and stays in the window only if it was made. */
export interface Start {
  /** The work may not begin before this. */
  readonly stored: Promise<void> | undefined;
  end(wasMade: boolean): void;
}

/** What a tagged step needs of the runtime around it. */
export interface StepHost {
  nextOrder(): number;
  /** The strength of the strongest hold on its tags, or 0. */
  strengthOver(step: TaggedStep): number;
  barrierOf(step: TaggedStep): unknown;
  seals(step: TaggedStep): boolean;
  isLimited(step: TaggedStep): boolean;
  countStart(step: TaggedStep): Start | undefined;
  moved(step: TaggedStep, from: StepState): void;
  joined(step: TaggedStep): void;
}

const chart = new Chart<StepTag>(createStepMachine);
const RESOLVED = Promise.resolve();

/** One try of a step with tags, from its entry to its stored end: the facts and effects of its machine. */
export class TaggedStep implements Queued, Record<StepFact, boolean>, Record<StepEffect, () => void> {
  state = chart.initial;
  readonly priority: number;
  readonly order: number;
  heapIndex = -1;
  ahead: Queued | undefined;
  behind: Queued | undefined;
  blockedOn: Queued['blockedOn'];
  /** It is queued for a slot of its run's as well. */
  needsSlot = false;
  fiber: Fiber | undefined;
  hasPlaces = false;
  hasInnerSteps = false;
  readonly enclosing: TaggedStep | undefined;
  /** Its own tags, and those of the steps around it. A hold on any of them covers it. */
  readonly allTags: readonly string[];
  readonly #host: StepHost;
  #start: Start | undefined;
  #admissions = 0;
  #parked: Map<Call, () => void> | undefined;
  #remembered: (() => void)[] | undefined;
  #isWatching = false;
  #stirredInEpoch = -1;

  constructor(
    readonly call: Call,
    readonly tags: readonly string[],
    private readonly body: { run(): void; abort(fiber: Fiber): void },
  ) {
    const { execution } = call.fiber;
    execution.hasTaggedSteps = true;
    this.#host = execution.owner.host.steps;
    this.priority = execution.owner.priority;
    this.order = this.#host.nextOrder();
    // Between two tries of the step around it no tagged step waits for it, and the next may join it (G3).
    this.enclosing = call.caller.tagged ?? call.origin.tagged;
    if (this.enclosing) this.enclosing.hasInnerSteps = true;
    this.allTags = this.enclosing ? [...new Set([...this.enclosing.allTags, ...tags])] : tags;
  }

  get owner() {
    return this.call.fiber.execution.owner;
  }

  /** Whether safe points inside it let code through. */
  get isFlowing(): boolean {
    return this.state.is.flowing === true && this.isReachable;
  }

  isInside(step: TaggedStep): boolean {
    return this.enclosing === step || this.enclosing?.isInside(step) === true;
  }

  tell(event: StepEvent): void {
    this.owner.host.batch.run(() => {
      const from = this.state;
      const { next, effects } = chart.step(from, event, this);
      this.state = next;
      if (next.isFinal) this.#endStart(false);
      if (next !== from) this.#host.moved(this, from);
      for (const effect of effects) this[effect as StepEffect]();
    });
  }

  /** Keeps a call inside it at its safe point. That costs no deadline, and no slot. */
  park(call: Call, proceed: () => void): void {
    const { flowing, executing } = this.state.is;
    // On its way out it needs no place, so it is something around it that stops the call.
    if (flowing && !executing) return void (this.enclosing ?? call.fiber.execution).park(call, proceed);
    this.#parked ??= new Map();
    this.#parked.set(call, proceed);
    call.waitFor('wait');
    this.tell('ready');
  }

  /** One of its fibers has made a call, or has returned from one. */
  stirred(): void {
    this.#stirredInEpoch = this.owner.host.pacer.epoch;
    this.watchForQuiet();
    // A later try than `enclosing` may wait for it.
    (this.call.caller.tagged ?? this.enclosing)?.stirred();
  }

  /** It now waits for work that an earlier try or execution began. */
  joined(): void {
    this.#host.joined(this);
  }

  /** Under a `whilePaused` body, keeps for afterwards what would run its code (G9). Returns whether it did. */
  remembers(work: () => void): boolean {
    if (!this.state.is.open || !this.isSealed) return false;
    // Its run is not still meanwhile, since the work will pass no safe point (G3).
    const { execution } = this.call.fiber;
    execution.addBusy(1);
    this.#remembered ??= [];
    this.#remembered.push(() => {
      work();
      execution.addBusy(-1);
    });
    return true;
  }

  /** A hold on its tags has ended. */
  released(): void {
    for (const work of this.#remembered?.splice(0) ?? []) work();
    this.tell('resume');
    this.tell('pause');
  }

  get isFree(): boolean {
    return this.#host.barrierOf(this) === undefined;
  }

  get isLimited(): boolean {
    return this.#host.isLimited(this);
  }

  get isReachable(): boolean {
    return this.enclosing ? this.enclosing.isFlowing : this.owner.state.is.flowing === true;
  }

  get mayEnter(): boolean {
    return this.isFree && this.isReachable;
  }

  get mustPark(): boolean {
    return this.#host.strengthOver(this) >= MODE_STRENGTH.park;
  }

  get mustAbort(): boolean {
    return this.#host.strengthOver(this) === MODE_STRENGTH.abort;
  }

  get isSealed(): boolean {
    return this.#host.seals(this);
  }

  get hasParkedCalls(): boolean {
    return [...(this.#parked?.keys() ?? [])].some((call) => call.isPending);
  }

  get awaitsOnlyDurably(): boolean {
    return this.owner.state.is.suspended === true || this.#awaitsOnly((kind) => kind === 'durable');
  }

  prepare(): void {
    const admission = ++this.#admissions;
    this.#start = this.#host.countStart(this);
    this.call.waitFor('sleep');
    void (this.#start?.stored ?? RESOLVED).then(() => {
      this.owner.host.pauseDelegates.ask();
      if (admission !== this.#admissions) return;
      this.tell('enter');
      if (!this.state.is.open) return;
      this.body.run();
      this.#endStart(true);
    });
  }

  withdraw(): void {
    this.#admissions++;
    this.#endStart(false);
    this.call.waitFor('wait');
  }

  goOn(): void {
    const parked = this.#parked;
    this.#parked = undefined;
    this.watchForQuiet();
    if (!parked) return;
    for (const call of parked.keys()) if (call.isPending) call.waitFor('gate');
    // It is user code, which never runs inside a batch.
    queueMicrotask(() => {
      for (const [call, proceed] of parked) call.pass(proceed);
    });
  }

  /** As for an execution, only a turn of the event loop proves that no code is left to run (G3). */
  watchForQuiet(): void {
    if (this.#isWatching || !this.hasPlaces || !this.fiber) return;
    const { pacer } = this.owner.host;
    this.#isWatching = true;
    pacer.next(() => {
      this.#isWatching = false;
      const { flowing } = this.state.is;
      if (!this.hasPlaces || !this.#awaitsOnly((kind) => kind !== 'sleep' || !flowing)) return;
      if (this.#stirredInEpoch === pacer.epoch) this.watchForQuiet();
      else this.tell('quiet');
    });
  }

  signalAbort(): void {
    if (this.fiber) this.body.abort(this.fiber);
  }

  #awaitsOnly(accepts: (kind: CallKind) => boolean): boolean {
    return this.fiber?.awaitsOnly(accepts) === true;
  }

  #endStart(wasMade: boolean): void {
    this.#start?.end(wasMade || this.fiber !== undefined);
    this.#start = undefined;
  }
}
