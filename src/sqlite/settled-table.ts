import type { Database, Statement } from 'better-sqlite3';

/** How many settled runs are kept, and for how long. */
export interface Retention {
  readonly keepSettled: number;
  readonly keepSettledMs: number;
}

/** Outcomes. Their `seq` has no gaps, and pruning takes the oldest first. */
export class SettledTable {
  readonly #seqById = new Map<string, number>();
  readonly #idBySeq = new Map<number, string>();
  readonly #insert: Statement;
  readonly #prune: Statement;
  readonly #firstToKeep: Statement<[number, number], number>;
  readonly #find: Statement<[number, number], { task: string; outcome: string }>;
  /** The committed rows are those from `#first` up to, and not including, `#next`. */
  #first: number;
  #next: number;
  #added: string[] = [];
  #prunedTo = 0;

  constructor(
    db: Database,
    private readonly retention: Retention,
  ) {
    this.#insert = db.prepare('INSERT INTO settled VALUES (?, ?, ?, ?, ?, ?)');
    this.#prune = db.prepare('DELETE FROM settled WHERE seq < ?');
    this.#find = db.prepare('SELECT task, outcome FROM settled WHERE seq = ? AND settled_at >= ?');
    this.#firstToKeep = db
      .prepare<[number, number], number>(
        'SELECT seq FROM settled WHERE seq >= ? AND settled_at >= ? ORDER BY seq LIMIT 1',
      )
      .pluck();
    const rows = db.prepare<[], [number, string]>('SELECT seq, id FROM settled ORDER BY seq').raw().all();
    this.#first = this.#next = rows[0]?.[0] ?? 1;
    for (const [seq, id] of rows) this.#remember(seq, id);
  }

  find(id: string, now: number): { task: string; outcome: string } | undefined {
    const seq = this.#seqById.get(id);
    const row = seq === undefined ? undefined : this.#find.get(seq, now - this.retention.keepSettledMs);
    return row && { task: JSON.parse(row.task), outcome: row.outcome };
  }

  add(id: string, task: string, status: string, outcome: unknown, now: number): void {
    this.#insert.run(this.#next + this.#added.length, id, JSON.stringify(task), status, now, outcome);
    this.#added.push(id);
  }

  prune(now: number): void {
    const { keepSettled, keepSettledMs } = this.retention;
    const end = this.#next + this.#added.length;
    this.#prunedTo = this.#firstToKeep.get(Math.max(0, end - keepSettled), now - keepSettledMs) ?? end;
    if (this.#prunedTo > this.#first) this.#prune.run(this.#prunedTo);
  }

  committed(): void {
    for (const id of this.#added.splice(0)) this.#remember(this.#next, id);
    for (; this.#first < this.#prunedTo; this.#first++) {
      this.#seqById.delete(this.#idBySeq.get(this.#first) ?? '');
      this.#idBySeq.delete(this.#first);
    }
  }

  rolledBack(): void {
    this.#added = [];
    this.#prunedTo = 0;
  }

  #remember(seq: number, id: string): void {
    this.#seqById.set(id, seq);
    this.#idBySeq.set(seq, id);
    this.#next = seq + 1;
  }
}
