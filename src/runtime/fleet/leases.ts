import type { Run } from '../../actors/run.js';
import type { Fetched, Lane, News } from '../api/fleet.js';
import type { Messages } from '../dispatch/messages.js';
import { examine } from '../recovery/crash-loop.js';
import { misfitReportsOf } from '../recovery/stranded.js';
import { readRecord, restore } from '../runs/restore.js';
import type { StoredSpec } from '../storage/stored-runs.js';
import type { Census } from './census.js';
import type { Losses } from './losses.js';
import type { FleetParts } from './parts.js';
import type { RemoteRuns } from './remote-runs.js';

/** How long a family that this node cannot go on with is left alone, before any node tries it again. */
const STRANDED_MS = 60_000;

interface Lease {
  /** Its runs that are in memory. */
  readonly runs: Set<Run>;
  /** Its mail up to here is in its runs' records, or on its way there. */
  lastMail: number;
  /** Another node may have it. Nothing that its runs do here counts any more. */
  isLost: boolean;
  dropEarlier?: () => void;
}

const rootOf = ({ id, lineage }: Pick<Run, 'id' | 'lineage'>) => lineage?.rootId ?? id;

/**
 * The families that this node has (G18).
 *
 * 1. A family comes by a claim or a dispatch, and is leased for as long as any of it is in memory.
 * 2. Its release is written after all its other changes, so the next node finds them.
 * 3. When the lease is lost, its runs are interrupted, and their handles follow them to the next node.
 * 4. So does a user's request to stop one, as a cancel by mail (G8). A parent's does not, since that parent is lost too.
 */
export class Leases {
  readonly #byRoot = new Map<string, Lease>();
  /** Why a user has asked a run to stop. Whatever the run made of that may be lost with the lease. */
  readonly #stopReasons = new WeakMap<Run, unknown>();

  constructor(
    private readonly parts: FleetParts & { readonly messages: Messages },
    private readonly remote: RemoteRuns,
    private readonly census: Census,
    private readonly losses: Losses,
    private readonly onReleased: () => void,
  ) {}

  has(run: Run): boolean {
    const lease = this.#byRoot.get(rootOf(run));
    return lease !== undefined && !lease.isLost && lease.runs.has(run);
  }

  hasAnyOf(rootId: string): boolean {
    return this.#byRoot.has(rootId);
  }

  added(run: Run): void {
    if (run.recorder !== this.parts.keeper) return;
    const lease = this.#byRoot.get(rootOf(run)) ?? { runs: new Set(), lastMail: 0, isLost: false };
    this.#byRoot.set(rootOf(run), lease);
    lease.runs.add(run);
  }

  adopt(records: readonly Fetched[], earlier: readonly Fetched[]): void {
    const { parts, remote } = this;
    const { keeper, registry, unloader, batch } = parts;
    this.census.claimed(records);
    for (const record of records) remote.met(record);
    if (parts.supervisor.state.is.closed) {
      for (const { id, rootId = id } of records) parts.writes.write({ type: 'family.release', id: rootId });
      return;
    }
    for (const record of records) keeper.records.claimed.set(record.id, record);
    const specs = records.map((record) => ({
      ...readRecord(parts, keeper.records, record),
      context: remote.takeContext(record.id),
    }));
    batch.whole(() => {
      this.#strand(
        keeper.records.lend(earlier, () =>
          restore(parts, specs, (runs) => {
            unloader.reattach(runs.values());
            examine(parts, runs);
          }),
        ),
      );
      for (const record of records) {
        const run = registry.runs.get(record.id);
        const lease = run && this.#byRoot.get(rootOf(run));
        if (!run || !lease) continue;
        if (record.steps?.some(({ details }) => details.retryOf))
          lease.dropEarlier ??= keeper.records.keep(earlier);
        if (!run.lineage) unloader.touched(run);
        remote.arrived(run);
        if (run.state.is.held) run.send('resume');
      }
    });
  }

  deliver(mail: News['mail']): void {
    const { registry, writes, messages, batch, events } = this.parts;
    for (const { seq, runId, kind, id, sentAt, value } of mail) {
      const run = registry.runs.get(runId);
      const lease = run && this.#byRoot.get(rootOf(run));
      // What a run can no longer take stays with its record, for a retry by hand.
      if (!run || !lease || !this.has(run) || seq <= lease.lastMail || run.isDecided) continue;
      lease.lastMail = seq;
      batch.whole(() => {
        try {
          if (kind === 'message') messages.deliver(run, value, id, sentAt);
          else run.cancel(this.#reasonIn(value, run));
          writes.write({ type: 'mail.delete', id: runId, seq });
        } catch (error) {
          events.report(error, 'store', run.name);
        }
      });
    }
  }

  /** A family that has left memory unsettled. */
  release(family: readonly Run[], lane: Lane = {}): void {
    for (const run of family) {
      this.census.released(run.state.name);
      this.remote.keepContext(run);
      this.remote.watchIfWanted(run);
      this.#remove(run, lane);
      // Its record may not have the request yet, and a loss of the lease would no longer find this run.
      this.#forwardStop(run);
    }
    this.onReleased();
  }

  /** Returns whether the run goes on elsewhere, so that its end here is nobody's to hear of. */
  ended(run: Run): boolean {
    const { remote } = this;
    // Shutdown has given up on a slow store, which may never get this end (G7).
    const isUnstored = run.isRecording && run.recorder === this.parts.keeper;
    const isLost = isUnstored || this.#byRoot.get(rootOf(run))?.isLost === true;
    this.#remove(run);
    if (!isLost) return false;
    // Its end was not stored, and a dispatch's signal still cancels through it.
    run.isDecided = false;
    remote.standIn(run, 'queued');
    remote.watchIfWanted(run);
    this.#forwardStop(run);
    return true;
  }

  /** A lost run may take long to unwind here, or wait for a `whilePaused` body, and the next node must wait for neither. */
  stopAsked(run: Run, reason: unknown): void {
    const lease = this.#byRoot.get(rootOf(run));
    if (!lease?.runs.has(run) || this.#stopReasons.has(run)) return;
    this.#stopReasons.set(run, reason);
    if (lease.isLost) this.#forwardStop(run);
  }

  lapse(): void {
    // The store has yet to see a root that is being accepted, even a cancelled one, and gives it to the next lease.
    const unseen = new Set(this.parts.writes.pending().map((each) => each.type === 'run.add' && each.run.id));
    const lost = [...this.#byRoot].filter(([id]) => !unseen.has(id));
    for (const [, lease] of lost) {
      lease.isLost = true;
      for (const run of lease.runs) {
        this.#forwardStop(run);
        this.#stop(run);
      }
    }
  }

  /** A cancel whose reason cannot be read is still a cancel (G8). */
  #reasonIn(cancel: unknown, run: Run): unknown {
    try {
      return (this.parts.keeper.decode(cancel) as { reason?: unknown }).reason;
    } catch (error) {
      this.parts.events.report(error, 'store', run.name);
      return undefined;
    }
  }

  #stop(run: Run): void {
    this.losses.add(run, () => {
      run.interrupt();
      // What it has decided can no longer be stored.
      if (run.state.name === 'settling') run.send('abandon');
    });
  }

  /** Only once: by the time a lost run has unwound, its record may be pruned, and its id another run's. */
  #forwardStop(run: Run): void {
    const reason = this.#stopReasons.get(run);
    if (this.#stopReasons.delete(run)) this.remote.cancel(run.id, reason).catch(() => {});
  }

  #remove(run: Run, lane: Lane = {}): void {
    const { keeper, fleet, writes, registry } = this.parts;
    const id = rootOf(run);
    const lease = this.#byRoot.get(id);
    if (!lease?.runs.delete(run)) return;
    keeper.records.claimed.delete(run.id);
    // Code that shutdown gave up on may still be running, so its family moves only when the lease runs out.
    if (registry.leftRunning.some((blocker) => blocker.id === run.id)) lease.isLost = true;
    if (lease.runs.size > 0) return;
    this.#byRoot.delete(id);
    lease.dropEarlier?.();
    if (!lease.isLost && fleet.hasLeased(id)) writes.write({ type: 'family.release', id, ...lane });
  }

  #strand(stranded: readonly StoredSpec[]): void {
    const { events, writes, time, keeper } = this.parts;
    for (const [task, error] of misfitReportsOf(this.parts, stranded)) events.report(error, 'store', task);
    for (const { id } of stranded) keeper.records.claimed.delete(id);
    for (const id of new Set(stranded.map(({ id, lineage }) => rootOf({ id, lineage }))))
      writes.write({ type: 'family.release', id, notBefore: time.now() + STRANDED_MS, isStranded: true });
  }
}
