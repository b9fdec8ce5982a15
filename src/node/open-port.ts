import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { A, checkOptions } from '../base/check.js';
import type { Unsubscribe } from '../base/delegates.js';
import { HoldfastError, messageOf } from '../base/errors.js';
import {
  type AnySupervisor,
  type Core,
  coreOf,
  refused,
  type Supervisor,
  type SupervisorEvents,
} from '../runtime/extension.js';
import { nextTurn } from './external-work.js';
import { PortCalls } from './port-calls.js';
import {
  convertParts,
  FIRST_VETO,
  type Greeting,
  MOST_UNREAD_EVENTS,
  type ToSupervisor,
  type ToThread,
  UNREAD_EVENTS,
  UNREAD_VOTE,
} from './port-protocol.js';
import { type Seat, ThreadFlags } from './thread-flags.js';
import { cloneable, packThrown } from './thrown.js';

/** Options of `openSupervisorPort`. */
export interface SupervisorPortOptions {
  /** Names the thread in reports, and owns its votes and by default its holds. Default `'thread-1'`, and so on. */
  readonly name?: string;
}

/** Makes a port for one thread to pass to `connectSupervisor`. It closes at shutdown, and keeps no process alive. */
export function openSupervisorPort(
  supervisor: AnySupervisor,
  options: SupervisorPortOptions = {},
): MessagePort {
  const core = coreOf(supervisor);
  checkOptions('openSupervisorPort', options, { name: A.name });
  if (core.supervisor.state.isFinal) throw refused('openSupervisorPort', 'shutting-down');
  const seat = ThreadFlags.of(core).takeSeat();
  const { port1, port2 } = new MessageChannel();
  new PortHost(supervisor as Supervisor, core, port1, seat, options.name ?? `thread-${seat.key / 2}`).open();
  return port2;
}

/** The supervisor's end of one connection. It never waits for the thread. */
class PortHost {
  readonly #words: Int32Array<SharedArrayBuffer>;
  readonly #calls: PortCalls;
  readonly #listening = new Map<keyof SupervisorEvents, Unsubscribe>();
  #undo: Unsubscribe[] | undefined;
  #isDropping = false;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly core: Core,
    private readonly port: MessagePort,
    private readonly seat: Seat,
    private readonly name: string,
  ) {
    this.#words = new Int32Array(new SharedArrayBuffer(4 * (FIRST_VETO + core.config.tasks.size)));
    this.#calls = new PortCalls(
      supervisor,
      name,
      (id, answer) => this.#answer(id, answer),
      (error) => this.#report(error),
    );
  }

  open(): void {
    const { supervisor, core, port, seat, name } = this;
    const flags = ThreadFlags.of(core);
    const tasks = [...core.config.tasks.keys()];
    const vetoes = new Map(tasks.map((task, index) => [task, FIRST_VETO + index]));
    const mayDispatch = ({ task }: { task: string }) =>
      !Atomics.load(this.#words, vetoes.get(task) ?? FIRST_VETO);
    // The last outcomes and notifications are posted in the turn in which the supervisor stops.
    const stopping = core.rootActor.subscribe({ complete: () => nextTurn(() => this.#close()) });
    // Both delegates stand from the start, so that a vote counts before any message about it has been read.
    this.#undo = [
      () => flags.freeSeat(seat),
      supervisor.control('pause', () => flags.votesAt(seat.index), {
        owner: name,
        reason: 'a vote on its thread',
      }),
      supervisor.control('dispatch', mayDispatch),
      () => stopping.unsubscribe(),
    ];
    port.postMessage({
      type: 'holdfast.greeting',
      tasks,
      seat,
      flagWords: flags.words,
      words: this.#words,
    } satisfies Greeting);
    port.on('message', (message) => this.#hear(message));
    port.on('messageerror', (error) =>
      this.#post({ type: 'unreadable', afterId: this.#calls.lastId, problem: messageOf(error) }),
    );
    port.on('close', () => this.#lost());
    port.unref();
  }

  #hear(message: ToSupervisor): void {
    if (!this.#undo) return;
    try {
      if (message.type === 'call') this.#answer(message.id, this.#calls.make(message));
      else if (message.type === 'listen') this.#listen(message.event, message.isOn);
      else if (message.type === 'forgetHold') this.#calls.forgetHold(message.id);
      else if (message.type === 'voted') this.#readVote();
      else if (message.type === 'goodbye') this.#close();
      else
        throw new HoldfastError(
          'THREAD_FAILED',
          'The port carried a message that connectSupervisor did not send.',
        );
    } catch (error) {
      this.#report(error);
    }
  }

  #readVote(): void {
    Atomics.store(this.#words, UNREAD_VOTE, 0);
    this.core.pauseDelegates.ask();
  }

  #answer(id: number, answer: Promise<unknown>): void {
    const post = (value: unknown) => {
      try {
        this.#post({ type: 'answer', id, value });
      } catch (cause) {
        throw new HoldfastError(
          'THREAD_FAILED',
          `The answer cannot be sent to a thread: ${messageOf(cause)}`,
        );
      }
    };
    answer.then(post).catch((error) => this.#post({ type: 'refusal', id, error: packThrown(error) }));
  }

  #listen(event: keyof SupervisorEvents, isOn: boolean): void {
    this.#listening.get(event)?.();
    this.#listening.delete(event);
    if (isOn)
      this.#listening.set(
        event,
        this.supervisor.on(event, (payload) => this.#notify(event, payload)),
      );
  }

  #notify(event: keyof SupervisorEvents, payload: unknown): void {
    const unread = Atomics.load(this.#words, UNREAD_EVENTS);
    if (unread < MOST_UNREAD_EVENTS) {
      if (unread === 0) this.#isDropping = false;
      this.#post({ type: 'event', event, payload: convertParts(payload, packThrown, cloneable) });
      Atomics.add(this.#words, UNREAD_EVENTS, 1);
    } else if (!this.#isDropping) {
      this.#isDropping = true;
      const message = `The thread "${this.name}" has ${MOST_UNREAD_EVENTS} notifications unread, so new ones are dropped.`;
      this.#report(new HoldfastError('LIMIT_EXCEEDED', message));
    }
  }

  #post(message: ToThread): void {
    this.port.postMessage(message);
  }

  #report(error: unknown): void {
    this.core.events.report(error, 'thread', this.name);
  }

  #lost(): void {
    if (!this.#undo) return;
    this.#close();
    const holds = this.supervisor.status().holds.filter(({ owner }) => owner === this.name);
    const left =
      holds.length > 0 ? ` Its holds stand until resume(${JSON.stringify(this.name)}) ends them.` : '';
    const message = `The thread "${this.name}" ended without closing its connection. Its delegates and pauseDelegates are gone.`;
    this.#report(new HoldfastError('THREAD_FAILED', message + left, { holds }));
  }

  #close(): void {
    const undo = [...this.#listening.values(), ...(this.#undo ?? [])];
    this.#undo = undefined;
    this.#listening.clear();
    for (const step of undo) step();
    this.port.close();
  }
}
