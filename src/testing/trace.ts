/** What happened in a scenario, in words. Time that passes between two other lines makes one line. */
export class Trace {
  readonly #lines: string[] = [];
  #at: number;

  constructor(private readonly now: () => number) {
    this.#at = now();
  }

  /** Returns a function that adds to the line. */
  add(line: string): (more: string) => void {
    this.#addTime();
    const index = this.#lines.push(line) - 1;
    return (more) => {
      this.#lines[index] += more;
    };
  }

  lines(): string[] {
    this.#addTime();
    return [...this.#lines];
  }

  #addTime(): void {
    const ms = this.now() - this.#at;
    this.#at = this.now();
    if (ms > 0) this.#lines.push(`let ${Math.ceil(ms)} ms pass`);
  }
}
