import type { Subscription } from 'xstate';
import { LineContext } from '../actors/context.js';
import type { Host } from '../actors/host.js';
import type { Line } from '../actors/line.js';

export const ASK_DELEGATES_MS = 100;
/** Shorter than shutdown's default `abortMs`, so that work which has to be killed is not reported as stuck. */
export const KILL_GRACE_MS = 1000;

// Real timers, whatever the clock: they wait for the operating system.
export const { setTimeout: realTimeout, clearTimeout: clearRealTimeout, setImmediate: nextTurn } = globalThis;
const { setInterval, clearInterval } = globalThis;

const asking = new WeakMap<Host, { readonly tethers: Set<Tether>; readonly timer: NodeJS.Timeout }>();

/** Outside work passes no safe point on this thread, so nothing else would ask the pause delegates. */
function keepAsking(host: Host, tether: Tether): () => void {
  const { tethers, timer } = asking.get(host) ?? {
    tethers: new Set(),
    timer: setInterval(() => host.votes.ask(), ASK_DELEGATES_MS).unref(),
  };
  asking.set(host, { tethers: tethers.add(tether), timer });
  return () => {
    if (!tethers.delete(tether) || tethers.size > 0) return;
    clearInterval(timer);
    asking.delete(host);
  };
}

/** What a tether tells. Both calls come in mid-transition, so they must be quick and run no user code. */
interface Tethered {
  /** Safe points have opened or closed, or the signal has fired. */
  changed?(): void;
  /** Shutdown has given up on the line. No call of its context will ever return. */
  abandoned(): void;
}

/**
 * Ties work outside the event loop to a line of control. The line is busy, and so blocks confirmation,
 * at all times except inside `park()`. Call that only once the outside work is known to be still (G3).
 */
export class Tether {
  isAbandoned = false;
  readonly #subscription: Subscription;
  readonly #stopAsking: () => void;
  #wake: (() => void) | undefined;

  constructor(
    readonly line: Line,
    tethered: Tethered,
  ) {
    const { activity } = line.attempt;
    const changed = () => {
      tethered.changed?.();
      this.nudge();
    };
    this.#subscription = activity.actor.subscribe(() => {
      if (activity.state.is.open) return changed();
      this.isAbandoned = true;
      this.close();
      tethered.abandoned();
      this.nudge();
    });
    line.signal.addEventListener('abort', changed);
    this.#stopAsking = keepAsking(activity.host, this);
  }

  get isStopped(): boolean {
    return this.line.stop !== undefined || this.isAbandoned;
  }

  /** Whether a safe point would let code through. */
  get isFlowing(): boolean {
    return this.line.attempt.activity.state.is.flowing === true && !this.isStopped;
  }

  /** Counts as still until safe points open again, or the signal fires. */
  async park(): Promise<void> {
    const { checkpoint } = new LineContext(this.line);
    // A new hold may come between the release and this code's turn, and then nothing must wake (G5).
    do await checkpoint().catch(() => {});
    while (!this.isFlowing && !this.isStopped);
  }

  /** Resolves at the next change or `nudge()`. It has one waiter at a time. */
  next(): Promise<void> {
    return new Promise((wake) => {
      this.#wake = wake;
    });
  }

  nudge(): void {
    this.#wake?.();
  }

  close(): void {
    this.#subscription.unsubscribe();
    this.#stopAsking();
  }
}
