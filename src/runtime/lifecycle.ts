import type { Activity } from '../actors/activity.js';
import { A, checkOptions } from '../base/check.js';
import type { CancelTimer } from '../base/clock.js';
import { describeBlockers, HoldfastError } from '../base/errors.js';
import type { Blocker } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import { recoverHolds, recoverRuns } from './recovery.js';
import { refused } from './refusal.js';
import type { StoredState } from './store.js';
import type { ShutdownOptions } from './types.js';
import { disabledKey } from './values.js';

export const DEFAULT_GRACE_MS = 5000;
/** A store gets at least this long to write outcomes and close, even when `abortMs` is shorter. */
const LEAST_CLOSING_MS = 2000;

/** The effects of the supervisor's start and shutdown. Its machine says when each one happens (G11). */
export class Lifecycle {
  /** User code that shutdown gave up on. It may still be running, so no later hold is confirmed. */
  leftRunning: readonly Blocker[] = [];
  /** Entry points' own closing, after work has ended and before the store closes. None rejects. */
  readonly closers = new Set<() => Promise<void>>();
  readonly #stuck: Blocker[] = [];
  #starting: Promise<void> | undefined;
  #stored: StoredState | undefined;
  #stopping: Promise<{ stuck: Blocker[] }> | undefined;
  #resolveStopping: ((result: { stuck: Blocker[] }) => void) | undefined;
  #graceMs = DEFAULT_GRACE_MS;
  #abortMs = 2000;
  #cancelTimer: CancelTimer | undefined;

  constructor(private readonly kernel: Kernel) {}

  start(): Promise<void> {
    if (this.#stopping) return Promise.reject(refused('start', 'shutting-down'));
    this.#starting ??= this.#load().catch((error) => {
      this.#starting = undefined;
      this.kernel.supervisor.tell('loadFailed');
      throw error;
    });
    return this.#starting;
  }

  shutdown(options: ShutdownOptions = {}): Promise<{ stuck: Blocker[] }> {
    checkOptions('shutdown', options, { graceMs: A.timeLimit, abortMs: A.timeLimit });
    if (this.#stopping) return this.#stopping;
    this.#graceMs = options.graceMs ?? this.#graceMs;
    this.#abortMs = options.abortMs ?? this.#abortMs;
    this.#stopping = new Promise((resolve) => {
      this.#resolveStopping = resolve;
    });
    this.kernel.supervisor.tell('shutdown');
    return this.#stopping;
  }

  checkDrained(): void {
    const { supervisor, registry, turns, turn } = this.kernel;
    if (!supervisor.state.is.closed || !registry.isIdle || turns.running.size > 0) return;
    if (![...registry.workers.values()].every((worker) => worker.state.isFinal)) return;
    turn.whole(() => turn.later(() => supervisor.send('drained')));
  }

  startWork(): void {
    const { kernel } = this;
    if (this.#stored) recoverRuns(kernel, this.#stored.runs);
    this.#stored = undefined;
    for (const worker of kernel.registry.workers.values()) {
      worker.send(kernel.values.get(disabledKey(worker.name)) === true ? 'disable' : 'boot');
    }
    kernel.confirmations.lifted();
    kernel.gate.schedule();
  }

  beginGrace(): void {
    this.#endPhaseIn(this.#graceMs);
    for (const activity of this.#everything()) activity.send('shutdown');
    this.kernel.turns.refuseWaiting();
    this.checkDrained();
  }

  interruptWork(): void {
    this.#endPhaseIn(this.#abortMs);
    for (const activity of this.#everything()) activity.interrupt();
  }

  abandonWork(): void {
    const { registry, turns } = this.kernel;
    const unwinding = [...registry.open].filter(({ state }) => state.is.unwinding || state.is.executing);
    this.leftRunning = unwinding.map((activity) => activity.toBlocker());
    this.#stuck.push(...this.leftRunning, ...registry.tokenBlockers(), ...turns.runningBlockers());
    for (const activity of this.#everything()) activity.send('abandon');
    turns.review();
  }

  closeStore(): void {
    const { journal, supervisor, time, turn } = this.kernel;
    this.#cancelTimer?.();
    if (!journal && this.closers.size === 0) {
      turn.later(() => supervisor.send('closed'));
      return;
    }
    const since = time.now();
    const finish = (isWritten: boolean) => {
      if (supervisor.state.isFinal) return;
      if (journal && !isWritten) this.#stuck.push(journal.toBlocker(time.now() - since));
      journal?.giveUp();
      // An outcome that was handed over when shutdown gave up may still wait for a commit that will never come.
      for (const run of [...this.kernel.registry.runs.values()]) run.tell('abandon');
      supervisor.tell('closed');
    };
    this.#cancelTimer = time.after(Math.max(this.#abortMs, LEAST_CLOSING_MS), () => finish(false));
    const close = async () => {
      if (this.closers.size > 0) await Promise.all([...this.closers].map((closer) => closer()));
      return (await journal?.close()) ?? true;
    };
    void close().then(finish);
  }

  finish(): void {
    const { holds, votes, confirmations, waiters, pacer, registry } = this.kernel;
    this.#cancelTimer?.();
    holds.stopTimers();
    votes.stop();
    confirmations.stop();
    waiters.check();
    waiters.failAll(() => {
      const blockers = registry.tokenBlockers();
      return new HoldfastError(
        'INTERRUPTED',
        `The supervisor stopped with ${describeBlockers(blockers)} out.`,
        {
          blockers,
        },
      );
    });
    pacer.stop();
    this.#resolveStopping?.({ stuck: [...this.#stuck] });
  }

  /** Without a store there is nothing to wait for, so the supervisor is running when `start()` returns. */
  async #load(): Promise<void> {
    const { supervisor, journal, sharedHolds, turn, values } = this.kernel;
    supervisor.tell('start');
    if (journal) {
      const stored = await journal.open(sharedHolds.toHost());
      values.load(stored.values);
      this.#stored = stored;
      turn.run(() =>
        journal.store.cluster ? sharedHolds.apply(stored.holds) : recoverHolds(this.kernel, stored.holds),
      );
    }
    supervisor.tell('loaded');
  }

  #everything(): Activity[] {
    const { workers, runs } = this.kernel.registry;
    return [...workers.values(), ...runs.values()];
  }

  #endPhaseIn(ms: number): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.kernel.time.after(ms, () => this.kernel.supervisor.tell('elapsed'));
  }
}
