import type { Result } from '../base/vocabulary.js';
import type { Activity } from './activity.js';
import type { Call, CallKind } from './call.js';
import { LineContext } from './context.js';
import { Line } from './line.js';

/**
 * One execution of a handler, and the count of its lines of control that run code.
 *
 * It is quiet when that count is zero after a turn of the event loop. The turn matters: a promise chain
 * beside a pending call may still have code to run, and only a drained microtask queue proves that it has not (G3).
 */
export class Attempt {
  hasBegun = false;
  result: Result | undefined;
  /** How many calls wait for each kind of thing. */
  readonly waits: Record<CallKind, number> = { gate: 0, sleep: 0, wait: 0, child: 0, turn: 0, branch: 0 };
  readonly root: Line;
  #busy = 0;
  #parked: Map<Call, () => void> | undefined;
  #isWatching = false;
  #returnedInEpoch = -1;

  constructor(readonly activity: Activity) {
    this.root = new Line(this);
  }

  /** Only the gate calls this. */
  begin(): void {
    const { activity, root } = this;
    this.hasBegun = true;
    root.execute(
      () => activity.invoke(new LineContext(root)),
      (result, isUnwound) => {
        this.result = result;
        if (!isUnwound) activity.tell('returned');
      },
      () => activity.unwound(this),
    );
  }

  addBusy(change: 1 | -1): void {
    this.#busy += change;
    if (this.#busy === 0) this.watchForQuiet();
  }

  recount(from: CallKind | undefined, to: CallKind): void {
    if (from) this.waits[from]--;
    this.waits[to]++;
    if (this.#busy === 0) this.watchForQuiet();
  }

  returnFrom(call: Call): void {
    this.waits[call.kind]--;
    this.#parked?.delete(call);
    this.#returnedInEpoch = this.activity.host.pacer.epoch;
    this.watchForQuiet();
  }

  park(call: Call, proceed: () => void): void {
    this.#parked ??= new Map();
    this.#parked.set(call, proceed);
    this.activity.tell('ready');
  }

  /** Lets parked calls try their safe point again. */
  wake(): void {
    const parked = this.#parked;
    this.#parked = undefined;
    for (const [call, proceed] of parked ?? []) call.pass(proceed);
    this.watchForQuiet();
  }

  watchForQuiet(): void {
    if (this.#isWatching || this.#busy > 0 || !this.activity.state.is.executing) return;
    const { pacer } = this.activity.host;
    this.#isWatching = true;
    pacer.next(() => {
      this.#isWatching = false;
      if (this.#busy > 0 || this.activity.attempt !== this) return;
      if (this.#returnedInEpoch === pacer.epoch) this.watchForQuiet();
      else this.activity.tell('quiet');
    });
  }
}
