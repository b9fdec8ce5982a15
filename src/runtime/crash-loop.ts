/**
 * Finds the run that keeps killing the process. A crash counts against every run that was executing, so:
 *
 * 1. From `WATCHED_FROM` crashes, a run's waits are stored, and a crash during one does not count against it.
 * 2. From `SEPARATED_FROM`, such runs begin one after another, and the count of the guilty one pulls ahead.
 * 3. Past `MAX_RECOVERIES`, it fails.
 */
import type { Run } from '../actors/run.js';
import { HoldfastError } from '../base/errors.js';
import type { Outcome } from '../base/vocabulary.js';
import type { Kernel, Watcher } from './kernel.js';
import type { StoredRun } from './store.js';

export const WATCHED_FROM = 2;
const SEPARATED_FROM = 3;
const MAX_RECOVERIES = 5;
const FIRST_HEAD_START_MS = 1000;
/** Catches a run that takes a while to kill. */
const LATER_HEAD_START_MS = 60_000;
/** More suspects than this share the same total time. */
const FULL_HEAD_STARTS = 10;

export interface Suspect {
  readonly run: Run;
  readonly crashes: number;
}

export function verdictOn({ id, task, crashes }: StoredRun): Outcome | undefined {
  if (crashes <= MAX_RECOVERIES) return undefined;
  const message = `The process ended ${crashes} times while the run "${task}" was executing, with no step finished in between.`;
  return { status: 'failed', error: new HoldfastError('TOO_MANY_RECOVERIES', message, { runId: id }) };
}

/** Call it before the runs are admitted. They come in the order of their acceptance. */
export function investigate(kernel: Kernel, suspects: readonly Suspect[]): void {
  const unsettled = suspects.filter(({ run }) => !run.hasOutcome);
  if (unsettled.length > 0) recordWaits(kernel, new Set(unsettled.map(({ run }) => run)));
  if (suspects.some(({ crashes }) => crashes > MAX_RECOVERIES)) return;
  separate(
    kernel,
    unsettled.filter(({ crashes }) => crashes >= SEPARATED_FROM),
  );
}

/** Equals go in the opposite order after each crash, so the one that began last, and killed, is first next time. */
function separate({ time, turn }: Kernel, suspects: Suspect[]): void {
  suspects.sort((a, b) => b.crashes - a.crashes || (a.run.order - b.run.order) * (a.crashes % 2 ? 1 : -1));
  const share = Math.min(1, FULL_HEAD_STARTS / suspects.length);
  let dueAt = time.now();
  for (const [place, { run, crashes }] of suspects.entries()) {
    const next = suspects[place + 1]?.run;
    if (!next) return;
    dueAt += share * (crashes === SEPARATED_FROM ? FIRST_HEAD_START_MS : LATER_HEAD_START_MS);
    next.dueAt = Math.max(dueAt, next.dueAt ?? 0);
    if (next.dueAt === dueAt)
      run.onSettled(() => turn.run(() => next.state.name === 'delayed' && next.send('due')));
  }
}

function recordWaits({ watchers, journal, turn }: Kernel, runs: Set<Run>): void {
  const watcher: Watcher = (driver, from) => {
    const run = driver as Run;
    if (!runs.has(run)) return;
    const { id, attemptNumber: attempt, state } = run;
    const isBusy = state.is.executing || state.is.unwinding;
    const wasBusy = from.is.executing || from.is.unwinding;
    if (state.isFinal && runs.delete(run) && runs.size === 0) watchers.delete(watcher);
    if (!state.is.open || !from.is.open || !isBusy === !wasBusy) return;
    journal?.write(isBusy ? { type: 'run.begin', id } : { type: 'run.rest', id, attempt, dueAt: undefined });
    // Its code goes on in a microtask, and may kill the process at once.
    if (isBusy) turn.later(() => journal?.flushNow());
  };
  watchers.add(watcher);
}
