import type { Worker } from '../../actors/worker.js';
import { HoldfastError, quietly } from '../../base/errors.js';
import type { WorkerHandle } from '../api/types.js';
import { disabledKey } from '../storage/values.js';
import type { Parts } from './parts.js';
import { pause, timeLimitOf } from './pause-calls.js';
import { workerStatus } from './status.js';

export function createWorkerHandle(parts: Parts, worker: Worker): WorkerHandle {
  const { waiters, values } = parts;
  const checkRoom = () => worker.remembered?.checkRoom();

  function until(isMet: () => boolean, timeoutMs = Infinity): Promise<void> {
    return waiters.until(isMet, timeoutMs, () => {
      const message = `${worker.subject} was not idle after ${timeoutMs} ms. It is ${worker.state.name}.`;
      return new HoldfastError('TIMEOUT', message, { blockers: [worker.toBlocker()] });
    });
  }

  function turnOff(event: 'stop' | 'disable'): Promise<void> {
    const { execution } = worker;
    worker.tell(event);
    return until(() => execution === undefined || worker.execution !== execution);
  }

  return {
    actor: worker.actor,
    wake: (payload) => worker.wake(payload),
    cancel: (reason) => worker.cancel(reason),
    pause: (options) => pause(parts, options, { worker: worker.name }),
    start() {
      checkRoom();
      worker.tell('start');
    },
    stop() {
      checkRoom();
      return turnOff('stop');
    },
    enable() {
      checkRoom();
      const stored = values.put(disabledKey(worker.name), false);
      worker.tell('enable');
      return stored;
    },
    disable() {
      checkRoom();
      const stored = values.put(disabledKey(worker.name), true);
      return quietly(Promise.all([stored, turnOff('disable')]).then(() => {}));
    },
    waitUntilIdle: async (options) =>
      until(() => worker.isIdle, timeLimitOf('waitUntilIdle', options, Infinity)),
    ...parts.subscriptions.live(() => workerStatus(worker)),
  };
}
