import type { Time } from '../../base/clock.js';
import type { MessageRecord, ProgressChunk, StepRecord } from '../../base/records.js';
import type { RecordChange, RecordQuery, RecordTerms, RunRecord } from './records.js';
import type { RunState } from './status.js';
import type { Store } from './store.js';

/**
 * A store whose runs many nodes share. A node has the families that it has leased, and writes only theirs (G18).
 * Everything that it writes or asks for travels in rounds, which the write queue starts.
 */
export interface FleetStore extends Store {
  readonly fleet: Fleet;
}

/** A record as it was when it was read. Its values are still encoded. */
export interface Fetched extends RunRecord {
  readonly state: RunState;
  /** Its place in the history. */
  readonly seq: number;
  readonly steps?: readonly StepRecord[] | undefined;
  readonly messages?: readonly MessageRecord[] | undefined;
  /** Only the latest. */
  readonly chunks?: readonly ProgressChunk[] | undefined;
}

/** One version of a task. */
export interface Need {
  readonly task: string;
  readonly version: number;
}

/** The unsettled runs of families that need the same, and are in the same state. */
export interface CensusRow {
  readonly needs: readonly Need[];
  readonly state: 'leased' | 'queued' | 'delayed' | 'waiting';
  readonly count: number;
  /** One of them. */
  readonly rootId: string;
  /** Whether a live node claims such families. */
  readonly isServed: boolean;
  /** The last node that had them could not go on with them. */
  readonly isStranded: boolean;
}

/** What `pg`'s clients have. */
export interface Transaction {
  query(text: string, values: unknown[]): Promise<unknown>;
}

export interface Fleet {
  readonly executes: boolean;
  /** Called once, before `open`. */
  attach(host: FleetHost): void;
  decode(encoded: unknown): unknown;
  hasLeased(rootId: string): boolean;
  /** Those that exist. Only a whole record has its input, steps and messages. */
  read(ids: readonly string[], depth: 'head' | 'whole', within?: Transaction): Promise<Fetched[]>;
  /** Newest first. The `order` of `before` is a `seq`. */
  list(query: Omit<RecordQuery, 'status'> & { readonly state?: RunState | undefined }): Promise<Fetched[]>;
  readProgress(
    id: string,
    after: number,
  ): Promise<{ chunks: ProgressChunk[]; isSettled: boolean } | undefined>;
  /** Calls back when the run may have new progress, or may have ended. */
  watchProgress(id: string, look: () => void): () => void;
  census(): Promise<CensusRow[]>;
  /** Answers at once. For a run that it has added, it calls `onEnd` when the transaction has ended. */
  enqueueIn(transaction: Transaction, change: Enqueue, onEnd: (exists: boolean) => void): Promise<void>;
}

/** The hold or the limit that a family waits behind, by its reach. A limit lets a node take `width` at first. */
export interface Lane {
  readonly blocker?: string | undefined;
  readonly width?: number | undefined;
}

/**
 * `busy` means that an open transaction has its id or its key, `stale` that its tick has been dealt with, and
 * `unwinding` that the run that it retries has its outcome stored, but has not ended.
 */
export type Verdict =
  | { readonly is: 'added' | 'busy' | 'stale' | 'unwinding' }
  | { readonly is: 'twin'; readonly by: 'id' | 'key' | 'retry'; readonly twin: Omit<RecordTerms, 'input'> };

/** Adds a root that any node may claim. */
export interface Enqueue extends Lane, Omit<Extract<RecordChange, { type: 'run.add' }>, 'type'> {
  readonly type: 'run.enqueue';
  /** Its caller chose its id. */
  readonly isNamed: boolean;
  /** For a schedule's run: the value that says how far ticks are dealt with, and its own time. */
  readonly tick?: { readonly key: string; readonly at: number } | undefined;
  /** Called on commit, before any node hears of the run. */
  answer(verdict: Verdict): void;
}

/** A message or a cancel, on its way to the node that has its run. */
export interface Mail {
  readonly kind: 'message' | 'cancel';
  readonly runId: string;
  readonly id?: string | undefined;
  readonly sentAt: number;
  /** The encoded message, or outcome. */
  readonly value: unknown;
}

export type Receipt =
  'accepted' | 'unknown' | 'full' | 'full of ids' | 'settling' | 'completed' | 'failed' | 'cancelled';

/** What only a `FleetStore` is sent. */
export type FleetChange =
  | Enqueue
  /** No handler can go on with one that `isStranded`, so a cancel that waits for it ends it at once. */
  | ({
      readonly type: 'family.release';
      readonly id: string;
      readonly notBefore?: number;
      readonly isStranded?: boolean;
    } & Lane)
  | { readonly type: 'mail.post'; readonly mail: Mail; answer(receipt: Receipt): void }
  | { readonly type: 'mail.delete'; readonly id: string; readonly seq: number }
  /** Its machine's state has another version than the run, and a node needs both to go on. */
  | { readonly type: 'run.migrate'; readonly id: string; readonly need: Need }
  /** With a time, the attempt that has begun is still new to whichever node goes on with it. */
  | { readonly type: 'run.due'; readonly id: string; readonly dueAt: number | undefined }
  /** The run's state may have changed. */
  | { readonly type: 'run.move'; readonly id: string }
  /** Asks for a notice when the run settles on another node. One that is missing has been pruned, unless `mayBeMissing`. */
  | { readonly type: 'run.watch'; readonly runId: string; readonly mayBeMissing: boolean }
  | { readonly type: 'worker.wake'; readonly name: string; readonly payload: unknown }
  /** Only starts a round. */
  | { readonly type: 'fleet.look' };

/** The units of one limit that a node has. With `perMs` they are starts that it has yet to make. */
export interface Units {
  readonly name: string;
  readonly units: number;
  readonly perMs?: number | undefined;
}

/** Work that needs one unit of each of these limits, all at once. */
export interface Ask {
  readonly rank: readonly [number, number];
  readonly needs: readonly (Omit<Units, 'units'> & { readonly allowed: number })[];
  /** It has been overtaken so often that the limits with room keep some for it. */
  readonly insists: boolean;
  /** It needs no slot, so it does not count against `most`. */
  readonly isFree: boolean;
}

export interface PermitRequest {
  readonly held: readonly Units[];
  /** Made since the last request. */
  readonly starts: readonly Units[];
  readonly asks: readonly Ask[];
  readonly most: number;
  /** The node has no free slot. */
  readonly isFull: boolean;
  /** For each ask, `true` or the place among its needs of the one that is full. Those past `most` have no answer. */
  answer(answers: readonly (true | number | undefined)[], retryInMs: number | undefined): void;
}

export interface ClaimRequest {
  readonly want: number;
  readonly needs: readonly Need[];
  /** By the reach of a hold or a limit: how many more families this node takes. */
  readonly room: ReadonlyMap<string, { readonly room: number; readonly width?: number }>;
}

export interface ClaimAnswer {
  /** There is more that this node could claim now. */
  readonly hasMore: boolean;
  /** The reaches that have families set aside. */
  readonly blockers: readonly string[];
  /** What the families that it passed over need. */
  readonly strangers: readonly Need[];
  /** When the next family comes due. */
  readonly nextAt: number | undefined;
}

/** What a node asks for in a round. */
export interface Wishes {
  readonly claim: ClaimRequest | undefined;
  readonly permits: PermitRequest | undefined;
  /** Set if it also looks for mail, notices and values. These are the singleton workers that it would run. */
  readonly singletons: readonly string[] | undefined;
}

/** What a round has brought. */
export interface News {
  /** No other node claims runs. */
  readonly isAlone: boolean;
  readonly claim: ClaimAnswer | undefined;
  /** In the order of their sending. One may come again until its deletion is committed. */
  readonly mail: readonly (Mail & { readonly seq: number })[];
  /** Watched runs that have their outcomes, or have been pruned. A root has ended, but a child may still be unwinding. */
  readonly notices: readonly { readonly id: string; readonly isChild: boolean; readonly outcome: unknown }[];
  readonly values: ReadonlyMap<string, unknown>;
  /** The singleton workers that are this node's, each with the encoded payload of a wake from elsewhere. */
  readonly led: ReadonlyMap<string, unknown> | undefined;
}

/** What the supervisor offers a fleet's store. */
export interface FleetHost {
  readonly time: Time;
  needs(): Need[];
  /** The changes that are not committed. */
  pending(): readonly { readonly type: string }[];
  stateOf(id: string): RunState | undefined;
  /** A first beginning is stored after the handler has been called. */
  startOf(id: string): number;
  /** A run with this id is in memory, or one of its family. */
  isInUse(id: string): boolean;
  /** Something may have changed. At a `poll`, anything may have. */
  hint(about: 'work' | 'mail' | 'permits' | 'poll'): void;
  wishes(mayBringMail: boolean): Wishes;
  /** `earlier` has the settled runs that the claimed ones go on from. None of these ids is in use here. */
  adopt(records: readonly Fetched[], earlier: readonly Fetched[]): void;
  hear(news: News): void;
  /** The lease has run out, and every family may have moved. */
  lapse(): void;
}
