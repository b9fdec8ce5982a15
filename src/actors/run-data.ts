import type { AnyStateNode, StateValue } from 'xstate';
import type { AsyncContext } from '../base/async-context.js';
import type { Message, Outcome, Wait } from '../base/vocabulary.js';
import { createRunMachine } from '../machines/run.js';
import type { WorkerTag } from '../machines/worker.js';
import type { Host } from './activity.js';
import { Activity } from './activity.js';
import type { Meta } from './execution/context.js';
import { Mailbox } from './execution/mailbox.js';
import { matches } from './execution/matching.js';
import { Replay } from './execution/replay.js';
import type { ProgressLog } from './progress-log.js';
import type { RunRecorder } from './run-recorder.js';
import type { RunPast, RunTerms, TaskConfig } from './run-spec.js';
import { NO_META } from './run-spec.js';
import { Chart } from './statechart/chart.js';
import type { Suspension } from './suspension.js';

/** All that a run is made from, whether a dispatch, a store or a job queue brings it. */
export interface SpecWith<Recorder> extends RunTerms {
  /** In the form that its recorder keeps. */
  readonly input?: unknown;
  readonly dueAt?: number | undefined;
  readonly parent?: Activity | undefined;
  readonly recorder?: Recorder | undefined;
  /** Its caller's `AsyncLocalStorage` values (G14). */
  readonly context?: AsyncContext | undefined;
  readonly past?: RunPast | undefined;
}

type Reader = Pick<RunRecorder<RunData>, 'readInput' | 'readMessages'>;

export const runChart = new Chart<WorkerTag>(createRunMachine);

/** A run as a record: its terms, what it has been through, its input and its mailbox. */
export abstract class RunData extends Activity {
  readonly task: TaskConfig;
  readonly tags: readonly string[];
  readonly key: string | undefined;
  readonly meta: Meta;
  readonly trace: string | undefined;
  readonly stepIdBase: string;
  readonly lineage: RunTerms['lineage'];
  readonly recorder: Reader | undefined;
  readonly isRetriedElsewhere: boolean;
  readonly acceptedAt: number;
  startedAt: number | undefined;
  settledAt: number | undefined;
  dueAt: number | undefined;
  /** Whether a handler has been called for it, in this process or an earlier one. */
  hasBegun: boolean;
  override outcome: Outcome | undefined = undefined;
  retriedAs: string | undefined;
  suspension: Suspension | undefined;
  isCancelPending: boolean;
  /** Made when it first reports. */
  progressLog: ProgressLog | undefined;
  /** A copy of a run that only the store has. It shows a status, and passes a cancel on. */
  isDetached = false;
  #input: unknown;
  #mailbox: Mailbox | undefined;

  constructor(host: Host, spec: SpecWith<Reader>, order: number) {
    super(runChart, host, spec.id);
    const { past } = spec;
    this.task = spec.task;
    this.tags = spec.tags;
    this.#input = spec.input;
    this.priority = spec.priority ?? 0;
    this.order = order;
    this.key = spec.key;
    this.meta = spec.meta ?? NO_META;
    this.trace = spec.trace;
    this.stepIdBase = spec.stepIdBase ?? spec.id;
    this.dueAt = spec.dueAt;
    this.parent = spec.parent;
    this.lineage = spec.lineage;
    this.recorder = spec.recorder;
    this.isRetriedElsewhere = spec.isRetriedElsewhere ?? false;
    this.acceptedAt = past?.acceptedAt ?? host.time.now();
    this.hasBegun = past?.hasBegun ?? false;
    this.isCancelPending = past?.cancel !== undefined && !past.cancel.isUnwound;
    if (past) this.#recall(past);
  }

  /** Its family has left memory. */
  detach(): void {
    this.clearTimer();
    this.isDetached = true;
    this.parent = this.children = this.openLog = this.progressLog = this.#mailbox = this.#input = undefined;
  }

  /** For a detached run, which no machine drives. */
  endAs(outcome: Outcome): void {
    this.outcome = outcome;
    this.state = runChart.stateAt(outcome.status);
  }

  get chart(): Chart<WorkerTag> {
    return runChart;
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

  override get isKept(): boolean {
    return this.recorder !== undefined;
  }

  get childKey(): string | undefined {
    return this.lineage?.path;
  }

  get input(): unknown {
    return this.recorder && this.#input !== undefined ? this.recorder.readInput(this.#input) : this.#input;
  }

  /** Its open sleeps and receives. */
  get waits(): readonly Wait[] {
    return this.execution?.replay
      ? Replay.of(this.execution).waits.describe()
      : (this.suspension?.waits ?? []);
  }

  openMailbox(): Mailbox {
    if (!this.#mailbox) this.require('messages');
    this.#mailbox ??= new Mailbox(this.recorder?.readMessages?.(this));
    return this.#mailbox;
  }

  awaits(message: Message): boolean {
    if (this.execution?.replay) return this.openMailbox().isWatchedFor(message);
    return this.waits.some((wait) => wait.kind === 'message' && matches(message, wait));
  }

  /** The store has taken a message, or has refused it. */
  mailboxChanged(stored: Message | undefined): void {
    this.execution?.replay?.stir();
    // At once, or it could be unloaded before its receive has looked.
    if (stored && this.state.is.suspended && !this.isDetached && this.awaits(stored)) this.tell('ready');
  }

  get isUnloaded(): boolean {
    return this.state.is.suspended === true && !this.state.is.open;
  }

  /** Whether its record has all that it does. */
  get isAllStored(): boolean {
    return this.isUnloaded && !this.#mailbox?.isStoring;
  }

  /** At its end, where no store keeps the history. */
  protected keepForHistory(): void {
    const { outcome, recorder } = this;
    if (recorder) this.#input = this.openLog = this.#mailbox = undefined;
    else if (outcome?.status === 'completed') {
      this.#input = undefined;
      this.openLog?.dropResults();
      this.#mailbox?.dropMessages();
    }
  }

  #recall(past: RunPast): void {
    this.startedAt = past.startedAt;
    this.settledAt = past.settledAt;
    this.attempt = past.attempt ?? 1;
    this.outcome = past.outcome;
    this.retriedAs = past.retriedAs;
    this.suspension = past.suspension;
    this.progress = past.suspension?.progress;
    this.cancelReason = past.cancel?.reason;
    if (past.steps?.length) this.log.load(past.steps, false);
    if (past.messages) this.#mailbox = new Mailbox(past.messages);
  }
}

/** A state that shows as this name. */
export function stateNamed(name: string): StateValue {
  const find = (node: AnyStateNode): AnyStateNode | undefined =>
    node.key === name ? node : Object.values(node.states).map(find).find(Boolean);
  const { path = [] } = find(runChart.machine.root) ?? {};
  return (
    path.reduceRight((inner: StateValue | undefined, key) => (inner ? { [key]: inner } : key), undefined) ??
    name
  );
}
