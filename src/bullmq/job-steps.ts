import type { StepRecord } from '../base/records.js';
import { createCodec } from '../codec/codec.js';
import { isBodyResult, type Run } from '../runtime/extension.js';
import type { Lock, Standing } from './job-records.js';
import type { QueueContext } from './queue-context.js';

const RETRY_MS = 250;
/** Begins and ends the scope before a child's path. The job's own paths begin with `/`. */
const SCOPE_MARK = '>';

export const codec = createCodec({});

interface Lease extends Lock {
  readonly isLost: boolean;
  heed(standing: Standing): void;
}

/** The steps of one job and of its children, on their way to and from its hash. */
export class JobSteps {
  hasAny = false;
  hasFailures = false;
  #lastNumber = 0;
  /** Each write under way, and the way to stop waiting for it. */
  #writes: Map<Promise<void>, () => void> | undefined;
  /** What the last read found of children that have not been started here yet. */
  #byScope: Map<string, StepRecord[]> | undefined;

  constructor(
    private readonly context: QueueContext,
    private readonly lease: Lease,
  ) {}

  get isLost(): boolean {
    return this.lease.isLost;
  }

  get written(): Promise<unknown> | undefined {
    return this.#writes?.size ? Promise.all(this.#writes.keys()) : undefined;
  }

  /** Gives the job's own steps. */
  async read(): Promise<StepRecord[]> {
    await this.written;
    const steps = (await this.#persist(() => this.context.records.readSteps(this.lease.id))) ?? [];
    this.hasAny ||= steps.length > 0;
    this.hasFailures ||= steps.some(({ status }) => status === 'failed');
    this.#lastNumber = Math.max(this.#lastNumber, steps.at(-1)?.number ?? 0);
    this.#byScope = new Map();
    for (const step of steps) {
      const end = step.path.startsWith(SCOPE_MARK) ? step.path.indexOf(SCOPE_MARK, 1) : -1;
      const scope = step.path.slice(1, Math.max(end, 1));
      const scoped = this.#byScope.get(scope) ?? [];
      this.#byScope.set(scope, scoped);
      scoped.push({ ...step, path: step.path.slice(end + 1) });
    }
    return this.take('');
  }

  take(scope: string): StepRecord[] {
    const steps = this.#byScope?.get(scope) ?? [];
    this.#byScope?.delete(scope);
    return steps;
  }

  /** Resolves once Redis has it, or the job is lost. */
  write(step: StepRecord, scope = ''): Promise<void> {
    // A child's id is this process's alone. Another node starts the child again, and finds its steps by their scope.
    if (step.status === 'pending' && step.details.childId !== undefined) return Promise.resolve();
    const path = scope ? SCOPE_MARK + scope + SCOPE_MARK + step.path : step.path;
    const numbered = { ...step, path, number: ++this.#lastNumber };
    let stopWaiting!: () => void;
    const written = new Promise<void>((resolve) => {
      stopWaiting = resolve;
    });
    this.hasAny = true;
    this.hasFailures ||= step.status === 'failed';
    this.#writes ??= new Map();
    this.#writes.set(written, stopWaiting);
    void this.#persist(() => this.context.records.writeStep(this.lease, numbered)).then((standing) => {
      if (standing) this.lease.heed(standing);
      this.#writes?.delete(written);
      stopWaiting();
    });
    return written;
  }

  /** For a job that is going back. Two that ran their `whilePaused` bodies again could abort each other for ever. */
  keepBodyResults({ log }: Run): void {
    for (const [path, value] of log.memos) {
      try {
        if (isBodyResult(path)) log.put(path, { status: 'completed', value }, {});
      } catch (error) {
        this.context.report(error);
      }
    }
  }

  stopWaiting(): void {
    for (const stop of this.#writes?.values() ?? []) stop();
  }

  /** Redis's trouble is not the job's failure, so this tries for as long as the lock lasts. */
  async #persist<Value>(command: () => Promise<Value>): Promise<Value | undefined> {
    while (!this.lease.isLost) {
      try {
        return await command();
      } catch (error) {
        this.context.report(error);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS).unref());
      }
    }
    return undefined;
  }
}
