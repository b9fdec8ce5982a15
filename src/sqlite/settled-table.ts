import type { Database, Statement } from 'better-sqlite3';
import { Bulk } from './bulk.js';

/** How many settled runs are kept, and for how long. */
export interface Retention {
  readonly keepSettled: number;
  readonly keepSettledMs: number;
}

/** Outcomes. Their `seq` has no gaps, and pruning takes the oldest first. */
export class SettledTable {
  readonly #inserts: Bulk;
  readonly #prune: Statement;
  readonly #since: Statement<[number], [number, string]>;
  readonly #find: Statement<[number, number], { task: string; outcome: string }>;
  /** It catches up only when it is asked, so a commit pays nothing for it. */
  readonly #seqById = new Map<string, number>();
  #lastIndexed = 0;
  #lastCommitted: number;
  #last: number;

  constructor(
    db: Database,
    private readonly retention: Retention,
  ) {
    this.#inserts = new Bulk(db, 6, (rows) => `INSERT OR FAIL INTO settled VALUES ${rows}`);
    this.#prune = db.prepare(`DELETE FROM settled WHERE seq < coalesce(
      (SELECT seq FROM settled WHERE seq > ? AND settled_at >= ? ORDER BY seq LIMIT 1), ?)`);
    this.#since = db
      .prepare<[number], [number, string]>('SELECT seq, id FROM settled WHERE seq > ? ORDER BY seq')
      .raw();
    this.#find = db.prepare('SELECT task, outcome FROM settled WHERE seq = ? AND settled_at >= ?');
    this.#last = this.#lastCommitted =
      db.prepare<[], number>('SELECT max(seq) FROM settled').pluck().get() ?? 0;
  }

  find(id: string, now: number): { task: string; outcome: string } | undefined {
    if (this.#lastIndexed < this.#lastCommitted) this.#index();
    const seq = this.#seqById.get(id);
    const row = seq === undefined ? undefined : this.#find.get(seq, now - this.retention.keepSettledMs);
    return row && { task: JSON.parse(row.task), outcome: row.outcome };
  }

  add(id: string, task: string, status: string, outcome: unknown, now: number): void {
    this.#inserts.add(++this.#last, id, JSON.stringify(task), status, now, outcome);
  }

  /** Writes what `add` has gathered, and prunes. */
  finish(now: number): void {
    const { keepSettled, keepSettledMs } = this.retention;
    this.#inserts.send();
    this.#prune.run(this.#last - keepSettled, now - keepSettledMs, this.#last + 1);
  }

  committed(): void {
    this.#lastCommitted = this.#last;
  }

  rolledBack(): void {
    this.#inserts.clear();
    this.#last = this.#lastCommitted;
  }

  #index(): void {
    const { keepSettled } = this.retention;
    // By then at least half of it has been pruned.
    if (this.#seqById.size > 2 * keepSettled) {
      this.#seqById.clear();
      this.#lastIndexed = 0;
    }
    for (const [seq, id] of this.#since.iterate(this.#lastIndexed)) this.#seqById.set(id, seq);
    this.#lastIndexed = this.#lastCommitted;
  }
}
