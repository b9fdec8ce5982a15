import type { Clock } from 'holdfast';

interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

/** A test clock whose timers are fired one by one, so that the model sees each instant. */
export class Timers implements Clock {
  readonly pending = new Set<Timer>();
  /** While a hold expires, the model cannot know which of that instant's timers ends it, so no command is issued. */
  isExpiring = false;

  constructor(readonly now: () => number) {}

  setTimeout(callback: () => void, ms: number): Timer {
    const timer = { at: this.now() + ms, callback };
    this.pending.add(timer);
    return timer;
  }

  clearTimeout(timer: unknown): void {
    this.pending.delete(timer as Timer);
  }

  get nextAt(): number {
    return Math.min(...[...this.pending].map((timer) => timer.at));
  }

  /** Fires the oldest timer that is due, if there is one. */
  fireOne(by = this.now()): boolean {
    const timer = [...this.pending].find((each) => each.at <= by);
    if (timer) this.pending.delete(timer);
    timer?.callback();
    return timer !== undefined;
  }
}

export function loopTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Resolves to whether the event loop ran out of things to do. */
export async function comeToRest(): Promise<boolean> {
  for (let turn = 0; turn < 1000; turn++) {
    await loopTurn();
    if (!process.getActiveResourcesInfo().includes('Immediate')) return true;
  }
  return false;
}
