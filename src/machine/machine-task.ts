import type {
  AnyStateMachine,
  EmittedFrom,
  EventFromLogic,
  InputFrom,
  OutputFrom,
  SnapshotFrom,
} from 'xstate';
import { A, check, invalidOption, rule, show } from '../base/check.js';
import { messageOf } from '../base/errors.js';
import {
  type Context,
  coreOfHost,
  FiberContext,
  type MachineActor,
  type MachineHandle,
  type MachineInfo,
  markStateful,
  type Run,
  type TaskOptions,
} from '../runtime/extension.js';
import { Hub } from './hub.js';
import { isMachine } from './kinds.js';
import { MachineRun } from './machine-run.js';
import { storedOutline } from './outline.js';
import { POSTED } from './posted.js';
import type { State, StoredSnapshot } from './stored.js';
import { Versions } from './versions.js';

/** A task's options, and those that cover a changed chart. */
interface MachineTaskOptions<Input = unknown> extends Omit<TaskOptions<Input>, 'handler' | 'previous'> {
  /** The machines of earlier versions. Their runs go on with them. */
  readonly previous?: Readonly<Record<number, AnyStateMachine>>;
  /** Turns a snapshot of any other earlier version into one of this. It must be pure: it is also called to check. */
  readonly migrate?: (snapshot: StoredSnapshot, version: number) => StoredSnapshot;
}

/** A task for a supervisor's table. */
export interface MachineTask<Machine extends AnyStateMachine = AnyStateMachine> {
  readonly handler: {
    (input: InputFrom<Machine>, ctx: Context): Promise<OutputFrom<Machine>>;
    /** Only in its type, for `send` and a run's handle to be inferred from. */
    readonly '~machine': {
      readonly event: EventFromLogic<Machine>;
      readonly handle: MachineHandle<SnapshotFrom<Machine>, EmittedFrom<Machine>>;
    };
  };
}

const A_MACHINE = rule('an XState 5 machine', isMachine);

const isReserved = (type: string) => type === '*' || type === POSTED || type.startsWith('xstate.');

/** Makes a task of a machine. Its input and output are the run's, and its events are the run's messages. */
export function machineTask<Machine extends AnyStateMachine>(
  machine: Machine,
  options: MachineTaskOptions<InputFrom<Machine>> = {},
): MachineTask<Machine> {
  check('machineTask(machine)', machine, A_MACHINE);
  check('machineTask(options)', options, A.object);
  const { migrate, previous = {}, ...terms } = options;
  const { version = 1 } = terms;
  if ('handler' in terms)
    throw invalidOption('machineTask.handler', 'is not an option. The machine is the handler');
  if (migrate !== undefined) check('machineTask.migrate', migrate, A.function);
  check('machineTask.previous', previous, A.object);
  for (const [key, earlier] of Object.entries(previous)) {
    const path = `machineTask.previous.${key}`;
    if (!/^[1-9]\d*$/.test(key) || Number(key) === version)
      throw invalidOption(path, `must be a version other than the task's own, which is ${version}`);
    check(path, earlier, A_MACHINE);
  }
  const versions = new Versions(machine, version, previous, migrate);
  const underWay = new WeakMap<object, MachineRun>();
  const outlines = new WeakMap<MachineInfo, () => MachineActor>();

  async function handler(input: unknown, ctx: Context): Promise<unknown> {
    const root = FiberContext.fiberOf(ctx);
    const { execution } = root;
    if (root !== execution.root || (execution.owner as Partial<Run>).task?.handler !== handler) {
      throw invalidOption(
        'machineTask',
        'must be a task of its own. Run it with ctx.run, and do not call its handler',
      );
    }
    const run = new MachineRun(root);
    underWay.set(execution, run);
    return run.execute(versions, input);
  }

  markStateful(handler, {
    machine,
    messageTypes: machine.events.filter((type) => !isReserved(type)),
    takes: (other) => versions.takes(other),
    versionOf: ({ execution }) => execution && underWay.get(execution)?.version,
    problemWith(state, accepted) {
      try {
        return void versions.open(state as State, accepted);
      } catch (error) {
        return messageOf(error);
      }
    },
    refusalOf({ type }) {
      return isReserved(type)
        ? `A machine cannot be sent ${show(type)}: only its own actors make such events.`
        : undefined;
    },
    describe({ execution }, readState) {
      const run = execution && underWay.get(execution);
      const live = run?.info;
      const stored = live ? undefined : (readState() as State | undefined);
      const info = live ?? (stored && { value: stored.value, context: stored.context });
      if (live) outlines.set(live, () => run.outline);
      else if (info && stored)
        outlines.set(info, () => storedOutline(previous[stored.holdfast.version] ?? machine, stored));
      return info;
    },
    outlineOf: (info) => outlines.get(info)?.(),
    handleOf: (run) => Hub.of(coreOfHost(run.host)).handleOf(run),
  });
  return { ...terms, handler } as unknown as MachineTask<Machine>;
}
