import type { Records, RunRecord } from '../api/records.js';
import type { StoredHold, StoredState } from '../api/store.js';
import type { DispatchParts } from '../dispatch/dispatcher.js';
import { suspendedMisfits } from '../runs/misfits.js';
import { deliverWithheld, readRecord, restore } from '../runs/restore.js';
import { fromStoredRuns } from '../storage/stored-runs.js';
import { examine } from './crash-loop.js';
import { misfitReportsOf, reportsOf } from './stranded.js';

/** An id that the supervisor made is never used again. One that a job queue gave may come back. */
const OWN_RUN_ID = /^[\w-]{21}$/;

/** Puts stored holds in force, less those that have expired or were resumed before `start()`. */
export function recoverHolds(parts: DispatchParts, stored: readonly StoredHold[]): void {
  const { writes, holds, time } = parts;
  const resumed = new Set(writes?.pending().map((change) => change.type === 'hold.delete' && change.key));
  for (const terms of stored) {
    if (resumed.has(terms.key)) continue;
    const takenAgain = holds.find(terms.key);
    const hasExpired = terms.expiresAt !== undefined && terms.expiresAt <= time.now();
    if (!hasExpired) holds.adopt({ ...terms, reason: takenAgain?.reason ?? terms.reason });
    if (takenAgain) writes?.write({ type: 'hold.put', hold: takenAgain.toStored() });
    else if (hasExpired) writes?.write({ type: 'hold.delete', key: terms.key });
  }
}

/** Brings back the runs that must be in memory, and counts those that can stay in the store. */
export function recoverRuns(parts: DispatchParts, state: StoredState): void {
  const { keeper, runs, config, unloader, events } = parts;
  const stored = keeper
    ? Array.from(recordsToLoad(parts, keeper.records), (record) => readRecord(parts, keeper.records, record))
    : fromStoredRuns(state.runs);
  const groups = keeper?.records.countSuspended() ?? [];
  if (keeper) runs.continueAfter(keeper.records.lastOrder());
  const stranded = restore(parts, stored, (restored) => examine(parts, restored));
  const known = groups.filter(({ task, version }) => config.taskAt(task, version));
  unloader.start(
    stored,
    stranded,
    known.reduce((sum, { count }) => sum + count, 0),
  );
  deliverWithheld(parts);
  endHoldsOnLostRuns(parts, new Set(stranded.map(({ id }) => id)));
  const reports = [...reportsOf(parts, stranded, groups), ...misfitReportsOf(parts, stranded)];
  for (const [task, error] of reports) events.report(error, 'store', task);
}

/** A family with a misfit is read too, so that it is stranded and reported now. */
function* recordsToLoad(parts: DispatchParts, records: Records): Iterable<RunRecord> {
  const misfits = suspendedMisfits(parts);
  for (const record of records.awake()) {
    misfits.delete(record.rootId ?? record.id);
    yield record;
  }
  for (const rootId of misfits) yield* records.familyOf(rootId);
}

/** A hold on a run ends in the commit after the run's own end, and a worker's child is not stored at all. */
function endHoldsOnLostRuns(
  { holdIndex, registry, holds, recorder, keeper, runs }: DispatchParts,
  stranded: ReadonlySet<string>,
): void {
  // Without a recorder the holds may be a cluster's, and the run another node's.
  if (!recorder) return;
  for (const hold of [...holdIndex.all]) {
    const id = hold.kind === 'owned' && hold.scope && 'run' in hold.scope ? hold.scope.run : '';
    if (id === '' || registry.runs.has(id) || stranded.has(id) || runs.orphans.areUnder(id)) continue;
    const record = keeper?.records.find(id);
    if (record ? record.settledAt !== undefined : OWN_RUN_ID.test(id)) void holds.release(hold, 'lapsed');
  }
}
