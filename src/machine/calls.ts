import type { AnyEventObject } from 'xstate';
import { HoldfastError } from '../base/errors.js';
import { STATE_PATH } from '../base/records.js';
import type { Result } from '../base/vocabulary.js';
import { type Fiber, PART, runChild, step } from '../runtime/extension.js';
import { REJECT, RESOLVE, tasks } from './kinds.js';
import { type Arrival, type Member, nameOf } from './member.js';

/** The end of a promise or a child run, until the machine takes it. */
export interface Ending extends Arrival {
  readonly member: Member;
  readonly path: string;
  readonly result: Result;
}

interface CallListener {
  /** The state has an `arrival` that it did not have. */
  marked(): void;
  /** `endings` has one more. */
  ended(): void;
}

/** A machine's promise actors, as steps, and its `fromTask` actors, as child runs. */
export class Calls {
  /** In the order of their arrival. */
  readonly endings: Ending[] = [];
  readonly #open = new Map<Member, { readonly path: string; stop(): void }>();

  constructor(
    private readonly root: Fiber,
    private readonly listener: CallListener,
  ) {}

  /** A record that an earlier execution left answers it, so one that has finished never runs again. */
  start(member: Member): void {
    const name = `${nameOf(member)}:${member.number}`;
    const isTask = member.kind === 'task';
    const path = `/${isTask ? PART.namedChild(name) : PART.step(name)}`;
    const { promise, stop, arrival } = isTask ? this.#child(member, name, path) : this.#step(member, name);
    const end = (result: Result) => {
      if (this.root.stop) return;
      this.#open.delete(member);
      this.endings.push({ member, path, result, ...arrival() });
      this.listener.ended();
    };
    this.#open.set(member, { path, stop });
    // Its fiber is the machine's, which reports no stray for a call that it has left behind.
    promise.catch(() => {});
    promise.then(
      (value) => end({ status: 'completed', value }),
      (error) => end({ status: 'failed', error }),
    );
  }

  stop(member: Member): void {
    this.#open.get(member)?.stop();
  }

  /** The records of calls that no actor waits for. A crash leaves one if it comes before the machine takes its end. */
  leftovers(): string[] {
    const { log, children } = this.root.execution.owner;
    const needed = new Set([STATE_PATH, ...[...this.#open.values()].map(({ path }) => path)]);
    return [...log.all()].map(({ path }) => path).filter((path) => !needed.has(path) && !children?.has(path));
  }

  #step(member: Member, name: string) {
    const { actor, logic, scope } = member;
    const { input } = actor.getSnapshot();
    const controller = new AbortController();
    // A hold or the pacer may put off its beginning. Under XState its signal has never fired by then.
    let isStopped = false;
    let stop = () => {
      isStopped = true;
    };
    const promise = step(this.root, name, async ({ signal }) => {
      signal.addEventListener('abort', () => controller.abort(signal.reason));
      member.arrival = undefined;
      try {
        const { self, system, emit } = scope;
        const create = logic.config as (args: object) => unknown;
        const work = create({ input, self, system, emit, signal: controller.signal });
        stop = () => controller.abort();
        if (isStopped) stop();
        return await work;
      } finally {
        // Under a hold its result waits, and must keep its place among the messages.
        member.arrival = this.#now();
        if (!signal.aborted && !controller.signal.aborted) this.listener.marked();
      }
    });
    return { promise, stop: () => stop(), arrival: () => member.arrival ?? this.#now() };
  }

  #child({ actor, logic }: Member, name: string, path: string) {
    const { owner } = this.root.execution;
    const task = owner.host.nameOf(tasks.get(logic.config as object));
    let call: { readonly endedAt: number | undefined; reject(error: unknown): void } | undefined;
    const promise = runChild(this.root, task, actor.getSnapshot().input, { name }, (own) => {
      call = own;
    });
    const stop = () => {
      const reason = 'its actor was stopped';
      const child = owner.children?.get(path) as { cancel(reason: string): void } | undefined;
      if (child) child.cancel(reason);
      else call?.reject(new HoldfastError('CANCELLED', `The child run "${task}" was cancelled: ${reason}`));
    };
    // Its end may have waited for a slot or through a restart, and keeps its place among messages and timers.
    const arrival = () => {
      const now = this.#now();
      return { ...now, at: call?.endedAt ?? now.at };
    };
    return { promise, stop, arrival };
  }

  #now(): Arrival {
    const { owner } = this.root.execution;
    const { size, lastNumber } = owner.openMailbox();
    // Once none waits, a later process may number them from 1 again.
    return { at: owner.host.time.now(), after: size > 0 ? lastNumber : 0 };
  }
}

/** What tells a promise's logic of its end. Throws if the work was done and its result lost, which is no case for `onError`. */
export function eventOf({ result, member }: Ending): AnyEventObject {
  if (result.status === 'completed') return { type: RESOLVE, data: result.value };
  const { error } = result;
  const isLost =
    error instanceof HoldfastError && error.code === 'NOT_STORABLE' && error.path?.startsWith('result');
  if (isLost && member.kind === 'promise') throw error;
  return { type: REJECT, data: error };
}
