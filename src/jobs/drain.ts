import { nanoid } from 'nanoid';
import { show } from '../base/check.js';
import { HoldfastError, messageOf } from '../base/errors.js';
import type { Result } from '../base/vocabulary.js';
import {
  activityOf,
  branch,
  type Context,
  type Core,
  coreAround,
  escapeName,
  type Fiber,
  FiberContext,
  retryInMs,
  type Worker,
} from '../runtime/extension.js';
import { Cursor, type FailedEntry } from './cursor.js';
import { checkBatch } from './source.js';
import type { FailedJob, Job, JobId, JobReport, PostTurnOptions } from './types.js';

const DEFAULT_RETRY = { attempts: 4 };
const LONGEST_MESSAGE = 300;

/** For each worker's unfinished retries, the `failedAt` of the failure that the job's steps came after. */
const retries = new WeakMap<Worker, Map<JobId, number>>();

/** Notes a job's end in the store: with a failure, or without. */
type Land = (failure: FailedJob | undefined) => Promise<unknown>;

/**
 * One cycle of a post-turn worker.
 *
 * 1. The cursor passes a job only when it has completed or is in the failed list.
 * 2. A job's end is noted before the safe point that follows it, so a cancel at that point cannot undo it.
 * 3. It ends only after a scan that found nothing and that began after the latest wake.
 * 4. A job's steps are forgotten when it ends, so one that a hold cut short finds its own in the next cycle (G6).
 */
export class Drain {
  readonly #fiber: Fiber;
  readonly #worker: Worker;
  readonly #core: Core;
  readonly #cursor: Cursor;
  readonly #counts = { completed: 0, failed: 0 };

  constructor(
    private readonly options: PostTurnOptions,
    private readonly ctx: Context,
  ) {
    this.#fiber = FiberContext.fiberOf(ctx);
    this.#worker = activityOf(this.#fiber) as Worker;
    this.#worker.keepsStepsOnWake = true;
    this.#core = coreAround(this.#fiber);
    this.#cursor = new Cursor(this.#core.values, this.#worker.name);
  }

  /** It never throws: a restart would read a broken source again and again. The next wake tries it once more. */
  async run(): Promise<void> {
    try {
      while ((await this.#scan()) || this.#takeWake());
      this.#report({ type: 'drain.ended', status: 'completed', ...this.#counts });
    } catch (error) {
      const status = this.#fiber.abortReason ? 'stopped' : 'failed';
      if (status === 'failed') this.#core.events.report(error, 'worker', this.#worker.name);
      this.#report({ type: 'drain.ended', status, ...this.#counts, error });
    }
  }

  /** Resolves to whether there was anything to do. */
  async #scan(): Promise<boolean> {
    await this.ctx.checkpoint();
    this.#takeWake();
    const due = this.#cursor.failed.find((entry) => entry.isDue);
    if (due) {
      await this.#feedAgain(due);
      return true;
    }
    const jobs = await this.#read(this.#cursor.position);
    for (const job of jobs) {
      const { id } = job;
      await this.#feed(job, (failure) => this.#cursor.pass(id, failure));
    }
    return jobs.length > 0;
  }

  async #feedAgain({ id, after, failedAt }: FailedEntry): Promise<void> {
    const begun = retries.get(this.#worker) ?? new Map<JobId, number>();
    // A job that was cut short here may have ended on another node since.
    if (begun.get(id) !== failedAt) this.#forgetStepsOf(id);
    retries.set(this.#worker, begun.set(id, failedAt));
    const land: Land = (failure) =>
      this.#cursor.update(id, (entry) => failure && { ...entry, ...failure, isDue: false });
    const job = (await this.#read(after)).find((each) => each.id === id);
    if (job) return this.#feed(job, land);
    const error = new HoldfastError('INVALID_STATE', `The source no longer has the job ${show(id)}.`);
    return this.#end(id, 0, { status: 'failed', error }, land);
  }

  async #read(after: JobId | undefined): Promise<readonly Job[]> {
    const read = (fiber: Fiber) => this.options.read(after, new FiberContext(fiber));
    // On a path of its own, so that it finds no steps of an earlier read.
    return checkBatch(await branch(this.#fiber, 'read', read, `/#read:${nanoid()}`), after);
  }

  async #feed(job: Job, land: Land): Promise<void> {
    const { id } = job;
    // A step's id is an idempotency key: the same in every drain and process, and no other worker's.
    this.#worker.contextId = this.#worker.name;
    for (let attempt = 1; ; attempt++) {
      this.#worker.attempt = attempt;
      // A job's own checkpoints let a pause in, but one that has none must not shut it out.
      await this.ctx.checkpoint();
      this.#reportOn({ type: 'job.started', id, attempt });
      const waitMs = await branch(this.#fiber, `job ${id}`, async (fiber) => {
        const result = await this.#attempt(job, fiber);
        if (fiber.abortReason) return undefined;
        const waitMs = result.status === 'failed' ? this.#retryInMs(result.error, attempt) : undefined;
        if (waitMs === undefined) await this.#end(id, attempt, result, land);
        else if (result.status === 'failed')
          this.#reportOn({ type: 'job.retrying', id, attempt, error: result.error, waitMs });
        return waitMs;
      });
      if (waitMs === undefined) return;
      await this.ctx.sleep(waitMs);
    }
  }

  async #attempt(job: Job, fiber: Fiber): Promise<Result> {
    try {
      return { status: 'completed', value: await this.options.handle(job, new FiberContext(fiber)) };
    } catch (error) {
      return { status: 'failed', error };
    }
  }

  #retryInMs(error: unknown, attempt: number): number | undefined {
    try {
      return retryInMs(this.options.retry ?? DEFAULT_RETRY, error, attempt, this.#core.time.now());
    } catch (thrown) {
      this.#core.events.report(thrown, 'delegate', 'retryOn');
      return undefined;
    }
  }

  async #end(id: JobId, attempts: number, result: Result, land: Land): Promise<void> {
    const error = result.status === 'failed' ? messageOf(result.error).slice(0, LONGEST_MESSAGE) : undefined;
    const landed = land(
      error === undefined ? error : { id, error, attempts, failedAt: this.#core.time.now() },
    );
    this.#counts[result.status]++;
    this.#forgetStepsOf(id);
    retries.get(this.#worker)?.delete(id);
    // A call that the job left open would make its fiber look still, though a report is to come (G3).
    this.#fiber.execution.addBusy(1);
    // A write that fails is reported and tried again by the write queue, which holds the supervisor meanwhile.
    await landed.catch(() => {});
    this.#fiber.execution.addBusy(-1);
    this.ctx.progress({ ...this.#counts });
    this.#reportOn(
      result.status === 'failed'
        ? { type: 'job.failed', id, error: result.error }
        : { type: 'job.completed', id, value: result.value },
    );
  }

  #forgetStepsOf(id: JobId): void {
    // A retried job may have been fed ahead of one that a hold cut short.
    const own = `/#job ${escapeName(String(id))}/`;
    this.#worker.forgetSteps((path) => path.startsWith('/#job ') && !path.startsWith(own));
  }

  /** A wake that comes after the signal has fired belongs to the next drain. */
  #takeWake(): boolean {
    return !this.#fiber.abortReason && this.#worker.takeWake();
  }

  /** For reports that another scan will follow, which answers the wake that is taken here. */
  #reportOn(report: JobReport): void {
    this.#takeWake();
    this.#report(report);
  }

  #report(report: JobReport): void {
    const reporter = this.#worker.input;
    if (typeof reporter !== 'function') return;
    const tell = async () => reporter(report);
    tell().catch((error) => this.#core.events.report(error, 'listener', report.type));
  }
}
