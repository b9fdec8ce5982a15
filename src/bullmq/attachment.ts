import { blankContext } from '../base/async-context.js';
import type { Blocker } from '../base/vocabulary.js';
import { type Core, Run, type StandingHold, type Watcher } from '../runtime/extension.js';
import { Fetcher } from './fetcher.js';
import {
  clientOf,
  createGatedWorker,
  type GatedWorker,
  queueFailure,
  type WorkerTerms,
} from './gated-worker.js';
import { JobLease } from './job-lease.js';
import { JobRecords } from './job-records.js';
import { Locks } from './locks.js';
import type { QueueContext } from './queue-context.js';
import { SetAside } from './set-aside.js';

/** How long shutdown waits for BullMQ to take its jobs back. After that their locks run out. */
const HAND_BACK_MS = 1500;
/** An outage repeats one error, which is reported this often. */
const REPEAT_MS = 10_000;

interface AttachmentTerms extends WorkerTerms, Pick<QueueContext, 'taskOf'> {
  readonly concurrency: number;
}

/** Ties one queue to one supervisor: holds stop its fetching and wait for its jobs, and shutdown closes it. */
export class Attachment {
  readonly #context: QueueContext;
  readonly #locks: Locks;
  readonly #fetcher: Fetcher;
  readonly #detach: readonly (() => void)[];
  #closing: Promise<void> | undefined;
  #stopWaiting: (() => void) | undefined;
  #isClosed = false;
  #lastReport = { message: '', at: 0 };

  static async open(core: Core, terms: AttachmentTerms): Promise<Attachment> {
    let attachment: Attachment;
    const worker = createGatedWorker(terms, {
      fetch: (take) => attachment.#fetcher.fetch(take),
      taken: (job) => attachment.#context.setAside.holdIfTick(job, terms.taskOf),
      process: (job) => (attachment.#fetcher.leases.get(job) as JobLease).process(),
    });
    try {
      // BullMQ would wait for ever for a Redis that is not there.
      await new Promise((resolve, reject) =>
        worker.on('error', reject).waitUntilReady().then(resolve, reject),
      );
      attachment = new Attachment(
        core,
        worker,
        new JobRecords(worker, await clientOf(worker), terms.bullmq.Job),
        terms,
      );
    } catch (error) {
      await worker.close(true);
      throw queueFailure(terms.queue, error);
    }
    worker.startStalledCheckTimer().catch(attachment.#report);
    // Jobs come from this loop, and must not see the request in which the queue was attached (G14).
    void blankContext().runInAsyncScope(() => attachment.#fetcher.loop());
    return attachment;
  }

  private constructor(
    private readonly core: Core,
    private readonly worker: GatedWorker,
    records: JobRecords,
    { bullmq, queue, taskOf, concurrency }: AttachmentTerms,
  ) {
    const { events, pauseDelegates, watchers, confirmations, lifecycle, sharedHolds, registry } = core;
    const setAside = new SetAside(core, records);
    this.#context = {
      core,
      bullmq,
      queue,
      taskOf,
      records,
      setAside,
      cancel: (jobId, reason) => this.cancel(jobId, reason),
      report: this.#report,
      recheck: () => this.#ended(),
    };
    this.#locks = new Locks(worker, records, this.#report);
    this.#fetcher = new Fetcher(this.#context, worker, this.#locks, concurrency, () => this.#ended());
    worker.on('error', this.#report);
    this.#detach = [
      pauseDelegates.add(() => this.#locks.dropLapsed()),
      events.on('state.changed', () => this.#fetcher.wake()),
      events.on('hold.taken', () => this.#returnUnstarted()),
      events.on('hold.released', () => {
        for (const lease of this.#fetcher.leases.values()) {
          lease.stopIfLost();
          lease.stalls.update();
        }
        this.#fetcher.wake();
        return setAside.recall();
      }),
      events.on('run.progress', ({ runId, value }) =>
        this.#leaseOf(registry.runs.get(runId))?.progressed(value),
      ),
      join(watchers, this.#watch),
      join(confirmations.sources, (hold) => this.#blockersUnder(hold)),
      join(lifecycle.closers, () => this.#closeInTime()),
      join(sharedHolds.cancellers, async (runId, reason) => {
        return runId.startsWith(`${queue}:`) && this.cancel(runId.slice(queue.length + 1), reason);
      }),
    ];
  }

  async cancel(jobId: string, reason: string | undefined): Promise<boolean> {
    const { records, queue } = this.#context;
    const marking = records.markCancelled(jobId, reason);
    this.core.registry.runs.get(`${queue}:${jobId}`)?.cancel(reason);
    const wasUnfinished = await marking.catch((error) => Promise.reject(queueFailure(queue, error)));
    // Only a delayed job can be promoted. It then fails when it is next fetched, instead of when it is due.
    if (wasUnfinished) await records.promote(jobId);
    return wasUnfinished;
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.#fetcher.stop();
    await new Promise<void>((resolve) => {
      this.#stopWaiting = resolve;
      this.#ended();
    });
    this.#isClosed = true;
    this.#locks.stop();
    for (const lease of this.#fetcher.leases.values()) lease.lose();
    await this.worker.close(true);
    for (const detach of this.#detach) detach();
  }

  async #closeInTime(): Promise<void> {
    const timer = setTimeout(() => {
      this.#report(
        new Error('Redis did not take its jobs back in time. They return when their locks run out.'),
      );
      this.#stopWaiting?.();
    }, HAND_BACK_MS);
    await this.close();
    clearTimeout(timer);
  }

  #ended(): void {
    const { holdIndex, confirmations, batch } = this.core;
    if (this.#fetcher.leases.size === 0 && !this.#fetcher.isFetching) this.#stopWaiting?.();
    if (holdIndex.all.size === 0) return;
    batch.run(() => {
      for (const hold of holdIndex.all) confirmations.scheduleCheck(hold);
    });
  }

  /** Under a scoped hold, jobs go on being fetched and set aside. Only those that had a run are waited for. */
  #blockersUnder(hold: StandingHold): Blocker[] {
    const { leases, isFetching } = this.#fetcher;
    const { queue } = this.#context;
    const isCovered = ({ run }: JobLease) => hold.isGlobal || (run && this.core.holdIndex.covers(hold, run));
    const inTransit = [...leases.values()].filter((lease) => lease.isInTransit && isCovered(lease)).length;
    const unexcused = [...leases.values()].filter((lease) => lease.stalls.awaitsExcuse(hold)).length;
    if (inTransit + unexcused === 0 && !(isFetching && hold.isGlobal)) return [];
    const what = inTransit > 0 ? 'jobs on their way back to' : unexcused > 0 ? 'a write to' : 'a fetch from';
    const name = `${what} the queue ${queue}`;
    return [
      { kind: 'store', id: `queue:${queue}`, name, busyMs: Math.max(0, this.core.time.now() - hold.since) },
    ];
  }

  /** A job that a hold keeps from beginning, or has aborted, goes back for another node to take. */
  #returnUnstarted(): void {
    for (const lease of this.#fetcher.leases.values()) returnIfBarred(lease.run);
  }

  readonly #watch: Watcher = (run) => {
    if (!(run instanceof Run)) return;
    const { batch, holdIndex, config, pacer } = this.core;
    // By then the gate has seen it, and a job behind a limit leaves room for another.
    if (config.limits.size > 0 && !run.hasSlot && !run.state.isFinal) pacer.next(() => this.#fetcher.wake());
    if (holdIndex.all.size === 0) return;
    let root = run;
    while (root.parent instanceof Run) root = root.parent;
    const lease = this.#leaseOf(root);
    if (lease) {
      batch.later(() => {
        returnIfBarred(root);
        lease.stopIfLost();
      });
    }
    this.#fetcher.wake();
  };

  #leaseOf(run: Run | undefined): JobLease | undefined {
    return run?.recorder instanceof JobLease ? this.#fetcher.leases.get(run.recorder.job) : undefined;
  }

  readonly #report = (cause: unknown): undefined => {
    const error = queueFailure(this.#context.queue, cause);
    const isRepeat =
      error.message === this.#lastReport.message && Date.now() - this.#lastReport.at < REPEAT_MS;
    if (this.#isClosed || isRepeat) return;
    this.#lastReport = { message: error.message, at: Date.now() };
    this.core.events.report(error, 'store', this.#context.queue);
  };
}

function returnIfBarred(run: Run | undefined): void {
  if (run?.state.name === 'queued' && !run.isFree) run.interrupt();
}

function join<Member>(set: Set<Member>, member: Member): () => void {
  set.add(member);
  return () => void set.delete(member);
}
