import type { Context, HoldMode, Outcome, Scope } from 'holdfast';
import type { Move, TaskName } from './commands.js';

/* What the model knows of work. All of it comes from watching handlers, and none from the runtime's own state. */

export const TASKS = {
  plain: { tags: ['x'], attempts: 1, concurrency: Infinity, timeoutMs: Infinity },
  fragile: { tags: [], attempts: 3, concurrency: 1, timeoutMs: 200 },
} as const;
export const WORKER_TAGS = { woken: ['x'], ticking: [] } as const;
export const MS = {
  nap: 110,
  unload: 30,
  retry: 20,
  sleep: 40,
  interval: 120,
  patience: 300,
  grace: 100,
  abort: 60,
} as const;
export const MAX_RESTARTS = 2;

/** A run's input. */
export interface Ticket {
  readonly label: string;
  readonly task: TaskName;
  readonly tags: readonly string[];
  /** A label, which stays the same when the parent is retried by hand. */
  readonly parent?: string;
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
  /** A failure has the attempt for which it stands. */
  readonly steps = new Map<string, { value: string; failedIn?: number; round: number; isSure: boolean }>();

  /** The moves of each line, which a later execution makes again, as a real handler would. */
  scripts = new Map<string, Move[]>();
  /** What each attempt has seen of races and of children's failures. */
  readonly seen = new Map<string, unknown>();
  /** Whether it must see its caller's `AsyncLocalStorage` values, or must see none. */
  hasContext: boolean | 'perhaps' = true;
  /** The run that a retry by hand made it from. */
  retryOf: Job | undefined;

  readonly waits = new Map<string, Wait>();
  mailbox: Letter[] = [];
  /** It, or a descendant, has reached a durable wait. */
  hasWaited = false;
  /** For certain. See suspension.ts. */
  isSuspended = false;
  wasSuspendedAtRest = false;
  /** A hold may have come between its child's waking and its own. */
  mayStaySuspended = false;
  /** Its last execution, if that was dropped at a wait and the run may stay there until the wait is over. */
  unloaded: Attempt | undefined;
  /** It was cancelled while unloaded, so it begins once more, to unwind. */
  mayBeCancelled = false;
  /** Deadline time that its next execution takes over, and the most that any execution has had. */
  spent: Pick<Attempt, 'leastMs' | 'mostMs'> | undefined;
  mostMs = 0;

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
  ranAt = 0;
  /** Its handler has made a call that is not recorded. */
  isPinned = false;
  wasUnloaded = false;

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

  /** Nothing is pending but durable waits and children, and the open steps around them. */
  get onlyWaits(): boolean {
    if (!this.job.hasWaited || this.isBusy || this.isUnwinding) return false;
    const others = this.calls.filter(({ kind }) => kind !== 'durable wait' && kind !== 'child');
    return others.length === this.lines.size - 1 && others.every(({ kind }) => kind === 'step');
  }

  has(...kinds: Call['kind'][]): boolean {
    return this.calls.some((call) => kinds.includes(call.kind));
  }

  /** Stillness, as the guarantees define it for each mode. */
  isStillUnder(mode: HoldMode): boolean {
    if (this.isBusy) return false;
    return (
      mode === 'park' ||
      (this.has('backup') && !this.has('checkpoint', 'sleep', 'wait', 'durable wait', 'child'))
    );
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
  readonly kind: 'checkpoint' | 'sleep' | 'wait' | 'durable wait' | 'step' | 'child' | 'backup';
  readonly wait?: Wait;
  /** Whether only a hold or the lack of a slot can keep it from returning. */
  readonly isReady: () => boolean;
  /** Where a crash or a write in flight leaves that in doubt. */
  readonly mayBeReady?: () => boolean;
  /** Whether there has been a moment, since the last rest, at which it was free to pass its safe point. */
  wasFree: boolean;
}

/** A sleep or a receive, in every execution that reaches it. */
export interface Wait {
  readonly name: string;
  readonly types: readonly string[];
  readonly dueAt: number;
  /** Later than `dueAt` if a crash may have lost that. */
  latestDueAt: number;
  round: number;
  isSure: boolean;
  /** What the handler was given. */
  end?: { readonly serial: unknown };
}

export interface Letter {
  readonly serial: number;
  readonly type: string;
  readonly sentAt: number;
  readonly restarts: number;
  /** The last serial that was given before its `send` returned. Sends from inside that call may come first. */
  returnedAt?: number;
  /** One that a crash has left in doubt stays `sending`. */
  state: 'sending' | 'accepted' | 'refused' | 'received';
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
  /** It may have come between a cycle's beginning and the call of its handler. */
  isFromWorkerListener?: boolean;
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
