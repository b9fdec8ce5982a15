import { type EventObject, type InspectionEvent, type Subscription, toObserver } from 'xstate';
import { A, check } from '../base/check.js';
import { checkLimit } from '../base/limits.js';
import type { Core, MachineHandle, Run } from '../runtime/extension.js';

/** A machine that has to hear of holds even while its run is suspended. */
export interface Attentive {
  readonly run: Run;
  /** It has a callback or an observable that has not been stopped. */
  readonly isListening: boolean;
  holdsChanged(): void;
}

/** A subscriber of snapshots has no `type`. */
interface Follower {
  readonly type: string | undefined;
  readonly listener: (value: never) => unknown;
}

const hubs = new WeakMap<Core, Hub>();

/** What one supervisor's machines share. */
export class Hub {
  readonly attentive = new Set<Attentive>();
  readonly inspect: ((event: InspectionEvent) => void) | undefined;
  /** By run, since they outlast its stay in memory. */
  readonly #followers = new Map<string, Set<Follower>>();

  private constructor(private readonly core: Core) {
    const { events, confirmations, holdIndex, config } = core;
    const observer = config.inspect && toObserver(config.inspect);
    this.inspect = observer && ((event) => this.#contain(() => observer.next?.(event), 'actor'));
    for (const type of ['hold.taken', 'hold.released'] as const) {
      events.on(type, () => {
        for (const machine of [...this.attentive]) machine.holdsChanged();
      });
    }
    events.on('run.settled', ({ runId }) => this.#followers.delete(runId));
    confirmations.sources.add((hold) =>
      [...this.attentive]
        .filter(({ run, isListening }) => isListening && holdIndex.covers(hold, run))
        .map(({ run }) => run.toBlocker()),
    );
  }

  static of(core: Core): Hub {
    const hub = hubs.get(core) ?? new Hub(core);
    hubs.set(core, hub);
    return hub;
  }

  handleOf({ id, state }: Run): MachineHandle {
    const follow = (type: string | undefined, listener: Follower['listener']): Subscription => {
      check('run.machine: listener', listener, A.function);
      const follower = { type, listener };
      const followers = this.#followers.get(id) ?? new Set();
      checkLimit('delegates of one type', followers.size + 1);
      if (!state.isFinal) this.#followers.set(id, followers.add(follower));
      return {
        unsubscribe: () =>
          void (followers.delete(follower) && followers.size === 0 && this.#followers.delete(id)),
      };
    };
    return {
      subscribe: (listener) => follow(undefined, listener),
      on(type, listener) {
        check('run.machine.on(type)', type, A.name);
        return follow(type, listener);
      },
    };
  }

  /** Tells a run's followers of a snapshot, or of an event that it has emitted. */
  tell(runId: string, value: unknown, emitted?: EventObject): void {
    const followers = this.#followers.get(runId);
    if (!followers) return;
    for (const { type, listener } of [...followers]) {
      const isWanted = emitted ? type === '*' || type === emitted.type : type === undefined;
      if (isWanted) this.#contain(() => listener(value as never), 'listener');
    }
  }

  #contain(work: () => unknown, source: 'actor' | 'listener'): void {
    const report = (error: unknown) => this.core.events.report(error, source);
    try {
      // In a batch, as any listener is, or `strict` would take its promises for the run's.
      this.core.batch.whole(() => {
        const result = work();
        if (result instanceof Promise) result.catch(report);
      });
    } catch (error) {
      report(error);
    }
  }
}
