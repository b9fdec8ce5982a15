import {
  type Actor,
  type AnyActorLogic,
  type AnyActorScope,
  type AnyEventObject,
  type AnyStateMachine,
  createActor,
  type InspectionEvent,
  type Snapshot,
  type Subscription,
} from 'xstate';
import { HoldfastError } from '../base/errors.js';
import { checkLimit } from '../base/limits.js';
import { kindOf, STOP } from './kinds.js';
import type { Listeners } from './listeners.js';
import { hasSystemId, type Member } from './member.js';
import { modernised } from './older.js';
import { withMarks } from './refs.js';
import { restoreSnapshot, revive, spawnedInline } from './restoring.js';
import { tellOnlyInTurns, watchedScope } from './scope.js';
import { type Identity, persist, type State, withoutBlanks } from './stored.js';
import { type Timer, Timers } from './timers.js';

const FAIL = 'xstate.error.start';

/** What a tree needs of the run around it. */
export interface Surroundings {
  readonly isDurable: boolean;
  readonly inspect: ((event: InspectionEvent) => void) | undefined;
  readonly listeners: Pick<Listeners, 'transition'>;
  now(): number;
  /** As much of an error as the store can keep. */
  storable(error: unknown): unknown;
  /** Begins the work of a promise, a task or a listener. */
  start(member: Member): void;
  /** That actor has ended or was stopped. */
  ended(member: Member): void;
  /** An action has returned a promise. */
  adopt(action: string, promise: PromiseLike<unknown>): void;
  /** An event was sent between turns. */
  post(event: AnyEventObject, to: Member, from: Member | undefined): void;
}

/**
 * A machine's actors, run by XState itself, but only in turns.
 *
 * 1. XState announces each actor before it has a snapshot. Its logic is then wrapped, whatever its depth or origin.
 * 2. A turn is one event and all that follows from it at once. Between turns every transition is a no-op, and an
 *    event that is sent is posted to the run's mailbox.
 * 3. Only a turn that ends well changes what `state()` gives, so a failed run goes on from before its last event.
 */
export class Tree {
  readonly timers: Timers;
  readonly members = new WeakMap<object, Member>();
  /** By number. */
  readonly active = new Map<number, Member>();
  root!: Member;
  #mode: 'between' | 'turn' | 'restoring' | 'closed' = 'between';
  readonly #touched = new Set<Member>();
  #numbered = 0;
  #inspection: Subscription | undefined;
  /** How many are under way. */
  #transitions = 0;
  #kept: { readonly timers: readonly Timer[]; readonly numbered: number } | undefined;
  /** Fails the run, where an error inside a transition could be caught by an `onError`. */
  #fault: HoldfastError | undefined;

  constructor(private readonly around: Surroundings) {
    this.timers = new Timers(() => around.now());
  }

  get isInTurn(): boolean {
    return this.#mode === 'turn';
  }

  /** Call it in a turn, and then start the root. */
  create(
    machine: AnyStateMachine,
    id: string,
    options: { input: unknown } | { snapshot: Snapshot<unknown> },
  ): void {
    // The `inspect` option could not be taken away again, so the root is met as it asks for its first snapshot.
    const meet = ({ self, system, sessionId }: AnyActorScope) => {
      const actor = Object.assign(self as Actor<AnyActorLogic>, { logic: machine as AnyActorLogic });
      system.scheduler = this.timers;
      this.#saw({ type: '@xstate.actor', actorRef: actor, rootId: sessionId });
      this.#watch();
      return actor.logic;
    };
    const first: Partial<AnyActorLogic> = {
      getInitialSnapshot: (scope, input) => meet(scope).getInitialSnapshot(scope, input),
      restoreSnapshot: (stored, scope) => meet(scope).restoreSnapshot?.(stored, scope),
    };
    createActor(Object.assign(Object.create(machine), first) as AnyActorLogic, { id, ...options });
    // Without an observer of errors, XState throws them at the process.
    this.root.actor.subscribe({ error() {} });
  }

  /** Rebuilds the actors, unseen by any of them. Returns those whose work has to be started again. */
  restore(machine: AnyStateMachine, id: string, { holdfast, ...snapshot }: State): Member[] {
    this.#mode = 'restoring';
    this.#numbered = holdfast.numbered;
    this.create(machine, id, { snapshot: snapshot as unknown as Snapshot<unknown> });
    const all = [...this.#touched];
    this.timers.all = revive(all, holdfast.timers);
    this.#mode = 'between';
    this.#keep();
    return all.filter(({ kind, hasStarted }) => hasStarted && kind !== 'machine' && kind !== 'reducer');
  }

  /** Throws what the machine has failed with. */
  turn(work: () => void): void {
    this.#mode = 'turn';
    if (!this.around.inspect) {
      this.#inspection?.unsubscribe();
      this.#inspection = undefined;
    }
    try {
      work();
    } finally {
      this.#mode = 'between';
      this.#transitions = 0;
      this.#watch();
    }
    this.#keep();
  }

  /** Ends an actor with an error, as XState does when its start throws. Call it in a turn. */
  fail({ actor }: Member, error: unknown): void {
    actor.send({ type: FAIL, error });
  }

  /** `undefined` until a turn has ended well. */
  state(version: number): State | undefined {
    if (!this.#kept) return undefined;
    const { timers, numbered } = this.#kept;
    const state = persist(this.root, this.members);
    state.holdfast = { version, numbered, timers: timers.map(withoutBlanks) };
    return withMarks(state, this.members) as unknown as State;
  }

  /** Ends every actor without running any code of theirs. */
  close(): void {
    const members = new Set([...this.active.values(), ...this.#touched]);
    this.#mode = 'closed';
    for (const { actor } of members) if (actor.getSnapshot()?.status === 'active') actor.start().send(STOP);
  }

  #keep(): void {
    const { status, error } = this.root.actor.getSnapshot();
    if (this.#fault) throw this.#fault;
    if (status === 'error') throw error;
    for (const member of this.#touched) {
      member.snapshot = member.actor.getSnapshot();
      // A failed actor stays among its parent's children, and an error that was handled must not fail the run.
      if (member.snapshot?.status === 'error')
        member.snapshot = { ...member.snapshot, error: this.around.storable(member.snapshot.error) };
      const isActive = member.hasStarted && member.snapshot?.status === 'active';
      member.isRegistered = isActive && hasSystemId(member);
      if (isActive === this.active.has(member.number)) continue;
      if (isActive) this.active.set(member.number, member);
      else {
        this.active.delete(member.number);
        this.timers.cancelAll(member.actor);
      }
      for (let at = member; at.parent; at = at.parent) {
        at.parent.children[this.active.has(at.number) || at.children.size > 0 ? 'add' : 'delete'](at);
      }
    }
    this.#touched.clear();
    if (this.#kept?.timers !== this.timers.all || this.#kept.numbered !== this.#numbered) {
      this.#kept = { timers: this.timers.all, numbered: this.#numbered };
    }
  }

  #watch(): void {
    this.#inspection ??= this.root?.actor.system.inspect(this.#saw);
  }

  /** Inspection adds half to the cost of an event. A turn needs it only for a new actor, which asks for its parent's system. */
  #watchForChildren(actor: Actor<AnyActorLogic>): void {
    const { system } = actor;
    const get = () => {
      if (this.#transitions > 0) this.#inspection ??= system.inspect(this.#saw);
      return system;
    };
    Object.defineProperty(actor, 'system', { get });
  }

  readonly #saw = (event: InspectionEvent): void => {
    if (event.type === '@xstate.actor') this.#join(event.actorRef as Actor<AnyActorLogic>);
    // The event is shown when it is taken.
    const isUnseen =
      this.#mode === 'between' || (this.#mode === 'closed' && event.type !== '@xstate.snapshot');
    if (!isUnseen) this.around.inspect?.(event);
    // A no-op transition makes XState tell the parent of a snapshot that is not new.
    if (event.type !== '@xstate.event' || !isUnseen || event.event === STOP) return;
    const to = this.members.get(event.actorRef);
    if (!to || /^xstate\.(snapshot\.|init$)/.test(event.event.type)) return;
    this.around.post(event.event, to, event.sourceRef && this.members.get(event.sourceRef));
  };

  #join(actor: Actor<AnyActorLogic>): void {
    const { options, src } = actor;
    const logic = modernised(actor.logic, actor, this.timers, (action, promise) =>
      this.around.adopt(action, promise),
    );
    const stored = this.root
      ? (options.snapshot as { holdfast?: Identity } | undefined)?.holdfast
      : undefined;
    const member: Member = {
      number: stored?.number ?? (this.root ? ++this.#numbered : 0),
      actor,
      logic,
      kind: kindOf(logic),
      parent: options.parent && this.members.get(options.parent),
      children: new Set(),
      scope: undefined as never,
      snapshot: undefined,
      hasStarted: false,
      isRegistered: false,
      arrival: stored?.arrival,
    };
    checkLimit('actors of one machine', this.active.size + this.#touched.size);
    // XState's own default counts from 0 in each process, so it could repeat a stored id.
    actor.id = stored?.id ?? options.id ?? `spawned:${member.number}`;
    actor.logic = this.#gate(member);
    tellOnlyInTurns(actor, () => this.isInTurn);
    if (member.kind === 'machine') this.#watchForChildren(actor);
    this.root ??= member;
    this.members.set(actor, member);
    this.#touched.add(member);
    if (member.parent && typeof src !== 'string' && this.around.isDurable)
      this.#fault ??= spawnedInline(actor.id);
  }

  /** The logic itself, to every tool that looks. */
  #gate(member: Member): AnyActorLogic {
    const { logic, kind } = member;
    const hasWork = kind !== 'machine' && kind !== 'reducer';
    const scopeOf = (scope: AnyActorScope) => {
      member.scope ??= kind === 'machine' ? this.#machineScope(scope) : scope;
      return member.scope;
    };
    const gated: Partial<AnyActorLogic> = {
      getInitialSnapshot: (scope, input) => logic.getInitialSnapshot(scopeOf(scope), input),
      restoreSnapshot: (stored, scope) => restoreSnapshot(logic, stored, scopeOf(scope)),
      start: (snapshot, scope) => {
        scopeOf(scope);
        member.hasStarted = true;
        if (this.#mode !== 'turn' || this.#fault) return;
        this.#touched.add(member);
        if (hasWork) this.around.start(member);
        else logic.start?.(snapshot, member.scope);
      },
      transition: (snapshot, event) => {
        if (event.type === STOP.type && this.#mode === 'closed') return { ...snapshot, status: 'stopped' };
        if (event.type === STOP.type && !member.parent) this.#fault ??= stoppedItself();
        if (this.#mode !== 'turn' || this.#fault) return snapshot;
        this.#touched.add(member);
        if (event.type === FAIL) throw event.error;
        this.#transitions++;
        const next =
          kind === 'listener'
            ? this.around.listeners.transition(member, snapshot, event)
            : logic.transition(snapshot, event, member.scope);
        this.#transitions--;
        if (hasWork && next.status !== 'active') this.around.ended(member);
        return next;
      },
    };
    return Object.assign(Object.create(logic), gated);
  }

  #machineScope(scope: AnyActorScope): AnyActorScope {
    return watchedScope(scope, {
      isInTurn: () => this.isInTurn,
      adopt: (action, promise) => this.around.adopt(action, promise),
      stopping: (child) => this.#touchBelow(this.members.get(child)),
    });
  }

  /** A stop frees every `systemId` below, also of the actors that a failed machine has left running. */
  #touchBelow(member: Member | undefined): void {
    for (const child of member?.children ?? []) {
      this.#touched.add(child);
      this.#touchBelow(child);
    }
  }
}

function stoppedItself(): HoldfastError {
  const message = 'The machine was stopped by its own code. Go to a final state, or cancel its run.';
  return new HoldfastError('INVALID_STATE', message);
}
