import type { PauseLine } from '../inspector/protocol.js';
import { ANSWER_MS, Api, timeLimit } from './api.js';
import type { Target } from './target.js';
import { whileLeased } from './url-lease.js';

/** A running app, through its inspector. */
export function urlTarget(address: string, leaseMs: number): Target {
  const api = new Api(address);
  return {
    flag: '--url',
    status: () => api.ask('status', undefined, { expected: 'holds' }),
    async pause(options, patience) {
      const body = { ...options, wait: patience !== undefined, timeoutMs: patience?.timeoutMs };
      const limit = timeLimit(ANSWER_MS + (patience?.timeoutMs ?? 0));
      for await (const line of api.lines<PauseLine>('pause', body, limit)) {
        if (line.type === 'waiting') patience?.onWaiting(line.blockers, line.blockerCount);
        else if (line.type === 'confirmed' || (line.type === 'requested' && !patience)) return line.hold;
      }
      throw api.unreachable('its answer ended before the pause was confirmed');
    },
    resume: (owner, scope) => api.ask('resume', { owner, scope }, { expected: 'released' }),
    cancel: (runId, reason) => api.ask('cancel', { runId, reason }, { expected: 'run' }),
    worker: (request) =>
      api.ask('worker', request, { expected: 'worker', withinMs: ANSWER_MS + request.timeoutMs }),
    whilePaused: (options, patience, body) => whileLeased(api, { ...options, leaseMs }, patience, body),
  };
}
