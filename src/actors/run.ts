import { Countdown } from '../base/clock.js';
import type { Outcome, Result } from '../base/vocabulary.js';
import { createRunMachine, type RunEffect, type RunFact } from '../machines/run.js';
import type { WorkerTag } from '../machines/worker.js';
import { Activity, type ActivityEvent, type ActivityState } from './activity.js';
import type { Attempt } from './attempt.js';
import { Cause, cancelled, interrupted } from './cause.js';
import { Chart } from './chart.js';
import type { Context } from './context.js';
import { spendsDeadline } from './deadline.js';
import type { Host, Ledger } from './host.js';

/** A task, checked and with its defaults filled in. */
export interface TaskPlan {
  readonly name: string;
  readonly handler: (input: unknown, context: Context) => unknown;
  readonly timeoutMs: number | undefined;
}

type Answer = (valueOrError: unknown) => void;

const chart = new Chart<WorkerTag>(createRunMachine);

export class Run
  extends Activity
  implements Record<RunFact, boolean>, Record<RunEffect, (event: ActivityEvent) => void>
{
  key: string | undefined;
  /** Its path in its parent. */
  childKey: string | undefined;
  dueAt: number | undefined;
  ledger: Ledger | undefined;
  /** Whether a handler has been called for it, in this process or an earlier one. */
  hasBegun = false;
  outcome: Outcome | undefined;
  stepsBeingStored = 0;
  /** Set when something else retries it, such as a job queue. */
  isRetriedElsewhere = false;
  /** The handle that the runtime gave out for it. */
  handle: unknown;
  #deadline: Countdown | undefined;
  #isRecording = false;
  /** The first caller who awaits the output. Nearly every run has just one, and a closure would outweigh it. */
  #resolve: Answer | undefined;
  #reject: Answer | undefined;
  #onSettled: ((outcome: Outcome) => void)[] | undefined;

  constructor(
    host: Host,
    id: string,
    readonly task: TaskPlan,
    readonly tags: readonly string[],
  ) {
    super(chart, host, id);
  }

  /** A run that a store remembers, in its final state. */
  static settledEarlier(host: Host, id: string, name: string, outcome: Outcome): Run {
    const run = new Run(host, id, { name, handler() {}, timeoutMs: undefined }, []);
    run.outcome = outcome;
    run.state = chart.stateAt(outcome.status);
    return run;
  }

  get chart(): Chart<WorkerTag> {
    return chart;
  }

  get kind(): 'run' {
    return 'run';
  }

  get name(): string {
    return this.task.name;
  }

  get contextId(): string {
    return this.id;
  }

  cancel(reason?: unknown): void {
    if (this.state.isFinal) return;
    this.cancelReason ??= reason;
    this.tell('cancel');
  }

  interrupt(): void {
    this.tell('interrupt');
  }

  /** It was never accepted, so no event tells of it. Its signal's listener and any early handle still let go. */
  discard(error: unknown): void {
    const outcome: Outcome = { status: 'failed', error };
    this.outcome = outcome;
    this.send('discard');
    for (const listener of this.#onSettled?.splice(0) ?? []) this.turn.later(() => listener(outcome));
  }

  onSettled(listener: (outcome: Outcome) => void): void {
    if (this.state.isFinal && this.outcome) listener(this.outcome);
    else if (this.#onSettled) this.#onSettled.push(listener);
    else this.#onSettled = [listener];
  }

  onOutput(resolve: Answer, reject: Answer): void {
    if (this.state.isFinal || this.#resolve) {
      this.onSettled((outcome) => this.#answer(outcome, resolve, reject));
    } else {
      this.#resolve = resolve;
      this.#reject = reject;
    }
  }

  /** What a caller who wanted the output gets instead. */
  errorFor(outcome: Exclude<Outcome, { status: 'completed' }>): unknown {
    if (outcome.status === 'failed') return outcome.error;
    if (outcome.status === 'interrupted') return interrupted(this.subject, this.id).error;
    return cancelled(this.subject, outcome.reason, this.id).error;
  }

  invoke(context: Context): unknown {
    this.host.runBegan(this);
    this.syncDeadline();
    const { handler } = this.task;
    return handler(this.input, context);
  }

  override prepare(): Promise<void> | undefined {
    return this.ledger?.began(this);
  }

  override keep(path: string, value: unknown): Promise<void> | undefined {
    if (this.state.isFinal) return undefined;
    const stored = this.ledger?.stepped(this, path, value);
    this.keepInMemory(path, value);
    if (stored && this.#deadline) {
      this.#countWrites(1);
      void stored.then(() => this.#countWrites(-1));
    }
    return stored;
  }

  unwound({ result, root }: Attempt): void {
    if (this.attempt?.root !== root) return;
    // Delegates and `retryOn` are about to run, and a hold that they bring must not discard a finished attempt.
    if (this.host.votes.count > 0 || result?.status === 'failed') this.tell('returned');
    if (result && (!root.cause || root.cause.code === 'TIMEOUT')) this.#judge(result);
    // The handler's end is a safe point too.
    this.host.votes.ask();
    this.tell('unwound');
  }

  override childSettled(child: Run): void {
    super.childSettled(child);
    this.#finishRecording();
    this.syncDeadline();
  }

  syncDeadline(): void {
    this.#deadline?.runIf(spendsDeadline(this));
  }

  get hasFailed(): boolean {
    return this.outcome?.status === 'failed';
  }

  get hasOutcome(): boolean {
    return this.outcome !== undefined;
  }

  get isDelayed(): boolean {
    return this.dueAt !== undefined && this.dueAt > this.host.time.now();
  }

  get mustWithhold(): boolean {
    return this.mustPark && !this.host.isStopping;
  }

  override openAttempt(): void {
    super.openAttempt();
    this.outcome = this.dueAt = undefined;
    this.host.attemptOpened(this);
    const { timeoutMs } = this.task;
    if (timeoutMs === undefined) return;
    this.#deadline = new Countdown(this.host.time, timeoutMs, () => this.tell('timeout'));
  }

  signalTimeout(): void {
    const message = `${this.subject} took longer than its timeoutMs of ${this.task.timeoutMs}.`;
    this.attempt?.root.fire(new Cause('TIMEOUT', message, { runId: this.id }));
  }

  spendAttempt(): void {
    this.attemptNumber++;
    this.dueAt = this.host.time.now() + (this.retryInMs ?? 0);
  }

  announceRetry(): void {
    this.host.retrying(this, this.retryInMs ?? 0);
  }

  startTimer(): void {
    const { time } = this.host;
    this.cancelTimer = time.after(this.retryInMs ?? (this.dueAt ?? 0) - time.now(), () => this.tell('due'));
  }

  recordRest(): void {
    this.ledger?.rested(this);
  }

  /** Stored when asked for, so that a crash before the handler has unwound does not bring the run back. */
  recordCancel(): void {
    void this.ledger?.decided(this, { status: 'cancelled', reason: this.cancelReason }, 'settled');
  }

  recordWithheld(): void {
    if (this.outcome) void this.ledger?.decided(this, this.outcome, 'withheld');
  }

  recordResult(): void {
    if (this.outcome) this.#record(this.outcome);
  }

  recordCancelled(): void {
    this.#record({ status: 'cancelled', reason: this.cancelReason });
  }

  recordInterrupted(): void {
    this.outcome = { status: 'interrupted' };
    this.ledger?.rested(this);
    if (!this.host.isStopping) for (const child of this.children?.values() ?? []) child.interrupt();
    this.#finishRecording();
  }

  settle(): void {
    const { outcome } = this;
    const listeners = this.#onSettled ?? [];
    this.input = this.steps = this.childrenToRejoin = this.#onSettled = undefined;
    if (!outcome) return;
    if (this.#resolve && this.#reject) this.#answer(outcome, this.#resolve, this.#reject);
    this.#resolve = this.#reject = undefined;
    this.host.settled(this, outcome);
    this.parent?.childSettled(this);
    for (const listener of listeners) this.turn.later(() => listener(outcome));
  }

  protected override moved(from: ActivityState, event: ActivityEvent): void {
    super.moved(from, event);
    this.syncDeadline();
    if (!this.attempt) this.#deadline = undefined;
  }

  #answer(outcome: Outcome, resolve: Answer, reject: Answer): void {
    if (outcome.status === 'completed') resolve(outcome.value);
    else reject(this.errorFor(outcome));
  }

  #countWrites(change: 1 | -1): void {
    this.stepsBeingStored += change;
    this.syncDeadline();
  }

  #judge(result: Result): void {
    let judged = result;
    try {
      if (result.status === 'completed') this.ledger?.checkResult(result.value);
    } catch (error) {
      judged = { status: 'failed', error };
    }
    this.outcome = judged.status === 'failed' ? { status: 'failed', error: judged.error } : judged;
    if (judged.status === 'failed') this.retryInMs = this.host.attemptFailed(this, judged.error);
  }

  #record(outcome: Outcome): void {
    this.outcome = outcome;
    const stored = this.ledger?.decided(this, outcome, 'settled');
    this.#isRecording = stored !== undefined;
    void stored?.then(() => {
      this.#isRecording = false;
      this.turn.run(() => this.#finishRecording());
    });
    this.cancelChildren();
    this.#finishRecording();
  }

  #finishRecording(): void {
    if (this.state.name === 'settling' && !this.#isRecording && !this.children?.size) this.send('recorded');
  }
}
