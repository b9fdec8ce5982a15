import type { Run } from '../../actors/run.js';
import { STATE_PATH, type StepRecord } from '../../base/records.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { Fleet } from '../api/fleet.js';
import { statefulOf } from '../config/stateful.js';
import type { StateParts } from '../state/parts.js';
import { RecordKeeper } from './record-keeper.js';
import { Shelf } from './shelf.js';
import type { WriteQueue } from './write-queue.js';

/** The recorder of a node in a fleet. A claim brings a run's steps, and a later execution fetches them again. */
export class FleetKeeper extends RecordKeeper {
  declare readonly records: Shelf;

  constructor(
    parts: StateParts,
    writes: WriteQueue,
    encode: RecordKeeper['encode'],
    readonly fleet: Fleet,
  ) {
    super(parts, writes, encode, new Shelf(fleet));
  }

  /** A run that comes fresh from the queue begins as a new one does, with no commit to wait for. */
  override recovered(run: Run, withheld: Outcome | undefined): void {
    const { steps, crashes } = this.records.claimed.get(run.id) ?? {};
    if (withheld || run.hasBegun || crashes || steps?.length) super.recovered(run, withheld);
  }

  override stepped(...change: Parameters<RecordKeeper['stepped']>): Promise<void> {
    const [run, { path }] = change;
    const version = path === STATE_PATH ? statefulOf(run.task)?.versionOf(run) : undefined;
    if (version !== undefined && version !== run.task.version)
      this.writes.write({ type: 'run.migrate', id: run.id, need: { task: run.name, version } });
    this.records.dropSteps(run.id);
    return super.stepped(...change);
  }

  protected override async storedSteps(id: string): Promise<readonly StepRecord[]> {
    const { steps } = this.records.claimed.get(id) ?? {};
    this.records.dropSteps(id);
    return steps ?? (await this.fleet.read([id], 'whole'))[0]?.steps ?? [];
  }
}
