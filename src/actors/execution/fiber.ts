import { type AsyncContext, captureContext } from '../../base/async-context.js';
import { isThenable } from '../../base/check.js';
import type { Countdown } from '../../base/clock.js';
import type { Result } from '../../base/vocabulary.js';
import { type AbortReason, ALREADY_ENDED, ended, isFromShutdown, Stopped } from './abort-reason.js';
import { type Call, type CallKind, Calls } from './call.js';
import type { Execution } from './execution.js';
import { Scope } from './scope.js';
import type { TaggedStep } from './tagged-step.js';

/** What opens a fiber inside another. */
interface Opening {
  readonly call: Call;
  readonly label: string;
  readonly path: string;
  /** Set for a step, whose end is recorded. */
  readonly step?: {
    /** Set if it has a `retry` of its own. */
    readonly try: number | undefined;
    /** Set if it may begin again within this execution: the paths that must stay in the heap meanwhile. */
    readonly retained: string[] | undefined;
    readonly tagged?: TaggedStep | undefined;
  };
}

/**
 * One line of control: a handler, or the body of one step.
 *
 * 1. A fiber is busy from its creation to its close, except while it is the caller of a pending call.
 * 2. It closes only after its own code and every fiber opened from it have ended (G7).
 * 3. Once its signal has fired, the reason decides its result (G8).
 */
export class Fiber {
  /** Why its signal fired. */
  abortReason: AbortReason | undefined;
  /** Why its calls fail: the signal, or its own end. */
  stop: AbortReason | undefined;
  hasSeenStop = false;
  /** Set where holdfast itself looks after work outside the event loop. */
  isExternal = false;
  /** Set while it runs a `whilePaused` body. */
  isExclusive = false;
  busySince: number;
  /** A run's deadline, or a step's own. */
  countdown: Countdown | undefined;
  /** How often each part of a path has been used here. */
  names: Map<string, number> | undefined;
  /** By the path of a step of its own: what to undo when that begins again. */
  undos: Map<string, (() => void)[]> | undefined;
  /** The fiber whose context opened it. */
  readonly parent: Fiber | undefined;
  /** The fiber whose code opened it: the parent, or a step inside the parent. */
  readonly enclosing: Fiber | undefined;
  readonly #tagged: TaggedStep | undefined;
  /** The tries of the steps around it. */
  readonly #tries: string;
  readonly #scope: Scope<Fiber>;
  #calls: Calls | undefined;
  #branches: Set<Fiber> | undefined;
  #controller: AbortController | undefined;
  /** A copy, since an `AsyncLocalStorage.run` before the fiber's first `await` writes to `context` while it lasts. */
  #listenersContext: AsyncContext | undefined;
  #afterBranches: (() => void) | undefined;

  constructor(
    readonly execution: Execution,
    readonly context: AsyncContext,
    readonly opening?: Opening,
  ) {
    this.parent = opening?.call.fiber;
    this.enclosing = opening?.call.caller;
    this.#scope = new Scope<Fiber>(opening && this, this.enclosing ? this.enclosing.#scope : undefined);
    this.#tagged = opening?.step?.tagged ?? this.enclosing?.tagged;
    if (opening) opening.call.opened = this;
    const ownTry = opening?.step?.try;
    this.#tries = (this.enclosing ? this.enclosing.#tries : '') + (ownTry ? `.${ownTry}` : '');
    this.busySince = execution.owner.host.time.monotonic();
    execution.addBusy(1);
    if (this.parent) {
      this.parent.#branches ??= new Set();
      this.parent.#branches.add(this);
    }
  }

  /** Names the fiber the same way in every execution. */
  get path(): string {
    return this.opening?.path ?? '';
  }

  /** The innermost step with tags that it is, or that waits for it. That may be a later try than the one that opened it (G3). */
  get tagged(): TaggedStep | undefined {
    if (!this.execution.hasTaggedSteps) return undefined;
    return this.opening?.step?.tagged ?? this.opening?.call.caller.tagged ?? this.#tagged;
  }

  /** Made at its first call. */
  get calls(): Calls {
    this.#calls ??= new Calls(this);
    return this.#calls;
  }

  get attempt(): number {
    return this.opening?.step?.try ?? this.enclosing?.attempt ?? this.execution.owner.attempt;
  }

  /** A failure here is replayed until this changes. */
  get epoch(): string {
    return `${this.execution.owner.attempt}${this.#tries}`;
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      this.#listenersContext = this.context.runInAsyncScope(captureContext);
      if (this.abortReason) this.#controller.abort(this.abortReason.error);
    }
    return this.#controller.signal;
  }

  hasSignal(signal: AbortSignal): boolean {
    return this.#controller?.signal === signal;
  }

  get hasBranches(): boolean {
    return Boolean(this.#branches?.size);
  }

  /** Whether its code could have noticed a signal, its own or that of a fiber around it. */
  get mayKnowOfSignal(): boolean {
    if (!this.abortReason) return false;
    return this.hasSeenStop || this.#controller !== undefined || this.parent?.mayKnowOfSignal === true;
  }

  /** The fiber whose code is calling this one's context: this one, or the innermost open one inside it. */
  innermost(): Fiber {
    return this.#scope.innermost() ?? this;
  }

  /** The failed try whose code is calling this one's context. Its calls are those that the next try makes. */
  failedCaller(): Fiber | undefined {
    const fiber = this.execution.failedTries ? this.#scope.innermost(true) : undefined;
    return fiber ? fiber.#scope.failed : undefined;
  }

  /**
   * Calls user code. `onEnd` is called with what that code did, whatever signal has fired, and `onUnwound` when its
   * branches have ended too.
   */
  execute(
    body: () => unknown,
    onEnd: (result: Result, isUnwound: boolean) => void,
    onUnwound: () => void,
  ): void {
    const end = (result: Result) => {
      const isUnwound = !this.#calls?.own.size && !this.#branches?.size;
      if (!isUnwound && !this.stop && result.status === 'completed')
        this.execution.reportStrays(this.#calls?.own ?? []);
      this.stop ??= isUnwound ? ALREADY_ENDED : ended();
      this.#scope.fiber = undefined;
      this.execution.setCountdown(this, undefined);
      if (this.#calls?.handOver()) this.#outlived(result);
      onEnd(result, isUnwound);
      if (isUnwound) onUnwound();
      else this.#unwindThen(onUnwound);
    };
    const complete = (value: unknown) => end({ status: 'completed', value });
    const fail = (error: unknown) => {
      const { owner } = this.execution;
      // Shutdown has cut it short, so it has not failed, and runs again in the next process (G6).
      if (!this.abortReason && owner.isStopping && owner.isKept && isFromShutdown(error)) owner.interrupt();
      end({ status: 'failed', error });
    };
    const { interceptors } = this.execution.owner.host;
    let intercepted = body;
    if (interceptors.size > 0)
      for (const each of interceptors) intercepted = each.bind(undefined, this, intercepted);
    this.context.runInAsyncScope(() => {
      let value: unknown;
      try {
        if (this.abortReason) throw this.abortReason;
        value = this.parent ? this.#scope.run(intercepted) : intercepted();
        if (isThenable(value)) return void Promise.resolve(value).then(complete, fail);
      } catch (error) {
        return fail(error);
      }
      complete(value);
    });
  }

  /** What its end counts as. */
  judge(result: Result): Result {
    return this.abortReason ? new Stopped(this.abortReason) : result;
  }

  close(): void {
    const { parent } = this;
    this.execution.addBusy(-1);
    if (!parent) return;
    parent.#branches?.delete(this);
    if (!parent.#branches?.size) parent.#afterBranches?.();
  }

  fire(reason: AbortReason): void {
    if (this.abortReason || this.tagged?.remembers(() => this.fire(reason))) return;
    this.opening?.step?.tagged?.tell('signalled');
    this.abortReason = this.stop = reason;
    this.execution.setCountdown(this, undefined);
    const controller = this.#controller;
    const abort = () => this.#listenersContext?.runInAsyncScope(() => controller?.abort(reason.error));
    if (controller) this.execution.owner.host.batch.later(abort);
    this.#stopCalls(reason);
  }

  /** Drops every timer and lets no code run again. */
  abandon(): void {
    this.stop ??= ended();
    this.execution.setCountdown(this, undefined);
    for (const branch of this.#branches ?? []) branch.abandon();
    for (const call of this.#calls?.own ?? []) this.calls.remove(call);
  }

  /** The innermost fiber that runs code, or failing that the innermost one. */
  busiest(): Fiber {
    const inner = [...(this.#branches ?? [])].map((branch) => branch.busiest());
    return inner.find((fiber) => !fiber.#calls?.awaited.size) ?? inner[0] ?? this;
  }

  /** Whether it runs no code, nor any fiber that it waits for, and all their calls are of these kinds. */
  awaitsOnly(accepts: (kind: CallKind) => boolean): boolean {
    if (!this.#calls?.awaited.size) return false;
    for (const { kind, opened, fiber } of this.#calls.awaited) {
      // A `whilePaused` body keeps its signal back, and that will pass no safe point (G3).
      if (fiber.stop && !opened?.abortReason) return false;
      if (!(kind === 'branch' ? opened?.awaitsOnly(accepts) : accepts(kind))) return false;
    }
    return true;
  }

  /** A deadline does not count a wait for something outside. */
  syncCountdown(): void {
    if (!this.countdown) return;
    let isWaiting = Boolean(this.#calls?.awaited.size);
    for (const { kind } of this.#calls?.awaited ?? []) {
      isWaiting = kind === 'wait' || kind === 'durable';
      if (!isWaiting) break;
    }
    this.countdown.runIf(this.execution.spendsDeadline && !isWaiting);
  }

  /** The code that awaits its calls on an outer context goes on, and another try may make them again. */
  #outlived(result: Result): void {
    const retained = this.opening?.step?.retained;
    if (!retained || (result.status !== 'failed' && !this.abortReason)) return;
    this.#scope.failed = this;
    this.execution.failedTries = (this.execution.failedTries ?? new WeakSet()).add(retained);
  }

  #stopCalls(reason: AbortReason): void {
    for (const branch of this.#branches ?? []) branch.fire(reason);
    for (const call of this.#calls?.own ?? []) if (call.kind !== 'branch') call.reject(reason.error);
  }

  /** Code that awaited the abandoned calls runs on their rejection, so it gets its turn before the close. */
  #unwindThen(onUnwound: () => void): void {
    const { host } = this.execution.owner;
    // Not busy before then: a branch may wait for a call on an outer context, such as a child that needs the slot.
    this.#afterBranches = () => {
      this.execution.addBusy(1);
      host.pacer.next(() =>
        this.context.runInAsyncScope(() => {
          this.execution.addBusy(-1);
          onUnwound();
        }),
      );
    };
    host.batch.run(() => this.#stopCalls(this.stop ?? ended()));
    if (!this.#branches?.size) this.#afterBranches();
  }
}
