import type { Run } from '../actors/run.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import { pause } from './pause-calls.js';
import { type RunStatus, runStatus } from './status.js';
import type { RunHandle } from './types.js';

/** Members are getters, so that they can be destructured and cost nothing until they are used. */
class Handle implements RunHandle {
  readonly id: string;
  readonly #kernel: Kernel;
  readonly #run: Run;
  #settled: Promise<Outcome> | undefined;

  constructor(kernel: Kernel, run: Run) {
    this.id = run.id;
    this.#kernel = kernel;
    this.#run = run;
  }

  get actor(): RunHandle['actor'] {
    return this.#run.actor;
  }

  get settled(): Promise<Outcome> {
    this.#settled ??= new Promise((resolve) => this.#run.onSettled(resolve));
    return this.#settled;
  }

  get cancel(): RunHandle['cancel'] {
    return (reason) => this.#run.cancel(reason);
  }

  get pause(): RunHandle['pause'] {
    return (options) => pause(this.#kernel, options, { run: this.id });
  }

  get status(): () => RunStatus {
    return () => runStatus(this.#run);
  }
}

export function handleOf(kernel: Kernel, run: Run): RunHandle {
  run.handle ??= new Handle(kernel, run);
  return run.handle as RunHandle;
}
