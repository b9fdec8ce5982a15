import type { AnyEventObject, AnyMachineSnapshot } from 'xstate';
import { encodeThrown } from '../base/storable-error.js';
import {
  activityOf,
  adopt,
  type Core,
  coreAround,
  type Fiber,
  keepState,
  type Letter,
  type MachineActor,
  type MachineInfo,
  type Rest,
  type Run,
  readState,
  untilEnded,
  untilMessage,
} from '../runtime/extension.js';
import { Calls, eventOf } from './calls.js';
import { type Attentive, Hub } from './hub.js';
import { Listeners } from './listeners.js';
import type { Member } from './member.js';
import { liveOutline } from './outline.js';
import { deliver, toPosted } from './posted.js';
import { withMarks } from './refs.js';
import type { State } from './stored.js';
import { type Surroundings, Tree } from './tree.js';
import { type Edition, matchTimers, type Versions } from './versions.js';

/**
 * One execution of a machine's run (G16).
 *
 * 1. It takes a turn only at a safe point, and only while no hold of any mode covers it.
 * 2. Messages, timers and the ends of promises are taken in the order in which they came.
 * 3. A turn's state is kept in the change that takes its message from the mailbox, or drops its step's record.
 */
export class MachineRun implements Surroundings, Attentive {
  readonly run: Run;
  readonly isDurable: boolean;
  readonly inspect: Surroundings['inspect'];
  readonly listeners = new Listeners((error) => this.#report(error));
  readonly #core: Core;
  readonly #hub: Hub;
  readonly #tree = new Tree(this);
  readonly #calls: Calls;
  /** What a turn may do only once it has ended well. */
  #afterTurn: (() => void)[] = [];
  #version = 0;
  #rest: Rest | undefined;
  #phase: 'open' | 'held' | 'closed' = 'open';
  /** Results may be on their way that came before a waiting message. A durable wait ends only after those. */
  #isBehind = false;
  #failure: { readonly error: unknown } | undefined;

  constructor(private readonly root: Fiber) {
    this.run = activityOf(root) as Run;
    this.isDurable = this.run.isKept;
    this.#core = coreAround(root);
    this.#hub = Hub.of(this.#core);
    this.inspect = this.#hub.inspect;
    this.#calls = new Calls(root, { marked: () => this.#keepArrival(), ended: () => this.#wake() });
    root.execution.onClosed = () => {
      this.#close();
      this.#tree.close();
    };
  }

  get info(): MachineInfo | undefined {
    const snapshot = this.#tree.root?.snapshot as AnyMachineSnapshot | undefined;
    return snapshot && { value: snapshot.value, context: withMarks(snapshot.context, this.#tree.members) };
  }

  get outline(): MachineActor {
    return liveOutline(this.#tree.root);
  }

  get version(): number {
    return this.#version;
  }

  get isListening(): boolean {
    return this.listeners.isAnyRunning;
  }

  async execute(versions: Versions, input: unknown): Promise<unknown> {
    this.run.openMailbox();
    // It has been woken only to unwind.
    if (this.run.isCancelPending) return untilEnded(this.root).promise;
    try {
      this.#begin(versions.open(readState(this.root) as State | undefined, this.run.task.version), input);
      for (this.#takeTurns(); this.#tree.root.snapshot?.status === 'active'; this.#takeTurns())
        await this.#pause();
      return this.#tree.root.snapshot?.output;
    } finally {
      this.#close();
    }
  }

  now(): number {
    return this.#core.time.now();
  }

  storable(error: unknown): unknown {
    return encodeThrown(error, (value, subject) => {
      this.run.recorder?.encode(value, subject);
      return value;
    });
  }

  start(member: Member): void {
    if (member.kind === 'promise') this.#calls.start(member);
    else if (member.kind === 'listener') {
      this.#hub.attentive.add(this);
      this.listeners.start(member);
    } else this.#afterTurn.push(() => member.snapshot?.status === 'active' && this.#calls.start(member));
  }

  ended(member: Member): void {
    if (member.kind === 'promise') this.#calls.stop(member);
    else if (member.kind === 'task') this.#afterTurn.push(() => this.#calls.stop(member));
  }

  adopt(action: string, promise: PromiseLike<unknown>): void {
    adopt(
      this.root,
      action,
      Promise.resolve(promise).catch((error) => this.#report(error)),
    );
  }

  post(event: AnyEventObject, to: Member, from: Member | undefined): void {
    const posted = toPosted(this.#tree, event, to, from);
    try {
      this.#core.messages.post(this.run.id, posted);
    } catch (error) {
      if (this.#phase === 'closed') this.#report(error);
      else this.#fail(error);
    }
  }

  holdsChanged(): void {
    const isHeld = this.#isHeld;
    if (!isHeld && this.#phase === 'held') this.#rest?.end();
    if (!isHeld || this.#tree.isInTurn || !this.isListening) return;
    this.#stopListening();
    if (this.#phase === 'open') this.#wake();
  }

  get #isHeld(): boolean {
    const { holdIndex } = this.#core;
    return holdIndex.all.size > 0 && holdIndex.over(this.run).length > 0;
  }

  #begin({ machine, version, state }: Edition, input: unknown): void {
    const tree = this.#tree;
    const { id } = this.run;
    const follow = ({ actor }: Member) => {
      actor.subscribe({ next: (snapshot) => this.#hub.tell(id, snapshot), error() {} });
      actor.on('*', (event) => this.#hub.tell(id, event, event));
    };
    this.#version = version;
    if (!state) {
      this.#turn(() => {
        tree.create(machine, id, { input });
        follow(tree.root);
        if (tree.root.actor.getSnapshot().status !== 'error') tree.root.actor.start();
      });
      // The pacer may have put off its promises, which begin before any event is taken.
      this.#isBehind = this.#core.pacer.isDue();
      return;
    }
    const working = tree.restore(machine, id, state);
    follow(tree.root);
    const { all: timers } = tree.timers;
    matchTimers(tree, this.now());
    for (const member of working) {
      if (member.kind === 'listener') this.listeners.addStopped(member);
      else this.#calls.start(member);
    }
    this.#isBehind = working.some(({ kind }) => kind !== 'listener');
    const leftovers = this.#calls.leftovers();
    const isChanged = version !== state.holdfast.version || tree.timers.all !== timers;
    if (leftovers.length > 0 || isChanged) this.#turn(() => {}, undefined, leftovers);
  }

  #takeTurns(): void {
    const { pacer, pauseDelegates } = this.#core;
    this.#phase = 'open';
    while (this.#tree.root.snapshot?.status === 'active' && !this.root.stop) {
      if (this.#failure) throw this.#failure.error;
      pauseDelegates.ask();
      if (this.#isHeld || this.#isBehind) break;
      if (this.listeners.size > 0 && this.#listenAgain()) continue;
      if (!this.#takeNext() || pacer.isDue()) break;
    }
    if (this.listeners.size > 0 && this.#isHeld) this.#stopListening();
  }

  /** Returns whether there was anything to take. */
  #takeNext(): boolean {
    const { timers, active } = this.#tree;
    const letter = this.run.openMailbox().oldest;
    const [ending] = this.#calls.endings;
    const timer = timers.next;
    const isDue = timer !== undefined && timer.dueAt <= this.now();
    const precedesTimer = (at: number) => !isDue || at < timer.dueAt || at <= timer.setAt;
    const isEndingFirst =
      ending &&
      (!letter || (letter.sentAt === ending.at ? letter.number > ending.after : letter.sentAt > ending.at));
    if (isEndingFirst && precedesTimer(ending.at)) {
      this.#calls.endings.shift();
      this.#turn(() => active.get(ending.member.number)?.actor.send(eventOf(ending)), undefined, [
        ending.path,
      ]);
    } else if (!isEndingFirst && letter && precedesTimer(letter.sentAt)) {
      if (letter.storing) return false;
      this.#turn(() => deliver(this.#tree, letter.value), letter);
    } else if (isDue) this.#turn(() => timers.fireNext());
    else return false;
    return true;
  }

  #turn(work: () => void, letter?: Letter, dropped?: readonly string[]): void {
    this.#tree.turn(work);
    // In memory, the state is needed only when this execution is over.
    if (this.isDurable || dropped)
      keepState(this.root, this.isDurable ? this.#tree.state(this.#version) : undefined, letter, dropped);
    else if (letter) this.run.openMailbox().remove(letter, 'received');
    if (this.#afterTurn.length > 0) for (const effect of this.#afterTurn.splice(0)) effect();
  }

  #keepArrival(): void {
    if (!this.isDurable || this.#phase === 'closed') return;
    try {
      keepState(this.root, this.#tree.state(this.#version));
    } catch (error) {
      this.#fail(error);
    }
  }

  /** Under `drain` safe points let it through, so it waits for the release itself. */
  #pause(): Promise<void> {
    const { root } = this;
    const isHeld = this.#isHeld;
    const needsMemory = isHeld || this.listeners.size > 0;
    this.#phase = isHeld ? 'held' : 'open';
    this.#hub.attentive[needsMemory ? 'add' : 'delete'](this);
    root.execution.isPinned = needsMemory;
    this.#rest = isHeld ? untilEnded(root) : untilMessage(root, this.#tree.timers.next);
    if (this.#calls.endings.length > 0 || this.#failure || this.#isBehind) this.#wake();
    this.#isBehind = isHeld;
    return this.#rest.promise;
  }

  /** There is something to do that no record would bring back. */
  #wake(): void {
    this.root.execution.isPinned = true;
    if (this.#phase === 'open') this.#rest?.end();
  }

  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#wake();
  }

  /** Starts one that was stopped, between turns, so that what it sends comes after what has waited. */
  #listenAgain(): boolean {
    this.#hub.attentive.add(this);
    return this.listeners.restartNext((member, error) => this.#turn(() => this.#tree.fail(member, error)));
  }

  #stopListening(): void {
    const { confirmations, holdIndex, batch } = this.#core;
    this.listeners.stopAll();
    batch.whole(() => {
      for (const hold of holdIndex.over(this.run)) confirmations.scheduleCheck(hold);
    });
  }

  #close(): void {
    if (this.#phase === 'closed') return;
    this.#phase = 'closed';
    if (this.listeners.size > 0) this.#stopListening();
    this.#hub.attentive.delete(this);
    const state = this.isDurable ? undefined : this.#tree.state(this.#version);
    if (state) keepState(this.root, state);
  }

  #report(error: unknown): void {
    this.#core.events.report(error, 'run', this.run.name);
  }
}
