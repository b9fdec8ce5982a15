import type { Activity } from '../actors/activity.js';
import { branch, countUse } from '../actors/branch.js';
import { Call } from '../actors/call.js';
import type { WhilePausedBody, WhilePausedOptions } from '../actors/context.js';
import type { Line } from '../actors/line.js';
import { Countdown } from '../base/clock.js';
import { CONFIRMATION_TIMEOUT_MS, pauseTimeout } from './confirmations.js';
import type { Kernel } from './kernel.js';
import type { StandingHold } from './standing-hold.js';

const TRY_AGAIN = Symbol('try again');
const BODY = '#whilePaused';

/** Whether a path among a run's steps is that of a `whilePaused` body's result. */
export function isBodyResult(path: string): boolean {
  return path.includes(`/${BODY}:`);
}

/**
 * One `ctx.whilePaused` call.
 *
 * 1. It takes a hold only when nothing covers the caller and no other body is waiting, and gives the hold back if
 *    that changes before its body begins.
 * 2. Time under another hold does not count toward its time-out (G6).
 * 3. A body that finished is not run again after an abort. Otherwise two callers in `abort` mode would undo each
 *    other for ever.
 */
export class CallerTurn<Value> {
  readonly #caller: Activity;
  readonly #timeoutMs: number;
  readonly #patience: Countdown;
  readonly #resultKey: string;
  #hasTimedOut = false;
  #onChange: (() => void) | undefined;

  constructor(
    private readonly kernel: Kernel,
    private readonly line: Line,
    private readonly options: WhilePausedOptions,
    private readonly body: WhilePausedBody<Value>,
  ) {
    this.#caller = line.attempt.activity;
    this.#timeoutMs = options.timeoutMs ?? CONFIRMATION_TIMEOUT_MS;
    this.#resultKey = `${line.path}/${BODY}:${this.#caller.attemptNumber}:${countUse(line, BODY)}`;
    this.#patience = new Countdown(kernel.time, this.#timeoutMs, () => {
      this.#hasTimedOut = true;
      this.#onChange?.();
    });
  }

  async run(): Promise<Value> {
    const { steps } = this.#caller;
    if (steps?.has(this.#resultKey))
      return branch(this.line, 'whilePaused', () => steps.get(this.#resultKey) as Value);
    this.kernel.turns.addCaller(this);
    try {
      for (;;) {
        this.#onChange = undefined;
        this.review();
        if (!this.#isMyTurn) await this.#standBy();
        const result = await branch(this.line, 'whilePaused', (own) => this.#takeTurn(own));
        if (result !== TRY_AGAIN) return result as Value;
      }
    } finally {
      this.#stopWaiting();
    }
  }

  /** Called when holds have changed. */
  review(): void {
    // A call that shutdown abandons never settles, so this is its only chance to let go.
    if (this.line.stop) this.#stopWaiting();
    else this.#patience.runIf(!this.#isCovered && !this.#hasTimedOut);
    this.#onChange?.();
  }

  /** Another process's call that is behind this one does not count. If each gave way to the other, none would win. */
  get #isCovered(): boolean {
    const { coverage } = this.kernel;
    const place = coverage.exclusives.findIndex((hold) => hold.except === this.#caller);
    const isBehind = (hold: StandingHold) =>
      place >= 0 && !hold.lost && coverage.exclusives.indexOf(hold) > place;
    return !coverage.over(this.#caller).every(isBehind);
  }

  get #isMyTurn(): boolean {
    return !this.#isCovered && this.kernel.coverage.exclusives.length === 0;
  }

  /** Even a time-out waits for the holds to end, since the caller's code would run on it. */
  get #mayGiveUp(): boolean {
    return this.#hasTimedOut && !this.#isCovered;
  }

  #standBy(): Promise<void> {
    const call = new Call<void>(this.line);
    call.waitFor('turn');
    this.#onChange = () => {
      if (this.line.stop) call.reject(this.line.stop.error);
      else if (call.kind === 'turn' && (this.#isMyTurn || this.#mayGiveUp))
        call.pass(() => call.resolve(undefined));
    };
    this.#onChange();
    return call.promise;
  }

  async #takeTurn(own: Line): Promise<Value | typeof TRY_AGAIN> {
    const { turns } = this.kernel;
    if (!this.#isMyTurn) {
      if (this.#mayGiveUp) throw pauseTimeout(this.#timeoutMs, turns.firstInLine());
      return TRY_AGAIN;
    }
    const hold = turns.takeHold(this.options, this.#caller);
    try {
      await this.#untilDecided(hold, own);
      if (!hold.isConfirmed || this.#isCovered || own.cause) return TRY_AGAIN;
      this.#stopWaiting();
      const value = await turns.runBody(hold, this.body);
      if (!own.cause) this.#caller.keepInMemory(this.#resultKey, value);
      return value;
    } finally {
      await turns.release(hold);
    }
  }

  /** Resolves on confirmation, or as soon as there is no point in waiting for it. */
  #untilDecided(hold: StandingHold, own: Line): Promise<void> {
    const { confirmations } = this.kernel;
    return new Promise((confirm, fail) => {
      this.#onChange = () => {
        if (this.#isCovered || own.cause) confirm();
        else if (this.#hasTimedOut) fail(pauseTimeout(this.#timeoutMs, confirmations.blockersOf(hold)));
      };
      own.signal.addEventListener('abort', this.#onChange);
      confirmations.watch(hold, { confirm, fail });
      this.#onChange();
    });
  }

  #stopWaiting(): void {
    this.kernel.turns.removeCaller(this);
    this.#patience.runIf(false);
  }
}
