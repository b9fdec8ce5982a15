import type { Database } from 'better-sqlite3';
import type { PartTables } from './part-tables.js';
import { MOST_RECENT, type RecentTable } from './recent-table.js';
import { COMPLETED, HEAD, headOf, nameOf, prepareAll, type RunHead } from './rows.js';

/** How much history is kept. */
export interface RetentionLimits {
  readonly keepSettled: number;
  readonly keepSettledMs: number;
  readonly keepSettledBytes: number;
}

/** How much more one commit may prune than it adds. */
const BATCH = { runs: 1000, bytes: 32 * 2 ** 20 };

const BEFORE = 'FROM runs WHERE place > 0 AND place < ?';
/** Of a settled root. Only one that has been suspended runs again, to unwind. */
const ORPHANS_OF = (root: string) =>
  `SELECT member.seq FROM runs AS member INDEXED BY runs_by_root
    WHERE member.root = ${root} AND member.status < ${COMPLETED} AND member.suspension NOT NULL`;

const SQL = {
  newest: `SELECT place, bytes_before + bytes FROM recent_runs WHERE place > 0
    UNION ALL SELECT place, bytes_before + bytes FROM runs WHERE place > 0 ORDER BY 1 DESC LIMIT 1`,
  oldest: 'SELECT place, bytes_before FROM runs WHERE place > 0 ORDER BY place LIMIT 1',
  firstToStay: `SELECT place FROM runs WHERE place >= ? AND place < ?
    AND (place > ? AND settled_at >= ? AND bytes_before >= ? OR bytes_before > ?) ORDER BY place LIMIT 1`,
  /** It may have tags or a family. */
  entangled: `SELECT ${HEAD} ${BEFORE}
    AND (terms NOT NULL OR root NOT NULL OR status != ${COMPLETED} OR EXISTS (${ORPHANS_OF('runs.id')}))`,
  orphan: `${ORPHANS_OF('?')} LIMIT 1`,
  released: `SELECT ${HEAD} FROM runs WHERE place = 0 LIMIT ${BATCH.runs}`,
  root: `SELECT ${HEAD} FROM runs WHERE id = ? AND seq < ? ORDER BY seq DESC LIMIT 1`,
  spare: 'UPDATE runs SET place = NULL WHERE seq = ?',
  release: `UPDATE runs INDEXED BY runs_by_root SET place = 0 WHERE root = ? AND status >= ${COMPLETED} AND place IS NULL`,
  releaseRoot: 'UPDATE runs SET place = 0 WHERE seq = ? AND place IS NULL',
  remove: 'DELETE FROM runs WHERE seq = ?',
  removeStepsBefore: `DELETE FROM steps WHERE run IN (SELECT seq ${BEFORE})`,
  removeMessagesBefore: `DELETE FROM messages WHERE run IN (SELECT seq ${BEFORE})`,
  removeProgressBefore: `DELETE FROM progress WHERE run IN (SELECT seq ${BEFORE})`,
  removeBefore: `DELETE ${BEFORE}`,
} as const;

/** The end of the line of settled runs. */
interface End {
  place: number;
  bytes: number;
}

/**
 * Decides which settled runs are kept, and prunes the others in the order in which they settled.
 * A run is gone for readers as soon as it is past a limit, however long its rows wait for their batch.
 */
export class Retention {
  readonly #sql;
  #end: End;
  #committed: End;
  #isBehind = true;
  #mayHaveReleased = true;

  constructor(
    db: Database,
    private readonly parts: PartTables,
    private readonly recent: RecentTable,
    private readonly limits: RetentionLimits,
  ) {
    this.#sql = prepareAll(db, SQL);
    const [place, bytes] = (this.#sql.newest.get() ?? [0, 0]) as [number, number];
    this.#end = { place, bytes };
    this.#committed = { place, bytes };
  }

  /** Puts a run that settles at the end of the line. */
  append(bytes: number): [place: number, bytesBefore: number] {
    this.#end.bytes += bytes;
    return [++this.#end.place, this.#end.bytes - bytes];
  }

  /** A root's descendants are kept for as long as it can replay, or can be retried by hand. An orphan keeps its whole family, whose holds cover it. */
  keeps(run: RunHead, now: number): boolean {
    if (run.status < COMPLETED || this.#isWithinLimits(run, now)) return true;
    if (run.root === null) return this.#hasOrphan(run);
    const root = this.#rootOf(run);
    return !!root && (root.status === COMPLETED ? this.#hasOrphan(root) : this.keeps(root, now));
  }

  /** Lets go of a family that was kept only for this run, once that has settled. */
  releaseAbove(run: RunHead): void {
    const root = this.#rootOf(run);
    if (!root || root.status < COMPLETED || this.#hasOrphan(root)) return;
    this.#sql.releaseRoot.run(root.seq);
    this.#mayHaveReleased = true;
    this.release(root);
  }

  /** Lets go of the descendants that were kept only for this root. */
  release(root: RunHead): void {
    if (root.root === null && this.#sql.release.run(root.id).changes > 0) this.#mayHaveReleased = true;
  }

  /** Call it once, at the end of a transaction. */
  prune(now: number): void {
    if (this.#isBehind || this.#end.place > this.#committed.place) {
      this.#isBehind = false;
      this.#pruneRecent(now);
      this.#pruneFiled(now);
    }
    if (this.#mayHaveReleased) this.#pruneReleased(now);
  }

  committed(): void {
    this.#committed = { ...this.#end };
  }

  rolledBack(): void {
    this.#end = { ...this.#committed };
    this.#isBehind = this.#mayHaveReleased = true;
  }

  #hasOrphan({ id, seq }: RunHead): boolean {
    const member = this.#sql.orphan.get(id);
    // A later run may have its id.
    return !!member && this.#rootOf({ root: id, seq: Number(member[0]) })?.seq === seq;
  }

  #rootOf({ root, seq }: Pick<RunHead, 'root' | 'seq'>): RunHead | undefined {
    if (root === null) return undefined;
    const recent = this.recent.index.get(nameOf(root));
    if (recent && recent.seq < seq) return recent;
    // It may be on its way to `runs`.
    this.recent.send();
    const row = this.#sql.root.get(root, seq);
    return row && headOf(row);
  }

  #isWithinLimits({ place, settledAt, bytesBefore }: RunHead, now: number): boolean {
    const [afterPlace, fromTime, fromBytes] = this.#horizon(now);
    return Number(place) > afterPlace && Number(settledAt) >= fromTime && Number(bytesBefore) >= fromBytes;
  }

  #horizon(now: number): [afterPlace: number, fromTime: number, fromBytes: number] {
    const { keepSettled, keepSettledMs, keepSettledBytes } = this.limits;
    return [
      Math.max(0, this.#end.place - keepSettled),
      now - keepSettledMs,
      this.#end.bytes - keepSettledBytes,
    ];
  }

  #allowance(): [runs: number, bytes: number] {
    const [end, committed] = [this.#end, this.#committed];
    return [BATCH.runs + end.place - committed.place, BATCH.bytes + end.bytes - committed.bytes];
  }

  #pruneRecent(now: number): void {
    const { recent } = this;
    let [runs, bytes] = this.#allowance();
    for (let run = recent.index.oldest(); run; run = recent.index.oldest()) {
      if (this.#isWithinLimits(run, now) && recent.index.completed <= MOST_RECENT.completed) break;
      this.#isBehind = runs-- <= 0 || bytes < 0;
      if (this.#isBehind) break;
      bytes -= run.bytes;
      // A root that is still here has had no suspended descendant, so it is spared the query.
      if (run.root === null ? this.#isWithinLimits(run, now) : this.keeps(run, now))
        recent.file(run.name, now);
      else recent.remove(run);
    }
    recent.send();
  }

  #pruneFiled(now: number): void {
    const oldest = this.#sql.oldest.get() as [number, number] | undefined;
    if (!oldest) return;
    const [place, bytesBefore] = oldest;
    const [runs, bytes] = this.#allowance();
    const staying = this.#sql.firstToStay.get(
      place,
      place + runs,
      ...this.#horizon(now),
      bytesBefore + bytes,
    );
    const cut = Number(staying?.[0] ?? place + runs);
    if (cut === place) return;
    this.#isBehind = true;
    for (const row of this.#sql.entangled.all(cut)) this.#removePartsOrSpare(headOf(row), now);
    this.parts.send();
    this.#sql.removeStepsBefore.run(cut);
    this.#sql.removeMessagesBefore.run(cut);
    this.#sql.removeProgressBefore.run(cut);
    this.#sql.removeBefore.run(cut);
  }

  #pruneReleased(now: number): void {
    const runs = this.#sql.released.all().map(headOf);
    this.#mayHaveReleased = runs.length > 0;
    let bytes = 0;
    for (const run of runs) {
      if (bytes > BATCH.bytes) return;
      bytes += this.parts.bytesOf(run.seq);
      if (this.#removePartsOrSpare(run, now)) this.#sql.remove.run(run.seq);
    }
  }

  /** Returns whether its own row is to go too. */
  #removePartsOrSpare(run: RunHead, now: number): boolean {
    if (this.keeps(run, now)) {
      this.#sql.spare.run(run.seq);
      // Only a run that has been filed looks for descendants to release.
      if (run.root !== null) this.recent.file(nameOf(run.root), now);
      return false;
    }
    this.parts.remove(run);
    if (run.status !== COMPLETED) this.release(run);
    return true;
  }
}
