import { branch } from '../actors/branch.js';
import { Call } from '../actors/call.js';
import type { WhilePausedBody, WhilePausedOptions } from '../actors/context.js';
import type { Line } from '../actors/line.js';
import { Countdown } from '../base/clock.js';
import { checkLimit } from '../base/limits.js';
import type { Blocker } from '../base/vocabulary.js';
import { CONFIRMATION_TIMEOUT_MS, pauseTimeout } from './confirmations.js';
import type { Kernel } from './kernel.js';
import { refused } from './refusal.js';
import type { StandingHold } from './standing-hold.js';

const TRY_AGAIN = Symbol('try again');

/**
 * `whilePaused`: bodies take turns, in the order of their holds (G9).
 *
 * A call on the supervisor takes its hold at once. A call on a context takes one only when nothing covers
 * the caller and no other body is waiting, and gives it back if that changes before its body begins.
 */
export class Turns {
  /** Holds of this process whose body is running. */
  readonly running = new Set<StandingHold>();
  /** What each waiting context call does when holds change. */
  readonly #reviews = new Set<() => void>();

  constructor(private readonly kernel: Kernel) {}

  async forSupervisor<Value>(options: WhilePausedOptions, body: WhilePausedBody<Value>): Promise<Value> {
    const { supervisor, confirmations } = this.kernel;
    if (supervisor.state.is.closed) throw refused('whilePaused', 'shutting-down');
    const hold = this.#takeHold(options);
    try {
      await confirmations.wait(hold, options.timeoutMs ?? CONFIRMATION_TIMEOUT_MS);
      if (supervisor.state.is.closed) throw refused('whilePaused', 'shutting-down');
      return await this.#runBody(hold, body);
    } finally {
      await this.#release(hold);
    }
  }

  async forCaller<Value>(
    line: Line,
    options: WhilePausedOptions,
    body: WhilePausedBody<Value>,
  ): Promise<Value> {
    const { coverage, time, confirmations } = this.kernel;
    const caller = line.attempt.activity;
    const timeoutMs = options.timeoutMs ?? CONFIRMATION_TIMEOUT_MS;
    const isCovered = () => coverage.over(caller).length > 0;
    const isMyTurn = () => !isCovered() && coverage.exclusives.length === 0;
    let hasTimedOut = false;
    let onChange: (() => void) | undefined;
    // Time under another hold is not counted: a pause costs nothing (G6).
    const patience = new Countdown(time, timeoutMs, () => {
      hasTimedOut = true;
      onChange?.();
    });
    const review = () => {
      patience.runIf(!isCovered() && !hasTimedOut);
      onChange?.();
    };

    const standBy = () => {
      const call = new Call<void>(line);
      call.waitFor('turn');
      onChange = () => {
        if (line.stop) call.reject(line.stop.error);
        else if (call.kind === 'turn' && (isMyTurn() || (hasTimedOut && !isCovered()))) {
          call.finish({ status: 'completed', value: undefined });
        }
      };
      onChange();
      return call.promise;
    };

    const takeTurn = async (own: Line) => {
      if (!isMyTurn()) {
        if (hasTimedOut && !isCovered()) throw pauseTimeout(timeoutMs, this.#blockers(coverage.exclusives));
        return TRY_AGAIN;
      }
      const hold = this.#takeHold(options, caller);
      try {
        await new Promise<void>((confirm, fail) => {
          onChange = () => {
            if (isCovered() || own.cause) confirm();
            else if (hasTimedOut) fail(pauseTimeout(timeoutMs, confirmations.blockersOf(hold)));
          };
          own.signal.addEventListener('abort', onChange);
          confirmations.watch(hold, { confirm, fail });
          onChange();
        });
        if (!hold.isConfirmed || isCovered() || own.cause) return TRY_AGAIN;
        this.#reviews.delete(review);
        patience.runIf(false);
        return await this.#runBody(hold, body);
      } finally {
        await this.#release(hold);
      }
    };

    checkLimit('waiting whilePaused calls', this.#reviews.size + 1);
    this.#reviews.add(review);
    try {
      for (;;) {
        onChange = undefined;
        review();
        if (!isMyTurn()) await standBy();
        const result = await branch(line, 'whilePaused', takeTurn);
        if (result !== TRY_AGAIN) return result as Value;
      }
    } finally {
      this.#reviews.delete(review);
      patience.runIf(false);
    }
  }

  /** Called when holds change. Waking waits for a microtask, like every wake-up (G5). */
  review(): void {
    if (this.#reviews.size === 0) return;
    queueMicrotask(() => {
      for (const review of [...this.#reviews]) review();
    });
  }

  /** The call that has the turn, if it is not this hold's. */
  aheadOf(hold: StandingHold): Blocker[] {
    if (hold.kind !== 'exclusive' || hold.isSealing) return [];
    const { coverage, journal } = this.kernel;
    if (coverage.exclusives[0] !== hold) return this.#blockers(coverage.exclusives);
    const hasPlace = journal?.store.cluster === undefined || this.kernel.sharedHolds.isListed(hold);
    return hasPlace ? [] : [journal.toBlocker(this.kernel.time.now() - hold.since)];
  }

  runningBlockers(): Blocker[] {
    return this.#blockers([...this.running]);
  }

  /** Shutdown turns away the supervisor's calls whose body has not begun. */
  refuseWaiting(): void {
    for (const hold of this.kernel.coverage.exclusives) {
      if (!hold.lost || hold.except) continue;
      for (const waiter of [...hold.waiters]) waiter.fail(refused('whilePaused', 'shutting-down'));
    }
  }

  #blockers([first]: readonly StandingHold[]): Blocker[] {
    if (!first) return [];
    const busyMs = Math.max(0, this.kernel.time.now() - first.since);
    return [{ kind: 'whilePaused', id: first.key, name: first.reason ?? first.owner, busyMs }];
  }

  #takeHold({ reason, mode, scope }: WhilePausedOptions, caller?: StandingHold['except']): StandingHold {
    checkLimit('waiting whilePaused calls', this.kernel.coverage.exclusives.length + 1);
    return this.kernel.holds.takePrivate('exclusive', { owner: 'whilePaused', reason, mode, scope }, caller);
  }

  async #runBody<Value>(hold: StandingHold, body: WhilePausedBody<Value>): Promise<Value> {
    const { signal } = hold.lost as AbortController;
    signal.throwIfAborted();
    this.running.add(hold);
    const value = await body({ signal });
    signal.throwIfAborted();
    return value;
  }

  /** A release that the store cannot take yet is retried by the journal, and must not hide the body's outcome. */
  async #release(hold: StandingHold): Promise<void> {
    this.running.delete(hold);
    const released = this.kernel.holds.release(hold);
    this.kernel.lifecycle.checkDrained();
    await released.catch(() => {});
  }
}
