import { invalidOption, isRecord } from '../base/check.js';
import type { Blocker, HoldInfo, Scope } from '../base/vocabulary.js';
import type { Kernel } from '../runtime/kernel.js';
import { ownedKeyOf } from '../runtime/standing-hold.js';
import { kernelOf } from '../runtime/supervisor.js';
import type { Supervisor } from '../runtime/types.js';
import type { AppUnderTest, CheckPlan } from './check-options.js';
import { Effects } from './effects.js';

/** One life of the app, from its building to its shutdown. */
export class Stage<App extends AppUnderTest> {
  readonly supervisor: Supervisor;
  readonly kernel: Kernel;
  readonly effects: Effects<App>;
  /** Rises whenever the supervisor is asked for something that a caller might wait for. */
  requests = 0;

  constructor(
    readonly plan: CheckPlan<App>,
    readonly app: App,
    earlier?: Stage<App>,
  ) {
    if (!isRecord(app) || !isRecord(app.supervisor)) {
      throw invalidOption('build', 'must return an object with a supervisor, such as { supervisor }');
    }
    this.kernel = kernelOf(app.supervisor);
    this.supervisor = app.supervisor as Supervisor;
    this.effects = new Effects(plan.probes, app, earlier?.effects);
    const count = () => void this.requests++;
    this.supervisor.control('dispatch', count);
    this.supervisor.on('hold.taken', count);
    this.supervisor.on('worker.changed', count);
  }

  get isStopped(): boolean {
    return this.kernel.supervisor.state.isFinal;
  }

  get isStoring(): boolean {
    const { journal } = this.kernel;
    return journal?.isOpen === true && !journal.hasCommitted();
  }

  /** What the kit's scoped holds may name. */
  get scopes(): Scope[] {
    const { tasks, workers } = this.kernel.plan;
    return [
      ...this.plan.probes.flatMap(({ scopes }) => scopes),
      ...[...tasks.keys()].map((task) => ({ task })),
      ...[...workers.keys()].map((worker) => ({ worker })),
    ];
  }

  /** The holds that still matter: none, once shutdown has begun. */
  get holds(): readonly HoldInfo[] {
    return this.kernel.isStopping ? [] : this.supervisor.status().holds;
  }

  blockersOf({ owner, scope }: HoldInfo): Blocker[] {
    const hold = this.kernel.holds.find(ownedKeyOf(owner, scope));
    return hold ? this.kernel.confirmations.blockersOf(hold) : [];
  }

  /** Unsettled runs, and tokens that are out. */
  unsettled(): Blocker[] {
    const { registry } = this.kernel;
    return [...[...registry.runs.values()].map((run) => run.toBlocker()), ...registry.tokenBlockers()];
  }

  /** What a shutdown is waiting for. */
  unfinished(): Blocker[] {
    const { registry, turns, journal } = this.kernel;
    const cycles = [...registry.open].filter(({ kind }) => kind === 'worker').map((each) => each.toBlocker());
    const blockers = [...this.unsettled(), ...cycles, ...turns.runningBlockers()];
    return blockers.length === 0 && journal ? [journal.toBlocker(0)] : blockers;
  }

  checkWiring(now: number): void {
    if (this.kernel.time.now() !== now) {
      throw invalidOption('build', 'must pass the clock that it is given to createSupervisor');
    }
    for (const { path, scopes } of this.plan.probes) {
      for (const scope of scopes) this.kernel.plan.checkScope(`${path}.scopes`, scope);
    }
  }

  /** The supervisor never gives up by itself: test time may race ahead of work that is unwinding in real time. */
  shutDown(graceMs: number): Promise<{ stuck: Blocker[] }> {
    return this.supervisor.shutdown({ graceMs, abortMs: Infinity });
  }

  /** Ends the grace and the wait for unwinding now. */
  abandon(): void {
    void this.shutDown(0);
    this.kernel.supervisor.tell('elapsed');
    this.kernel.supervisor.tell('elapsed');
  }
}
