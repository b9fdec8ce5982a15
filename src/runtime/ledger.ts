import type { Ledger } from '../actors/host.js';
import { Run } from '../actors/run.js';
import { messageOf } from '../base/errors.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Journal } from './journal.js';
import type { StoreChange } from './store.js';

/** Turns what happens to a run into changes for a store that keeps runs. */
export class JournalLedger implements Ledger {
  /** Recovered runs. Their beginning is committed first, so that one that kills the process is counted. */
  readonly suspects = new WeakSet<Run>();

  constructor(
    private readonly journal: Journal,
    private readonly encode: (value: unknown, subject: string) => unknown,
  ) {}

  /** Throws if the input cannot be stored. A dispatch may fail with the write, but a child waits for it. */
  accepted(run: Run): Promise<void> {
    const { id, name: task, priority, tags, key, dueAt, childKey } = run;
    const parent = run.parent && childKey !== undefined ? { id: run.parent.id, path: childKey } : undefined;
    const input = this.encode(run.input, 'input');
    const change: StoreChange = {
      type: 'run.add',
      run: { id, task, input, priority, tags, key, dueAt, parent },
    };
    return parent ? this.journal.write(change).committed : this.journal.write(change, 'refusable').firstTry;
  }

  began(run: Run): Promise<void> | undefined {
    const { committed } = this.journal.write({ type: 'run.begin', id: run.id });
    return this.suspects.delete(run) ? committed : undefined;
  }

  stepped({ id }: Run, path: string, value: unknown): Promise<void> {
    return this.journal.write({ type: 'run.step', id, path, value: this.encode(value, 'result') }).committed;
  }

  rested({ id, attemptNumber, dueAt }: Run): void {
    this.journal.write({ type: 'run.rest', id, attempt: attemptNumber, dueAt });
  }

  checkResult(value: unknown): void {
    this.encode(value, 'output');
  }

  decided(run: Run, ending: Outcome, delivery: 'withheld' | 'settled'): Promise<void> {
    const { id, parent, childKey } = run;
    const outcome = this.#encodeOutcome(ending);
    if (delivery === 'withheld') return this.journal.write({ type: 'run.withhold', id, outcome }).committed;
    // In one commit with the child's end, so that no restart finds the child gone and its result missing.
    if (parent instanceof Run && childKey !== undefined && ending.status === 'completed') {
      void this.stepped(parent, childKey, ending.value);
    }
    return this.journal.write({ type: 'run.settle', id, status: ending.status, outcome }).committed;
  }

  /** A run has to end even if what it threw cannot be stored, so that is kept as its text. */
  #encodeOutcome(outcome: Outcome): unknown {
    try {
      return this.encode(outcome, 'outcome');
    } catch (error) {
      const fallback: Outcome =
        outcome.status === 'cancelled'
          ? { status: 'cancelled', reason: messageOf(outcome.reason) }
          : {
              status: 'failed',
              error: new Error(messageOf(outcome.status === 'failed' ? outcome.error : error)),
            };
      return this.encode(fallback, 'outcome');
    }
  }
}
