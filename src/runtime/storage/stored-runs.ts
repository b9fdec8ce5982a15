import type { Run, RunSpec } from '../../actors/run.js';
import type { RunPast } from '../../actors/run-spec.js';
import { NO_META } from '../../actors/run-spec.js';
import type { MessageRecord, StepRecord } from '../../base/records.js';
import type { Records, RunRecord, RunSummary } from '../api/records.js';
import type { RunState } from '../api/status.js';
import type { StoredRun } from '../api/store.js';

/** A run as a store gave it, before its task and its parent have been looked up. */
export interface StoredSpec extends Omit<RunSpec, 'task' | 'parent' | 'recorder'> {
  readonly task: string;
  readonly version: number;
  readonly crashes: number;
  readonly past: RunPast;
  readonly isDamaged?: boolean;
  /** In a fleet, as its node last stored it. */
  readonly state?: RunState | undefined;
}

/** What a retry by hand takes over from the run before it. Its values are decoded. */
export interface Inheritance {
  readonly id: string;
  readonly steps: readonly StepRecord[];
  readonly messages: readonly MessageRecord[];
}

/** Throws if the store has damaged one of its values. */
export function fromRecord(record: RunSummary & Partial<RunRecord>, decode: Records['decode']): StoredSpec {
  const read = <Value>(encoded: unknown) => (encoded === undefined ? undefined : (decode(encoded) as Value));
  const { id, task, version, tags, priority, key, meta, stepIdBase, input, dueAt, crashes, parent, status } =
    record;
  const { order, acceptedAt, startedAt, settledAt, attempt, hasBegun, retriedAs } = record;
  const lineage = parent && { parentId: parent.id, path: parent.path, rootId: record.rootId ?? parent.id };
  const past: RunPast = {
    order,
    acceptedAt,
    startedAt,
    settledAt,
    attempt,
    hasBegun,
    retriedAs,
    suspension: status === 'suspended' ? read(record.suspension) : undefined,
    cancel: settledAt === undefined ? read(record.cancel) : undefined,
    outcome: read(record.outcome ?? record.withheld),
  };
  const { trace } = record;
  return {
    id,
    task,
    version,
    tags,
    priority,
    key,
    meta,
    trace,
    stepIdBase,
    input,
    dueAt,
    crashes,
    lineage,
    past,
  };
}

/*
 * A store that keeps no records has only values by path. So a failure, and the terms that `AcceptedRun` lacks,
 * go in as values at paths that no step has.
 */

export const TERMS_PATH = '/#terms';
const FAILURE = /^(.*)\/#failed=([^/]*)$/s;

type LaterTerms = Partial<Pick<StoredSpec, 'version' | 'meta' | 'trace' | 'stepIdBase'>>;

export function laterTermsOf({
  id,
  task: { version },
  meta,
  trace,
  stepIdBase,
}: Run): LaterTerms | undefined {
  if (version === 1 && meta === NO_META && !trace && stepIdBase === id) return undefined;
  return { version, meta, stepIdBase, ...(trace && { trace }) };
}

export function flatten({
  path,
  status,
  value,
  details,
}: StepRecord): { path: string; value: unknown } | undefined {
  if (status === 'pending' || details.epoch === 'blamed') return undefined;
  return { path: status === 'completed' ? path : `${path}/#failed=${details.epoch ?? ''}`, value };
}

export function fromStoredRuns(runs: Iterable<StoredRun>): StoredSpec[] {
  const roots = new Map<string, string>();
  return Array.from(runs, ({ parent, steps: values, attempt, hasBegun, withheld, ...terms }) => {
    const rootId = parent ? (roots.get(parent.id) ?? parent.id) : terms.id;
    const steps = new Map<string, StepRecord>();
    roots.set(terms.id, rootId);
    for (const [flat, value] of values) {
      const [, path = flat, epoch] = FAILURE.exec(flat) ?? [];
      // A store need not keep the order, but only a failure of this attempt can still matter.
      const isStale = epoch && Number.parseInt(epoch, 10) !== attempt;
      if (flat === TERMS_PATH || isStale || steps.get(path)?.status === 'completed') continue;
      steps.delete(path);
      steps.set(path, {
        path,
        status: epoch === undefined ? 'completed' : 'failed',
        value,
        details: { epoch: epoch || undefined },
      });
    }
    return {
      ...terms,
      version: 1,
      ...(values.get(TERMS_PATH) as LaterTerms | undefined),
      lineage: parent && { parentId: parent.id, path: parent.path, rootId },
      past: { attempt, hasBegun, outcome: withheld, steps: [...steps.values()] },
    };
  });
}
