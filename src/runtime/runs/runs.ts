import type { StateValue } from 'xstate';
import type { RunHost, RunSpec } from '../../actors/run.js';
import { Run } from '../../actors/run.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { PauseParts } from '../holds/parts.js';
import { ofRun } from '../state/events.js';
import type { StorageParts } from '../storage/parts.js';
import type { StoredSpec } from '../storage/stored-runs.js';
import { Orphans } from './orphans.js';

export interface RunParts extends PauseParts, StorageParts {}

interface RunListener {
  added(run: Run): void;
  show(run: Run): void;
  /** Returns `true` if it goes on elsewhere in a fleet. */
  ended(run: Run): boolean;
  removed(): void;
}

/** Makes runs, for dispatch, recovery and job queues alike, and follows them to their end. */
export class Runs {
  readonly orphans: Orphans;
  #nextOrder = 0;

  constructor(
    private readonly parts: RunParts,
    private readonly host: RunHost,
    private readonly listener: RunListener,
  ) {
    this.orphans = new Orphans(parts, (spec) => this.detached(spec, 'cancelled'));
  }

  /** The run waits to be sent `admit`. */
  create(spec: RunSpec): Run {
    const run = this.createUnseen(spec);
    this.listener.show(run);
    return run;
  }

  /** An inspector is user code, which could load a family a second time if it saw half of it. Call `show` once it is whole. */
  createUnseen(spec: RunSpec): Run {
    const run = new Run(this.host, spec, spec.past?.order ?? this.nextOrder());
    this.parts.registry.add(run);
    this.listener.added(run);
    return run;
  }

  show(runs: Iterable<Run>): void {
    for (const run of runs) this.listener.show(run);
  }

  /** The terms of a run that a fleet's store is to have, and this process perhaps never. */
  draft(spec: RunSpec): Run {
    return Run.detached(this.host, { ...spec, past: { order: this.nextOrder() } }, { idle: 'accepting' });
  }

  /** A place among the runs and tagged steps that wait. */
  nextOrder(): number {
    // The nodes of a fleet agree on what came first by the date.
    if (this.parts.fleet) this.continueAfter(Math.floor(this.parts.time.now() * 1000));
    return this.#nextOrder++;
  }

  /** New runs come after those that the store has. */
  continueAfter(order: number): void {
    this.#nextOrder = Math.max(this.#nextOrder, order + 1);
  }

  /** A copy of a run that only the store has. Its task need not be defined. */
  detached(stored: StoredSpec, state: StateValue): Run {
    return Run.detached(this.host, this.#withAnyTask(stored), state);
  }

  /** A stranded run, made only to be cancelled. A newer run may have its key. */
  withoutHandler(stored: StoredSpec): Run {
    return this.createUnseen({ ...this.#withAnyTask(stored), key: undefined });
  }

  /** It was never accepted, so no event tells of it. Its signal's listener and any early handle still let go. */
  discard(run: Run, error: unknown): void {
    if (run.state.isFinal) return;
    run.outcome = { status: 'failed', error };
    run.send('discard');
    this.parts.progress.settled(run);
    this.parts.outcomes.answer(run, run.outcome);
    this.parts.registry.delete(run);
    this.listener.ended(run);
    this.listener.removed();
  }

  settled(run: Run, outcome: Outcome): void {
    const { registry, holdIndex, events, outcomes, progress } = this.parts;
    registry.delete(run);
    const relieved = this.orphans.ended(run);
    if (this.listener.ended(run)) {
      registry.uncount(run);
      this.listener.removed();
      run.parent?.childSettled(run);
      return;
    }
    registry.rememberSettled(run);
    if (holdIndex.all.size > 0) this.#endHolds([run, ...(relieved ?? [])]);
    // It may have been all that kept its family in memory.
    if (relieved) this.host.unloaded(run);
    if (events.hub.has('run.settled')) events.emit('run.settled', { ...ofRun(run), outcome });
    progress.settled(run);
    if (registry.unsettled === 0) this.listener.removed();
    outcomes.answer(run, outcome);
    run.parent?.childSettled(run);
  }

  #endHolds(runs: readonly Run[]): void {
    for (const run of runs)
      if (run.state.isFinal && !this.orphans.areUnder(run.id)) this.parts.holds.runSettled(run.id, run);
  }

  #withAnyTask(stored: StoredSpec): RunSpec {
    const { config, recorder } = this.parts;
    const { task: name, version } = stored;
    const task = config.taskAt(name, version) ?? { name, version, handler() {}, timeoutMs: undefined };
    return { ...stored, task, recorder };
  }
}
