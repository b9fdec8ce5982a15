import type { Activity, ActivityState } from '../actors/activity.js';
import { Run } from '../actors/run.js';
import type { Worker } from '../actors/worker.js';
import { checkLimit } from '../base/limits.js';
import type { Blocker } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import type { Token } from './types.js';

/** Everything that the supervisor has: its runs, workers and tokens, and counts of them. */
export class Registry {
  /** Unsettled runs, by id. */
  readonly runs = new Map<string, Run>();
  readonly workers = new Map<string, Worker>();
  /** Activities with an attempt or a cycle under way. */
  readonly open = new Set<Activity>();
  /** Activities that a release may move. */
  readonly held = new Set<Activity>();
  /** Unsettled runs whose handler has been called. */
  begun = 0;
  /** Runs by the index of their state. */
  readonly #counts: { name: string; runs: number }[] = [];
  readonly #byKey = new Map<string, Run>();
  /** A ring. It is searched in order, because it is written for every run and seldom read. */
  readonly #settled: Run[] = [];
  #settledCount = 0;
  readonly #tokens = new Set<{ id: string; name: string; since: number }>();
  #tokensGiven = 0;

  constructor(
    private readonly kernel: Kernel,
    private readonly keepSettled: number,
  ) {}

  get tokenCount(): number {
    return this.#tokens.size;
  }

  /** Runs that no handler has been called for. `maxQueued` bounds them. */
  get queued(): number {
    return this.runs.size - this.begun;
  }

  get isIdle(): boolean {
    return this.runs.size === 0 && this.#tokens.size === 0;
  }

  /** For a final state, the total since the process began. */
  countOf(state: string): number {
    return this.#counts.reduce((sum, { name, runs }) => (name === state ? sum + runs : sum), 0);
  }

  findRun(id: string): Run | undefined {
    const { journal } = this.kernel;
    const run = this.runs.get(id) ?? this.#settled.find((settled) => settled.id === id);
    const stored =
      !run && journal?.isOpen && typeof id === 'string' ? journal.store.findSettled?.(id) : undefined;
    return stored ? Run.settledEarlier(this.kernel, id, stored.task, stored.outcome) : run;
  }

  findByKey(task: string, key: string): Run | undefined {
    return this.#byKey.get(keyOf(task, key));
  }

  add(run: Run): void {
    this.runs.set(run.id, run);
    if (run.key !== undefined) this.#byKey.set(keyOf(run.name, run.key), run);
    if (run.hasBegun) this.begun++;
    if (run.parent && run.childKey !== undefined) {
      run.parent.children ??= new Map();
      run.parent.children.set(run.childKey, run);
    }
    this.#count(run.state, 1);
  }

  delete(run: Run): void {
    this.runs.delete(run.id);
    // A run that was interrupted by itself can come back from a store beside a newer one with its key.
    if (run.key !== undefined && this.findByKey(run.name, run.key) === run)
      this.#byKey.delete(keyOf(run.name, run.key));
    if (run.hasBegun) this.begun--;
  }

  rememberSettled(run: Run): void {
    if (this.keepSettled > 0) this.#settled[this.#settledCount++ % this.keepSettled] = run;
  }

  moved(activity: Activity, from: ActivityState): void {
    const to = activity.state;
    if (to.is.open !== from.is.open) toggle(this.open, activity, to.is.open);
    if (to.is.held !== from.is.held) toggle(this.held, activity, to.is.held);
    if (activity.kind !== 'run') return;
    this.#count(from, -1);
    this.#count(to, 1);
  }

  /** A hold on a child stops its parent's deadline, though the parent's state does not change. */
  syncDeadlines(): void {
    if (!this.kernel.plan.hasDeadlines) return;
    for (const { id, kind, children } of this.open) {
      if (kind === 'run' && children?.size) this.runs.get(id)?.syncDeadline();
    }
  }

  addToken(label: string): Token {
    checkLimit('tokens', this.#tokens.size + 1);
    const { turn, confirmations, time } = this.kernel;
    const token = { id: `token-${++this.#tokensGiven}`, name: label, since: time.now() };
    this.#tokens.add(token);
    return {
      release: () => {
        if (!this.#tokens.delete(token) || this.#tokens.size > 0) return;
        turn.run(() => {
          confirmations.tokenReleased();
          this.kernel.workEnded();
        });
      },
    };
  }

  tokenBlockers(): Blocker[] {
    const now = this.kernel.time.now();
    return [...this.#tokens].map(({ id, name, since }) => ({ kind: 'token', id, name, busyMs: now - since }));
  }

  #count({ index, name }: ActivityState, change: 1 | -1): void {
    this.#counts[index] ??= { name, runs: 0 };
    this.#counts[index].runs += change;
  }
}

function keyOf(task: string, key: string): string {
  return `${task.length}:${task}${key}`;
}

function toggle<Item>(set: Set<Item>, item: Item, isIn: boolean | undefined): void {
  if (isIn) set.add(item);
  else set.delete(item);
}
