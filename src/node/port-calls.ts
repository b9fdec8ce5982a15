import { HoldfastError } from '../base/errors.js';
import type { Scope } from '../base/vocabulary.js';
import type { DispatchOptions, Hold, PauseOptions, Supervisor, WaitOptions } from '../runtime/extension.js';
import { convertParts, type Method, type ToSupervisor } from './port-protocol.js';
import { packThrown, type Thrown, unpackThrown } from './thrown.js';

/** Makes a connected thread's calls. The supervisor checks their arguments, as it does anyone's. */
export class PortCalls {
  lastId = 0;
  /** By the id of the call that took each. The thread says when it has dropped a handle. */
  readonly #holds = new Map<number, Hold>();

  constructor(
    private readonly supervisor: Supervisor,
    private readonly name: string,
    private readonly answer: (id: number, answer: Promise<unknown>) => void,
    private readonly report: (error: unknown) => void,
  ) {}

  async make({ id, method, args }: Extract<ToSupervisor, { type: 'call' }>): Promise<unknown> {
    const { supervisor } = this;
    this.lastId = id;
    const methods = {
      status: () => supervisor.status(),
      run: supervisor.run,
      dispatch: async (task: string, input: unknown, options?: DispatchOptions) => {
        const result = await supervisor.dispatch(task, input, options);
        if (!result.accepted) return result;
        this.answer(
          -id,
          result.run.settled.then((outcome) => convertParts(outcome, packThrown)),
        );
        return { accepted: true, runId: result.run.id };
      },
      cancel: (runId: string, reason: unknown) => supervisor.actor.send({ type: 'cancel', runId, reason }),
      pause: (options?: PauseOptions) => {
        this.#holds.set(id, supervisor.pause({ ...options, owner: options?.owner ?? this.name }));
        return id;
      },
      resume: (owner?: string, scope?: Scope) => supervisor.resume(owner ?? this.name, scope),
      confirmed: (holdId: number, options?: WaitOptions) => this.#hold(holdId).confirmed(options),
      release: (holdId: number) => this.#hold(holdId).release(),
      report: (error: Thrown) => this.report(unpackThrown(error)),
    } satisfies Record<Method, unknown>;
    return Reflect.apply(methods[method], undefined, args);
  }

  forgetHold(id: number): void {
    this.#holds.delete(id);
  }

  #hold(id: number): Hold {
    const hold = this.#holds.get(id);
    if (!hold) throw new HoldfastError('HOLD_RELEASED', 'The hold is no longer known.');
    return hold;
  }
}
