import { Run } from '../../actors/run.js';
import type { PauseParts } from '../holds/parts.js';
import type { StorageParts } from '../storage/parts.js';
import type { StoredSpec } from '../storage/stored-runs.js';

/**
 * A run's end is stored before its children have unwound, so one may come back from a store without its parent.
 *
 * 1. Copies of its settled ancestors stand above it, so their holds and limits still cover it (G1, G3).
 * 2. A hold on one of its ancestors lapses only once it has settled too (G4).
 */
export class Orphans {
  readonly #all = new Set<Run>();
  /** How many are under each ancestor, by its id. */
  readonly #counts = new Map<string, number>();
  /** The ancestors of runs that shutdown has left to the next process. */
  readonly #aboveLeft = new Set<string>();

  constructor(
    private readonly parts: PauseParts & StorageParts,
    private readonly settledCopyOf: (spec: StoredSpec) => Run,
  ) {}

  /** Whether this run has an unsettled descendant that it does not wait for. */
  areUnder(id: string): boolean {
    return this.#counts.has(id) || this.#aboveLeft.has(id);
  }

  /** Call it before the run is admitted. */
  adopt(run: Run, rootId: string): void {
    const { registry, keeper, covered } = this.parts;
    let [child, id] = [run, run.lineage?.parentId];
    while (id !== undefined && !registry.runs.has(id)) {
      const record = keeper?.records.find(id);
      // Once a record is pruned, another run may have its id.
      if (record && record.settledAt === undefined) break;
      // Of a pruned one only the id is known.
      const { task = '', version = 1, tags = [] } = record ?? {};
      child = child.parent = this.settledCopyOf({ id, task, version, tags, crashes: 0, past: {} });
      id = id === rootId ? undefined : (record?.parent?.id ?? rootId);
    }
    if (id !== undefined) child.parent = registry.runs.get(id);
    for (const { id } of ancestorsOf(run)) this.#counts.set(id, (this.#counts.get(id) ?? 0) + 1);
    this.#all.add(run);
    covered.addOrphan(run);
  }

  /** Any run has ended here. Returns the ancestors whose last orphan it was. */
  ended(run: Run): Run[] | undefined {
    if (!run.parent) return undefined;
    if (!run.isOver && run.recorder === this.parts.recorder) this.#left(run);
    if (!this.#all.delete(run)) return undefined;
    const ancestors = [...ancestorsOf(run)];
    for (const { id } of ancestors) {
      const count = (this.#counts.get(id) ?? 1) - 1;
      if (count > 0) this.#counts.set(id, count);
      else this.#counts.delete(id);
    }
    return ancestors.filter(({ id }) => !this.areUnder(id));
  }

  #left(run: Run): void {
    for (const { id } of ancestorsOf(run)) {
      if (this.#aboveLeft.has(id)) return;
      this.#aboveLeft.add(id);
    }
  }
}

function* ancestorsOf({ parent }: Run): Generator<Run> {
  for (let at = parent; at instanceof Run; at = at.parent) yield at;
}
