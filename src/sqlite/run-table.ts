import type { Database } from 'better-sqlite3';
import { STATE_PATH } from '../base/records.js';
import type { AcceptedRun, RecordChange, RecordTerms, StoreChange } from '../runtime/extension.js';
import type { PartTables } from './part-tables.js';
import { recentRun } from './recent-index.js';
import type { RecentTable } from './recent-table.js';
import type { Retention } from './retention.js';
import {
  ADDED,
  AWAKE,
  BEGIN,
  bytesOfHead,
  COMPLETED,
  HEAD,
  headOf,
  LAST_SEQ,
  nameOf,
  prepareAll,
  quote,
  type RunHead,
  STATUSES,
  SUSPENDED,
  type Terms,
} from './rows.js';

export type RunChange = Extract<RecordChange | StoreChange, { type: `run.${string}` }>;
type Change<Type> = Extract<RunChange, { type: Type }>;

const HEADS_KEPT = 1024;

const SQL = {
  lastSeq: LAST_SEQ,
  begunRecently: `SELECT id FROM recent_runs WHERE status = ${AWAKE} AND has_begun`,
  countCrashes: `UPDATE runs SET crashes = crashes + 1, is_executing = 0 WHERE status = ${AWAKE} AND is_executing`,
  head: `SELECT ${HEAD} FROM runs WHERE id = ? ORDER BY seq DESC LIMIT 1`,
  add: `INSERT INTO runs ${ADDED} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
  taken: 'SELECT 1 FROM runs WHERE seq = @seq UNION ALL SELECT 1 FROM recent_runs WHERE seq = @seq',
  retried: 'UPDATE runs SET retried_as = ? WHERE seq = ?',
  wake: `UPDATE runs SET status = ${AWAKE}, wake_at = NULL WHERE seq = ?`,
  begin: `UPDATE runs SET ${BEGIN('?')} WHERE seq = ?`,
  forgive: 'UPDATE runs SET crashes = 0 WHERE seq = ?',
  rest: 'UPDATE runs SET is_executing = 0, crashes = iif(attempt = ?, crashes, 0), attempt = ?, due_at = ? WHERE seq = ?',
  withhold: 'UPDATE runs SET is_executing = 0, outcome = ? WHERE seq = ?',
  cancel: 'UPDATE runs SET cancel = ifnull(cancel, ?) WHERE seq = ?',
  suspend: `UPDATE runs SET status = ${SUSPENDED}, is_executing = 0, crashes = 0, wake_at = ?, suspension = ? WHERE seq = ?`,
  bytes:
    'SELECT ifnull(octet_length(key), 0), ifnull(octet_length(input), 0), suspension NOT NULL FROM runs WHERE seq = ?',
  settle: `UPDATE runs SET is_executing = 0, due_at = NULL, wake_at = NULL, suspension = NULL, cancel = NULL, status = ?, settled_at = ?,
    place = ?, bytes_before = ?, bytes = ?, outcome = ?, input = iif(?, NULL, input) WHERE seq = ?`,
} as const;

/** Writes runs. A change to a run that is unknown or settled is ignored. */
export class RunTable {
  /** A busy run changes again and again, and its head only when it is suspended or settles. */
  readonly #awake = new Map<string, RunHead>();
  readonly #sql;
  #lastSeq: number;

  constructor(
    db: Database,
    private readonly parts: PartTables,
    private readonly recent: RecentTable,
    private readonly retention: Retention,
  ) {
    this.#sql = prepareAll(db, SQL);
    this.#lastSeq = Number(this.#sql.lastSeq.get()?.[0]);
  }

  /** Counts a crash against each run that the last process left executing. */
  countCrashes(now: number): void {
    for (const [id] of this.#sql.begunRecently.all()) this.recent.file(nameOf(String(id)), now);
    this.recent.send();
    this.#sql.countCrashes.run();
  }

  apply(change: RunChange, now: number): void {
    if (change.type === 'run.add') {
      this.#awake.delete(change.run.id);
      this.#add(change, now);
    } else if (!this.#applyToRecent(change, now)) {
      const known = this.#awake.get(change.id);
      const run = known ?? this.#filed(change.id, now);
      if (!run || run.status >= COMPLETED) return;
      this.#change(run, change, now);
      if (change.type === 'run.settle' || change.type === 'run.suspend') this.#awake.delete(change.id);
      else if (!known && run.status === AWAKE && run.crashes === 0) {
        if (this.#awake.size === HEADS_KEPT) this.#awake.clear();
        this.#awake.set(change.id, run);
      }
    }
  }

  rolledBack(): void {
    this.#awake.clear();
  }

  #add(change: Change<'run.add'>, now: number): void {
    const run: AcceptedRun & Partial<RecordTerms> = change.run;
    const { order: seq = this.#lastSeq + 1, acceptedAt = now, dueAt = null, input = null, tags } = run;
    const [id, task, key, terms] = [quote(run.id), quote(run.task), quote(run.key), termsText(run)];
    const retryOf = 'retryOf' in change ? change.retryOf : undefined;
    const root = this.#rootOf(run);
    const row = [seq, task, acceptedAt, id, root, key, dueAt, terms, input];
    const head = {
      seq,
      status: AWAKE,
      task,
      acceptedAt,
      id,
      root,
      crashes: 0,
      settledAt: null,
      place: null,
      bytesBefore: null,
      terms,
    };
    if (seq > this.#lastSeq) this.#lastSeq = seq;
    else this.#checkFree(seq);
    // An earlier run with this id may not have been pruned yet.
    this.recent.file(run.id, now);
    if (!retryOf && !this.recent.isFull) {
      this.recent.add(recentRun(head, run.id, tags, key?.length ?? 0), row);
      return;
    }
    const retried = retryOf && this.#filed(retryOf.id, now);
    if (retried) this.#sql.retried.run(id, retried.seq);
    this.#sql.add.run(...row);
    this.parts.addTags(head, tags);
    for (const step of retryOf?.steps ?? []) this.parts.putStep(seq, step);
    for (const message of retryOf?.messages ?? []) this.parts.putMessage(seq, message);
  }

  /** No constraint spans the two tables, and two runs of one order would share their steps. */
  #checkFree(seq: number): void {
    this.recent.send();
    if (this.#sql.taken.get({ seq })) throw new Error(`another run has the order ${seq}`);
  }

  #rootOf({ rootId, parent }: Partial<RecordTerms>): string | null {
    if (rootId !== undefined || !parent) return quote(rootId);
    return (this.recent.index.get(parent.id) ?? this.#headOf(parent.id))?.root ?? quote(parent.id);
  }

  /** Returns whether the change is dealt with. A recent run has steps only once it has begun, so none outlives a restart. */
  #applyToRecent(change: Exclude<RunChange, { type: 'run.add' }>, now: number): boolean {
    const run = this.recent.index.get(change.id);
    if (run?.status !== AWAKE) return run !== undefined;
    if (change.type === 'run.begin') this.recent.begin(run);
    else if (change.type === 'run.step' && run.begin !== 'none' && change.path !== STATE_PATH)
      this.recent.step(run, change);
    else if (change.type === 'run.settle' && change.status === 'completed') {
      this.recent.complete(run, change.outcome as string, now, this.retention);
    } else return false;
    return true;
  }

  #change(run: RunHead, change: Exclude<RunChange, { type: 'run.add' }>, now: number): unknown {
    const { seq } = run;
    if (change.type === 'run.message') return this.parts.putMessage(seq, change.message);
    if (change.type === 'run.progress') return this.parts.putProgress(seq, change.chunk, change.dropUpTo);
    if (change.type === 'run.settle') return this.#settle(run, change, now);
    if (change.type === 'run.suspend') {
      this.parts.changeStatus(run, SUSPENDED);
      // Only a filed root is kept for a descendant that outlives it.
      if (run.root !== null) this.recent.file(nameOf(run.root), now);
      return this.#sql.suspend.run(change.wakeAt ?? null, change.suspension ?? null, seq);
    }
    if (run.status === SUSPENDED) {
      this.parts.changeStatus(run, AWAKE);
      this.#sql.wake.run(seq);
    }
    switch (change.type) {
      case 'run.begin':
        return this.#sql.begin.run(now, seq);
      case 'run.step':
        if ('received' in change && change.received !== undefined) this.parts.receive(seq, change.received);
        if ('dropped' in change && change.dropped) this.parts.dropSteps(seq, change.dropped);
        if (run.crashes > 0 && !('status' in change && change.status !== 'completed'))
          this.#sql.forgive.run(seq);
        return this.parts.putStep(seq, change);
      case 'run.rest':
        return this.#sql.rest.run(change.attempt, change.attempt, change.dueAt ?? null, seq);
      case 'run.withhold':
        return this.#sql.withhold.run(change.outcome, seq);
      case 'run.cancel':
        return this.#sql.cancel.run(change.outcome, seq);
    }
  }

  #settle(run: RunHead, { status, outcome }: Change<'run.settle'>, now: number): void {
    // Shutdown ended it, and the next process goes on with it.
    if (status === 'interrupted') return;
    const { seq } = run;
    const code = STATUSES.indexOf(status);
    const isCompleted = code === COMPLETED;
    if (isCompleted) {
      this.parts.dropStepValues(seq);
      this.parts.dropMessageValues(seq);
      this.retention.release(run);
    }
    this.parts.changeStatus(run, code);
    const [keyBytes, inputBytes, wasSuspended] = this.#sql.bytes.get(seq) as [number, number, number];
    const valueBytes = Buffer.byteLength(outcome as string) + (isCompleted ? 0 : inputBytes);
    const bytes = bytesOfHead(run) + keyBytes + valueBytes + this.parts.bytesOf(seq);
    this.#sql.settle.run(
      code,
      now,
      ...this.retention.append(bytes),
      bytes,
      outcome,
      Number(isCompleted),
      seq,
    );
    if (wasSuspended) this.retention.releaseAbove(run);
  }

  #filed(id: string, now: number): RunHead | undefined {
    this.recent.file(id, now);
    return this.#headOf(id);
  }

  /** An id that was used again names its latest run. */
  #headOf(id: string): RunHead | undefined {
    this.recent.send();
    const row = this.#sql.head.get(quote(id));
    return row && headOf(row);
  }
}

function termsText(run: AcceptedRun & Partial<RecordTerms>): string | null {
  const { priority, tags, parent, version = 1, stepIdBase, meta, trace } = run;
  if (
    priority === 0 &&
    tags.length === 0 &&
    version === 1 &&
    !parent &&
    stepIdBase === undefined &&
    !meta &&
    !trace
  )
    return null;
  return JSON.stringify({ priority, tags, parent, version, stepIdBase, meta, trace } satisfies Record<
    keyof Terms,
    unknown
  >);
}
