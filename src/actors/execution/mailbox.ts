import { checkLimit } from '../../base/limits.js';
import type { MessageRecord } from '../../base/records.js';
import type { Message } from '../../base/vocabulary.js';
import { isAny, MatchIndex, type Pattern } from './matching.js';

/** Past this many, those that no open receive uses are dropped. */
const INDEXES_KEPT = 8;

export interface Letter extends MessageRecord {
  readonly value: Message;
  /** Set until the store has it. No one receives it before then. */
  storing: Promise<void> | undefined;
}

/** One run's messages, from their sending until they are received. */
export class Mailbox {
  /** Oldest first. */
  readonly #letters = new Set<Letter>();
  /** By the names of the fields that a receive matches on. */
  readonly #indexes = new Map<string, MatchIndex<Letter>>();
  /** The messages that have an id, received ones too. */
  readonly #byId = new Map<string, MessageRecord & Partial<Pick<Letter, 'storing'>>>();
  /** A pattern that takes every message needs no index, which would cost more than the rest of a send. */
  readonly #watchersOfAll = new Set<() => void>();
  #lastNumber = 0;
  #latest: Letter | undefined;

  constructor(records: readonly MessageRecord[] = []) {
    for (const record of records) {
      if (record.id !== undefined) this.#byId.set(record.id, { ...record, value: undefined });
      if (record.value) this.#letters.add({ ...record, value: record.value as Message, storing: undefined });
      this.#lastNumber = record.number;
    }
  }

  get size(): number {
    return this.#letters.size;
  }

  get oldest(): Letter | undefined {
    return this.#letters.values().next().value;
  }

  /** No message that waits has a higher number. */
  get lastNumber(): number {
    return this.#lastNumber;
  }

  get isStoring(): boolean {
    return this.#latest?.storing !== undefined;
  }

  withId(id: string | undefined): { readonly storing?: Promise<void> | undefined } | undefined {
    return id === undefined ? undefined : this.#byId.get(id);
  }

  add(value: Message, id: string | undefined, sentAt: number): Letter {
    checkLimit('messages in one mailbox', this.#letters.size + 1);
    if (id !== undefined) checkLimit('message ids of one run', this.#byId.size + 1);
    return this.addAccepted(value, id, sentAt);
  }

  /** Its sender has had its answer, so no limit may turn it away (G15). */
  addAccepted(value: Message, id: string | undefined, sentAt: number): Letter {
    const letter = { number: ++this.#lastNumber, id, sentAt, value, storing: undefined };
    this.#letters.add(letter);
    this.#latest = letter;
    for (const index of this.#indexes.values()) index.add(letter);
    for (const watcher of this.#watchersOfAll) watcher();
    if (id !== undefined) this.#byId.set(id, letter);
    return letter;
  }

  /** The oldest that fits. */
  find(pattern: Pattern): Letter | undefined {
    if (isAny(pattern)) return this.oldest;
    return this.#indexFor(pattern)
      .find(pattern)
      .sort((a, b) => a.number - b.number)[0];
  }

  /** Calls back as each message that fits is added, until the returned function is called. */
  watch(pattern: Pattern, watcher: () => void): () => void {
    if (!isAny(pattern)) return this.#indexFor(pattern).watch(pattern, watcher);
    this.#watchersOfAll.add(watcher);
    return () => this.#watchersOfAll.delete(watcher);
  }

  isWatchedFor(message: Message): boolean {
    return (
      this.#watchersOfAll.size > 0 || [...this.#indexes.values()].some((index) => index.isWatchedFor(message))
    );
  }

  /** A message that is received keeps its id. One that the store has refused was never sent. */
  remove(letter: Letter, why: 'received' | 'refused'): void {
    const { number, id, sentAt } = letter;
    this.#letters.delete(letter);
    // An earlier one may be waiting out the failure that has refused this one.
    if (this.#latest === letter)
      this.#latest = why === 'refused' ? [...this.#letters].findLast(({ storing }) => storing) : undefined;
    for (const index of this.#indexes.values()) index.delete(letter);
    if (id === undefined) return;
    if (why === 'received') this.#byId.set(id, { number, id, sentAt, value: undefined });
    else this.#byId.delete(id);
  }

  /** As a store would give them. */
  records(): MessageRecord[] {
    const all = new Map([...this.#byId.values(), ...this.#letters].map((each) => [each.number, each]));
    return [...all.values()].sort((a, b) => a.number - b.number);
  }

  dropMessages(): void {
    for (const letter of [...this.#letters]) this.remove(letter, 'received');
  }

  #indexFor({ match = {} }: Pattern): MatchIndex<Letter> {
    const fields = Object.keys(match).sort();
    const name = JSON.stringify(fields);
    const known = this.#indexes.get(name);
    if (known) return known;
    if (this.#indexes.size >= INDEXES_KEPT) {
      for (const [each, { isWatched }] of this.#indexes) if (!isWatched) this.#indexes.delete(each);
    }
    const index = new MatchIndex<Letter>(fields);
    for (const letter of this.#letters) index.add(letter);
    this.#indexes.set(name, index);
    return index;
  }
}
