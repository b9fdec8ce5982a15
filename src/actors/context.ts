import { A, check, invalidOption } from '../base/check.js';
import { quietly, rejecting } from '../base/errors.js';
import type { HoldMode, Scope } from '../base/vocabulary.js';
import { step } from './branch.js';
import { Call } from './call.js';
import { runChild } from './child.js';
import type { Line } from './line.js';

/** Options of `whilePaused`. It has no owner and no expiry: only the body's end releases its hold. */
export interface WhilePausedOptions<Task extends string = string, Worker extends string = string> {
  readonly reason?: string;
  /** Default `'park'`. */
  readonly mode?: HoldMode;
  readonly scope?: Scope<Task, Worker>;
  /** How long to wait for confirmation. Default 5,000. */
  readonly timeoutMs?: number;
}

/** Runs alone. Its `signal` fires if a cluster takes the hold away. */
export type WhilePausedBody<Value> = (hold: { readonly signal: AbortSignal }) => Value | PromiseLike<Value>;

/**
 * A handler's or a step's link to the supervisor. It is one line of control: while it has a call pending,
 * other asynchronous work must be inside a step, and a call is never raced or abandoned.
 */
export interface Context {
  /** Fires on cancel, deadline, `abort` hold and shutdown. Its `reason` is a `HoldfastError` whose code says which. */
  readonly signal: AbortSignal;
  /** The run's id. In a step, an id that is the same in every attempt, to use as an idempotency key. */
  readonly id: string;
  /** 1 for the first. Only failures raise it. */
  readonly attempt: number;
  /** Waits while a `park` hold covers the caller. Rejects once the signal has fired. */
  checkpoint(): Promise<void>;
  /** A checkpoint after `ms`. */
  sleep(ms: number): Promise<void>;
  /** Waits for something outside, with no slot and no deadline running. */
  wait<Value>(promise: PromiseLike<Value>): Promise<Value>;
  /** Runs `body` and keeps its result, so that later attempts skip it. A name is used once in a context. */
  step<Value>(name: string, body: (step: Context) => Value | PromiseLike<Value>): Promise<Value>;
  /** Runs a child. Cancelling the parent cancels it, and a later attempt rejoins it. */
  run<Output = unknown>(task: string, input?: unknown): Promise<Output>;
  /** As the supervisor's, leaving the caller out. The body begins only when no other hold covers the caller. */
  whilePaused<Value>(options: WhilePausedOptions, body: WhilePausedBody<Value>): Promise<Value>;
  /** Reports to listeners, the console and the inspector. */
  progress(value: unknown): void;
}

/** A worker's context. */
export interface WorkerContext<Payload = unknown> extends Context {
  /** What the latest `wake` handed over. A cycle that its interval began has none. */
  readonly payload: Payload | undefined;
}

const PASSED = Promise.resolve();

function waitIn(line: Line, schedule: (wake: () => void) => (() => void) | undefined): Promise<void> {
  const call = new Call<void>(line);
  if (line.stop) call.reject(line.stop.error);
  else
    call.waitFor(
      'sleep',
      schedule(() => call.pass(() => call.resolve(undefined))),
    );
  return call.promise;
}

function checkpointOf(line: Line): () => Promise<void> {
  const { activity } = line.attempt;
  const { pacer, votes } = activity.host;
  return () => {
    // A loop of checkpoints gives the event loop a turn now and then, or no pause could ever arrive.
    if (pacer.isDue()) return waitIn(line, (wake) => void pacer.next(wake));
    if (votes.count > 0) votes.ask();
    if (activity.state.is.flowing && !line.stop) return PASSED;
    const call = new Call<void>(line);
    call.pass(() => call.resolve(undefined));
    return call.promise;
  };
}

/** Members are getters, so that they can be destructured and cost nothing until they are used. */
export class LineContext implements WorkerContext {
  readonly #line: Line;
  #checkpoint: (() => Promise<void>) | undefined;

  constructor(line: Line) {
    this.#line = line;
  }

  /** For the entry points that extend a context. */
  static lineOf(context: Context): Line {
    if (context instanceof LineContext) return context.#line;
    throw invalidOption('ctx', 'must be the context that a handler or a step was given');
  }

  get signal(): AbortSignal {
    return this.#line.signal;
  }

  get id(): string {
    return this.#line.attempt.activity.contextId + this.#line.path;
  }

  get attempt(): number {
    return this.#line.attempt.activity.attemptNumber;
  }

  get payload(): unknown {
    return this.#line.attempt.activity.input;
  }

  get checkpoint(): Context['checkpoint'] {
    this.#checkpoint ??= checkpointOf(this.#line);
    return this.#checkpoint;
  }

  get sleep(): Context['sleep'] {
    return (ms) =>
      rejecting(() => {
        check('ctx.sleep(ms)', ms, A.timeLimit);
        return waitIn(this.#line, (wake) => this.#line.attempt.activity.host.time.after(ms, wake));
      });
  }

  get wait(): Context['wait'] {
    return <Value>(promise: PromiseLike<Value>) => {
      const call = new Call<Value>(this.#line);
      if (this.#line.stop) call.reject(this.#line.stop.error);
      else call.waitFor('wait');
      Promise.resolve(promise).then(
        (value) => call.finish({ status: 'completed', value }),
        (error) => call.finish({ status: 'failed', error }),
      );
      return call.promise;
    };
  }

  get step(): Context['step'] {
    return (name, body) =>
      rejecting(() => {
        check('ctx.step(name)', name, A.name);
        check('ctx.step(body)', body, A.function);
        return step(this.#line, name, (line) => body(new LineContext(line)));
      });
  }

  get run(): Context['run'] {
    return (task, input) => rejecting(() => runChild(this.#line, task, input));
  }

  get whilePaused(): Context['whilePaused'] {
    return (options = {}, body) =>
      quietly(this.#line.attempt.activity.host.whilePaused(this.#line, options, body));
  }

  get progress(): Context['progress'] {
    return (value) => {
      const { activity } = this.#line.attempt;
      if (activity.attempt !== this.#line.attempt) return;
      activity.progress = value;
      activity.host.progressed(activity, value);
    };
  }
}
