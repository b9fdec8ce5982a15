import { quietly } from '../../base/errors.js';
import type { Result } from '../../base/vocabulary.js';
import type { Fiber } from './fiber.js';

/**
 * What a context call waits for. `gate` is a safe point, `sleep` ends with no help from outside, `durable` is a
 * recorded sleep or a receive, and `branch` is a fiber of its own.
 */
export type CallKind = 'gate' | 'sleep' | 'wait' | 'durable' | 'child' | 'turn' | 'branch';

/** Knows whether anyone has waited for it. */
class Watched<Value> extends Promise<Value> {
  isAwaited = false;
  /** Its caller will hear of it if it is cut short. */
  isCaught = false;

  static override get [Symbol.species]() {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise.
  override then<A = Value, B = never>(
    onValue?: ((value: Value) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }

  override catch<B = never>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<Value | B> {
    this.isCaught = true;
    return super.catch(onError);
  }
}

/** A context call that has not returned. While its caller has one, the caller itself runs no code. */
export class Call<Value = unknown> {
  readonly promise: Promise<Value>;
  kind: CallKind = 'gate';
  /** Called once, however the call ends. */
  onEnd: (() => void) | undefined;
  /** When the work ended, by its record. That may be long before the call returns. */
  endedAt: number | undefined;
  /** Its first caller, or the failed try whose code made it. */
  readonly origin: Fiber;
  /** The fiber that it waits for, while its kind is `branch`. */
  opened: Fiber | undefined;
  readonly #returnsBefore: number;
  #resolve!: (value: never) => void;
  #reject!: (error: unknown) => void;

  constructor(
    /** The fiber whose context was called. The call has its signal, and ends with it. */
    readonly fiber: Fiber,
    /** Names work that is lost if the call is not awaited. */
    readonly work?: string,
    /** The fiber that waits: that one, or a step inside it. */
    public caller = fiber.innermost(),
    /** For a call that is recorded. */
    readonly path?: string,
  ) {
    this.promise = new (work === undefined ? Promise : Watched)<Value>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.origin = fiber.failedCaller() ?? caller;
    this.#returnsBefore = fiber.execution.returns;
    fiber.calls.add(this);
  }

  get isPending(): boolean {
    return this.fiber.calls.has(this);
  }

  /** Asked at its fiber's end. A call that lost a race was awaited, and another has returned since it was made. */
  get isStray(): boolean {
    const { promise } = this;
    if (!(promise instanceof Watched) || promise.isCaught) return false;
    return !promise.isAwaited || this.fiber.execution.returns === this.#returnsBefore;
  }

  waitFor(kind: CallKind): void {
    this.fiber.execution.recount(this.kind, kind);
    this.kind = kind;
    this.caller.syncCountdown();
    this.caller.tagged?.stirred();
  }

  /** The safe point. `proceed` runs now, or when no hold stops it and the run has a slot, or never. */
  pass(proceed: () => void): void {
    if (!this.isPending) return;
    this.waitFor('gate');
    const { execution } = this.fiber;
    execution.owner.host.pauseDelegates.ask();
    if (this.rejectIfStopped()) return;
    const { tagged } = this.caller;
    if (tagged ? tagged.isFlowing : execution.owner.state.is.flowing) proceed();
    else if (tagged) tagged.park(this, proceed);
    else execution.park(this, proceed);
  }

  /** The safe point before new work. In an execution that only replays, the work never begins (G8). */
  passToBegin(proceed: () => void): void {
    const { owner } = this.fiber.execution;
    if (this.rejectIfStopped()) return;
    if (owner.isCancelPending) this.waitFor('durable');
    else if (!owner.host.pacer.isDue()) this.pass(proceed);
    else {
      // Otherwise a loop of steps would let no pause arrive.
      this.waitFor('sleep');
      owner.host.pacer.next(() => this.pass(proceed));
    }
  }

  /** Returns to the caller, through a safe point. */
  finish(result: Result): void {
    this.pass(() => this.settle(result));
  }

  /** Returns whether the call is over. */
  rejectIfStopped(): boolean {
    if (this.fiber.stop) this.reject(this.fiber.stop.error);
    return !this.isPending;
  }

  settle(result: Result): void {
    if (result.status === 'completed') this.resolve(result.value);
    else this.reject(result.error);
  }

  resolve(value: unknown): void {
    if (this.fiber.calls.remove(this)) this.#resolve(value as never);
  }

  reject(error: unknown): void {
    if (this.fiber.stop && this.isPending && this.caller.tagged?.remembers(() => this.reject(error))) return;
    if (!this.fiber.calls.remove(this)) return;
    if (this.fiber.stop) this.fiber.hasSeenStop = this.caller.hasSeenStop = true;
    void quietly(this.promise);
    this.#reject(error);
  }
}

/** One fiber's pending calls. A call on an outer context is that fiber's own, and is awaited by a step inside it. */
export class Calls {
  /** Those on its context. */
  readonly own = new Set<Call>();
  /** Those that its code waits for. It is busy while there are none. */
  readonly awaited = new Set<Call>();
  /** Its recorded calls that another try of a step may join, by path. */
  #leftOver: Map<string | undefined, Call> | undefined;

  constructor(private readonly fiber: Fiber) {}

  has(call: Call): boolean {
    return this.own.has(call);
  }

  add(call: Call): void {
    this.own.add(call);
    this.fiber.execution.recount(undefined, call.kind);
    call.caller.calls.#await(call);
    // While code of a failed try goes on, either try may reach a recorded call first.
    if (this.fiber.execution.failedTries) this.#leave(call);
  }

  remove(call: Call): boolean {
    if (!this.own.delete(call)) return false;
    this.#leftOver?.delete(call.path);
    call.caller.calls.#stopAwaiting(call);
    this.fiber.execution.returnFrom(call);
    call.onEnd?.();
    return true;
  }

  /** A step's next try joins a call that its last try left pending, or the work would be done twice at once. */
  rejoin<Value>(path: string, caller: Fiber): Promise<Value> | undefined {
    const call = this.#leftOver?.get(path);
    if (!call || this.fiber.failedCaller()) return call?.promise as Promise<Value> | undefined;
    caller.calls.#takeOver(call);
    caller.syncCountdown();
    caller.tagged?.stirred();
    caller.tagged?.joined();
    return call.promise as Promise<Value>;
  }

  /** Its calls on an outer context outlive it, and become the outer's. Returns whether there were any. */
  handOver(): boolean {
    let hasOuterCalls = false;
    for (const call of this.awaited) {
      if (call.fiber === this.fiber) continue;
      const outer = call.fiber.calls;
      outer.#takeOver(call);
      outer.#leave(call);
      hasOuterCalls = true;
    }
    return hasOuterCalls;
  }

  #leave(call: Call): void {
    if (call.path === undefined) return;
    this.#leftOver ??= new Map();
    this.#leftOver.set(call.path, call);
  }

  #takeOver(call: Call): void {
    call.caller.calls.#stopAwaiting(call);
    call.caller = this.fiber;
    this.#await(call);
  }

  #await(call: Call): void {
    if (this.awaited.add(call).size === 1) this.fiber.execution.addBusy(-1);
  }

  #stopAwaiting(call: Call): void {
    const { fiber } = this;
    this.awaited.delete(call);
    fiber.tagged?.stirred();
    fiber.syncCountdown();
    if (this.awaited.size > 0) return;
    fiber.execution.addBusy(1);
    fiber.busySince = fiber.execution.owner.host.time.monotonic();
  }
}
