import type * as BullMq from 'bullmq';
import { HoldfastError, isChildCancel, messageOf } from '../base/errors.js';
import type { StepRecord } from '../base/records.js';
import type { Stopwatch } from '../base/stopwatch.js';
import type { Outcome } from '../base/vocabulary.js';
import { type Run, type RunRecorder, type Suspension, wakeAtOf } from '../runtime/extension.js';
import { ChildRecorder, JOB_OFFERS } from './child-recorder.js';
import { cancelMessage, type Standing } from './job-records.js';
import { codec, JobSteps } from './job-steps.js';
import { reportLossInJson } from './json-loss.js';
import { isParked, stopUnlessParked } from './parked.js';
import { Progress } from './progress.js';
import type { QueueContext } from './queue-context.js';
import { Stalls } from './stalls.js';

/** How long a job waits after a veto or a full queue. */
const LATER_MS = 1000;
/** A handler throws one of these when it has moved its job itself. */
const MOVED = ['DelayedError', 'WaitingError', 'WaitingChildrenError'] as const;
const DONE = Promise.resolve();

/** A job that got no run goes back at once, or after a wait if it would only be turned away again. */
type GoesBack = 'now' | 'later';

/**
 * One job, from when this node takes it until BullMQ has it back. It is its run's recorder: a step is finished when
 * the job has it, and the run settles when BullMQ has its outcome.
 */
export class JobLease implements RunRecorder<Run> {
  readonly offers = JOB_OFFERS;
  readonly encode = codec.encode;
  readonly decode = (text: unknown) => codec.decode(text as string);
  readonly id: string;
  readonly token: string;
  readonly stalls: Stalls;
  run: Run | undefined;
  /** The job went back, with no attempt spent, or its handler has moved it. */
  isReturned = false;
  #task = '';
  /** Those that it was turned away with. */
  #tags: readonly string[] | undefined;
  #isLost = false;
  #isMarkedCancelled = false;
  #progress: Progress | undefined;
  #deliver: ((outcome: Outcome) => void) | undefined;
  #recorded: (() => void) | undefined;
  readonly #steps: JobSteps;
  /** When a job that goes back to sleep is due, by the supervisor's clock. */
  #wakeAt: number | undefined;

  constructor(
    private readonly context: QueueContext,
    readonly job: BullMq.Job,
    public lockAge: Stopwatch,
  ) {
    this.id = job.id as string;
    this.token = job.token as string;
    this.#steps = new JobSteps(context, this);
    this.stalls = new Stalls(context, this);
  }

  get isLost(): boolean {
    return this.#isLost;
  }

  /** Whether the job is on its way to or from its run. BullMQ shows it as active, though no hold sees a run. */
  get isInTransit(): boolean {
    const state = this.run?.state;
    // A lost job stays until its parked children are let go, so a hold that waited for it would wait for itself.
    if (this.#isLost && state?.name === 'settling' && this.isParked) return false;
    return !(state?.is.open || state?.is.held);
  }

  /** Whether a hold has stopped its run, or a child that its run waits for. */
  get isParked(): boolean {
    return this.run !== undefined && isParked(this.run);
  }

  /** Whether its run has no slot, and waits behind a limit. */
  get isLimited(): boolean {
    const { run } = this;
    return run?.hasSlot === false && run.host.limitOver(run) !== undefined;
  }

  /** BullMQ's processor: its value completes the job, and its error fails it or says that it has gone back. */
  async process(): Promise<unknown> {
    const { UnrecoverableError } = this.context.bullmq;
    const ending = await this.#runJob();
    if (this.#progress?.written) await this.#progress.written;
    const { written } = this.#steps;
    if (written) await written;
    if (this.stalls.mayBeExcused) await this.stalls.end();
    if (ending === 'now' || ending === 'later') return this.#giveBack(ending);
    if (ending.status === 'completed') return ending.value;
    if (ending.status === 'cancelled') throw new UnrecoverableError(cancelMessage(ending.reason));
    if (ending.status === 'interrupted') return this.#giveBack('now');
    const error = ending.error instanceof Error ? ending.error : new Error(messageOf(ending.error));
    this.isReturned = MOVED.some((name) => error.name === name || error instanceof this.context.bullmq[name]);
    throw isChildCancel(error) ? new UnrecoverableError(error.message) : error;
  }

  /** Called once BullMQ has done with the job. */
  async end(): Promise<void> {
    const { records, report } = this.context;
    const status = this.run?.outcome?.status;
    const { hasAny, hasFailures } = this.#steps;
    if ((hasAny || this.#isMarkedCancelled) && status === 'completed')
      await records.forget(this.id, 'everything').catch(report);
    else if (hasFailures && status === 'failed' && this.job.finishedOn) {
      await records.forget(this.id, 'failures').catch(report);
    }
    if (this.job.finishedOn) this.#endHolds();
    else await records.promoteIfCancelled(this).catch(report);
    this.#recorded?.();
  }

  /** Another node may have the job by now, so its run stops, and no later step begins. */
  lose(): void {
    if (this.#isLost) return;
    this.#isLost = true;
    this.stopIfLost();
    if (this.stalls.mayBeExcused) this.context.recheck();
    this.#steps.stopWaiting();
  }

  stopIfLost(): void {
    if (this.#isLost && this.run) stopUnlessParked(this.context.core, this.run);
  }

  heed({ isLocked, cancel }: Standing): void {
    if (!isLocked) this.lose();
    else if (cancel) this.run?.cancel(cancel.reason);
    if (cancel) this.#isMarkedCancelled = true;
  }

  progressed(value: unknown): void {
    this.#progress ??= new Progress(this.job, this.context);
    if (!this.#isLost) this.#progress.set(value);
  }

  /** A copy, since BullMQ's own is what a later execution here would get. */
  readInput(data: unknown): unknown {
    return typeof data === 'object' ? JSON.parse(JSON.stringify(data)) : data;
  }

  began(run: Run): Promise<StepRecord[] | undefined> | undefined {
    const { attemptsStarted, stacktrace, opts } = this.job;
    // An operator's retry may reset the count. Then only a stack trace, if the job keeps any, tells that it has run.
    const mayHaveRun = attemptsStarted > 1 || Boolean(stacktrace?.length) || opts.stackTraceLimit === 0;
    return mayHaveRun || run.hasBegun ? this.#steps.read() : undefined;
  }

  rested(run: Run): void {
    this.#steps.keepBodyResults(run);
  }

  stepped(_run: Run, step: StepRecord): Promise<void> {
    return this.#steps.write(step);
  }

  forChild(path: string, epoch: string) {
    return ChildRecorder.under(this.#steps, '', path, epoch);
  }

  /** A job that only sleeps, itself or in its children, goes back as a delayed one. */
  suspended(run: Run, suspension: Suspension | undefined): undefined {
    if (!suspension) return;
    const { state } = run;
    this.context.core.batch.later(() => {
      const below = ChildRecorder.wakeAtUnder(run);
      if (run.state !== state || below === undefined) return;
      this.#wakeAt = Math.min(below, wakeAtOf(suspension) ?? Infinity);
      run.interrupt();
    });
  }

  /** The job has gone back, or is about to. A failure is reported even once the queue is closed, since the job then goes on. */
  willCancel(_run: Run, { reason }: { readonly reason?: unknown }): void {
    const { cancel, core, queue } = this.context;
    cancel(this.id, typeof reason === 'string' ? reason : undefined).catch((error) =>
      core.events.report(error, 'store', queue),
    );
  }

  checkResult(value: unknown): void {
    reportLossInJson(this.context, this.job, 'result', value);
  }

  decided(run: Run, outcome: Outcome, delivery: 'withheld' | 'settled'): Promise<void> {
    if (delivery === 'withheld') return DONE;
    // A cancel is told of before the handler has unwound. The mark keeps a crash from bringing the job back.
    if (run.state.name !== 'settling') {
      this.#isMarkedCancelled = true;
      const reason = outcome.status === 'cancelled' ? outcome.reason : undefined;
      if (!this.#isLost) this.context.records.markCancelled(this.id, reason).catch(this.context.report);
      return DONE;
    }
    // The job stays active until its children have unwound, so such a run settles first.
    if (run.children?.size) return DONE;
    this.#handOver(outcome);
    return new Promise((resolve) => {
      this.#recorded = resolve;
    });
  }

  /** Only once: resolving a promise again calls into Node, which costs as much as a tenth of a run. */
  #handOver(outcome: Outcome): void {
    this.#deliver?.(outcome);
    this.#deliver = undefined;
  }

  /**
   * A hold on the job's run lasts through its attempts, until BullMQ has finished the job.
   * One that is taken later stands, since the job may have been retried or its id used again.
   */
  #endHolds(): void {
    const { core, queue } = this.context;
    if (core.holdIndex.all.size === 0) return;
    const end = () => core.batch.run(() => core.holds.runSettled(`${queue}:${this.id}`));
    if (this.run) this.run.onSettled(end);
    else end();
  }

  async #runJob(): Promise<Outcome | GoesBack> {
    const { core, queue, bullmq } = this.context;
    const { job } = this;
    const id = `${queue}:${this.id}`;
    this.#task = this.context.taskOf(job);
    this.#tags = this.context.setAside.tagsOfHeldTick(job);
    if (this.#tags) return 'now';
    const earlier = core.registry.runs.get(id);
    if (earlier?.recorder instanceof JobLease) {
      // This node has taken the job again, and attempts never overlap (G7).
      earlier.recorder.lose();
      if (!earlier.recorder.isInTransit) return 'later';
      await new Promise((resolve) => earlier.onSettled(resolve));
    }
    if (this.#isLost) return 'now';
    return new Promise((resolve, reject) => {
      this.#deliver = resolve;
      core.dispatcher.dispatch({
        task: this.#task,
        input: job.data,
        options: job.priority > 0 ? { priority: -job.priority } : undefined,
        external: { id, recorder: this, past: { attempt: job.attemptsMade + 1 }, isRetriedElsewhere: true },
        accept: (run) => {
          this.run = run;
          run.onSettled((outcome) => this.#handOver(outcome));
          this.stopIfLost();
        },
        refuse: ({ reason }, tags) => {
          this.#tags = tags;
          resolve(reason === 'vetoed' || reason === 'queue-full' ? 'later' : 'now');
        },
        // No later attempt would find better data. A schema that threw is tried again, and so is an unknown task,
        // since a newer node may know it.
        fail: (error) => {
          const isHopeless = error instanceof HoldfastError && error.code === 'INVALID_INPUT' && error.issues;
          reject(isHopeless ? new bullmq.UnrecoverableError(error.message) : error);
        },
      });
    });
  }

  async #giveBack(when: GoesBack): Promise<never> {
    const { core, setAside, bullmq, report } = this.context;
    const { job } = this;
    const hold = this.run
      ? core.holdIndex.over(this.run)[0]
      : setAside.holdOver(this.#task, this.#tags ?? []);
    this.isReturned = true;
    try {
      if (this.#wakeAt !== undefined) {
        await job.moveToDelayed(Math.ceil(Date.now() + this.#wakeAt - core.time.now()), this.token);
      } else if (when === 'later') await job.moveToDelayed(Date.now() + LATER_MS, this.token);
      else if (hold && !hold.isGlobal && !core.isStopping) await setAside.put(job, hold);
      else await job.moveToWait(this.token);
      // Under a global concurrency it has made room, and BullMQ wakes no worker for that.
      if (!core.isStopping) await this.context.records.wakeAnother();
    } catch (error) {
      // Without its lock, BullMQ finds the job stalled and puts it back itself.
      if (!this.#isLost) report(error);
    }
    throw new bullmq.WaitingError();
  }
}
