import type { Result } from '../base/vocabulary.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import { type Cause, ended } from './cause.js';

/**
 * One line of control: a handler, or the body of one step.
 *
 * 1. A line is busy from its creation to its close, except while it has a call pending.
 * 2. It closes only after its own code and every line opened from it have ended (G7).
 * 3. Once its signal has fired, the cause decides its result (G8).
 */
export class Line {
  /** Why its signal fired. */
  cause: Cause | undefined;
  /** Why its calls fail: the signal, or its own end. */
  stop: Cause | undefined;
  busySince: number;
  /** How often each step name and child has been used here. */
  names: Map<string, number> | undefined;
  #calls: Set<Call> | undefined;
  #branches: Set<Line> | undefined;
  #controller: AbortController | undefined;
  #afterBranches: (() => void) | undefined;

  constructor(
    readonly attempt: Attempt,
    readonly parent?: Line,
    readonly label?: string,
    /** Names the line the same way in every attempt. */
    readonly path = '',
  ) {
    this.busySince = attempt.activity.host.time.now();
    attempt.addBusy(1);
    if (parent) {
      parent.#branches ??= new Set();
      parent.#branches.add(this);
    }
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.cause) this.#controller.abort(this.cause.error);
    }
    return this.#controller.signal;
  }

  /** Calls user code. `onEnd` is called when that code has ended, and `onUnwound` when its branches have too. */
  execute(
    body: () => unknown,
    onEnd: (result: Result, isUnwound: boolean) => void,
    onUnwound: () => void,
  ): void {
    const end = (result: Result) => {
      const isUnwound = !this.#calls?.size && !this.#branches?.size;
      this.stop ??= isUnwound ? ALREADY_ENDED : ended();
      onEnd(this.cause ? new Stopped(this.cause) : result, isUnwound);
      if (isUnwound) onUnwound();
      else this.#unwindThen(onUnwound);
    };
    const complete = (value: unknown) => end({ status: 'completed', value });
    const fail = (error: unknown) => end({ status: 'failed', error });
    let value: unknown;
    try {
      value = this.cause ? undefined : body();
      if (isThenable(value)) {
        Promise.resolve(value).then(complete, fail);
        return;
      }
    } catch (error) {
      fail(error);
      return;
    }
    complete(value);
  }

  close(): void {
    const { parent } = this;
    this.attempt.addBusy(-1);
    if (!parent) return;
    parent.#branches?.delete(this);
    if (!parent.#branches?.size) parent.#afterBranches?.();
  }

  fire(cause: Cause): void {
    if (this.cause) return;
    this.cause = this.stop = cause;
    const controller = this.#controller;
    if (controller) this.attempt.activity.turn.later(() => controller.abort(cause.error));
    this.#stopCalls(cause);
  }

  /** Drops every timer and lets no code run again. */
  abandon(): void {
    this.stop ??= ended();
    for (const branch of this.#branches ?? []) branch.abandon();
    for (const call of this.#calls ?? []) this.removeCall(call);
  }

  /** The innermost line that runs code, or failing that the innermost one. */
  busiest(): Line {
    const inner = [...(this.#branches ?? [])].map((branch) => branch.busiest());
    return inner.find((line) => !line.#calls?.size) ?? inner[0] ?? this;
  }

  hasCall(call: Call): boolean {
    return this.#calls?.has(call) === true;
  }

  addCall(call: Call): void {
    this.#calls ??= new Set();
    this.attempt.recount(undefined, call.kind);
    if (this.#calls.add(call).size === 1) this.attempt.addBusy(-1);
  }

  removeCall(call: Call): boolean {
    if (!this.#calls?.delete(call)) return false;
    if (this.#calls.size === 0) {
      this.attempt.addBusy(1);
      this.busySince = this.attempt.activity.host.time.now();
    }
    this.attempt.returnFrom(call);
    call.cleanUp?.();
    return true;
  }

  #stopCalls(cause: Cause): void {
    for (const branch of this.#branches ?? []) branch.fire(cause);
    for (const call of this.#calls ?? []) if (call.kind !== 'branch') call.reject(cause.error);
  }

  /** Code that awaited the abandoned calls runs on their rejection, so it gets its turn before the close. */
  #unwindThen(onUnwound: () => void): void {
    const { host } = this.attempt.activity;
    this.attempt.addBusy(1);
    this.#afterBranches = () =>
      host.pacer.next(() => {
        this.attempt.addBusy(-1);
        onUnwound();
      });
    host.turn.run(() => this.#stopCalls(this.stop ?? ended()));
    if (!this.#branches?.size) this.#afterBranches();
  }
}

const ALREADY_ENDED = ended();

/** The result of a line whose signal fired. Few of these errors are ever read. */
class Stopped {
  readonly status = 'failed';

  constructor(private readonly cause: Cause) {}

  get error(): unknown {
    return this.cause.error;
  }
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}
