import type { AsyncContext } from '../../base/async-context.js';
import type { Batch } from '../../base/batch.js';
import type { Calendar } from '../../base/calendar.js';
import type { Countdown, Time } from '../../base/clock.js';
import type { Pacer } from '../../base/pacer.js';
import type { RetryOptions } from '../../base/retry-options.js';
import type { Result } from '../../base/vocabulary.js';
import type { Call, CallKind } from './call.js';
import type { ChildOptions, Meta, WhilePausedBody, WhilePausedOptions } from './context.js';
import { Fiber } from './fiber.js';
import type { Mailbox } from './mailbox.js';
import type { Entry, StepLog } from './step-log.js';
import type { StepHost } from './tagged-step.js';

/** A child run, as its parent's fibers see it. */
export interface Child {
  readonly id: string;
  /** Set once its end is in its parent's log. */
  readonly hasEnded: boolean;
  /** The latest call that waited for it. */
  joiner:
    | { readonly call: Call; readonly epoch: string; ended(entry: Entry, result: Result): void }
    | undefined;
}

export interface ChildRequest {
  readonly call: Call;
  readonly path: string;
  readonly task: string;
  readonly input: unknown;
  readonly options: ChildOptions | undefined;
  readonly retryOf: string | undefined;
  accept(child: Child): void;
  fail(error: unknown): void;
}

/** Goes around the call of a handler or a step. It must call `body` once, at once, and return what that does. */
export type Interceptor = (fiber: Fiber, body: () => unknown) => unknown;

/** What an execution needs of the runtime around it. */
export interface ExecutionHost {
  readonly time: Time;
  readonly calendar: Calendar;
  readonly batch: Batch;
  readonly pacer: Pacer;
  readonly pauseDelegates: { readonly count: number; ask(): void };
  readonly steps: StepHost;
  readonly interceptors: Set<Interceptor>;
  /** In a fleet: resolves once the messages that are stored by now have reached this node's runs. */
  readonly readMail: (() => Promise<void>) | undefined;
  /** The name of a task that was given as a name, or as its definition. */
  nameOf(task: unknown): string;
  startChild(request: ChildRequest): void;
  whilePaused<Value>(
    caller: Fiber,
    options: WhilePausedOptions,
    body: WhilePausedBody<Value>,
  ): Promise<Value>;
  stepBegan(fiber: Fiber): void;
  /** A try that began at this monotonic time has ended. One that was cut short has no result. */
  stepEnded(fiber: Fiber, result: Result | undefined, since: number): void;
  /** Returns how long to wait before the step's next try, or `undefined` to give up. */
  stepFailed(fiber: Fiber, retry: RetryOptions, error: unknown): number | undefined;
  /** A fiber has ended without awaiting this work. */
  leftStrays(owner: Owner, work: readonly string[]): void;
}

/** Whoever a handler is executed for. Its machine says when safe points let code through. */
export interface Owner {
  readonly host: ExecutionHost;
  readonly state: {
    readonly is: { readonly flowing?: true; readonly executing?: true; readonly suspended?: true };
  };
  readonly priority: number;
  readonly execution: Execution | undefined;
  readonly contextId: string;
  /** What its steps' ids begin with. */
  readonly stepIdBase: string;
  readonly attempt: number;
  readonly input: unknown;
  readonly meta: Meta;
  readonly log: StepLog;
  readonly children: ReadonlyMap<string, Child> | undefined;
  readonly isInOwnBody: boolean;
  readonly mustPark: boolean;
  /** It was cancelled while unloaded, and replays only to unwind where it waited. */
  readonly isCancelPending: boolean;
  readonly isStopping: boolean;
  /** It outlives this process, and goes on in another if it is interrupted. */
  readonly isKept: boolean;
  interrupt(): void;
  /** Throws `UNSUPPORTED` unless the wait would be kept as well as the owner is. */
  require(wait: 'sleeps' | 'messages'): void;
  /** Throws as `require` does. */
  openMailbox(): Mailbox;
  invoke(root: Fiber): unknown;
  unwound(execution: Execution): void;
  progressed(value: unknown, fiber: Fiber): void;
  syncDeadline(): void;
  tell(event: 'returned' | 'ready' | 'quiet'): void;
}

/**
 * One execution of a handler, and the count of its fibers that run code.
 *
 * It is quiet when that count is zero after a turn of the event loop. The turn matters: a promise chain
 * beside a pending call may still have code to run, and only a drained microtask queue proves that it has not (G3).
 */
export class Execution {
  hasBegun = false;
  result: Result | undefined;
  /** How many calls wait for each kind of thing. */
  readonly waits: Record<CallKind, number> = {
    gate: 0,
    sleep: 0,
    wait: 0,
    durable: 0,
    child: 0,
    turn: 0,
    branch: 0,
  };
  readonly root: Fiber;
  /** How many calls have returned. */
  returns = 0;
  /** How many calls wait for code that is not the runtime's to watch, as `ctx.wait` does. */
  foreignWaits = 0;
  /** It has done something outside a step that replay would do again, so it must stay in memory. */
  isPinned = false;
  hasTaggedSteps = false;
  /** Set once code of a failed try may still make calls: the retained paths of each such step, which stay in the heap. */
  failedTries: WeakSet<string[]> | undefined;
  stepsBeingStored = 0;
  spendsDeadline = false;
  /** Made at the first recorded call. */
  replay: { stir(): void } | undefined;
  /** Called once it is over, also if its handler was left where it waited. */
  onClosed: (() => void) | undefined;
  #openSteps: Map<Fiber, number> | undefined;
  #timed: Set<Fiber> | undefined;
  #busy = 0;
  #parked: Map<Call, () => void> | undefined;
  #isWatching = false;
  #returnedInEpoch = -1;

  constructor(
    readonly owner: Owner,
    context: AsyncContext,
  ) {
    this.root = new Fiber(this, context);
  }

  /** The steps whose bodies are running, and when each first began. */
  get openSteps(): Map<Fiber, number> {
    this.#openSteps ??= new Map();
    return this.#openSteps;
  }

  /** Only the gate calls this. */
  begin(): void {
    const { owner, root } = this;
    this.hasBegun = true;
    root.execute(
      () => owner.invoke(root),
      (result, isUnwound) => {
        this.result = root.judge(result);
        if (!isUnwound) owner.tell('returned');
      },
      () => owner.unwound(this),
    );
  }

  reportStrays(calls: Iterable<Call>): void {
    const work = [...calls].flatMap((call) => (call.isStray ? (call.work ?? []) : []));
    if (work.length > 0) this.owner.host.leftStrays(this.owner, work);
  }

  /** Gives a fiber a deadline, or takes it away. */
  setCountdown(fiber: Fiber, countdown: Countdown | undefined): void {
    if (fiber.countdown === countdown) return;
    fiber.countdown?.runIf(false);
    fiber.countdown = countdown;
    this.#timed ??= new Set();
    if (countdown) this.#timed.add(fiber);
    else this.#timed.delete(fiber);
    this.owner.syncDeadline();
    fiber.syncCountdown();
  }

  /** Calls back when a step's end is committed. */
  untilStored(stored: Promise<void>, then: () => void): void {
    const count = (change: 1 | -1) => {
      this.stepsBeingStored += change;
      this.owner.syncDeadline();
    };
    count(1);
    void stored.then(() => {
      count(-1);
      then();
    });
  }

  get hasCountdowns(): boolean {
    return Boolean(this.#timed?.size);
  }

  spendDeadlineIf(spends: boolean): void {
    if (this.spendsDeadline === spends) return;
    this.spendsDeadline = spends;
    for (const fiber of this.#timed ?? []) fiber.syncCountdown();
  }

  addBusy(change: 1 | -1): void {
    this.#busy += change;
    if (this.#busy === 0) this.watchForQuiet();
  }

  recount(from: CallKind | undefined, to: CallKind): void {
    if (from) this.waits[from]--;
    this.waits[to]++;
    if (this.#busy === 0) this.watchForQuiet();
    // Code beside a wait has made a call, so what was recorded of the suspension is no longer all of it.
    if (!from && this.owner.state.is.suspended && !this.root.stop) this.owner.tell('ready');
  }

  returnFrom(call: Call): void {
    this.waits[call.kind]--;
    this.returns++;
    this.#parked?.delete(call);
    this.replay?.stir();
    this.#returnedInEpoch = this.owner.host.pacer.epoch;
    this.watchForQuiet();
  }

  park(call: Call, proceed: () => void): void {
    this.#parked ??= new Map();
    this.#parked.set(call, proceed);
    this.owner.tell('ready');
  }

  /** Lets parked calls try their safe point again. */
  wake(): void {
    const parked = this.#parked;
    this.#parked = undefined;
    for (const [call, proceed] of parked ?? []) call.pass(proceed);
    this.watchForQuiet();
  }

  watchForQuiet(): void {
    if (this.#isWatching || this.#busy > 0 || !this.owner.state.is.executing) return;
    const { pacer } = this.owner.host;
    this.#isWatching = true;
    pacer.next(() => {
      this.#isWatching = false;
      if (this.#busy > 0 || this.owner.execution !== this) return;
      if (this.#returnedInEpoch === pacer.epoch) this.watchForQuiet();
      else this.owner.tell('quiet');
    });
  }
}
