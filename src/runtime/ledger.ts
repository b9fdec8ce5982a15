import type { Ledger } from '../actors/host.js';
import { Run } from '../actors/run.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Journal } from './journal.js';
import { lastResortOf, likenessOf } from './likeness.js';
import type { StoreChange } from './store.js';

/** An outcome as the store takes it, and a child's output as its parent's step. */
interface Encoded {
  readonly outcome: unknown;
  readonly step?: unknown;
}

const STORED_ALREADY = Promise.resolve();

/** Turns what happens to a run into changes for a store that keeps runs. */
export class JournalLedger implements Ledger {
  /** Their next beginning is committed first, so that one that kills the process is counted. */
  readonly #recovered = new Set<Run>();
  /** Runs with an attempt that the store has heard begin, and not end. */
  readonly #underWay = new Set<Run>();
  /** Copied when they were withheld, since the handler's value can still be changed. */
  readonly #withheld = new Map<Run, Encoded>();
  /** `decided` follows `checkResult` at once, and need not encode the same value again. */
  #checked: { readonly value: unknown; readonly outcome: unknown } | undefined;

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

  recovered(run: Run, withheld: Outcome | undefined): void {
    if (withheld) this.#withheld.set(run, this.#encodeEnding(run, withheld));
    else this.#recovered.add(run);
  }

  began(run: Run): Promise<void> | undefined {
    const { committed } = this.journal.write({ type: 'run.begin', id: run.id });
    this.#underWay.add(run);
    return this.#recovered.delete(run) ? committed : undefined;
  }

  stepped({ id }: Run, path: string, value: unknown): Promise<void> {
    return this.journal.write({ type: 'run.step', id, path, value: this.encode(value, 'result') }).committed;
  }

  rested(run: Run): void {
    const { id, attemptNumber: attempt, dueAt } = run;
    if (this.#underWay.delete(run)) this.journal.write({ type: 'run.rest', id, attempt, dueAt });
  }

  checkResult(value: unknown): void {
    try {
      this.#checked = { value, outcome: this.encode({ status: 'completed', value }, 'outcome') };
    } catch (error) {
      // This gives the path that the handler's author knows.
      this.encode(value, 'output');
      throw error;
    }
  }

  decided(run: Run, ending: Outcome, delivery: 'withheld' | 'settled'): Promise<void> {
    const { id, parent, childKey: path } = run;
    const withheld = this.#withheld.get(run);
    const encoded = withheld ?? this.#encodeEnding(run, ending);
    const { outcome } = encoded;
    this.#underWay.delete(run);
    this.#recovered.delete(run);
    if (delivery === 'withheld') {
      this.#withheld.set(run, encoded);
      return withheld ? STORED_ALREADY : this.journal.write({ type: 'run.withhold', id, outcome }).committed;
    }
    this.#withheld.delete(run);
    // In one commit with the child's end, so that no restart finds the child gone and its result missing.
    if (parent instanceof Run && path !== undefined && 'step' in encoded) {
      this.journal.write({ type: 'run.step', id: parent.id, path, value: encoded.step });
    }
    return this.journal.write({ type: 'run.settle', id, status: ending.status, outcome }).committed;
  }

  /** Never throws: a run has to end, whatever it ended with. */
  #encodeEnding(run: Run, ending: Outcome): Encoded {
    const checked = this.#checked;
    this.#checked = undefined;
    try {
      if (ending.status !== 'completed') return { outcome: this.encode(ending, 'outcome') };
      const isChecked = checked !== undefined && Object.is(checked.value, ending.value);
      const outcome = isChecked ? checked.outcome : this.encode(ending, 'outcome');
      return run.parent ? { outcome, step: this.encode(ending.value, 'output') } : { outcome };
    } catch (refusal) {
      return { outcome: this.#encodeLikeness(ending, refusal) };
    }
  }

  #encodeLikeness(ending: Outcome, refusal: unknown): unknown {
    const { status } = ending;
    const thrown = status === 'cancelled' ? ending.reason : status === 'failed' ? ending.error : refusal;
    const encodeWith = (kept: unknown) =>
      this.encode(
        status === 'cancelled' ? { status, reason: kept } : { status: 'failed', error: kept },
        'outcome',
      );
    try {
      return encodeWith(likenessOf(thrown, (value) => this.#isStorable(value)));
    } catch {
      return encodeWith(lastResortOf(thrown));
    }
  }

  #isStorable(value: unknown): boolean {
    try {
      this.encode(value, 'error');
      return true;
    } catch {
      return false;
    }
  }
}
