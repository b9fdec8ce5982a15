import {
  Actor,
  type ActorOptions,
  type AnyActorLogic,
  type AnyActorRef,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type InspectionEvent,
  type Observer,
  type Subscription,
  toObserver,
} from 'xstate';
import type { Turn } from '../base/turn.js';
import type { Chart, State } from './chart.js';

export type Inspect = Observer<InspectionEvent> | ((event: InspectionEvent) => void);

/** What the driver's actor needs of it. */
interface Driven {
  readonly turn: Turn;
  readonly state: { readonly isFinal: boolean };
  process(event: AnyEventObject): AnyMachineSnapshot;
}

/** A subscriber is user code in mid-transition: it may throw, and it may call the supervisor. */
export function contained<Value>(turn: Turn, observer: Observer<Value>): Observer<Value> {
  return {
    next: (value) => turn.observe(() => observer.next?.(value), undefined),
    error: (error) => turn.observe(() => observer.error?.(error), undefined),
    complete: () => turn.observe(() => observer.complete?.(), undefined),
  };
}

class DrivenActor extends Actor<AnyActorLogic> {
  declare driver: Driven;

  override send(event: AnyEventObject): void {
    const { turn } = this.driver;
    turn.run(() => turn.observe((sent) => super.send(sent), event));
  }

  /** A child that ends would tell its parent, which the runtime has told already, and which may have ended. */
  deliver(event: AnyEventObject | undefined): void {
    const parent = this._parent;
    if (this.driver.state.isFinal) this._parent = undefined;
    if (event) super.send(event);
    else this.start();
    this._parent = parent;
  }

  override subscribe(
    next?: Observer<unknown> | ((snapshot: unknown) => void),
    error?: (error: unknown) => void,
    complete?: () => void,
  ): Subscription {
    return super.subscribe(contained(this.driver.turn, toObserver(next, error, complete)));
  }
}

/** The snapshot of the actor that is being made. As an option it would cost XState a microsecond to copy. */
let spawning: AnyMachineSnapshot | undefined;

const logics = new WeakMap<AnyStateMachine, AnyActorLogic>();

/** The machine itself, to every tool that looks, with the transitions of driven actors taken from the chart. */
function logicOf(machine: AnyStateMachine): AnyActorLogic {
  const logic: AnyActorLogic =
    logics.get(machine) ??
    Object.assign(Object.create(machine), {
      transition: ((snapshot, event, scope) =>
        scope.self instanceof DrivenActor
          ? scope.self.driver.process(event)
          : machine.transition(snapshot, event, scope)) satisfies AnyActorLogic['transition'],
      getInitialSnapshot: ((scope, input) =>
        scope.self instanceof DrivenActor
          ? spawning
          : machine.getInitialSnapshot(scope, input)) satisfies AnyActorLogic['getInitialSnapshot'],
    });
  logics.set(machine, logic);
  return logic;
}

/**
 * Binds a finite machine to the world. A subclass answers the machine's guards with getters of the same
 * names, and performs its actions with methods of the same names, after the transition has ended.
 *
 * An event sent to the actor from outside is a request: `receive` makes the call that it stands for.
 * So no event can skip the gate or forge an acknowledgement (G1).
 */
export abstract class Driver<Event extends string, Tag extends string> {
  state: State<Tag>;
  #actor: DrivenActor | undefined;
  #isWatched = false;
  #sending: AnyEventObject | undefined;

  constructor(chart: Chart<Tag>) {
    this.state = chart.initial;
  }

  abstract get chart(): Chart<Tag>;
  abstract get turn(): Turn;
  protected abstract actorOptions(): ActorOptions<AnyActorLogic>;
  protected abstract receive(event: AnyEventObject): void;
  protected abstract moved(from: State<Tag>, event: Event): void;

  /** Made on first need, so that a long queue does not pay for actors that nobody watches. */
  get actor(): AnyActorRef {
    this.#isWatched = true;
    return this.#actor ?? this.spawn();
  }

  /** Call it inside `turn.run`. */
  send(type: Event, event: AnyEventObject = { type }): void {
    const from = this.state;
    const { next, effects } = this.chart.step(from, type, this);
    if (from.isFinal) return;
    if (!this.#actor && this.needsActorIn(next)) this.spawn();
    this.state = next;
    if (this.#actor) {
      this.#sending = event;
      this.turn.observe(Driver.#deliver, this);
    }
    // A settled run may be remembered for long, and nobody can tell a new actor from one that they never saw.
    if (next.isFinal && !this.#isWatched) this.#actor = undefined;
    if (next !== from) this.moved(from, type);
    this.perform(effects, type);
  }

  /** Sends from outside a turn. */
  tell(type: Event): void {
    this.turn.run(() => this.send(type));
  }

  process(event: AnyEventObject): AnyMachineSnapshot {
    if (event === this.#sending) this.#sending = undefined;
    // XState tells a parent when a child of the app's own ends, with its `actorId`.
    else if (!event?.actorId) this.turn.observe((sent) => this.receive(sent), event);
    return this.state.snapshot;
  }

  protected needsActorIn(_state: State<Tag>): boolean {
    return false;
  }

  protected perform(effects: readonly string[], event: Event): void {
    for (const effect of effects) (Reflect.get(this, effect) as (event: Event) => void).call(this, event);
  }

  protected spawn(): DrivenActor {
    const options = this.actorOptions();
    // An inspector is called inside the constructor, and may make another actor there.
    const outer = spawning;
    spawning = this.state.snapshot;
    const actor = new DrivenActor(logicOf(this.chart.machine), options);
    spawning = outer;
    actor.driver = this;
    if (!options.parent) keepNoRoll(actor);
    this.#actor = actor;
    this.turn.observe(start, actor);
    return actor;
  }

  static #deliver(driver: Driver<string, string>): void {
    if (driver.#sending) driver.#actor?.deliver(driver.#sending);
  }
}

function start(actor: DrivenActor): void {
  actor.deliver(undefined);
}

/**
 * XState lists every actor of a system in a map that it never reads. V8 keeps a busy map's old tables alive until a full
 * collection, and with them every finished actor, which made each minor collection take over 10 ms.
 */
function keepNoRoll({ system }: DrivenActor): void {
  Object.assign(system, { _register: (sessionId: string) => sessionId });
}
