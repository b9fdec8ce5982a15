import type { Database } from 'better-sqlite3';
import type { RecordQuery } from '../runtime/extension.js';
import {
  AWAKE,
  COMPLETED,
  HEAD,
  headOf,
  nameOf,
  type Position,
  quote,
  type Row,
  type RunHead,
  STATUSES,
  termsOf,
} from './rows.js';

/** A row of `recent_runs`. It is awake or completed. */
export interface RecentRun extends Mutable<RunHead> {
  /** Its id, not quoted. */
  readonly name: string;
  readonly tags: readonly string[];
  /** What it takes once it has completed, as far as is known yet. */
  bytes: number;
  /** `unwritten` lasts until the end of a commit: if the run completes by then, one write does for both. */
  begin: 'none' | 'unwritten' | 'written';
  mayHaveSteps: boolean;
  isIndexed: boolean;
}

type Mutable<Fields> = { -readonly [Name in keyof Fields]: Fields[Name] };

/** The index of `recent_runs`, which has none in the file. It follows the file's commits and rollbacks. */
export class RecentIndex {
  readonly #byId = new Map<string, RecentRun>();
  /** Those that have completed, by place. Some may no longer be indexed. */
  #line: RecentRun[] = [];
  #front = 0;
  #committed = { front: 0, length: 0 };
  /** The runs that the transaction under way has added or deleted, oldest first. */
  #toggled: RecentRun[] = [];
  #grown: [run: RecentRun, bytes: number][] = [];

  constructor(db: Database) {
    const sql = `SELECT ${HEAD}, ifnull(bytes, 0), has_begun FROM recent_runs ORDER BY place, seq`;
    for (const row of db.prepare<[], Row>(sql).raw().all()) {
      const head = headOf(row);
      const run = recentRun(head, nameOf(head.id), termsOf(head).tags ?? [], Number(row.at(-2)));
      run.mayHaveSteps = row.at(-1) === 1;
      this.add(run);
      if (run.status !== AWAKE) this.#line.push(run);
    }
    this.committed();
  }

  get size(): number {
    return this.#byId.size;
  }

  /** At least as many as have completed. */
  get completed(): number {
    return this.#line.length - this.#front;
  }

  get(id: string): RecentRun | undefined {
    return this.#byId.get(id);
  }

  /** No other run here may have its id. */
  add(run: RecentRun): void {
    this.#toggled.push(run);
    this.#setIndexed(run, true);
  }

  delete(run: RecentRun): void {
    this.#toggled.push(run);
    this.#setIndexed(run, false);
  }

  grow(run: RecentRun, bytes: number): void {
    this.#grown.push([run, bytes]);
    run.bytes += bytes;
  }

  complete(run: RecentRun, now: number, [place, bytesBefore]: readonly [number, number]): void {
    run.status = COMPLETED;
    run.settledAt = now;
    run.place = place;
    run.bytesBefore = bytesBefore;
    this.#line.push(run);
  }

  /** The one that completed first. */
  oldest(): RecentRun | undefined {
    for (; this.#front < this.#line.length; this.#front++) {
      const run = this.#line[this.#front];
      if (run?.isIndexed) return run;
    }
    return undefined;
  }

  /** Every run that matches, in no order. */
  matching({ status, task, tag, since = -Infinity, until = Infinity, before }: RecordQuery): Position[] {
    const quotedTask = quote(task);
    const { acceptedAt: time = Infinity, order = 0 } = before ?? {};
    const found: Position[] = [];
    for (const run of this.#byId.values()) {
      const at = run.acceptedAt;
      if (at < since || at >= until || at > time || (at === time && run.seq >= order)) continue;
      if (status !== undefined && STATUSES[run.status] !== status) continue;
      if (quotedTask !== null && run.task !== quotedTask) continue;
      if (tag === undefined || run.tags.includes(tag)) found.push(run);
    }
    return found;
  }

  committed(): void {
    this.#toggled = [];
    this.#grown = [];
    if (this.#front > this.completed / 8) {
      this.#line = this.#line.slice(this.#front);
      this.#front = 0;
    }
    this.#committed = { front: this.#front, length: this.#line.length };
  }

  rolledBack(): void {
    for (const run of this.#toggled.splice(0).reverse()) this.#setIndexed(run, !run.isIndexed);
    for (const [run, bytes] of this.#grown.splice(0)) run.bytes -= bytes;
    for (const run of this.#line.splice(this.#committed.length)) run.status = AWAKE;
    this.#front = this.#committed.front;
  }

  #setIndexed(run: RecentRun, isIndexed: boolean): void {
    run.isIndexed = isIndexed;
    if (isIndexed) this.#byId.set(run.name, run);
    else this.#byId.delete(run.name);
  }
}

/** Spelled out, so that they all have one shape, and are quick to make. */
export function recentRun(head: RunHead, name: string, tags: readonly string[], bytes: number): RecentRun {
  const { seq, status, task, acceptedAt, id, root, crashes, settledAt, place, bytesBefore, terms } = head;
  return {
    seq,
    status,
    task,
    acceptedAt,
    id,
    root,
    crashes,
    settledAt,
    place,
    bytesBefore,
    terms,
    name,
    tags,
    bytes,
    begin: 'none',
    mayHaveSteps: false,
    isIndexed: false,
  };
}
