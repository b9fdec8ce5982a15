import { createTestClock } from 'holdfast/testing';
import { vi } from 'vitest';
import { TaggedStep } from '../../src/actors/execution/tagged-step.js';
import { Calendar } from '../../src/base/calendar.js';
import { Time } from '../../src/base/clock.js';
import { LimitTable } from '../../src/runtime/config/limit-table.js';
import { Limits } from '../../src/runtime/limits/limits.js';

export const NOW = 10_000;
export const ONE = { concurrency: 1 };

/** A machine's state with these tags, which are separated by spaces. */
export const stateOf = (tags: string) => ({
  is: Object.fromEntries(tags.split(' ').map((tag) => [tag, true])),
  isFinal: tags.includes('final'),
});

let order = 0;
const queued = () => ({ priority: 0, order: ++order, heapIndex: -1, tell: vi.fn() });

/** Stands for a run, and has no machine: the test sets its state, and reads what it was told. */
export function runOf(tags: string[] = [], more = {}) {
  return { ...queued(), kind: 'run', tags, state: stateOf('ready'), isAttemptNew: true, ...more };
}

/** The same for a tagged step. */
export function stepOf(owner, tags: string[] = [], more = {}) {
  const fields = { ...queued(), owner, tags, allTags: tags, state: stateOf('created'), isReachable: true };
  return Object.setPrototypeOf({ ...fields, ...more }, TaggedStep.prototype);
}

export const told = ({ tell }) => tell.mock.calls.flat();

export function timeParts() {
  const clock = createTestClock({ now: NOW });
  const time = new Time(clock);
  return { clock, time, calendar: new Calendar(time) };
}

export function limitsOf(entries, log?) {
  const parts = timeParts();
  const table = new LimitTable();
  for (const [pattern, limit] of Object.entries(entries)) table.set('limits', pattern, limit);
  const config = { limits: table, tasks: new Map([['narrow', { concurrency: 3 }]]) };
  const limits = new Limits({ ...parts, config }, log, () => {});
  function wake() {
    const woken = [];
    limits.wake((each) => woken.push(each));
    return woken;
  }
  return { ...parts, limits, wake };
}
