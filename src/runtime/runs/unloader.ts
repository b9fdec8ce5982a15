import type { Activity } from '../../actors/activity.js';
import { familyOf } from '../../actors/family.js';
import type { Run } from '../../actors/run.js';
import { runChart, stateNamed } from '../../actors/run-data.js';
import { wakeAtOf } from '../../actors/suspension.js';
import type { CancelTimer } from '../../base/clock.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { StoredSpec } from '../storage/stored-runs.js';
import { Alarms } from './alarms.js';
import type { RestoreParts } from './restore.js';
import { deliverWithheld, readRecord, restore } from './restore.js';

type Ref = NonNullable<Run['ref']>;

/**
 * Moves suspended runs out of memory and back (G15).
 *
 * 1. A family leaves and returns whole, so a run in memory always has its ancestors and its children there too.
 * 2. Nothing changes a run while it is out: a message, a cancel or an alarm loads it first.
 * 3. A run that is out costs no memory, unless someone has its handle or waits for its end.
 */
export class Unloader {
  readonly #alarms: Alarms | undefined;
  readonly #refs = new Map<string, WeakRef<Ref>>();
  readonly #collected = new FinalizationRegistry<string>((id) => {
    if (!this.#refs.get(id)?.deref()) this.#refs.delete(id);
  });
  /** Runs that stay in the store, since this process lacks a handler that they need. */
  readonly #stranded = new Set<string>();
  /** For a family that was loaded and did not wake: the timer that lets it go again. */
  readonly #timers = new Map<string, CancelTimer>();
  /** What kept each family in memory when it was last looked at, so that a large one is not searched every time. */
  readonly #keptBy = new WeakMap<Run, Activity>();

  /** In a fleet, `release` is given each family that leaves, and the store then sees to its return. */
  constructor(
    private readonly parts: RestoreParts,
    private readonly release?: (family: readonly Run[]) => void,
  ) {
    const { keeper } = parts;
    this.#alarms = keeper && new Alarms(parts, keeper.records, (id) => this.load(id));
  }

  /** Takes up what the store has at start. `loaded` has been restored, but for `stranded`. */
  start(loaded: readonly StoredSpec[], stranded: readonly StoredSpec[], suspended: number): void {
    this.parts.registry.unloaded = suspended - this.#counted(loaded);
    this.#took(loaded, stranded);
  }

  isStranded({ id, lineage, name, task }: Run): boolean {
    const isMarked = this.#stranded.has(id) || this.#stranded.has(lineage?.rootId ?? id);
    return isMarked || !this.parts.config.taskAt(name, task.version);
  }

  /** These stranded runs have settled, so the rest of their family may be able to go on. */
  unstrand(rootId: string, settled: readonly Run[]): void {
    const { keeper, supervisor } = this.parts;
    for (const { id } of settled) this.#stranded.delete(id);
    if (!keeper || supervisor.state.is.closed) return;
    const rest = keeper.records.familyOf(rootId).filter(({ id }) => this.#stranded.delete(id));
    this.#restore(rest.map((each) => readRecord(this.parts, keeper.records, each)));
    deliverWithheld(this.parts);
  }

  checkAlarms(): void {
    this.#alarms?.check();
  }

  /** An unsettled run, in memory now if this process can run it. */
  load(id: string): Run | undefined {
    const { registry, keeper, supervisor, batch } = this.parts;
    const run = registry.runs.get(id);
    if (run || !keeper || registry.unloaded === 0 || supervisor.state.is.closed) return run;
    const record = keeper.records.find(id);
    const rootId = record?.rootId ?? id;
    if (record?.status !== 'suspended' || this.#stranded.has(id)) return undefined;
    const family = keeper.records
      .familyOf(rootId)
      .filter((each) => !registry.runs.has(each.id) && !this.#stranded.has(each.id));
    const specs = family.map((each) => readRecord(this.parts, keeper.records, each));
    batch.whole(() => {
      registry.unloaded -= this.#counted(specs);
      this.#restore(specs);
    });
    return registry.runs.get(id);
  }

  copyOf(id: string): Run | undefined {
    return this.#refs.get(id)?.deref()?.run;
  }

  /** The copy of an unsettled run that its handle has, or else a new one. A state from a fleet's store brings it up to date. */
  peek(spec: StoredSpec, ref = this.#refs.get(spec.id)?.deref()): Run {
    if (ref && !spec.state) return ref.run;
    const state = spec.past.suspension ? { idle: 'unloaded' } : stateNamed(spec.state ?? 'queued');
    const run = this.parts.runs.detached(spec, state);
    run.ref = Object.assign(ref ?? {}, { run });
    if (this.#refs.get(spec.id)?.deref() !== run.ref) this.#follow(run.ref);
    return run;
  }

  /** Lets the run's family go, if none of it is needed in memory. */
  unloaded({ id, lineage }: Run): void {
    const { registry, supervisor } = this.parts;
    const root = registry.runs.get(lineage?.rootId ?? id);
    const keptBy = root && (this.#keptBy.get(root) as Run | undefined);
    if (!root || supervisor.state.is.closed || (keptBy && !keptBy.isAllStored && !keptBy.state.isFinal))
      return;
    const family = [...familyOf(root)];
    const needed = family.findLast((run) => !run.isAllStored);
    if (needed) return void this.#keptBy.set(root, needed);
    if (!this.letGo(family)) return;
    if (this.release) return void this.release(family);
    registry.unloaded += family.length;
    for (const { suspension } of family) {
      const wakeAt = suspension && wakeAtOf(suspension);
      if (wakeAt !== undefined) this.#alarms?.add(wakeAt);
    }
  }

  /** Takes a family out of memory, unless it has an orphan or the app has one of its actors. The root is first. */
  letGo(family: readonly Run[], before?: (run: Run) => void): boolean {
    const { registry, covered, runs } = this.parts;
    if (family.some(({ id }) => runs.orphans.areUnder(id))) return false;
    // Children first: XState does not want an actor to outlive its parent.
    if (!family.toReversed().every((run) => run.releaseActor())) return false;
    // An inspector hears of each release, and may take an actor again.
    if (family.some((run) => run.isActorTaken)) return false;
    for (const run of family) {
      before?.(run);
      this.#stopTimer(run.id);
      registry.unload(run);
      covered.delete(run);
      run.detach();
      if (run.ref) this.#follow(run.ref);
    }
    return true;
  }

  /** Something has used a run that stays unloaded. More may follow, so its family stays a while. */
  touched(run: Run): void {
    const { time, config, supervisor } = this.parts;
    const rootId = run.lineage?.rootId ?? run.id;
    if (!run.isUnloaded || run.isDetached || supervisor.state.is.closed) return;
    const letGo = () => {
      this.#stopTimer(rootId);
      this.unloaded(run);
    };
    this.#stopTimer(rootId);
    this.#timers.set(rootId, time.after(config.unloadAfterMs, letGo, 'background'));
  }

  /** At shutdown they end as `interrupted`, and their records stay as they are. */
  interruptAll(): void {
    const { registry, outcomes } = this.parts;
    const outcome: Outcome = { status: 'interrupted' };
    this.#alarms?.stop();
    for (const id of this.#timers.keys()) this.#stopTimer(id);
    for (const ref of this.#refs.values()) ref.deref()?.run.endAs(outcome);
    this.#refs.clear();
    registry.endUnloaded(runChart.stateAt(outcome.status));
    for (const id of outcomes.ids())
      if (!registry.runs.has(id)) outcomes.answer({ id, subject: `The run ${id}` }, outcome);
  }

  /** How many of these the count of unloaded runs has. */
  #counted(specs: readonly StoredSpec[]): number {
    return specs.filter(
      ({ task, version, past }) => past.suspension && this.parts.config.taskAt(task, version),
    ).length;
  }

  #restore(specs: readonly StoredSpec[]): void {
    this.#took(
      specs,
      restore(this.parts, specs, (runs) => this.reattach(runs.values())),
    );
  }

  #took(specs: readonly StoredSpec[], stranded: readonly StoredSpec[]): void {
    for (const { id } of stranded) this.#stranded.add(id);
    for (const { id, lineage } of specs) {
      const root = lineage ? undefined : this.parts.registry.runs.get(id);
      if (root) this.touched(root);
    }
  }

  #follow(ref: Ref): void {
    this.#refs.set(ref.run.id, new WeakRef(ref));
    this.#collected.register(ref, ref.run.id, ref);
  }

  /** Their handles find them again. */
  reattach(runs: Iterable<Run>): void {
    for (const run of runs) {
      run.ref = this.#refs.get(run.id)?.deref();
      this.#refs.delete(run.id);
      if (!run.ref) continue;
      run.ref.run = run;
      this.#collected.unregister(run.ref);
    }
  }

  #stopTimer(rootId: string): void {
    this.#timers.get(rootId)?.();
    this.#timers.delete(rootId);
  }
}
