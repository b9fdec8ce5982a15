import type { AnyActorRef, AnyEventObject, AnyMachineSnapshot } from 'xstate';
import type { Batch } from '../../base/batch.js';
import type { Chart, State } from './chart.js';
import { DrivenActor, type Place } from './driven-actor.js';

/**
 * Binds a finite machine to the world. A subclass answers the machine's guards with getters of the same
 * names, and performs its actions with methods of the same names, after the transition has ended.
 *
 * An event sent to the actor from outside is a request: `receive` makes the call that it stands for.
 * So no event can skip the gate or forge an acknowledgement (G1).
 */
export abstract class Driver<Event extends string, Tag extends string> {
  state: State<Tag>;
  /** The actor's output, once the state is final. */
  declare readonly outcome?: unknown;
  #actor: DrivenActor | undefined;
  #knownTo: 'nobody' | 'inspector' | 'app' = 'nobody';
  #sending: AnyEventObject | undefined;

  constructor(chart: Chart<Tag>) {
    this.state = chart.initial;
  }

  abstract get chart(): Chart<Tag>;
  abstract get batch(): Batch;
  protected abstract place(): Place;
  protected abstract receive(event: AnyEventObject): void;
  protected abstract moved(from: State<Tag>, event: Event): void;

  /** The actor, for someone who may keep it. */
  get actor(): AnyActorRef {
    this.#knownTo = 'app';
    return this.ensureActor();
  }

  get isActorTaken(): boolean {
    return this.#knownTo === 'app';
  }

  get snapshot(): AnyMachineSnapshot {
    const { snapshot, isFinal } = this.state;
    return isFinal ? ({ ...snapshot, output: this.outcome } as AnyMachineSnapshot) : snapshot;
  }

  /** Makes the actor now, for the `inspect` option to see. */
  showActor(): void {
    if (this.#knownTo === 'nobody') this.#knownTo = 'inspector';
    this.ensureActor();
  }

  /** Ends the actor, so that its system no longer keeps this in memory, unless someone has taken it. A later need makes another. */
  releaseActor(): boolean {
    if (this.isActorTaken) return false;
    const actor = this.#actor;
    this.#actor = undefined;
    this.batch.observe(() => actor?.release(), undefined);
    return true;
  }

  /** Call it inside `batch.run`. */
  send(type: Event, event: AnyEventObject = { type }): void {
    const from = this.state;
    const { next, effects } = this.chart.step(from, type, this);
    if (from.isFinal) return;
    if (!this.#actor && this.needsActorIn(next)) this.ensureActor();
    this.state = next;
    // XState's development build warns when a child reports its end to a parent that has ended.
    if (next.isFinal && this.#actor?.isOrphan) this.releaseActor();
    if (this.#actor) {
      this.#sending = event;
      this.batch.observe(Driver.#deliver, this);
    }
    // A settled run may be remembered for long, and nobody can tell a new actor from one that they never saw.
    if (next.isFinal && this.#knownTo === 'nobody') this.#actor = undefined;
    if (next !== from) this.moved(from, type);
    this.perform(effects, type);
  }

  /** Sends from outside a batch. */
  tell(type: Event): void {
    this.batch.run(() => this.send(type));
  }

  process(event: AnyEventObject): void {
    if (event === this.#sending) this.#sending = undefined;
    // XState tells a parent when a child ends, with its `actorId`.
    else if (!event?.actorId) this.batch.observe((sent) => this.receive(sent), event);
  }

  protected needsActorIn(_state: State<Tag>): boolean {
    return false;
  }

  protected perform(effects: readonly string[], event: Event): void {
    for (const effect of effects) (this[effect as keyof this] as (event: Event) => void).call(this, event);
  }

  protected get hasActor(): boolean {
    return this.#actor !== undefined;
  }

  /** Made on first need, since an actor that nobody watches would nearly double the cost of a run. */
  protected ensureActor(): AnyActorRef {
    if (this.#actor) return this.#actor;
    const place = this.place();
    // An inspector that has just heard of its parent may have taken it.
    if (this.#actor) return this.#actor;
    const actor = new DrivenActor(this, place);
    this.#actor = actor;
    this.batch.observe(start, actor);
    return actor;
  }

  static #deliver(driver: Driver<string, string>): void {
    if (driver.#sending) driver.#actor?.deliver(driver.#sending);
  }
}

function start(actor: DrivenActor): void {
  actor.start();
}
