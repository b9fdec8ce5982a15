import type { Run } from '../../actors/run.js';
import { HoldfastError } from '../../base/errors.js';
import type { Records } from '../api/records.js';
import type { StoredSpec } from '../storage/stored-runs.js';
import type { ContentParts } from './contents.js';
import { readRecord } from './restore.js';

/** Cancels runs that no machine drives: unloaded ones, stranded ones, and those that shutdown has left to the next process (G8). */
export class Cancels {
  constructor(private readonly parts: ContentParts) {}

  /** Returns whether there was such a run to cancel. */
  byId(id: unknown, reason: unknown): boolean {
    const { registry, finder } = this.parts;
    const run = typeof id === 'string' ? (registry.runs.get(id) ?? finder.kept(id)) : undefined;
    return run !== undefined && this.cancel(run, reason);
  }

  cancel(run: Run, reason: unknown): boolean {
    const { unloader, finder, supervisor, recorder } = this.parts;
    const driven = run.state.isFinal ? undefined : run.isDetached ? unloader.load(run.id) : run;
    if (driven) driven.cancel(reason);
    else if (!recorder || run.recorder !== recorder || run.isDecided) return false;
    else if (run.state.isFinal && run.state.name !== 'interrupted') return false;
    else if (supervisor.state.is.closed) this.#leaveForRestart(run, reason);
    else if (finder.records && unloader.isStranded(run)) this.#endStranded(finder.records, run, reason);
    else return false;
    return true;
  }

  #leaveForRestart(run: Run, reason: unknown): void {
    const { writes, events } = this.parts;
    if (run.isCancelPending) return;
    run.isCancelPending = true;
    if (writes?.isOpen) {
      run.recorder?.willCancel?.(run, { status: 'cancelled', reason, isUnwound: !run.isLeftWaiting });
      return;
    }
    const message = `${run.subject} was cancelled after its store had closed, so a restart goes on with it. Cancel it again then.`;
    events.report(new HoldfastError('INVALID_STATE', message, { runId: run.id }), 'store', run.name);
  }

  /** There is no handler to unwind, so it settles at once, and so do its descendants. */
  #endStranded(records: Records, { id, lineage }: Run, reason: unknown): void {
    const { runs, unloader, registry, batch } = this.parts;
    const rootId = lineage?.rootId ?? id;
    const ending = new Map<string | undefined, StoredSpec>();
    let parent: Run | undefined;
    for (const record of records.familyOf(rootId).filter((each) => !registry.runs.has(each.id))) {
      const spec = readRecord(this.parts, records, record);
      if (record.id === id || ending.has(record.parent?.id)) ending.set(record.id, spec);
      else if (record.id === lineage?.parentId) parent = runs.detached(spec, { idle: 'queued' });
    }
    batch.run(() => {
      const ended = [...ending.values()].map((spec) => runs.withoutHandler(spec));
      unloader.reattach(ended);
      runs.show(ended);
      for (const run of ended) {
        if (parent && lineage && run.id === id) {
          parent.addChild(lineage.path, run);
          parent.recordChild(run, run.outcome ?? { status: 'cancelled', reason });
        }
        if (run.outcome) run.send('admit');
        run.onSettled(() => ended.every(({ state }) => state.isFinal) && unloader.unstrand(rootId, ended));
        run.cancel(reason);
      }
    });
  }
}
