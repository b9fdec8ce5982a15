import type { AnyStateMachine, StateValue } from 'xstate';
import type { Run } from '../../actors/run.js';
import type { TaskConfig } from '../../actors/run-spec.js';
import type { Message } from '../../base/vocabulary.js';
import type { MachineHandle, MachineInfo } from '../api/machines.js';

/** One actor of a machine's run, for an inspector. Only a machine has a value and a context. */
export interface MachineActor {
  readonly id: string;
  /** The name of its logic, if that has one. */
  readonly name?: string | undefined;
  readonly status: string;
  readonly machine?: AnyStateMachine | undefined;
  readonly value?: StateValue | undefined;
  readonly context?: unknown;
  readonly children: readonly MachineActor[];
}

/** What the runtime asks about a handler that keeps a state, as a machine's does. */
interface Stateful {
  readonly machine: AnyStateMachine;
  /** The types of message that it does something with. */
  readonly messageTypes: readonly string[];
  /** Whether it also goes on with runs of this other version. */
  takes(version: number): boolean;
  /** The version of the states that a run's execution writes. */
  versionOf(run: Run): number | undefined;
  /** Why it cannot go on from a stored state, if it cannot. */
  problemWith(state: unknown, version: number): string | undefined;
  /** Why it takes no such message, if it does not. */
  refusalOf(message: Message): string | undefined;
  describe(run: Run, readState: () => unknown): MachineInfo | undefined;
  /** The actors behind an answer of `describe`. */
  outlineOf(info: MachineInfo): MachineActor | undefined;
  handleOf(run: Run): MachineHandle;
}

const byHandler = new WeakMap<object, Stateful>();

export function markStateful(handler: object, stateful: Stateful): void {
  byHandler.set(handler, stateful);
}

export function statefulOf(task: TaskConfig | undefined): Stateful | undefined {
  return task && byHandler.get(task.handler);
}
