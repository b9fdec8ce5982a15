import type { Job, JobProgress } from 'bullmq';

/** Sends a job's progress to BullMQ. Values that come faster than Redis answers give way to the latest. */
export class Progress {
  /** Resolves once the latest value is written. */
  written: Promise<void> | undefined;
  #next: { readonly value: unknown } | undefined;

  constructor(
    private readonly job: Job,
    private readonly report: (error: unknown) => void,
  ) {}

  set(value: unknown): void {
    this.#next = { value };
    this.written ??= this.#write();
  }

  async #write(): Promise<void> {
    for (let next = this.#next; next; next = this.#next) {
      this.#next = undefined;
      await this.job.updateProgress((next.value ?? 0) as JobProgress).catch(this.report);
    }
    this.written = undefined;
  }
}
