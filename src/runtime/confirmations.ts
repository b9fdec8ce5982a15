import { type Activity, type ActivityState, blocks } from '../actors/activity.js';
import { describeBlockers, HoldfastError } from '../base/errors.js';
import type { Blocker } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import { type ConfirmationWaiter, EVERYTHING, type StandingHold } from './standing-hold.js';

export const CONFIRMATION_TIMEOUT_MS = 5000;

/**
 * Decides which holds are confirmed (G3).
 *
 * 1. A hold stops being confirmed at once, and becomes confirmed only at the end of a turn.
 * 2. It needs, in order: its turn, stillness, every write issued by then, and the other nodes of a cluster.
 * 3. The supervisor is `paused` exactly while some unscoped hold is confirmed.
 */
export class Confirmations {
  /** What entry points still have to record under a hold. Each calls `judgeSoon` when its answer empties. */
  readonly unrecorded = new Set<(hold: StandingHold) => Blocker[]>();
  readonly #toJudge = new Set<StandingHold>();
  readonly #awaitingStore = new Set<StandingHold>();

  constructor(private readonly kernel: Kernel) {}

  recount(hold: StandingHold, covered: readonly Activity[]): void {
    hold.blockers.clear();
    for (const activity of covered) if (blocks(activity.state, hold.mode)) hold.blockers.add(activity);
    hold.countedMode = hold.mode;
    this.doubt(hold);
  }

  moved(activity: Activity, from: ActivityState): void {
    for (const hold of this.kernel.coverage.over(activity)) {
      if (!blocks(activity.state, hold.mode)) {
        if (hold.blockers.delete(activity) && hold.blockers.size === 0) this.judgeSoon(hold);
      } else if (!blocks(from, hold.mode)) {
        hold.blockers.add(activity);
        this.doubt(hold);
      }
    }
  }

  /** Takes back a confirmation, to be earned again. */
  doubt(hold: StandingHold): void {
    hold.awaitedWrites = undefined;
    this.#set(hold, false);
    this.judgeSoon(hold);
  }

  judgeSoon(hold: StandingHold): void {
    if (this.#toJudge.size === 0) this.kernel.turn.later(() => this.#judgeAll());
    this.#toJudge.add(hold);
  }

  tokenReleased(): void {
    for (const hold of this.kernel.coverage.withReach(EVERYTHING)) this.judgeSoon(hold);
  }

  committed(): void {
    for (const hold of this.#awaitingStore) this.judgeSoon(hold);
  }

  lifted(): void {
    const [next] = this.kernel.coverage.exclusives;
    if (next) this.judgeSoon(next);
    this.#tellSupervisor();
  }

  ended(hold: StandingHold): void {
    this.#awaitingStore.delete(hold);
    for (const waiter of [...hold.waiters]) this.#answerEnded(hold, waiter);
    // Any other hold is lifted at once, and the supervisor hears of it then.
    if (hold.phase === 'ending') this.#tellSupervisor();
  }

  /** Calls one of the waiter's methods once, unless the returned function is called first. */
  watch(hold: StandingHold, { confirm, fail }: ConfirmationWaiter): () => void {
    const stop = () => void hold.waiters.delete(waiter);
    const waiter: ConfirmationWaiter = {
      confirm: () => hold.waiters.delete(waiter) && confirm(),
      fail: (error) => hold.waiters.delete(waiter) && fail(error),
    };
    hold.waiters.add(waiter);
    if (hold.phase !== 'standing') this.#answerEnded(hold, waiter);
    else this.kernel.turn.run(() => this.judgeSoon(hold));
    return stop;
  }

  wait(hold: StandingHold, timeoutMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      let cancelTimer: (() => void) | undefined;
      let isAnswered = false;
      const answer = (error?: Error) => {
        isAnswered = true;
        cancelTimer?.();
        if (error) reject(error);
        else resolve();
      };
      const stop = this.watch(hold, { confirm: answer, fail: answer });
      if (isAnswered) return;
      cancelTimer = this.kernel.time.after(timeoutMs, () => {
        stop();
        answer(pauseTimeout(timeoutMs, this.blockersOf(hold)));
      });
    });
  }

  blockersOf(hold: StandingHold): Blocker[] {
    return [...this.localBlockersOf(hold), ...this.#remoteBlockersOf(hold)];
  }

  localBlockersOf(hold: StandingHold): Blocker[] {
    const { journal, time } = this.kernel;
    const blockers = this.#notStill(hold);
    if (blockers.length === 0 && journal && !journal.hasCommitted(hold.awaitedWrites)) {
      blockers.push(journal.toBlocker(time.now() - hold.since));
    }
    return blockers;
  }

  /** No hold is confirmed later than shutdown's end, so nobody is left waiting. */
  stop(): void {
    for (const hold of this.kernel.coverage.all) this.judgeSoon(hold);
  }

  #judgeAll(): void {
    const holds = [...this.#toJudge];
    this.#toJudge.clear();
    for (const hold of holds) if (hold.phase === 'standing') this.#judge(hold);
    this.kernel.journal?.store.cluster?.stillnessChanged();
  }

  #judge(hold: StandingHold): void {
    const { supervisor, turns, sharedHolds } = this.kernel;
    this.#set(hold, this.#isStillAndStored(hold) && this.#remoteBlockersOf(hold).length === 0);
    if (!hold.isConfirmed && turns.running.has(hold))
      sharedHolds.loseIfDisturbed(hold, this.#remoteBlockersOf(hold));
    for (const waiter of [...hold.waiters]) {
      // A subscriber may have strengthened it just now.
      if (hold.isConfirmed) waiter.confirm();
      else if (supervisor.state.isFinal) waiter.fail(stoppedFirst(this.blockersOf(hold)));
    }
  }

  #isStillAndStored(hold: StandingHold): boolean {
    const { journal, registry } = this.kernel;
    this.#awaitingStore.delete(hold);
    if (hold.countedMode !== hold.mode) return false;
    // The counts come first, since describing thousands of runs or tokens at each judgement would be quadratic.
    if (hold.blockers.size > 0 || (hold.isGlobal && registry.tokenCount > 0)) return false;
    if (this.#notStill(hold).length > 0) return false;
    hold.isSealing = hold.kind === 'exclusive';
    if (!journal) return true;
    hold.awaitedWrites ??= journal.issued;
    if (journal.hasCommitted(hold.awaitedWrites)) return true;
    this.#awaitingStore.add(hold);
    return false;
  }

  #notStill(hold: StandingHold): Blocker[] {
    const { registry, turns, lifecycle } = this.kernel;
    return [
      ...turns.aheadOf(hold),
      ...[...hold.blockers].map((activity) => activity.toBlocker()),
      ...(hold.isGlobal ? registry.tokenBlockers() : []),
      ...lifecycle.leftRunning,
      ...[...this.unrecorded].flatMap((blockersOf) => blockersOf(hold)),
    ];
  }

  #remoteBlockersOf(hold: StandingHold): Blocker[] {
    const cluster = hold.kind === 'vote' ? undefined : this.kernel.journal?.store.cluster;
    return cluster?.blockersOf(hold.toStored()) ?? [];
  }

  #set(hold: StandingHold, isConfirmed: boolean): void {
    if (hold.isConfirmed === isConfirmed) return;
    hold.isConfirmed = isConfirmed;
    if (hold.isGlobal) this.#tellSupervisor();
    if (hold.isConfirmed) this.kernel.events.emit('hold.confirmed', { hold: hold.toInfo() });
  }

  #tellSupervisor(): void {
    const { turn, supervisor, coverage } = this.kernel;
    turn.run(() => {
      const isPaused = [...coverage.withReach(EVERYTHING)].some((hold) => hold.isConfirmed);
      if (supervisor.state.name === (isPaused ? 'pausing' : 'paused')) {
        supervisor.send(isPaused ? 'confirmed' : 'stirred');
      }
    });
  }

  #answerEnded(hold: StandingHold, waiter: ConfirmationWaiter): void {
    const message = `The hold of "${hold.owner}" has ended, so it cannot be confirmed.`;
    if (hold.phase === 'lapsed') waiter.confirm();
    else waiter.fail(new HoldfastError('HOLD_RELEASED', message, { holds: [hold.toInfo()] }));
  }
}

export function pauseTimeout(timeoutMs: number, blockers: Blocker[]): HoldfastError {
  const message = `The pause was not confirmed in ${timeoutMs} ms. It waits for ${describeBlockers(blockers)}.`;
  return new HoldfastError('PAUSE_TIMEOUT', message, { blockers });
}

function stoppedFirst(blockers: Blocker[]): HoldfastError {
  const message = `The supervisor stopped with the pause unconfirmed: ${describeBlockers(blockers)}.`;
  return new HoldfastError('INTERRUPTED', message, { blockers });
}
