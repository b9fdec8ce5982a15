import { type AnyActorRef, type AnyActorScope, toObserver } from 'xstate';
import { isThenable } from '../base/check.js';
import { isStandIn } from './refs.js';

interface Watcher {
  isInTurn(): boolean;
  /** An action has returned a promise. */
  adopt(action: string, promise: PromiseLike<unknown>): void;
  stopping(child: AnyActorRef): void;
}

/** What a machine's logic is given in place of XState's own scope. */
export function watchedScope(scope: AnyActorScope, watcher: Watcher): AnyActorScope {
  return {
    ...scope,
    actionExecutor({ exec, type, info, params }) {
      const watched: typeof exec = (...args) => {
        const result: unknown = watcher.isInTurn() ? exec?.(...args) : undefined;
        if (isThenable(result)) watcher.adopt(type, result);
      };
      scope.actionExecutor({ type, info, params, exec: watched });
    },
    stopChild(child) {
      // It has stopped already, and XState would throw because it has no parent.
      if (isStandIn(child)) return;
      watcher.stopping(child);
      scope.stopChild(child);
    },
  };
}

/** XState tells subscribers of every transition, and would repeat a snapshot for each no-op between turns. */
export function tellOnlyInTurns(actor: AnyActorRef, isInTurn: () => boolean): void {
  const { subscribe } = actor;
  actor.subscribe = (...handlers: Parameters<typeof toObserver>) => {
    const observer = toObserver(...handlers);
    const next = (snapshot: unknown) => isInTurn() && observer.next?.(snapshot);
    return subscribe.call(actor, { ...observer, next } as never);
  };
}
