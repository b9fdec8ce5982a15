import { Run } from '../actors/run.js';
import { unknownName } from '../base/check.js';
import { HoldfastError } from '../base/errors.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import type { StoredHold, StoredRun } from './store.js';

const MAX_RECOVERIES = 5;

/** Puts stored holds in force, less those that have expired or were resumed before `start()`. */
export function recoverHolds(kernel: Kernel, stored: readonly StoredHold[]): void {
  const { journal, holds, time } = kernel;
  const resumed = new Set(journal?.pending().map((change) => change.type === 'hold.delete' && change.key));
  for (const terms of stored) {
    if (resumed.has(terms.key)) continue;
    const takenAgain = holds.find(terms.key);
    const hasExpired = terms.expiresAt !== undefined && terms.expiresAt <= time.now();
    if (!hasExpired) holds.adopt(terms);
    if (takenAgain) journal?.write({ type: 'hold.put', hold: takenAgain.toStored() });
    else if (hasExpired) journal?.write({ type: 'hold.delete', key: terms.key });
  }
}

/** Makes a run of each stored one. They are queued like any other, so they pass the same gate (G1). */
export function recoverRuns(kernel: Kernel, stored: Iterable<StoredRun>): void {
  const { plan, registry, gate, ledger, events } = kernel;
  const unknownTasks = new Set<string>();
  const stranded = new Set<string>();
  const recovered: [Run, isOrphan: boolean][] = [];
  for (const record of stored) {
    const task = plan.tasks.get(record.task);
    if (!task) unknownTasks.add(record.task);
    if (!task || (record.parent && stranded.has(record.parent.id))) {
      stranded.add(record.id);
      continue;
    }
    const run = new Run(kernel, record.id, task, record.tags);
    run.parent = record.parent && registry.runs.get(record.parent.id);
    run.childKey = record.parent?.path;
    run.input = record.input;
    run.key = record.key;
    run.priority = record.priority;
    run.order = gate.takeNumber();
    run.dueAt = record.dueAt;
    run.attemptNumber = record.attempt;
    run.hasBegun = record.hasBegun;
    run.steps = record.steps.size > 0 ? new Map(record.steps) : undefined;
    run.outcome = record.withheld ?? (record.crashes > MAX_RECOVERIES ? keptCrashing(record) : undefined);
    run.ledger = ledger;
    ledger?.suspects.add(run);
    kernel.runAdded(run);
    recovered.push([run, record.parent !== undefined && !run.parent]);
  }
  for (const [run] of recovered) run.send('admit');
  for (const [run, isOrphan] of recovered) {
    if (isOrphan) run.cancel('its parent ended');
    else if (run.state.is.held) run.send('resume');
  }
  for (const name of unknownTasks) events.report(unknownName('task', name, plan.tasks.keys()), 'store', name);
}

function keptCrashing({ id, task, crashes }: StoredRun): Outcome {
  const message = `The process ended ${crashes} times in a row while the run "${task}" was executing.`;
  return { status: 'failed', error: new HoldfastError('TOO_MANY_RECOVERIES', message, { runId: id }) };
}
