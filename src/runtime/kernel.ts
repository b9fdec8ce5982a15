import type { AnyActorRef, AnyEventObject } from 'xstate';
import type { Activity, ActivityState } from '../actors/activity.js';
import type { Call } from '../actors/call.js';
import type { State } from '../actors/chart.js';
import type { WhilePausedBody, WhilePausedOptions } from '../actors/context.js';
import type { Driver } from '../actors/driver.js';
import type { Host } from '../actors/host.js';
import type { Line } from '../actors/line.js';
import type { Run } from '../actors/run.js';
import { SupervisorDriver, type SupervisorHost } from '../actors/supervisor.js';
import { Worker } from '../actors/worker.js';
import { Time } from '../base/clock.js';
import { Pacer } from '../base/pacer.js';
import { Turn } from '../base/turn.js';
import type { Outcome } from '../base/vocabulary.js';
import { requestOfActivity, requestOfSupervisor } from './actor-requests.js';
import { CallerTurn } from './caller-turn.js';
import { Confirmations } from './confirmations.js';
import { Coverage } from './coverage.js';
import type { SupervisorOptions } from './definitions.js';
import { Events } from './events.js';
import { judgeFailure } from './failures.js';
import { Gate } from './gate.js';
import { Holds } from './holds.js';
import { Intake } from './intake.js';
import { Journal } from './journal.js';
import { KeepAlive } from './keep-alive.js';
import { JournalLedger } from './ledger.js';
import { Lifecycle } from './lifecycle.js';
import { checkWhilePaused } from './pause-calls.js';
import { PauseVotes } from './pause-votes.js';
import { Plan } from './plan.js';
import { ReadyQueue } from './ready-queue.js';
import { Registry } from './registry.js';
import { SharedHolds } from './shared-holds.js';
import type { SupervisorState, WorkerState } from './status.js';
import { Turns } from './turns.js';
import { Values } from './values.js';
import { Waiters } from './waiters.js';

/** Told of every change of state, inside the turn. It must be quick, and must not throw or call back. */
export type Watcher = (driver: Driver<string, string>, from: State, event: string) => void;

/** Wires the runtime's parts together, and passes on what actors tell it. It decides nothing. */
export class Kernel implements Host, SupervisorHost {
  readonly turn: Turn = new Turn((error) => this.events.report(error, 'actor'));
  readonly events = new Events(this.turn);
  readonly coverage = new Coverage();
  readonly remembering = new Set<Activity>();
  readonly holds = new Holds(this);
  readonly confirmations = new Confirmations(this);
  readonly turns = new Turns(this);
  readonly votes = new PauseVotes(this);
  readonly intake = new Intake(this);
  readonly lifecycle = new Lifecycle(this);
  readonly sharedHolds = new SharedHolds(this);
  readonly watchers = new Set<Watcher>();
  /** Actors of other entry points, such as the console, which inspectors show under the supervisor. */
  readonly attached = new Set<AnyActorRef>();
  readonly plan: Plan;
  readonly time: Time;
  readonly pacer: Pacer;
  readonly registry: Registry;
  readonly gate: Gate;
  readonly waiters: Waiters;
  readonly journal: Journal | undefined;
  readonly ledger: JournalLedger | undefined;
  readonly values: Values;
  readonly supervisor: SupervisorDriver;
  readonly rootActor: AnyActorRef;
  readonly #keepAlive = new KeepAlive();
  readonly #isInspected: boolean;
  #intervalWorkersOn = 0;

  constructor(options: SupervisorOptions) {
    this.plan = new Plan(options);
    const { store, clock, inspect } = options;
    this.time = new Time(clock);
    this.pacer = new Pacer(clock !== undefined);
    this.registry = new Registry(this, this.plan.keepSettled);
    this.gate = new Gate(this, new ReadyQueue(this.plan.concurrency, this.plan.tasks.values()));
    this.waiters = new Waiters(this.time, () => this.#syncKeepAlive());
    this.journal = store && new Journal(this, store);
    this.ledger = this.journal && store?.encode && new JournalLedger(this.journal, store.encode.bind(store));
    this.values = new Values(this.journal);
    this.#isInspected = inspect !== undefined;
    this.supervisor = new SupervisorDriver(this, inspect);
    this.rootActor = this.supervisor.actor;
    for (const plan of this.plan.workers.values()) {
      const worker = new Worker(this, plan);
      this.registry.workers.set(plan.name, worker);
      void worker.actor;
    }
  }

  get isStopping(): boolean {
    return this.supervisor.state.is.closed === true;
  }

  supervisorMoved(from: State, event: string): void {
    const { supervisor } = this;
    const state = supervisor.state.name as SupervisorState;
    for (const watcher of this.watchers) watcher(supervisor, from, event);
    if (state !== from.name) this.events.emit('state.changed', { state });
    this.#syncKeepAlive();
  }

  moved(activity: Activity, from: ActivityState, event: string): void {
    this.registry.moved(activity, from);
    this.gate.moved(activity, from);
    if (this.coverage.all.size > 0) this.confirmations.moved(activity, from);
    if (this.watchers.size > 0) for (const watcher of this.watchers) watcher(activity, from, event);
    if (activity instanceof Worker) this.#workerMoved(activity, from);
  }

  runAdded(run: Run): void {
    this.registry.add(run);
    if (this.#isInspected) void run.actor;
    this.#syncKeepAlive();
  }

  runDiscarded(run: Run, error: unknown): void {
    if (run.state.isFinal) return;
    run.discard(error);
    this.registry.delete(run);
    this.workEnded();
  }

  runBegan(run: Run): void {
    if (!run.hasBegun) this.registry.begun++;
    run.hasBegun = true;
  }

  attemptOpened({ id, name, attemptNumber }: Run): void {
    this.events.emit('run.started', { runId: id, task: name, attempt: attemptNumber });
  }

  attemptFailed(run: Run, error: unknown): number | undefined {
    return judgeFailure(this, run, error);
  }

  retrying({ id, name, attemptNumber, outcome }: Run, waitMs: number): void {
    const error = outcome?.status === 'failed' ? outcome.error : undefined;
    this.events.emit('run.retrying', { runId: id, task: name, attempt: attemptNumber, error, waitMs });
  }

  cycleFailed(worker: Activity, error: unknown): void {
    this.events.report(error, 'worker', worker.name);
  }

  progressed({ kind, id, name, attemptNumber }: Activity, value: unknown): void {
    if (kind === 'run') this.events.emit('run.progress', { runId: id, attempt: attemptNumber, value });
    else this.events.emit('worker.progress', { worker: name, value });
  }

  settled(run: Run, outcome: Outcome): void {
    this.registry.delete(run);
    this.registry.rememberSettled(run);
    this.remembering.delete(run);
    if (this.coverage.all.size > 0) this.holds.runSettled(run.id, run);
    this.events.emit('run.settled', { runId: run.id, task: run.name, outcome });
    if (this.registry.runs.size === 0) this.workEnded();
  }

  /** Judged after listeners have run, since one of them may dispatch more. */
  workEnded(): void {
    this.turn.later(() => {
      this.waiters.check();
      this.#syncKeepAlive();
      this.lifecycle.checkDrained();
    });
  }

  startChild(call: Call, key: string, task: string, input: unknown): Promise<Run> {
    return this.intake.startChild(call, key, task, input);
  }

  async whilePaused<Value>(
    caller: Line,
    options: WhilePausedOptions,
    body: WhilePausedBody<Value>,
  ): Promise<Value> {
    checkWhilePaused(this, options, body);
    return new CallerTurn(this, caller, options, body).run();
  }

  request(activity: Activity, event: AnyEventObject): void {
    requestOfActivity(this, activity, event);
  }

  requestOfSupervisor(event: AnyEventObject): void {
    requestOfSupervisor(this, event);
  }

  #workerMoved(worker: Worker, from: ActivityState): void {
    const state = worker.state.name as WorkerState;
    if (state !== from.name) this.events.emit('worker.changed', { worker: worker.name, state });
    if (worker.hasInterval) this.#intervalWorkersOn += Number(!worker.state.is.off) - Number(!from.is.off);
    this.workEnded();
  }

  #syncKeepAlive(): void {
    const hasWork = this.registry.runs.size > 0 || this.#intervalWorkersOn > 0 || this.waiters.size > 0;
    this.#keepAlive.set(hasWork && this.supervisor.state.is.working === true);
  }
}
