import { Heap } from '../../base/heap.js';
import type { Result, Wait } from '../../base/vocabulary.js';
import type { Call } from './call.js';
import type { Owner } from './execution.js';
import type { Letter } from './mailbox.js';
import type { Pattern } from './matching.js';
import { readPath } from './paths.js';
import type { Entry } from './step-log.js';

/** A sleep or a receive that has not ended. */
export interface OpenWait {
  readonly call: Call;
  /** Without one, its end is not recorded, and takes no message from the mailbox. */
  readonly path?: string;
  readonly startedAt: number;
  readonly dueAt: number | undefined;
  /** For a receive: what it takes, and a name that only the same pattern has. */
  readonly pattern?: Pattern & { readonly key: string };
  heapIndex: number;
}

/** An open receive, and the oldest message that it had when it was last looked at. */
interface Receive {
  readonly wait: OpenWait;
  readonly order: number;
  letter: Letter | undefined;
  stopWatching(): void;
  heapIndex: number;
}

function hasOlderMessage(a: Receive, b: Receive): boolean {
  return ((a.letter?.number ?? 0) - (b.letter?.number ?? 0) || a.order - b.order) < 0;
}

/** One execution's durable waits (G15). */
export class Waits {
  readonly #open = new Set<OpenWait>();
  readonly #receives = new Map<string, Receive>();
  readonly #answered = new Heap<Receive>(hasOlderMessage);
  #opened = 0;
  readonly #due = new Heap<OpenWait>((a, b) => (a.dueAt ?? 0) < (b.dueAt ?? 0));

  constructor(
    private readonly owner: Owner,
    private readonly onDue: () => void,
  ) {}

  get isEmpty(): boolean {
    return this.#open.size === 0;
  }

  /** Whether a message that one of them takes is in the mailbox, or on its way there. */
  get hasMessage(): boolean {
    return this.#firstAnswered() !== undefined;
  }

  get size(): number {
    return this.#open.size;
  }

  isReceiving(key: string): boolean {
    return this.#receives.has(key);
  }

  describe(): Wait[] {
    return [...this.#open].map(({ path = '', dueAt: until, pattern }) => {
      if (!pattern) return { kind: 'sleep', name: readPath(path).name, until: until ?? Infinity };
      const { types, match } = pattern;
      return { kind: 'message', types, ...(match && { match }), ...(until !== undefined && { until }) };
    });
  }

  /** `isNew` unless an earlier execution reached it. */
  open(wait: OpenWait, isNew = false): void {
    const { call, dueAt, pattern } = wait;
    const { calendar, time, readMail } = this.owner.host;
    const isLater = dueAt !== undefined && dueAt > time.now();
    const hurry = () => this.hurry(wait);
    // In a fleet, a message that came in time may still be in the store.
    const timeOut = pattern && readMail ? () => void readMail().then(hurry) : hurry;
    const cancelTimer = isLater ? calendar.at(dueAt, timeOut) : undefined;
    this.#open.add(wait);
    if (pattern) this.#receive(wait, pattern);
    call.waitFor('durable');
    call.onEnd = () => {
      cancelTimer?.();
      this.#close(wait);
    };
    const isDue = dueAt !== undefined && !isLater;
    // A later execution has read its mail as it began.
    if (isDue && isNew && timeOut !== hurry) timeOut();
    else if (isDue) this.#due.add(wait);
    this.onDue();
  }

  /** Makes it due now. */
  hurry(wait: OpenWait): void {
    if (this.#open.has(wait) && wait.heapIndex < 0) this.#due.add(wait);
    this.onDue();
  }

  /** The wait that was over first: by its due time, or by when its message was sent. */
  firstOver(): OpenWait | undefined {
    const due = this.#due.top;
    const answered = this.#firstAnswered();
    const first =
      answered?.letter && answered.letter.sentAt <= (due?.dueAt ?? Infinity) ? answered.wait : due;
    // The mailbox says when the store has taken it, or refused it.
    return first && this.#letterFor(first)?.storing ? undefined : first;
  }

  /** Records the end. A message leaves the mailbox in the same change, so it is received once. */
  end(wait: OpenWait, path: string): [Entry, Result] {
    const { call, startedAt, dueAt } = wait;
    const { log, host } = this.owner;
    const letter = this.#letterFor(wait);
    const result: Result = { status: 'completed', value: letter?.value };
    const details = { attempt: call.caller.attempt, startedAt, endedAt: host.time.now(), dueAt };
    this.#close(wait);
    try {
      const entry = log.put(path, result, details, letter?.number);
      if (letter) this.owner.openMailbox().remove(letter, 'received');
      return [entry, result];
    } catch (error) {
      // A process with a higher `maxValueBytes` has accepted the message. It stays, for a retry.
      const failure: Result = { status: 'failed', error };
      return [log.put(path, failure, { ...details, epoch: call.caller.epoch }), failure];
    }
  }

  #receive(wait: OpenWait, pattern: NonNullable<OpenWait['pattern']>): void {
    const stopWatching = this.owner.openMailbox().watch(pattern, () => this.#look(receive));
    const receive: Receive = { wait, order: this.#opened++, letter: undefined, stopWatching, heapIndex: -1 };
    this.#receives.set(pattern.key, receive);
    this.#look(receive);
  }

  /** Returns whether its oldest message is another now. */
  #look(receive: Receive): boolean {
    const letter = this.#letterFor(receive.wait);
    if (letter === receive.letter) return false;
    this.#answered.delete(receive);
    receive.letter = letter;
    if (letter) this.#answered.add(receive);
    return true;
  }

  /** A message that leaves the mailbox can only move a receive back, so only the first is looked at again. */
  #firstAnswered(): Receive | undefined {
    let first = this.#answered.top;
    while (first && this.#look(first)) first = this.#answered.top;
    return first;
  }

  /** A message that came after the time-out is left for a later receive. */
  #letterFor({ pattern, startedAt, dueAt = Infinity }: OpenWait): Letter | undefined {
    const letter = pattern && this.owner.openMailbox().find(pattern);
    return letter && (letter.sentAt < dueAt || letter.sentAt <= startedAt) ? letter : undefined;
  }

  #close(wait: OpenWait): void {
    if (!this.#open.delete(wait)) return;
    this.#due.delete(wait);
    const receive = wait.pattern && this.#receives.get(wait.pattern.key);
    if (!receive) return;
    receive.stopWatching();
    this.#answered.delete(receive);
    this.#receives.delete(wait.pattern.key);
  }
}
