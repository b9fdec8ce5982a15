/** Ctrl-Z and `fg`, for as long as the console has the terminal. A paused console leaves both to the system. */
export class JobControl {
  constructor(
    private readonly console: { pause(): void; resume(): void; wasContinued(): void },
    private readonly isEnabled: boolean,
  ) {}

  attach(): void {
    if (this.isEnabled) process.on('SIGTSTP', this.#onStop).on('SIGCONT', this.#onContinue);
  }

  detach(): void {
    if (this.isEnabled) process.off('SIGTSTP', this.#onStop).off('SIGCONT', this.#onContinue);
  }

  /** Stops the whole process group, as the terminal would have, so that `npm start` stops too. */
  suspend(pid = 0): void {
    if (!this.isEnabled) return;
    this.console.pause();
    // This returns after `fg`, or at once where no shell could continue the process.
    process.kill(pid, 'SIGTSTP');
    this.console.resume();
  }

  readonly #onStop = () => this.suspend(process.pid);
  readonly #onContinue = () => this.console.wasContinued();
}
