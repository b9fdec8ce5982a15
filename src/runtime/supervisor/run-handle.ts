import type { Run } from '../../actors/run.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { RunStatus } from '../api/status.js';
import type { RunHandle } from '../api/types.js';
import { statefulOf } from '../config/stateful.js';
import { runStatus } from '../history/run-info.js';
import type { Live } from '../state/subscriptions.js';
import type { Parts } from './parts.js';
import { pause } from './pause-calls.js';
import { cancel } from './stop-calls.js';

/** Members are getters, so that they can be destructured and cost nothing until they are used. */
class Handle implements RunHandle {
  readonly id: string;
  readonly #parts: Parts;
  /** The run in it is replaced each time that one returns to memory. */
  readonly #ref: { readonly run: Run };
  #settled: Promise<Outcome> | undefined;
  #liveStatus: Live<RunStatus> | undefined;

  constructor(parts: Parts, ref: { readonly run: Run }) {
    this.id = ref.run.id;
    this.#parts = parts;
    this.#ref = ref;
  }

  /** Whoever has an actor may be listening to it, so its run then stays in memory, though its handler does not. */
  get actor(): RunHandle['actor'] {
    if (this.#ref.run.isDetached && !this.#ref.run.state.isFinal) this.#parts.unloader.load(this.id);
    return this.#ref.run.actor;
  }

  get settled(): Promise<Outcome> {
    this.#settled ??= new Promise((resolve) => this.#ref.run.onSettled(resolve));
    return this.#settled;
  }

  get cancel(): RunHandle['cancel'] {
    return (reason) => cancel(this.#parts, this.#ref.run, reason);
  }

  get pause(): RunHandle['pause'] {
    return (options) => pause(this.#parts, options, { run: this.id });
  }

  get send(): RunHandle['send'] {
    return (message, options) => this.#parts.messages.send(this.id, message, options);
  }

  get machine(): RunHandle['machine'] {
    const { run } = this.#ref;
    return statefulOf(run.task)?.handleOf(run);
  }

  get status(): () => RunStatus {
    return this.#live.status;
  }

  get subscribe(): RunHandle['subscribe'] {
    return this.#live.subscribe;
  }

  get #live(): Live<RunStatus> {
    const ref = this.#ref;
    this.#liveStatus ??= this.#parts.subscriptions.live(
      () => {
        if (ref.run.isDetached && !ref.run.state.isFinal) this.#parts.node?.remote.refresh(this.id);
        return runStatus(ref.run);
      },
      () => ref.run.reports,
    );
    return this.#liveStatus;
  }
}

export function handleOf(parts: Parts, run: Run): RunHandle {
  run.ref ??= { run };
  run.ref.handle ??= new Handle(parts, run.ref);
  return run.ref.handle as RunHandle;
}
