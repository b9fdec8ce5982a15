import type { Context, HoldMode, Outcome, Scope } from 'holdfast';
import type { Move, TaskName } from './commands.js';

/* What the model knows of work. All of it comes from watching handlers, and none from the runtime's own state. */

export const TASKS = {
  plain: { tags: ['x'], attempts: 1, concurrency: Infinity, timeoutMs: Infinity },
  fragile: { tags: [], attempts: 3, concurrency: 1, timeoutMs: 200 },
} as const;
export const WORKER_TAGS = { woken: ['x'], ticking: [] } as const;
export const MS = { retry: 20, sleep: 40, interval: 120, patience: 300, grace: 100, abort: 60 } as const;
export const MAX_RESTARTS = 2;

/** A run's input. */
export interface Ticket {
  readonly label: string;
  readonly task: TaskName;
  readonly tags: readonly string[];
  readonly parentId?: string;
  readonly dueAt?: number;
  readonly moves?: readonly Move[] | undefined;
}

export type Ending = Extract<Outcome, { status: 'completed' | 'failed' }>;

/** A run or a worker. */
export class Job {
  /** The attempt or cycle that has not unwound. */
  attempt: Attempt | undefined;
  hasBegun = false;
  /** The result of a `whilePaused` body is kept, like a step's. */
  hasBackedUp = false;
  failures = 0;
  notBefore = 0;
  /** The round of the latest change that a store has to keep. */
  changedIn = 0;
  /** A crash may have lost that change. */
  isInDoubt = false;

  isCancelled = false;
  /** Cancelled before it had a result, so no other outcome will do. */
  mustEndCancelled = false;
  /** Cancelled before its attempt had unwound, so the cancel may outweigh a result. */
  mayEndCancelled = false;
  /** A cancel in mid-transition waits for the listeners that are already due, and one of them may shut down. */
  cancelledLateIn = 0;
  /** What its last attempt gave, the round in which that unwound, and the holds that withheld it. */
  result: Ending | undefined;
  unwoundIn = Infinity;
  withheldBy: ModelHold[] = [];
  outcome: Outcome | undefined;
  readonly steps = new Map<string, { value: string; round: number; isSure: boolean }>();

  power: 'on' | 'stopped' | 'disabled' = 'on';
  owesCycle: 'no' | 'perhaps' | 'yes' = 'no';
  payload: number | undefined;
  wokenByCallbackIn = 0;

  constructor(
    readonly kind: 'run' | 'worker',
    readonly id: string,
    readonly name: string,
    readonly label: string,
    readonly tags: readonly string[],
    readonly parent?: Job,
  ) {}

  get limits() {
    return TASKS[this.name as TaskName];
  }

  get lineage(): Job[] {
    return [this, ...(this.parent?.lineage ?? [])];
  }
}

export class Attempt {
  /** Lines whose code has not ended. */
  readonly lines = new Set<Line>();
  /** `whilePaused` bodies that it is running. */
  bodies = 0;
  hasReturned = false;
  /** Bounds on the time that its deadline may have been charged. */
  leastMs = 0;
  mostMs = 0;

  constructor(
    readonly job: Job,
    readonly signal: AbortSignal,
  ) {}

  get calls(): Call[] {
    return [...this.lines].flatMap((line) => [...line.calls]);
  }

  get isBusy(): boolean {
    return this.bodies > 0 || [...this.lines].some((line) => line.calls.size === 0);
  }

  get isUnwinding(): boolean {
    return this.hasReturned || this.signal.aborted;
  }

  has(...kinds: Call['kind'][]): boolean {
    return this.calls.some((call) => kinds.includes(call.kind));
  }

  /** Stillness, as the guarantees define it for each mode. */
  isStillUnder(mode: HoldMode): boolean {
    if (this.isBusy) return false;
    return mode === 'park' || (this.has('backup') && !this.has('checkpoint', 'sleep', 'wait', 'child'));
  }
}

/** A handler, or the body of a step. */
export class Line {
  readonly calls = new Set<Call>();
  /** Set while it does work of its own and awaits its next moves. */
  prompt: ((moves: readonly (Move | (() => void))[]) => void) | undefined;
  names = 0;

  constructor(
    readonly attempt: Attempt,
    readonly ctx: Context,
    readonly path: string,
  ) {}

  get label(): string {
    return this.attempt.job.label + this.path;
  }
}

export interface Call {
  readonly kind: 'checkpoint' | 'sleep' | 'wait' | 'step' | 'child' | 'backup';
  /** Whether only a hold or the lack of a slot can keep it from returning. */
  readonly isReady: () => boolean;
  /** Whether there has been a moment, since the last rest, at which it was free to pass its safe point. */
  wasFree: boolean;
}

export interface ModelHold {
  readonly kind: 'owned' | 'backup' | 'vote';
  readonly owner: string;
  readonly scope: Scope | undefined;
  mode: HoldMode;
  /** Names a backup. */
  readonly reason?: string;
  readonly except?: Job | undefined;
  expiresAt?: number | undefined;
  /** False for a backup that may not have taken its hold yet, or may have given it up. */
  isCertain: boolean;
  isConfirmed?: boolean;
  followsRelease?: boolean;
  release?: () => Promise<void>;
  confirmed?: (options: { timeoutMs: number }) => Promise<void>;
  /** Set while a backup's body runs. */
  endBody?: ((throws: boolean) => void) | undefined;
}

export function covers({ scope, except }: Pick<ModelHold, 'scope' | 'except'>, job: Job): boolean {
  if (except === job) return false;
  if (!scope) return true;
  return job.lineage.some((each) => {
    if ('tag' in scope) return each.tags.includes(scope.tag);
    if ('worker' in scope) return each.kind === 'worker' && each.name === scope.worker;
    if ('task' in scope) return each.kind === 'run' && each.name === scope.task;
    return 'run' in scope && each.id === scope.run;
  });
}
