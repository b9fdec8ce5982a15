import type { Activity } from '../../actors/activity.js';
import type { Run } from '../../actors/run.js';
import type { StepRecord } from '../../base/records.js';
import type { Fetched } from '../api/fleet.js';
import type { Records, RunSummary } from '../api/records.js';
import type { StoredSpec } from '../storage/stored-runs.js';
import { fromRecord } from '../storage/stored-runs.js';
import { misfitOf } from './misfits.js';
import type { RunParts, Runs } from './runs.js';

export interface RestoreParts extends RunParts {
  readonly runs: Runs;
}

/**
 * Makes a run of each stored one, parents first. They are queued like any other, so they pass the same gate (G1).
 * Returns those that are stranded: left in the store, for a later process that has their handlers.
 */
export function restore(
  parts: RestoreParts,
  stored: readonly StoredSpec[],
  beforeAdmitting?: (runs: ReadonlyMap<StoredSpec, Run>) => void,
): StoredSpec[] {
  const { config, registry, recorder, batch } = parts;
  const rootOf = ({ id, lineage }: StoredSpec) => lineage?.rootId ?? id;
  // Its parent would start a newer child in its place.
  const lacksVersion = ({ task, version }: StoredSpec) =>
    config.tasks.has(task) && !config.taskAt(task, version);
  const cannotGoOn = (spec: StoredSpec) =>
    spec.isDamaged || lacksVersion(spec) || misfitOf(parts, spec) !== undefined;
  const strandedRoots = new Set(stored.filter(cannotGoOn).map(rootOf));
  const stranded = new Map<string | undefined, StoredSpec>();
  const runs = new Map<StoredSpec, Run>();
  const orphans = new Set<Activity>();
  const hasHeardOf = endsHeardOf(parts);
  for (const spec of stored) {
    const { lineage } = spec;
    const task = config.taskAt(spec.task, spec.version);
    if (!task || strandedRoots.has(rootOf(spec)) || stranded.has(lineage?.parentId)) {
      stranded.set(spec.id, spec);
      continue;
    }
    const parent = lineage && registry.runs.get(lineage.parentId);
    // holdfast 0.1 kept a child that was interrupted by itself, though its parent went on without it.
    const replaced = lineage && parent?.children?.get(lineage.path);
    // On Node 20 a spread that adds fields gives each copy a hidden class of its own, at ten times the cost.
    const run = parts.runs.createUnseen(Object.assign({}, spec, { task, parent, recorder }));
    if (replaced) orphans.add(replaced);
    if (lineage && (!parent || (!run.suspension && hasHeardOf(parent, run)))) orphans.add(run);
    if (lineage && !parent) parts.runs.orphans.adopt(run, lineage.rootId);
    recorder?.recovered(run, run.outcome);
    runs.set(spec, run);
  }
  beforeAdmitting?.(runs);
  batch.run(() => {
    parts.runs.show(runs.values());
    for (const run of runs.values()) run.send('admit');
    for (const run of orphans) run.cancel('its parent ended');
    for (const [{ past }, run] of runs) {
      if (past.cancel?.isUnwound) run.cancel(past.cancel.reason);
      else if (past.cancel) run.cancelChildren();
    }
  });
  return [...stranded.values()];
}

/** For restored runs whose hold has ended meanwhile. Delegates are asked first, since their votes died with the last process. */
export function deliverWithheld({ pauseDelegates, registry, batch }: RunParts): void {
  if (registry.held.size === 0) return;
  batch.later(() => {
    pauseDelegates.ask();
    for (const activity of [...registry.held]) activity.send('resume');
  });
}

/** Whether a parent's record has an end at its child's path. Each parent's steps are read once. */
function endsHeardOf({ keeper }: RunParts): (parent: Run, child: Run) => boolean {
  const byParent = new Map<Run, Map<string, StepRecord>>();
  return (parent, { id, childKey = '' }) => {
    if (keeper && !byParent.has(parent)) {
      byParent.set(
        parent,
        new Map(keeper.records.stepsOf(parent.id).map((step) => [step.path, { ...step, value: undefined }])),
      );
    }
    const step = byParent.get(parent)?.get(childKey) ?? parent.log.get(childKey);
    return step?.status === 'completed' || (step?.status === 'failed' && step.details.childId === id);
  };
}

/** A record that cannot be read is reported, and comes back as `isDamaged`. */
export function readRecord(
  { events }: RunParts,
  records: Records,
  record: RunSummary & Partial<Fetched>,
): StoredSpec {
  try {
    // Or it would fail the run, which is better kept until the file is mended.
    if (record.input !== undefined) records.decode(record.input);
    return Object.assign(
      fromRecord(record, (encoded) => records.decode(encoded)),
      { state: record.state },
    );
  } catch (error) {
    events.report(error, 'store', record.task);
    return { ...fromRecord(record, () => ({ waits: [] })), isDamaged: true };
  }
}
