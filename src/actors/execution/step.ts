import { captureContext } from '../../base/async-context.js';
import { Countdown } from '../../base/clock.js';
import type { Result } from '../../base/vocabulary.js';
import { AbortReason, aborted } from './abort-reason.js';
import { Call } from './call.js';
import type { StepOptions } from './context.js';
import type { Execution } from './execution.js';
import { Fiber } from './fiber.js';
import { giveBackUses, namedPath } from './names.js';
import { Replay, retainedBy } from './replay.js';
import type { Entry } from './step-log.js';
import { TaggedStep } from './tagged-step.js';

interface StepTerms extends StepOptions {
  /** A retry of the run forgets its failure, though it has a `retry` of its own. */
  readonly isNeverFinal?: boolean;
  /** Plain JSON for its record's details. */
  readonly note?: object;
}

export function step<Value>(
  fiber: Fiber,
  name: string,
  body: (own: Fiber) => Value | PromiseLike<Value>,
  options: StepTerms = {},
): Promise<Value> {
  const caller = fiber.innermost();
  const path = namedPath(fiber, caller, 'step', name);
  const pending = fiber.calls.rejoin<Value>(path, caller);
  if (pending) return pending;
  const call = new Call<Value>(fiber, `the step "${name}"`, caller, path);
  const entry = fiber.execution.owner.log.get(path);
  if (!call.rejectIfStopped() && !Replay.of(fiber.execution).answer(call, entry)) {
    new Step(call, name, path, body, options).begin(entry);
  }
  return call.promise;
}

/**
 * A step that the log has no answer for: its tries, each a fiber between two safe points.
 *
 * 1. A try that a signal from outside cuts short has not failed, and is not recorded.
 * 2. One that only its caller's end cut short is kept if it completes and cannot have known.
 * 3. Its fiber stays busy until its end is committed, so no hold is confirmed before then (G3).
 */
class Step {
  readonly #context = captureContext();
  readonly #execution: Execution;
  readonly #tags: readonly string[] | undefined;
  readonly #retained: string[] | undefined;
  #try = 1;
  #startedAt: number | undefined;
  /** Set when its own time limit, or a hold on its own tags, fired the signal. */
  #expiry: AbortReason | undefined;

  constructor(
    private readonly call: Call,
    private readonly name: string,
    private readonly path: string,
    private readonly body: (own: Fiber) => unknown,
    private readonly options: StepTerms,
  ) {
    this.#execution = call.fiber.execution;
    this.#tags = options.tags?.length ? [...new Set(options.tags)] : undefined;
    const mayRepeat =
      this.#tags !== undefined || options.retry !== undefined || options.timeoutMs !== undefined;
    this.#retained = retainedBy(call.origin) ?? (mayRepeat ? [] : undefined);
  }

  /** Goes on with the tries that an earlier execution left. */
  begin(earlier: Entry | undefined): void {
    const details = this.options.retry && earlier?.details.epoch === undefined ? earlier?.details : undefined;
    this.#try = details?.attempt ?? 1;
    this.#startedAt = details?.startedAt;
    this.#tryAt(details?.dueAt);
  }

  #tryAt(dueAt: number | undefined): void {
    const { call } = this;
    const { time } = this.#execution.owner.host;
    const pass = () => call.passToBegin(() => (this.#tags ? this.#queue(this.#tags) : this.#run()));
    if (dueAt === undefined || call.rejectIfStopped()) pass();
    else {
      call.waitFor('wait');
      call.onEnd = time.after(dueAt - time.now(), pass);
    }
  }

  #queue(tags: readonly string[]): void {
    const tagged: TaggedStep = new TaggedStep(this.call, tags, {
      run: () => this.#run(tagged),
      abort: (fiber) => this.#stop(fiber, () => aborted(`The step "${this.name}"`)),
    });
    this.call.waitFor('wait');
    this.call.onEnd = () => tagged.tell('unwound');
    tagged.tell('arrive');
  }

  #run(tagged?: TaggedStep): void {
    const { call, name, path, options } = this;
    const execution = this.#execution;
    giveBackUses(call.fiber, path);
    const terms = { try: options.retry && this.#try, retained: this.#retained, tagged };
    const fiber = new Fiber(execution, this.#context, { call, label: name, path, step: terms });
    if (tagged) tagged.fiber = fiber;
    this.#startedAt ??= execution.owner.host.time.now();
    execution.openSteps.set(fiber, this.#startedAt);
    call.waitFor('branch');
    if (options.timeoutMs !== undefined) this.#limit(fiber, options.timeoutMs);
    let ending: Ending;
    const leave = () => {
      tagged?.tell('unwound');
      ending.goOn?.();
      fiber.close();
    };
    const { host } = execution.owner;
    const since = fiber.busySince;
    host.stepBegan(fiber);
    fiber.execute(
      () => this.body(fiber),
      (result) => {
        execution.openSteps.delete(fiber);
        ending = this.#end(fiber, result);
        host.stepEnded(fiber, ending.result, since);
      },
      () => (ending.stored ? execution.untilStored(ending.stored, leave) : leave()),
    );
  }

  /** A limit that passes under a hold costs no try (G6). */
  #limit(fiber: Fiber, timeoutMs: number): void {
    const { owner } = this.#execution;
    const subject = `The step "${this.name}"`;
    const reasonNow = () =>
      owner.mustPark || fiber.tagged?.mustPark
        ? aborted(subject)
        : new AbortReason('TIMEOUT', `${subject} took longer than its timeoutMs of ${timeoutMs}.`, {
            path: this.name,
          });
    const countdown = new Countdown(owner.host.time, timeoutMs, () => this.#stop(fiber, reasonNow));
    this.#execution.setCountdown(fiber, countdown);
  }

  /** Fires the signal of this step alone. */
  #stop(fiber: Fiber, reasonNow: () => AbortReason): void {
    const execution = this.#execution;
    const { owner } = execution;
    const fire = () => {
      if (fiber.abortReason) return;
      this.#expiry = reasonNow();
      fiber.fire(this.#expiry);
    };
    if (owner.state.is.executing) return void owner.host.batch.run(fire);
    // Its code is about to unwind, so its run needs a slot. The step itself needs no place for that.
    // A fiber that has ended refuses calls, though its branches may still wait.
    const slot = new Call(fiber.stop ? execution.root : fiber, undefined, execution.root);
    slot.pass(() => {
      slot.resolve(undefined);
      owner.host.batch.run(fire);
    });
  }

  #end(fiber: Fiber, own: Result): Ending {
    const { call } = this;
    const reason = fiber.abortReason;
    if (this.#execution.owner.execution !== this.#execution) return {};
    if (!reason) return this.#record(fiber, own);
    if (reason === this.#expiry && !call.fiber.stop) {
      return reason.code === 'TIMEOUT' ? this.#record(fiber, fiber.judge(own)) : this.#repeat();
    }
    const isUnaware = reason.code === 'ENDED' && own.status === 'completed' && !fiber.mayKnowOfSignal;
    return isUnaware ? this.#record(fiber, own) : { goOn: () => call.finish(fiber.judge(own)) };
  }

  #record(fiber: Fiber, result: Result): Ending {
    const { call, path } = this;
    const { retry, note } = this.options;
    const { log, host } = this.#execution.owner;
    const hasFailed = result.status === 'failed';
    const waitMs = hasFailed && retry ? host.stepFailed(fiber, retry, result.error) : undefined;
    const now = host.time.now();
    if (waitMs !== undefined) {
      const details = {
        attempt: ++this.#try,
        startedAt: this.#startedAt,
        dueAt: now + waitMs,
        ...(note && { note }),
      };
      return {
        ...this.#repeat(details.dueAt),
        result,
        stored: log.put(path, undefined, details).stored,
      };
    }
    const epoch = hasFailed && (!retry || this.options.isNeverFinal) ? call.caller.epoch : undefined;
    let entry: Entry;
    try {
      entry = log.put(path, result, {
        attempt: fiber.attempt,
        startedAt: this.#startedAt,
        endedAt: now,
        epoch,
        ...(note && { note }),
        ...(fiber.hasBranches && { isUnwinding: true }),
      });
    } catch (error) {
      return this.#record(fiber, { status: 'failed', error });
    }
    if (this.#retained && !retainedBy(call.origin) && !this.#execution.failedTries?.has(this.#retained))
      for (const inner of this.#retained) log.release(inner);
    const replay = Replay.of(this.#execution);
    // The steps inside it may take long, or need other results, so it keeps no place ahead of those.
    if (entry.details.isUnwinding)
      return { result, stored: entry.stored, goOn: () => replay.deliver(call, entry, result) };
    const delivery = replay.reserve(call, entry, result);
    return { result, stored: entry.stored, goOn: () => replay.ready(delivery) };
  }

  #repeat(dueAt?: number): Ending {
    return { goOn: () => this.#tryAt(dueAt) };
  }
}

/** What follows a try, once its fibers have unwound and this is committed. */
interface Ending {
  /** None if it was cut short. */
  readonly result?: Result;
  readonly stored?: Promise<void> | undefined;
  readonly goOn?: () => void;
}
