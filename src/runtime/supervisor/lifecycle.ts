import type { Activity } from '../../actors/activity.js';
import { Run } from '../../actors/run.js';
import { A, checkOptions } from '../../base/check.js';
import type { CancelTimer } from '../../base/clock.js';
import { describeBlockers, HoldfastError } from '../../base/errors.js';
import type { Blocker } from '../../base/vocabulary.js';
import type { StoredState } from '../api/store.js';
import type { ShutdownOptions } from '../api/types.js';
import type { SharedHolds } from '../cluster/shared-holds.js';
import type { DispatchParts } from '../dispatch/dispatcher.js';
import type { Messages } from '../dispatch/messages.js';
import type { FleetNode } from '../fleet/node.js';
import { recoverHolds, recoverRuns } from '../recovery/recovery.js';
import type { Schedules } from '../schedules/schedules.js';
import type { StateParts } from '../state/parts.js';
import { refused } from '../state/refusal.js';
import { disabledKey } from '../storage/values.js';
import type { Waiters } from './waiters.js';

export interface LifecycleParts extends DispatchParts {
  readonly sharedHolds: SharedHolds;
  readonly schedules: Schedules;
  readonly waiters: Waiters;
  readonly messages: Messages;
  readonly node: FleetNode | undefined;
}

export const DEFAULT_GRACE_MS = 5000;
/** A store gets at least this long to write outcomes and close, even when `abortMs` is shorter. */
const LEAST_CLOSING_MS = 2000;

export function isIdle({ registry, tokens }: StateParts): boolean {
  return registry.unsettled === 0 && tokens.size === 0;
}

/** The effects of the supervisor's start and shutdown. Its machine says when each one happens (G11). */
export class Lifecycle {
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

  constructor(private readonly parts: LifecycleParts) {}

  start(): Promise<void> {
    if (this.#stopping) return Promise.reject(refused('start', 'shutting-down'));
    this.#starting ??= this.#load().catch((error) => {
      this.#starting = undefined;
      this.parts.supervisor.tell('loadFailed');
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
    this.parts.supervisor.tell('shutdown');
    return this.#stopping;
  }

  checkDrained(): void {
    const { supervisor, registry, exclusiveQueue, messages, batch } = this.parts;
    if (!supervisor.state.is.closed || !isIdle(this.parts)) return;
    if (exclusiveQueue.running.size > 0 || messages.isSending) return;
    if (![...registry.workers.values()].every((worker) => worker.state.isFinal)) return;
    batch.whole(() => batch.later(() => supervisor.send('drained')));
  }

  startWork(): void {
    const { parts } = this;
    parts.limits.start();
    if (this.#stored && !parts.node) recoverRuns(parts, this.#stored);
    this.#stored = undefined;
    for (const worker of parts.registry.workers.values()) {
      worker.send(parts.values.get(disabledKey(worker.name)) === true ? 'disable' : 'boot');
    }
    parts.confirmations.lifted();
    parts.unloader.checkAlarms();
    parts.schedules.start();
    parts.gate.schedule();
  }

  beginGrace(): void {
    this.#endPhaseIn(this.#graceMs);
    this.parts.schedules.stop();
    this.parts.unloader.interruptAll();
    for (const activity of this.#everything()) activity.send('shutdown');
    this.parts.exclusiveQueue.refuseWaiting();
    this.checkDrained();
  }

  interruptWork(): void {
    this.#endPhaseIn(this.#abortMs);
    for (const activity of this.#everything()) activity.interrupt();
  }

  abandonWork(): void {
    const { registry, tokens, exclusiveQueue, node } = this.parts;
    const unwinding = [...registry.open].filter(({ state }) => state.is.unwinding || state.is.executing);
    registry.leftRunning = unwinding.map((activity) => activity.toBlocker());
    this.#stuck.push(...registry.leftRunning, ...tokens.blockers(), ...exclusiveQueue.runningBlockers());
    // An end that is on its way to a fleet's store gets the time that closing has, since it counts only once stored.
    const isStoring = (activity: Activity) => node && activity instanceof Run && activity.isRecording;
    for (const activity of this.#everything()) if (!isStoring(activity)) activity.send('abandon');
    exclusiveQueue.review();
  }

  closeStore(): void {
    const { writes, supervisor, time, batch } = this.parts;
    this.#cancelTimer?.();
    if (!writes && this.closers.size === 0) {
      batch.later(() => supervisor.send('closed'));
      return;
    }
    const since = time.now();
    const finish = (isWritten: boolean) => {
      if (supervisor.state.isFinal) return;
      if (writes && !isWritten) this.#stuck.push(writes.toBlocker(time.now() - since));
      writes?.giveUp();
      // An outcome that was handed over when shutdown gave up may still wait for a commit that will never come.
      for (const run of [...this.parts.registry.runs.values()]) run.tell('abandon');
      supervisor.tell('closed');
    };
    this.#cancelTimer = time.after(Math.max(this.#abortMs, LEAST_CLOSING_MS), () => finish(false));
    const close = async () => {
      if (this.closers.size > 0) await Promise.all([...this.closers].map((closer) => closer()));
      return (await writes?.close()) ?? true;
    };
    void close().then(finish);
  }

  finish(): void {
    const { holds, pauseDelegates, confirmations, waiters, pacer, tokens } = this.parts;
    this.#cancelTimer?.();
    holds.stopTimers();
    this.parts.limits.stop();
    pauseDelegates.stop();
    confirmations.stop();
    waiters.check();
    waiters.failAll(() => {
      const blockers = tokens.blockers();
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
    const { supervisor, writes, sharedHolds, batch, values, node, events } = this.parts;
    supervisor.tell('start');
    if (writes) {
      const stored = await writes.open(sharedHolds.toHost());
      values.load(stored.values);
      this.#stored = stored;
      batch.run(() =>
        writes.store.cluster ? sharedHolds.opened(stored.holds) : recoverHolds(this.parts, stored.holds),
      );
      // A shutdown meanwhile closes the connection under it.
      if (node)
        await node.reportStranded().catch((error) => {
          if (!this.#stopping) events.report(error, 'store');
        });
    }
    supervisor.tell('loaded');
  }

  #everything(): Activity[] {
    const { workers, runs } = this.parts.registry;
    return [...workers.values(), ...runs.values()];
  }

  #endPhaseIn(ms: number): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.parts.time.after(ms, () => this.parts.supervisor.tell('elapsed'));
  }
}
