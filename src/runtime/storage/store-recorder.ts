import type { Run } from '../../actors/run.js';
import type { RunRecorder } from '../../actors/run-recorder.js';
import type { PendingCancel } from '../../actors/run-spec.js';
import type { Suspension } from '../../actors/suspension.js';
import type { StepRecord } from '../../base/records.js';
import { encodeThrown } from '../../base/storable-error.js';
import type { Outcome } from '../../base/vocabulary.js';
import type { RecordChange } from '../api/records.js';
import type { Inheritance } from './stored-runs.js';
import { flatten, laterTermsOf, TERMS_PATH } from './stored-runs.js';
import type { WriteQueue, Written } from './write-queue.js';

/** A run's first values, as its store takes them. */
export interface Acceptance {
  readonly input: unknown;
  readonly retryOf?: Extract<RecordChange, { type: 'run.add' }>['retryOf'];
}

export const DISMISSED = 'its actor was sent shutdown';
const STORED_ALREADY = Promise.resolve();

/** Turns what happens to a run into the changes that any store takes. Steps' values stay in memory too. */
export class StoreRecorder implements RunRecorder<Run> {
  readonly offers = { sleeps: false, messages: false, history: false };
  readonly decode: RunRecorder<Run>['decode'];
  /** Their next beginning is committed first, so that one that kills the process is counted. */
  readonly #recovered = new WeakSet<Run>();
  /** Runs with an attempt that the store has heard begin, and not end. */
  protected readonly underWay = new Set<Run>();
  /** Copied when they were withheld, since the handler's value can still be changed. */
  readonly #withheld = new Map<Run, unknown>();
  /** `decided` follows `checkResult` at once, and need not encode the same value again. */
  #checked: { readonly value: unknown; readonly outcome: unknown } | undefined;

  constructor(
    protected readonly writes: WriteQueue,
    readonly encode: (value: unknown, subject: string) => unknown,
  ) {}

  /** Throws if a value cannot be stored. */
  prepare(input: unknown, _retryOf: Inheritance | undefined): Acceptance {
    return { input: this.encode(input, 'input') };
  }

  /** What a run is made with, for `readInput` to read. */
  keptInput(input: unknown, _acceptance: Acceptance): unknown {
    return input;
  }

  readInput(kept: unknown): unknown {
    return kept;
  }

  /** A dispatch may fail with the write, but a child waits for it. */
  accepted(run: Run, acceptance: Acceptance): Promise<void> {
    const kind = run.parent ? undefined : 'refusable';
    const { committed, firstTry } = this.add(run, acceptance, kind);
    return kind ? firstTry : committed;
  }

  recovered(run: Run, withheld: Outcome | undefined): void {
    if (withheld) this.#withheld.set(run, this.encodeEnding(withheld));
    else this.#recovered.add(run);
  }

  began(run: Run): Promise<readonly StepRecord[] | undefined> | undefined {
    const committed = this.begin(run);
    return this.isRecovered(run) ? committed.then(() => undefined) : undefined;
  }

  stepped({ id }: Run, step: StepRecord, _received: number | undefined): Promise<void> {
    const flat = flatten(step);
    return flat ? this.writes.write({ type: 'run.step', id, ...flat }).committed : STORED_ALREADY;
  }

  rested(run: Run): void {
    const { id, attempt, dueAt } = run;
    if (this.underWay.delete(run)) this.writes.write({ type: 'run.rest', id, attempt, dueAt });
  }

  suspended(_run: Run, _suspension: Suspension | undefined): Promise<void> | undefined {
    return undefined;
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
    const { id } = run;
    const withheld = this.#withheld.get(run);
    const outcome = withheld ?? this.encodeEnding(ending);
    this.underWay.delete(run);
    if (delivery === 'withheld') {
      this.#withheld.set(run, outcome);
      return withheld ? STORED_ALREADY : this.writes.write({ type: 'run.withhold', id, outcome }).committed;
    }
    this.#withheld.delete(run);
    return this.writes.write({ type: 'run.settle', id, status: ending.status, outcome }).committed;
  }

  willCancel(run: Run, { reason }: PendingCancel): void {
    void this.decided(run, { status: 'cancelled', reason }, 'settled');
  }

  /** A store has no `interrupted`. As `cancelled` it keeps its steps, for a retry by hand. */
  dismissed(run: Run): Promise<void> {
    return this.decided(run, { status: 'cancelled', reason: DISMISSED }, 'settled');
  }

  protected add(run: Run, { input }: Acceptance, kind: 'refusable' | undefined): Written {
    const { id, name: task, priority, tags, key, dueAt, lineage } = run;
    const parent = lineage && { id: lineage.parentId, path: lineage.path };
    const written = this.writes.write(
      { type: 'run.add', run: { id, task, input, priority, tags, key, dueAt, parent } },
      kind,
    );
    const terms = laterTermsOf(run);
    if (terms)
      this.writes.write({ type: 'run.step', id, path: TERMS_PATH, value: this.encode(terms, 'meta') }, kind);
    return written;
  }

  /** True once. */
  protected isRecovered(run: Run): boolean {
    return this.#recovered.delete(run);
  }

  protected begin(run: Run): Promise<void> {
    this.underWay.add(run);
    return this.writes.write({ type: 'run.begin', id: run.id }).committed;
  }

  /** Never throws: a run has to end, whatever it ended with. */
  protected encodeEnding(ending: Outcome): unknown {
    const checked = this.#checked;
    this.#checked = undefined;
    if (ending.status === 'completed' && checked && Object.is(checked.value, ending.value))
      return checked.outcome;
    try {
      return this.encode(ending, 'outcome');
    } catch (refusal) {
      if (ending.status === 'cancelled')
        return encodeThrown(ending.reason, this.encode, (reason) => ({ ...ending, reason }));
      const thrown = ending.status === 'failed' ? ending.error : refusal;
      return encodeThrown(thrown, this.encode, (error) => ({ status: 'failed', error }));
    }
  }
}
