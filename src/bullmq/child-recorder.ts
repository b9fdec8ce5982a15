import { createHash } from 'node:crypto';
import type { StepRecord } from '../base/records.js';
import { Run, type RunRecorder, type Suspension, wakeAtOf } from '../runtime/extension.js';
import { codec, type JobSteps } from './job-steps.js';
import { isSpared } from './parked.js';

export const JOB_OFFERS = { sleeps: true, messages: false, history: false };

/** The path of the record that has the child's attempt, and when that is due. */
const ATTEMPT = '#attempt';
const UNSTORABLE = Symbol('unstorable');
const DONE = Promise.resolve();

/**
 * Keeps the steps of a job's child in the job's hash, under a scope that any node arrives at again.
 * Its values stay in memory too. So one that cannot be stored does no harm, but keeps the job from leaving to sleep.
 */
export class ChildRecorder implements RunRecorder<Run> {
  readonly offers = JOB_OFFERS;
  readonly decode = undefined;
  #suspension: Suspension | undefined;
  #isWhole = true;

  private constructor(
    private readonly steps: JobSteps,
    private readonly scope: string,
    private attempt: number,
  ) {}

  /** The epoch is part of the scope, since a retry of the parent starts an unfinished child afresh. */
  static under(steps: JobSteps, parentScope: string, path: string, epoch: string) {
    const scope = createHash('sha256')
      .update(JSON.stringify([parentScope, path, epoch]))
      .digest('base64url')
      .slice(0, 22);
    const kept = steps.take(scope);
    const { attempt = 1, dueAt } = kept.find((step) => step.path === ATTEMPT)?.details ?? {};
    const decoded = kept
      .filter((step) => step.path !== ATTEMPT)
      .map((step) => ({
        ...step,
        value: typeof step.value === 'string' ? codec.decode(step.value) : undefined,
      }));
    const recorder = new ChildRecorder(steps, scope, attempt);
    return { recorder, past: { attempt, steps: decoded }, ...(kept.length > 0 && { dueAt }) };
  }

  /** When the first of a suspended run's descendants wakes. `undefined` if one of them must stay in memory. */
  static wakeAtUnder({ children }: Run): number | undefined {
    let soonest = Infinity;
    for (const child of children?.values() ?? []) {
      if (!(child instanceof Run && child.recorder instanceof ChildRecorder)) return undefined;
      const suspension = child.recorder.#isWhole ? child.recorder.#suspension : undefined;
      const below = ChildRecorder.wakeAtUnder(child);
      if (!suspension || below === undefined) return undefined;
      soonest = Math.min(soonest, below, wakeAtOf(suspension) ?? Infinity);
    }
    return soonest;
  }

  forChild(path: string, epoch: string) {
    return ChildRecorder.under(this.steps, this.scope, path, epoch);
  }

  encode(value: unknown, subject: string): unknown {
    try {
      return codec.encode(value, subject);
    } catch {
      return UNSTORABLE;
    }
  }

  readInput(input: unknown): unknown {
    return input;
  }

  began(): undefined {}

  stepped(_run: Run, step: StepRecord): Promise<void> {
    if (step.value !== UNSTORABLE) return this.steps.write(step, this.scope);
    this.#isWhole = false;
    return DONE;
  }

  rested(run: Run): void {
    const { attempt, dueAt } = run;
    this.steps.keepBodyResults(run);
    if (attempt === this.attempt) return;
    this.attempt = attempt;
    void this.steps.write({ path: ATTEMPT, status: 'pending', details: { attempt, dueAt } }, this.scope);
  }

  suspended(_run: Run, suspension: Suspension | undefined): undefined {
    this.#suspension = suspension;
  }

  resumed(): void {
    this.#suspension = undefined;
  }

  spares(run: Run): boolean {
    return this.steps.isLost && !run.host.isStopping && isSpared(run);
  }

  checkResult(): void {}

  /** Its parent records its outcome. */
  decided(): Promise<void> {
    return DONE;
  }
}
