import {
  Actor,
  type AnyActorLogic,
  type AnyActorRef,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type InspectionEvent,
  type Observer,
  type Subscription,
  toObserver,
} from 'xstate';
import { captureContext } from '../../base/async-context.js';
import type { Batch } from '../../base/batch.js';

export type Inspect = Observer<InspectionEvent> | ((event: InspectionEvent) => void);

/** An actor is a child in its parent's system, or the root of its own. */
export interface Place {
  readonly id: string;
  readonly parent?: AnyActorRef | undefined;
  readonly inspect?: Inspect | undefined;
}

/** What an actor needs of its driver. */
interface Driven {
  readonly batch: Batch;
  readonly snapshot: AnyMachineSnapshot;
  process(event: AnyEventObject): void;
}

const STOP = { type: 'xstate.stop' };
const watchedSystems = new WeakSet<object>();

/** Whether this actor's system has had an inspector or a subscriber. Until then nobody can tell that an actor is missing. */
export function isWatched({ system }: AnyActorRef): boolean {
  return watchedSystems.has(system);
}

/** An XState actor that shows its driver's state, and hands it the events that it is sent. */
export class DrivenActor extends Actor<AnyActorLogic> {
  readonly #batch: Batch;
  #driver: Driven | undefined;

  constructor(driver: Driven, { id, parent, inspect }: Place) {
    const { batch, snapshot } = driver;
    const isChild = parent !== undefined && !hasEnded(parent);
    // On Node 20 each option makes a hidden class for each actor, which costs more than the rest of it. So a child gets one.
    super(logicFrom(snapshot), isChild ? { parent } : { inspect: inspect && inspector(batch, inspect) });
    this.id = id;
    this.#batch = batch;
    this.#driver = driver;
    if (isChild) return;
    const { system } = this;
    const join = system.inspect;
    if (inspect) watchedSystems.add(system);
    system.inspect = (late) => {
      watchedSystems.add(system);
      return join(inspector(batch, late));
    };
  }

  override send(event: AnyEventObject): void {
    const request = event?.type === STOP.type ? { type: 'shutdown' } : event;
    // In mid-transition it waits its turn, which comes in the context of whoever began that transition (G14).
    const context = captureContext();
    const deliver = (sent: AnyEventObject) => context.runInAsyncScope(() => this.deliver(sent));
    this.#batch.run(() => this.#batch.observe(deliver, request));
  }

  /** To stop the root is to shut down, and it shows each state on the way. XState refuses to stop a child. */
  override stop(): this {
    if (this.options.parent) return super.stop();
    this.send(STOP);
    return this;
  }

  override subscribe(
    next?: Observer<unknown> | ((snapshot: unknown) => void),
    error?: (error: unknown) => void,
    complete?: () => void,
  ): Subscription {
    const observer = toObserver(next, error, complete);
    // XState calls it whenever a child ends.
    if (observer.next) watchedSystems.add(this.system);
    return super.subscribe(contained(this.#batch, observer));
  }

  deliver(event: AnyEventObject): void {
    super.send(event);
  }

  /** Leaves the system with no word to its parent. The driver goes on without it. */
  release(): void {
    if (this.#driver) this.deliver(STOP);
  }

  get isOrphan(): boolean {
    return hasEnded(this.options.parent);
  }

  advance(snapshot: AnyMachineSnapshot, event: AnyEventObject): AnyMachineSnapshot {
    const driver = this.#driver;
    if (!driver) return snapshot;
    if (event !== STOP) driver.process(event);
    const next = event === STOP ? { ...driver.snapshot, status: 'stopped' as const } : driver.snapshot;
    // A child or an inspector may keep an actor that has ended, and must not keep its run too.
    if (next.status !== 'active') this.#driver = undefined;
    return next as AnyMachineSnapshot;
  }
}

function hasEnded(actor: AnyActorRef | undefined): boolean {
  return actor !== undefined && actor.getSnapshot().status !== 'active';
}

/** A subscriber is user code in mid-transition: it may throw, and it may call the supervisor. */
function contained<Value>(batch: Batch, observer: Observer<Value>): Observer<Value> {
  return {
    next: (value) => batch.observe(() => observer.next?.(value), undefined),
    error: (error) => batch.observe(() => observer.error?.(error), undefined),
    complete: () => batch.observe(() => observer.complete?.(), undefined),
  };
}

/** An inspector hears of one of our actors when it starts, so that it never meets one that is half made. */
function inspector(batch: Batch, inspect: Inspect): Inspect {
  const observer = contained(batch, toObserver(inspect));
  const unheard: InspectionEvent[] = [];
  return (event) => {
    unheard.push(event);
    if (event.type === '@xstate.actor' && event.actorRef instanceof DrivenActor) return;
    for (const each of unheard.splice(0)) observer.next?.(each);
  };
}

const logics = new WeakMap<AnyMachineSnapshot, AnyActorLogic>();

/** The machine itself, to every tool that looks. A driven actor begins at `first`, and then follows its driver. */
function logicFrom(first: AnyMachineSnapshot): AnyActorLogic {
  const known = logics.get(first);
  if (known) return known;
  const { machine } = first;
  const driven: Pick<AnyActorLogic, 'getInitialSnapshot' | 'transition'> = {
    getInitialSnapshot: (scope, input) =>
      scope.self instanceof DrivenActor ? first : machine.getInitialSnapshot(scope, input),
    transition: (snapshot, event, scope) =>
      scope.self instanceof DrivenActor
        ? scope.self.advance(snapshot, event)
        : machine.transition(snapshot, event, scope),
  };
  const logic: AnyActorLogic = Object.assign(Object.create(machine), driven);
  logics.set(first, logic);
  return logic;
}
