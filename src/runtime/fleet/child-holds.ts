import type { FleetParts } from './parts.js';

/**
 * Ends holds on children that have their outcomes on other nodes. A child has not settled while it has descendants,
 * and the hold may be all that keeps an unloaded one from waking (G4).
 */
export class ChildHolds {
  /** The held children, by a descendant whose end they wait for. */
  readonly #waiting = new Map<string, Set<string>>();

  constructor(
    private readonly parts: FleetParts,
    private readonly watch: (runId: string) => void,
  ) {}

  decided(id: string): void {
    const ancestors = this.#waiting.get(id) ?? [];
    this.#waiting.delete(id);
    // The lease's renewal reports what is wrong with the store, and the child's own node ends the hold too.
    for (const each of [id, ...ancestors]) this.#review(each).catch(() => {});
  }

  /** Whether a hold may end with this run: one on the run itself, or on an ancestor that waits for it. */
  dependOn(id: string): boolean {
    return this.#isHeld(id) || this.#waiting.has(id);
  }

  #isHeld(id: string): boolean {
    return [...this.parts.holdIndex.withReach(`run:${id}`)].length > 0;
  }

  async #review(id: string): Promise<void> {
    const { holds, writes, batch } = this.parts;
    if (!this.#isHeld(id)) return;
    const descendant = await this.#unsettledUnder(id);
    if (!writes.isOpen) return;
    if (descendant === undefined) return batch.run(() => holds.runSettled(id));
    this.#waiting.set(descendant, (this.#waiting.get(descendant) ?? new Set()).add(id));
    this.watch(descendant);
  }

  async #unsettledUnder(id: string): Promise<string | undefined> {
    for (let ids = [id]; ids.length > 0; ) {
      const records = await this.parts.fleet.read(ids, 'whole');
      const unsettled = records.find(({ settledAt }) => settledAt === undefined);
      if (unsettled) return unsettled.id;
      ids = records
        .flatMap(({ steps }) => steps ?? [])
        .filter(({ status, details }) => status !== 'completed' || details.isUnwinding)
        .flatMap(({ details }) => details.childId ?? []);
    }
    return undefined;
  }
}
