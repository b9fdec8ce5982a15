import type { AnyActorScope, AnyEventObject, Snapshot } from 'xstate';
import { STOP } from './kinds.js';
import type { Member } from './member.js';

type Status = 'running' | 'restarted' | 'stopped' | { readonly error: unknown };

const isRunning = (status: Status | undefined) => status === 'running' || status === 'restarted';

/**
 * A machine's callbacks and observables, which are stopped for a hold and started again afterwards.
 * The logic of one gets events only while it runs, and none is forgotten while it may still be running (G3).
 */
export class Listeners {
  readonly #statuses = new Map<Member, Status>();
  /** What each one's latest start sends its events through. */
  readonly #systems = new WeakMap<Member, AnyActorScope['system']>();

  constructor(private readonly report: (error: unknown) => void) {}

  get size(): number {
    return this.#statuses.size;
  }

  get isAnyRunning(): boolean {
    return [...this.#statuses.values()].some(isRunning);
  }

  addStopped(member: Member): void {
    this.#statuses.set(member, 'stopped');
  }

  /** It counts as running only afterwards, since until then it has no clean-up for a stop to call. */
  start(member: Member, status: Status = 'running'): void {
    const { logic, actor, scope } = member;
    const system = Object.create(scope.system);
    this.#systems.set(member, system);
    logic.start?.(actor.getSnapshot(), { ...scope, system });
    this.#statuses.set(member, status);
  }

  /**
   * Starts one that was stopped, and returns whether there was anything to do. Failures go to `fail` once all have
   * been started, since an `onError` may send to the others.
   */
  restartNext(fail: (member: Member, error: unknown) => void): boolean {
    for (const [member, status] of this.#statuses) {
      if (status !== 'stopped') continue;
      try {
        this.start(member, 'restarted');
      } catch (error) {
        this.#statuses.set(member, { error });
      }
      return true;
    }
    for (const [member, status] of this.#statuses) {
      if (typeof status === 'string') continue;
      this.#statuses.delete(member);
      fail(member, status.error);
      return true;
    }
    return false;
  }

  transition(member: Member, snapshot: Snapshot<unknown>, event: AnyEventObject): Snapshot<unknown> {
    const status = this.#statuses.get(member);
    const isStop = event.type === STOP.type;
    if (isStop) this.#statuses.delete(member);
    if (!isRunning(status))
      return isStop ? { ...snapshot, status: 'stopped', output: undefined, error: undefined } : snapshot;
    try {
      const next = member.logic.transition(snapshot, event, member.scope);
      // The end may be that of the subscription before a hold, which would leave this one open.
      if (next.status !== 'active' && this.#statuses.delete(member) && status === 'restarted')
        this.#stop(member);
      return next;
    } catch (error) {
      // XState would leave it running, where no hold could reach it.
      if (this.#statuses.delete(member)) this.#stop(member);
      throw error;
    }
  }

  stopAll(): void {
    for (const [member, status] of this.#statuses) {
      if (!isRunning(status)) continue;
      this.#statuses.set(member, 'stopped');
      this.#stop(member);
    }
  }

  /** XState's stop gives a new snapshot, which is not used, so the machine sees nothing of it. */
  #stop(member: Member): void {
    const { logic, actor, scope } = member;
    try {
      logic.transition(actor.getSnapshot(), STOP, scope);
    } catch (error) {
      this.report(error);
    }
    // XState ignores a stopped actor's `sendBack`, such as its socket's late `close`, but takes this one for active.
    Object.assign(this.#systems.get(member) ?? {}, { _relay() {} });
  }
}
