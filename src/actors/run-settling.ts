import type { Outcome } from '../base/vocabulary.js';
import type { ChildRun, Host } from './activity.js';
import { errorFor } from './execution/abort-reason.js';
import type { Child } from './execution/execution.js';
import { RunData } from './run-data.js';
import type { RunRecorder } from './run-recorder.js';

export interface SettlingHost extends Host {
  readonly outcomes: { listen(id: string, listener: (outcome: Outcome) => void): void };
  settled(run: SettlingRun, outcome: Outcome): void;
}

/** The effects by which a run ends: its outcome goes to its store and its parent, and then to whoever waits. */
export abstract class SettlingRun extends RunData implements ChildRun {
  declare readonly host: SettlingHost;
  declare readonly recorder: RunRecorder<SettlingRun> | undefined;
  /** Its record has its end, though it may still be unwinding. */
  isDecided = false;
  /** A shutdown was sent to it, or to an ancestor, and not only to the supervisor. */
  isDismissed = false;
  hasEnded = false;
  joiner: Child['joiner'];
  /** Its end is on its way to the store. */
  isRecording = false;

  /** One that shutdown has interrupted goes on after a restart, and its children may still end in the grace. */
  override get isOver(): boolean {
    const goesOn = this.outcome?.status === 'interrupted' && !this.isDecided && this.isKept;
    return super.isOver && !goesOn;
  }

  onSettled(listener: (outcome: Outcome) => void): void {
    if (this.state.isFinal && this.outcome) listener(this.outcome);
    else this.host.outcomes.listen(this.id, listener);
  }

  errorForParent(outcome: Exclude<Outcome, { status: 'completed' }>): unknown {
    return errorFor(outcome, `The child run "${this.name}"`, this.id, this.lineage?.parentId);
  }

  override childSettled(child: ChildRun): void {
    super.childSettled(child);
    if (this.state.name === 'settling') this.batch.run(() => this.#finishRecording());
  }

  /** Stored when asked for, so that a crash before the handler has unwound does not bring the run back. */
  recordCancel(): void {
    const outcome: Outcome = { status: 'cancelled', reason: this.cancelReason };
    this.isDecided = true;
    if (!this.recorder) return;
    void this.recorder.decided(this, outcome, 'settled');
    this.parent?.recordChild(this, outcome);
  }

  recordPendingCancel(): void {
    if (this.isCancelPending) return;
    this.isCancelPending = true;
    if (!this.isDecided)
      this.recorder?.willCancel?.(this, { status: 'cancelled', reason: this.cancelReason });
    this.cancelChildren();
  }

  recordWithheld(): void {
    if (this.outcome) void this.recorder?.decided(this, this.outcome, 'withheld');
  }

  recordResult(): void {
    if (this.outcome) this.#record(this.outcome);
  }

  recordCancelled(): void {
    this.#record({ status: 'cancelled', reason: this.cancelReason });
  }

  recordInterrupted(): void {
    this.outcome = { status: 'interrupted' };
    this.recorder?.rested(this);
    // A cancel that its record has already stands.
    if (this.isDecided) this.isDismissed = false;
    // Only the supervisor's shutdown leaves a run to the next process. This one's parent, key and id go on without it.
    if (!this.host.isStopping || this.isDismissed) {
      this.#decide(this.outcome, this.recorder?.dismissed?.(this));
      for (const child of this.children?.values() ?? []) child.interrupt();
    }
    this.#finishRecording();
  }

  settle(): void {
    const { outcome } = this;
    this.settledAt = this.host.time.now();
    this.joiner = undefined;
    if (this.isDecided || !this.recorder) this.suspension = undefined;
    this.keepForHistory();
    if (outcome) this.host.settled(this, outcome);
  }

  #record(outcome: Outcome): void {
    this.outcome = outcome;
    this.#decide(outcome, this.recorder?.decided(this, outcome, 'settled'));
    this.cancelChildren();
    this.#finishRecording();
  }

  #decide(outcome: Outcome, stored: Promise<void> | undefined): void {
    this.isDecided = true;
    this.isRecording = stored !== undefined;
    void stored?.then(() => {
      this.isRecording = false;
      this.batch.run(() => this.#finishRecording());
    });
    if (stored && this.children?.size) this.parent?.recordChild(this, outcome);
  }

  #finishRecording(): void {
    if (this.state.name !== 'settling' || this.children?.size) return;
    if (!this.hasEnded && this.outcome) {
      this.hasEnded = true;
      this.parent?.recordChild(this, this.outcome);
    }
    if (!this.isRecording) this.send('recorded');
  }
}
