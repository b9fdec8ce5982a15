import type { Activity, ActivityState } from '../../actors/activity.js';
import { familyOf } from '../../actors/family.js';
import type { Worker } from '../../actors/worker.js';
import type { News } from '../api/fleet.js';
import { disabledKey } from '../storage/values.js';
import type { Losses } from './losses.js';
import type { FleetParts } from './parts.js';

/** One that has moved away comes back only through `elsewhere`, where it ceases to owe the cycle that it passed on. */
function mayRunHere({ state: { is, name }, isElsewhere }: Worker): boolean {
  return name === 'created' || name === 'elsewhere' || !(is.off || isElsewhere);
}

/** Says on which nodes each worker runs: a singleton on the one whose lease has it, and any other on all that execute. */
export class Singletons {
  /** The payloads of their cycles, which a worker drops as it terminates. */
  readonly #payloads = new Map<Worker, unknown>();

  constructor(
    private readonly parts: FleetParts,
    private readonly losses: Losses,
  ) {}

  /** Before they boot. */
  start(): void {
    for (const worker of this.parts.registry.workers.values()) {
      if (worker.config.isSingleton || !this.parts.fleet.executes)
        worker.moveElsewhere(this.#forwarderOf(worker));
    }
  }

  /** Those that this node would run. It gives up one that is stopped or has failed here, so that another node may. */
  wanted(): string[] {
    const { fleet, registry } = this.parts;
    const singletons = [...registry.workers.values()].filter(
      ({ config }) => config.isSingleton && fleet.executes,
    );
    const isWanted = (worker: Worker) => mayRunHere(worker) || this.#isStuck(worker);
    for (const worker of singletons) if (!isWanted(worker)) worker.moveElsewhere(this.#forwarderOf(worker));
    return singletons.filter(isWanted).map(({ name }) => name);
  }

  hear({ values, led }: News): void {
    const { registry, keeper, supervisor, events } = this.parts;
    for (const [key, value] of values) this.parts.values.refresh(key, value);
    for (const worker of registry.workers.values()) {
      const isDisabled = values.get(disabledKey(worker.name));
      if (isDisabled !== undefined && supervisor.state.is.working)
        worker.tell(isDisabled ? 'disable' : 'enable');
      if (!led?.has(worker.name) || this.#isStuck(worker)) continue;
      // One that has been given up since the round began passes its wake on.
      if (mayRunHere(worker)) worker.moveHere();
      try {
        if (led.get(worker.name) !== undefined) worker.wake(keeper.decode(led.get(worker.name)));
      } catch (error) {
        events.report(error, 'store', worker.name);
      }
    }
  }

  /** A cycle that shutdown has cut short, or kept from beginning, is owed by the next node (G10). */
  moved(worker: Worker, from: ActivityState): void {
    if (!worker.config.isSingleton) return;
    if (!worker.state.isFinal) return void this.#payloads.set(worker, worker.input);
    if (worker.isElsewhere || !this.parts.writes.isOpen) return;
    const payload = worker.takeWake() ? worker.input : this.#payloads.get(worker);
    worker.moveElsewhere(this.#forwarderOf(worker));
    if (worker.owesCycleIn(from)) worker.wake(payload);
  }

  /** A cycle's descendants are in no store, so no lease on runs stops them. The next node's cycle starts its own. */
  lapse(): void {
    for (const worker of this.parts.registry.workers.values()) {
      if (!worker.config.isSingleton) continue;
      const [, ...descendants] = familyOf<Activity>(worker);
      this.losses.add(worker, () => worker.moveElsewhere(this.#forwarderOf(worker)));
      for (const run of descendants) this.losses.add(run, () => run.interrupt());
    }
  }

  /** A cycle that shutdown gave up on may still be running. */
  #isStuck({ id }: Worker): boolean {
    return this.parts.registry.leftRunning.some((blocker) => blocker.id === id);
  }

  /** A payload that cannot be stored, such as a function, stays behind. */
  #forwarderOf({ name, config }: Worker): (payload: unknown) => void {
    const { keeper, writes } = this.parts;
    return (given) => {
      const payload = keeper.encodeIfStorable(given, 'payload') ?? keeper.encode(undefined, 'payload');
      if (config.isSingleton) writes.write({ type: 'worker.wake', name, payload });
    };
  }
}
