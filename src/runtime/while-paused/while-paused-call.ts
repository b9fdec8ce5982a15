import type { Activity } from '../../actors/activity.js';
import { activityOf } from '../../actors/activity.js';
import { branch } from '../../actors/execution/branch.js';
import { Call } from '../../actors/execution/call.js';
import type { WhilePausedBody, WhilePausedOptions } from '../../actors/execution/context.js';
import type { Fiber } from '../../actors/execution/fiber.js';
import { countedIn, countUse } from '../../actors/execution/names.js';
import { Countdown } from '../../base/clock.js';
import { CONFIRMATION_TIMEOUT_MS, pauseTimeout } from '../holds/confirmations.js';
import type { StandingHold } from '../holds/standing-hold.js';
import type { ExclusiveParts } from './exclusive-queue.js';

const TRY_AGAIN = Symbol('try again');
const BODY = '#whilePaused';

/** Where the result of this fiber's next body is kept. Those with a `name` are counted apart. */
export function nextBodyPath(fiber: Fiber, attempt: number, name?: string): string {
  const part = name ? `${BODY}:${name}` : BODY;
  const within = countedIn(fiber, fiber.innermost());
  // On an outer context, each try of the step has a body of its own.
  return `${within.path}/${part}:${within === fiber ? attempt : within.epoch}:${countUse(within, part)}`;
}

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
export class WhilePausedCall<Value> {
  readonly #caller: Activity;
  readonly #timeoutMs: number;
  readonly #patience: Countdown;
  readonly #resultKey: string;
  #hasTimedOut = false;
  #onChange: (() => void) | undefined;

  constructor(
    private readonly parts: ExclusiveParts,
    private readonly fiber: Fiber,
    private readonly options: WhilePausedOptions,
    private readonly body: WhilePausedBody<Value>,
  ) {
    this.#caller = activityOf(fiber);
    this.#timeoutMs = options.timeoutMs ?? CONFIRMATION_TIMEOUT_MS;
    this.#resultKey = nextBodyPath(fiber, this.#caller.attempt);
    this.#patience = new Countdown(parts.time, this.#timeoutMs, () => {
      this.#hasTimedOut = true;
      this.#onChange?.();
    });
  }

  async run(): Promise<Value> {
    const { log } = this.#caller;
    const earlier = log.recall(this.#resultKey);
    if (earlier) return branch(this.fiber, 'whilePaused', () => earlier.value as Value);
    this.parts.exclusiveQueue.addCaller(this);
    try {
      for (;;) {
        this.#onChange = undefined;
        this.review();
        if (!this.#isMyTurn) await this.#standBy();
        const result = await branch(this.fiber, 'whilePaused', (own) => this.#takeTurn(own));
        if (result !== TRY_AGAIN) return result as Value;
      }
    } finally {
      this.#stopWaiting();
    }
  }

  /** Called when holds have changed. */
  review(): void {
    // A call that shutdown abandons never settles, so this is its only chance to let go.
    if (this.fiber.stop) this.#stopWaiting();
    else this.#patience.runIf(!this.#isCovered && !this.#hasTimedOut);
    this.#onChange?.();
  }

  /** Another process's call that is behind this one does not count. If each gave way to the other, none would win. */
  get #isCovered(): boolean {
    const { holdIndex } = this.parts;
    const place = holdIndex.exclusives.findIndex((hold) => hold.except === this.#caller);
    const isBehind = (hold: StandingHold) =>
      place >= 0 && !hold.lost && holdIndex.exclusives.indexOf(hold) > place;
    return !holdIndex.over(this.#caller).every(isBehind);
  }

  get #isMyTurn(): boolean {
    return !this.#isCovered && this.parts.holdIndex.exclusives.length === 0;
  }

  /** Even a time-out waits for the holds to end, since the caller's code would run on it. */
  get #mayGiveUp(): boolean {
    return this.#hasTimedOut && !this.#isCovered;
  }

  #standBy(): Promise<void> {
    const call = new Call<void>(this.fiber);
    call.waitFor('turn');
    this.#onChange = () => {
      if (this.fiber.stop) call.reject(this.fiber.stop.error);
      else if (call.kind === 'turn' && (this.#isMyTurn || this.#mayGiveUp))
        call.pass(() => call.resolve(undefined));
    };
    this.#onChange();
    return call.promise;
  }

  async #takeTurn(own: Fiber): Promise<Value | typeof TRY_AGAIN> {
    const { exclusiveQueue } = this.parts;
    if (!this.#isMyTurn) {
      if (this.#mayGiveUp) throw pauseTimeout(this.#timeoutMs, exclusiveQueue.firstInLine());
      return TRY_AGAIN;
    }
    const hold = exclusiveQueue.takeHold(this.options, this.#caller);
    try {
      await this.#untilDecided(hold, own);
      if (!hold.is.confirmed || this.#isCovered || own.abortReason) return TRY_AGAIN;
      this.#stopWaiting();
      own.isExclusive = true;
      const value = await exclusiveQueue.runBody(hold, this.body);
      if (!own.abortReason) this.#caller.log.memos.set(this.#resultKey, value);
      return value;
    } finally {
      own.isExclusive = false;
      await exclusiveQueue.release(hold);
    }
  }

  /** Resolves on confirmation, or as soon as there is no point in waiting for it. */
  #untilDecided(hold: StandingHold, own: Fiber): Promise<void> {
    const { confirmations } = this.parts;
    return new Promise((confirm, fail) => {
      this.#onChange = () => {
        if (this.#isCovered || own.abortReason) confirm();
        else if (this.#hasTimedOut) fail(pauseTimeout(this.#timeoutMs, confirmations.blockersOf(hold)));
      };
      own.signal.addEventListener('abort', this.#onChange);
      confirmations.watch(hold, { confirm, fail });
      this.#onChange();
    });
  }

  #stopWaiting(): void {
    this.parts.exclusiveQueue.removeCaller(this);
    this.#patience.runIf(false);
  }
}
