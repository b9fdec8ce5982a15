import type { Run } from '../actors/run.js';
import type { Worker } from '../actors/worker.js';
import { messageOf } from '../base/errors.js';
import type { Blocker, HoldInfo } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import type { NodeStatus } from './store.js';

/** `pausing` is requested, and `paused` is confirmed. */
export type SupervisorState = 'created' | 'running' | 'pausing' | 'paused' | 'stopping' | 'stopped';

const UNDER_WAY = ['running', 'pausing', 'paused', 'waiting', 'standingBy', 'resuming'] as const;
const UNWINDING = ['closing', 'aborting', 'cancelling', 'interrupting'] as const;
export const RUN_STATES = [
  ...(['accepting', 'delayed', 'queued', 'retrying'] as const),
  ...UNDER_WAY,
  ...UNWINDING,
  ...(['timingOut', 'withheld', 'settling', 'completed', 'failed', 'cancelled', 'interrupted'] as const),
] as const;

/** The states of the run machine. */
export type RunState = (typeof RUN_STATES)[number];

/** The states of the worker machine. */
export type WorkerState =
  | ('created' | 'resting' | 'ready' | 'restarting' | 'failed' | 'stopped' | 'disabled' | 'terminated')
  | (typeof UNDER_WAY)[number]
  | (typeof UNWINDING)[number]
  | ('stopping' | 'disabling');

/** A run, now. */
export interface RunStatus {
  readonly id: string;
  readonly task: string;
  readonly state: RunState;
  readonly attempt: number;
  readonly tags: readonly string[];
  readonly key?: string;
  readonly parentId?: string;
  readonly progress?: unknown;
}

/** A worker, now. */
export interface WorkerStatus {
  readonly state: WorkerState;
  readonly cyclesCompleted: number;
  readonly cyclesFailed: number;
  /** The message of the latest error. */
  readonly lastError?: string;
  /** The cycle's latest `ctx.progress` value, if JSON can hold it. */
  readonly progress?: unknown;
}

/** The supervisor, now, as plain JSON. */
export interface SupervisorStatus {
  readonly state: SupervisorState;
  readonly holds: readonly HoldInfo[];
  /** Runs that have begun and not settled, plus tokens. */
  readonly active: number;
  /** Runs by state. For the four final states, totals since the process began. */
  readonly runs: Readonly<Record<RunState, number>>;
  readonly workers: Readonly<Record<string, WorkerStatus>>;
  /** What unconfirmed holds are waiting for. */
  readonly blockers: readonly Blocker[];
  /** With a cluster store, every node. */
  readonly nodes?: readonly NodeStatus[];
}

export function runStatus({ id, name, state, attemptNumber, tags, key, parent, progress }: Run): RunStatus {
  return {
    id,
    task: name,
    state: state.name as RunState,
    attempt: attemptNumber,
    tags: [...tags],
    ...(key !== undefined && { key }),
    ...(parent && { parentId: parent.id }),
    ...(progress !== undefined && { progress }),
  };
}

export function workerStatus(worker: Worker): WorkerStatus {
  const { cyclesCompleted, cyclesFailed, lastError } = worker;
  const progress = asJson(worker.progress);
  return {
    state: worker.state.name as WorkerState,
    cyclesCompleted,
    cyclesFailed,
    ...(cyclesFailed > 0 && { lastError: messageOf(lastError) }),
    ...(progress !== undefined && { progress }),
  };
}

export function supervisorStatus({
  supervisor,
  coverage,
  confirmations,
  registry,
  journal,
}: Kernel): SupervisorStatus {
  const holds = [...coverage.all];
  const blockers = new Map<string, Blocker>();
  for (const hold of holds) {
    if (hold.isConfirmed || hold.phase !== 'standing') continue;
    for (const each of confirmations.blockersOf(hold))
      blockers.set(`${each.node}/${each.kind}/${each.id}`, each);
  }
  const cluster = journal?.store.cluster;
  const counts = RUN_STATES.map((state) => [state, registry.countOf(state)]);
  return {
    state: supervisor.state.name as SupervisorState,
    holds: holds.map((hold) => hold.toInfo()),
    active: registry.begun + registry.tokenCount,
    runs: Object.fromEntries(counts) as Record<RunState, number>,
    workers: Object.fromEntries([...registry.workers].map(([name, worker]) => [name, workerStatus(worker)])),
    blockers: [...blockers.values()],
    ...(cluster && { nodes: cluster.nodes() }),
  };
}

function asJson(value: unknown): unknown {
  try {
    return value === undefined ? undefined : JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}
