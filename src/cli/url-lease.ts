import { LONGEST_TIMER_MS } from '../base/clock.js';
import type { ExecLine, Renewal } from '../inspector/protocol.js';
import { ANSWER_MS, type Api } from './api.js';
import { failure, wireOf } from './failure.js';
import { type Lease, type Patience, systemTime } from './target.js';

/** However long the lease is, since that of a cluster behind the app may be short. */
const RENEW_EVERY_MS = 250;
/** The share of a lease that the command counts on. The rest is for ending it before the app goes on. */
const TRUSTED_SHARE = 0.75;
/** The same for a cluster's lease, of which only what is left is known. */
const ENDING_MS = 1000;

/** `whilePaused` over HTTP. The app keeps the hold for `leaseMs` after each renewal. */
export async function whileLeased<Value>(
  api: Api,
  options: { readonly leaseMs: number },
  { timeoutMs, onWaiting }: Patience,
  body: (lease: Lease) => Promise<Value>,
): Promise<Value> {
  const { leaseMs } = options;
  const hangUp = new AbortController();
  const lost = new AbortController();
  const lose = (error: unknown) => {
    const { code, message } = wireOf(error);
    lost.abort(failure('HOLD_LOST', code === 'HOLD_LOST' ? message : `The hold was lost. ${message}`));
  };
  let id: string | undefined;
  let goodUntil = 0;
  const renew = async () => {
    // Counted from when it was sent, since the app may have read it at any time after that.
    const sentAt = systemTime();
    const { clusterLeaseMs = Infinity } = await api.ask<Renewal>('exec/renew', { id }, { withinMs: leaseMs });
    goodUntil = Math.max(goodUntil, sentAt + Math.min(leaseMs * TRUSTED_SHARE, clusterLeaseMs - ENDING_MS));
  };
  // A renewal that fails costs nothing by itself: the app tells of a loss on the stream, and silence meets `goodUntil`.
  const renewing = setInterval(() => id && renew().catch(() => {}), RENEW_EVERY_MS);
  const givingUp = setTimeout(() => hangUp.abort(), Math.min(timeoutMs + ANSWER_MS, LONGEST_TIMER_MS));

  try {
    await new Promise<void>((held, fail) => {
      const follow = async () => {
        for await (const line of api.lines<ExecLine>('exec', { ...options, timeoutMs }, hangUp.signal)) {
          if (line.type === 'requested') id = line.id;
          else if (line.type === 'waiting') onWaiting(line.blockers, line.blockerCount);
          else if (line.type === 'held') held();
        }
        throw api.unreachable('it closed the connection');
      };
      follow().catch((error) => {
        fail(error);
        lose(error);
      });
    });
    clearTimeout(givingUp);
    let value: Value;
    try {
      await renew().catch(lose);
      lost.signal.throwIfAborted();
      value = await body({ signal: lost.signal, goodUntil: () => goodUntil });
      lost.signal.throwIfAborted();
    } catch (error) {
      await api.ask('exec/release', { id }, { withinMs: leaseMs / 4 }).catch(() => {});
      throw error;
    }
    // Only the app's answer shows that the hold stood without a break.
    await api.ask('exec/release', { id }).catch((error) => {
      throw failure(
        'HOLD_LOST',
        `The hold may not have stood to the command's end. ${wireOf(error).message}`,
      );
    });
    return value;
  } finally {
    clearInterval(renewing);
    clearTimeout(givingUp);
    hangUp.abort();
  }
}
