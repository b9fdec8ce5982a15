import type { Run } from '../../actors/run.js';
import type { AsyncContext } from '../../base/async-context.js';
import { encodeThrown } from '../../base/storable-error.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { Fetched, News } from '../api/fleet.js';
import type { RunState } from '../api/status.js';
import { unknownRun } from '../runs/support.js';
import { termsOf } from '../storage/record-keeper.js';
import { fromRecord } from '../storage/stored-runs.js';
import { ChildHolds } from './child-holds.js';
import type { FleetParts } from './parts.js';

const MOST_CONTEXTS = 100_000;
const REFRESH_MS = 100;

/** An id is free again after a rollback, so it takes the order too to tell one run from another. */
type Identity = Pick<Run, 'id' | 'order'>;

/** Stands in for runs that this node does not have, so that their handles work: each is a detached copy, until a notice ends it. */
export class RemoteRuns {
  /** For runs that may come back here (G14). Oldest first. */
  readonly #contexts = new Map<string, AsyncContext>();
  /** Cancels that are not stored yet. A run that is claimed meanwhile must not begin. */
  readonly #cancels = new Map<string, { readonly reason: unknown }>();
  /** Runs that exist only if a transaction commits, and what waits for that. */
  readonly #uncommitted = new Map<string, { order: number; waiting: ((mayExist: boolean) => void)[] }>();
  readonly #refreshing = new Set<string>();
  readonly #childHolds: ChildHolds;

  constructor(private readonly parts: FleetParts) {
    this.#childHolds = new ChildHolds(parts, (id) => this.watch(id));
  }

  /** The run itself if it is here, and otherwise a copy of its record. */
  of(record: Fetched): Run | undefined {
    const { registry, finder, keeper } = this.parts;
    this.met(record);
    return registry.runs.get(record.id) ?? keeper.records.lend([record], () => finder.kept(record.id));
  }

  /** A copy of a run that has left, or that never was here. Its handle gets it too. */
  standIn(run: Run, state: RunState): Run {
    const { keeper, unloader, supervisor, outcomes } = this.parts;
    const { attempt, hasBegun, startedAt } = run;
    const record = {
      ...termsOf(run, undefined),
      status: 'awake',
      attempt,
      hasBegun,
      startedAt,
      crashes: 0,
    } as const;
    const copy = unloader.peek({ ...fromRecord(record, keeper.decode), state }, run.ref);
    if (!supervisor.state.is.closed) return copy;
    // Or a later read of its record would give its handle an unsettled copy, which nothing would end (G10).
    unloader.reattach([copy]);
    copy.endAs({ status: 'interrupted' });
    outcomes.answer(copy, { status: 'interrupted' });
    return copy;
  }

  /** Asks to hear of its end, if anyone here may want to. A notice that came while the run was here was dropped. */
  watchIfWanted({ id, ref }: Run): void {
    if (ref?.handle || this.parts.outcomes.has(id) || this.#childHolds.dependOn(id)) this.watch(id);
  }

  /** A second `retry` finds the first in the records that it has read, and no notice of that run is due here yet (G10). */
  joined(twin: Run): void {
    if (twin.isDetached && !twin.state.isFinal) this.watch(twin.id);
  }

  watch(runId: string, mayBeMissing = false): void {
    if (!this.#uncommitted.has(runId)) this.parts.writes.write({ type: 'run.watch', runId, mayBeMissing });
  }

  keepContext({ id, callerContext }: Run): void {
    if (!callerContext || !this.parts.fleet.executes) return;
    this.#contexts.set(id, callerContext);
    if (this.#contexts.size > MOST_CONTEXTS)
      this.#contexts.delete(this.#contexts.keys().next().value as string);
  }

  takeContext(id: string): AsyncContext | undefined {
    const context = this.#contexts.get(id);
    this.#contexts.delete(id);
    return context;
  }

  arrived(run: Run): void {
    const pending = this.#cancels.get(run.id);
    if (pending) run.cancel(pending.reason);
  }

  /** Resolves to whether there was an unsettled run, once the cancel is stored. */
  cancel(runId: string, reason: unknown): Promise<boolean> {
    const { keeper, writes, time } = this.parts;
    const waiting = this.#uncommitted.get(runId)?.waiting;
    const value = encodeThrown(reason, keeper.encode, (stored) => ({ status: 'cancelled', reason: stored }));
    const pending = { reason };
    const forget = () => this.#cancels.get(runId) === pending && this.#cancels.delete(runId);
    this.#cancels.set(runId, pending);
    return new Promise((resolve, reject) => {
      const post = (mayExist: boolean) => {
        if (!mayExist) {
          forget();
          return resolve(false);
        }
        const mail = { kind: 'cancel', runId, value, sentAt: time.now() } as const;
        const answer = (receipt: string) => {
          // After this round's claims, which may have been made before the cancel.
          if (receipt === 'accepted') void written.committed.then(forget);
          // It found nothing to cancel, so a run that this round claims under the id is a later one.
          else forget();
          resolve(receipt === 'accepted');
        };
        const written = writes.write({ type: 'mail.post', mail, answer });
        written.firstTry.catch(reject);
      };
      if (waiting) waiting.push(post);
      else post(true);
    });
  }

  awaitTransaction({ id, order }: Identity): void {
    // After `stop`, nothing would answer a cancel that waited here (G11).
    if (!this.parts.supervisor.state.isFinal) this.#uncommitted.set(id, { order, waiting: [] });
  }

  transactionEnded({ id, order }: Identity, exists: boolean): void {
    const open = this.#uncommitted.get(id);
    if (open?.order !== order) return;
    this.#uncommitted.delete(id);
    if (!exists) this.#end(id, { status: 'cancelled', reason: 'its transaction was rolled back' });
    for (const post of open.waiting) post(exists);
  }

  /** The store has this run, so a transaction that gave its id to another was rolled back. */
  met({ id, order }: Identity): void {
    const open = this.#uncommitted.get(id);
    if (open && open.order !== order) this.transactionEnded({ id, order: open.order }, false);
  }

  /** The store has closed, and refuses the cancels that waited for a commit. */
  stop(): void {
    for (const { waiting } of this.#uncommitted.values()) for (const post of waiting) post(true);
    this.#uncommitted.clear();
  }

  /** A handle's status is read at once, so it is the next one that shows what this finds. */
  refresh(id: string): void {
    const { pacer, fleet, writes, subscriptions } = this.parts;
    if (this.#refreshing.has(id) || !writes.isOpen) return;
    this.#refreshing.add(id);
    const show = ([record]: Fetched[]) => {
      if (record && record.settledAt === undefined && this.parts.unloader.copyOf(id)) this.of(record);
      subscriptions.changed();
    };
    fleet
      .read([id], 'head')
      .then(show)
      // The lease's renewal reports what is wrong with the store.
      .catch(() => {})
      .finally(() => pacer.linger(REFRESH_MS, () => this.#refreshing.delete(id)));
  }

  hear(notices: News['notices']): void {
    const { registry, keeper, holds } = this.parts;
    for (const { id, isChild, outcome: encoded } of notices) {
      if (registry.runs.has(id)) continue;
      let outcome: Outcome;
      try {
        outcome =
          encoded === undefined
            ? { status: 'failed', error: unknownRun(id) }
            : (keeper.decode(encoded) as Outcome);
      } catch (error) {
        outcome = { status: 'failed', error };
      }
      if (isChild) this.#childHolds.decided(id);
      else holds.runSettled(id);
      this.#end(id, outcome);
    }
  }

  #end(id: string, outcome: Outcome): void {
    const { unloader, registry, outcomes, batch, time } = this.parts;
    const copy = unloader.copyOf(id);
    this.#contexts.delete(id);
    batch.run(() => {
      if (copy) {
        unloader.reattach([copy]);
        copy.endAs(outcome);
        copy.isDecided = true;
        copy.settledAt = time.now();
        registry.rememberSettled(copy);
      }
      outcomes.answer(copy ?? { id, subject: `The run ${id}` }, outcome);
    });
  }
}
