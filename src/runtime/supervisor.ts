import { A, check, checkOptions, invalidOption, unknownName } from '../base/check.js';
import { describeBlockers, HoldfastError } from '../base/errors.js';
import type { SupervisorOptions, TasksTaking, Workers } from './definitions.js';
import type { DispatchQuestion } from './events.js';
import { Kernel } from './kernel.js';
import { checkWhilePaused, pause, resume, timeLimitOf } from './pause-calls.js';
import type { VoteOptions } from './pause-votes.js';
import { refused } from './refusal.js';
import { handleOf } from './run-handle.js';
import { supervisorStatus } from './status.js';
import type { AnySupervisor, DispatchOptions, DispatchResult, Supervisor } from './types.js';
import { createWorkerHandle } from './worker-handle.js';

const kernels = new WeakMap<object, Kernel>();

/** Makes a supervisor for these tasks and workers. Nothing runs until `start()`. */
export function createSupervisor<T, W extends Workers, Inputs>(
  options?: SupervisorOptions<T & TasksTaking<Inputs>, W>,
): Supervisor<T, W>;
export function createSupervisor(options: SupervisorOptions = {}): Supervisor {
  const kernel = new Kernel(options);
  const { registry, intake, lifecycle, events } = kernel;
  const workers = new Map(
    [...registry.workers].map(([name, worker]) => [name, createWorkerHandle(kernel, worker)]),
  );

  const supervisor: Supervisor = {
    actor: kernel.rootActor,
    start: () => lifecycle.start(),
    dispatch: (task: string, input?: unknown, options?: DispatchOptions) =>
      new Promise<DispatchResult>((answer, fail) => {
        intake.dispatch({
          task,
          input,
          options,
          accept: (run) => answer({ accepted: true, run: handleOf(kernel, run) }),
          refuse: answer,
          fail,
        });
      }),
    run: (task: string, input?: unknown, options?: DispatchOptions) =>
      new Promise((resolve, fail) => {
        intake.dispatch({
          task,
          input,
          options,
          accept: (run) => run.onOutput(resolve, fail),
          refuse: ({ reason, holds }) => fail(refused(`The run "${task}"`, reason, holds)),
          fail,
        });
      }),
    pause: (options) => pause(kernel, options),
    resume: async (owner, scope) => resume(kernel, owner, scope),
    async whilePaused(options = {}, body) {
      checkWhilePaused(kernel, options, body);
      return kernel.turns.forSupervisor(options, body);
    },
    acquire: (label) => intake.acquire(label),
    getRun(id) {
      const run = registry.findRun(id);
      return run && handleOf(kernel, run);
    },
    getRuns: () => [...registry.runs.values()].map((run) => handleOf(kernel, run)),
    worker(name) {
      const handle = workers.get(name);
      if (!handle) throw unknownName('worker', name, workers.keys());
      return handle;
    },
    on: (type, listener) => events.on(type, listener),
    control(type: string, delegate: (dispatch: DispatchQuestion) => unknown, options?: VoteOptions) {
      check('control(type)', type, A.oneOf('pause', 'dispatch'));
      check('control(delegate)', delegate, A.function);
      checkOptions('control', options, { owner: A.name, reason: A.text });
      return type === 'pause'
        ? kernel.votes.add(delegate as () => unknown, options)
        : events.hub.control('dispatch', delegate);
    },
    status: () => supervisorStatus(kernel),
    waitUntilIdle: async (options) => waitUntilIdle(kernel, timeLimitOf('waitUntilIdle', options, Infinity)),
    shutdown: (options) => lifecycle.shutdown(options),
  };
  kernels.set(supervisor, kernel);
  return supervisor;
}

/** For the other entry points. It is not part of the package's interface. */
export function kernelOf(supervisor: AnySupervisor): Kernel {
  const kernel = kernels.get(supervisor);
  if (!kernel) throw invalidOption('supervisor', 'must be what createSupervisor returned');
  return kernel;
}

function waitUntilIdle({ waiters, registry }: Kernel, timeoutMs: number): Promise<void> {
  const timedOut = () => {
    const blockers = [
      ...[...registry.runs.values()].map((run) => run.toBlocker()),
      ...registry.tokenBlockers(),
    ];
    const message = `The supervisor was not idle after ${timeoutMs} ms. It has ${describeBlockers(blockers)}.`;
    return new HoldfastError('TIMEOUT', message, { blockers });
  };
  return waiters.until(() => registry.isIdle, timeoutMs, timedOut);
}
