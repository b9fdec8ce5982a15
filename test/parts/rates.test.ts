import { describe, expect, test, vi } from 'vitest';
import { Limiter } from '../../src/runtime/limits/limiter.js';
import { ValueStartLog } from '../../src/runtime/limits/start-log.js';
import { Windows } from '../../src/runtime/limits/windows.js';
import { Values } from '../../src/runtime/storage/values.js';
import { limitsOf, NOW, ONE, runOf, timeParts } from './entrants.js';

const per = (perMs) => ({ rate: { count: 1, perMs } });
const isFull = (limits) => limits.fullFor(runOf(['a'])) !== undefined;

async function expectFullFor(ms, { limits, clock }) {
  await clock.advance(ms - 1);
  expect(isFull(limits)).toBe(true);
  await clock.advance(1);
  expect(isFull(limits)).toBe(false);
}

describe('G17: a start of an earlier process', () => {
  function restarted(entries, agoMs) {
    const system = limitsOf(entries, { load: () => [{ at: NOW - agoMs, keepMs: 500, tags: ['a'] }] });
    system.limits.start();
    return system;
  }

  test.for([
    ['for the rest of the window that its rate has now', 30, 70],
    ['for no more than one window, if the date has been set back', -5000, 100],
  ])('counts %s', ([, agoMs, leftMs]) => expectFullFor(leftMs, restarted({ a: per(100) }, agoMs)));

  test.for([100, 101])('does not count %d ms later, in a window of 100', (agoMs) => {
    expect(isFull(restarted({ a: per(100) }, agoMs).limits)).toBe(false);
  });

  test('counts under a rate that is set later', async () => {
    const system = restarted({}, 300);
    system.limits.set('a', per(400), []);
    await expectFullFor(100, system);
  });
});

describe('G17: a start', () => {
  function logged() {
    const madeAt = vi.fn();
    const add = vi.fn(() => ({ stored: Promise.resolve(), madeAt }));
    return { ...limitsOf({ a: per(100), b: per(300), c: ONE }, { add }), add, madeAt };
  }

  test('is logged under the tags that have rates, for the widest of their windows', () => {
    const { limits, add } = logged();
    expect(limits.countStart(runOf(['c']))).toBeUndefined();
    limits.countStart(runOf(['a', 'b', 'c']));
    expect(add.mock.calls).toEqual([[['a', 'b'], 300]]);
  });

  test.for([true, false])('fills its window and is dated in the log only if it is made: %s', (wasMade) => {
    const { limits, madeAt } = logged();
    limits.countStart(runOf(['a'])).end(wasMade);
    expect(isFull(limits)).toBe(wasMade);
    expect(madeAt.mock.calls).toEqual(wasMade ? [[NOW]] : []);
  });

  test('whose rate is removed before it is made leaves no window', async () => {
    const { limits, clock } = logged();
    const start = limits.countStart(runOf(['a']));
    limits.set('a', undefined, []);
    start.end(true);
    await clock.advance(0);
    limits.set('a', per(100), []);
    expect(isFull(limits)).toBe(false);
  });

  test('is not what an open run makes when it goes on', () => {
    expect(logged().limits.isStart(runOf(['a'], { state: { is: { open: true } } }))).toBe(false);
  });
});

describe('a window', () => {
  function system() {
    const parts = timeParts();
    const onFreed = vi.fn();
    const limiter = new Limiter('rate', 'a', 1).take(runOf());
    return { ...parts, onFreed, limiter, windows: new Windows(parts, onFreed) };
  }

  test('frees nothing when it is resized before its first start, or to the width that it has', () => {
    const { windows, limiter, onFreed } = system();
    windows.resize(limiter, 100);
    windows.add(limiter, NOW, 100);
    windows.resize(limiter, 100);
    expect(onFreed).not.toHaveBeenCalled();
  });

  test('G11: sets no timer once it is stopped', () => {
    const { windows, limiter, clock } = system();
    windows.stop();
    windows.add(limiter, NOW, 100);
    windows.resize(limiter, 200);
    expect(clock.pendingTimers).toBe(0);
    expect(() => windows.stop()).not.toThrow();
  });
});

describe('the log of starts', () => {
  /** The store refuses a value with more than `mostTags` tags. */
  function system({ stored = {}, mostTags = Infinity } = {}) {
    const parts = timeParts();
    const puts = [];
    const encode = (value) => {
      if (value.tags.length > mostTags) throw new Error('too large');
      return structuredClone(value);
    };
    const write = ({ type, value }) => {
      if (type === 'value.put') puts.push(value);
      return { committed: Promise.resolve() };
    };
    const values = new Values({ isOpen: true, store: { encode }, write });
    values.load(new Map(Object.entries(stored)));
    const report = vi.fn();
    const log = new ValueStartLog({ ...parts, values, events: { report } });
    return { ...parts, log, puts, report, keys: () => values.withPrefix('').map(([key]) => key) };
  }

  test('loads its own values, oldest first, and deletes each as it leaves its window', async () => {
    const [old, middle, recent] = [30, 20, 10].map((ago) => ({ at: NOW - ago, keepMs: 100, tags: ['a'] }));
    const stored = { 'rate.starts:x': middle, 'rate.starts:y': recent, 'rate.starts:z': old, cursor: 1 };
    const { log, clock, keys } = system({ stored });
    expect(log.load()).toEqual([old, middle, recent]);
    await clock.advance(80);
    expect(keys()).toEqual(['rate.starts:y', 'cursor']);
  });

  test('keeps the starts of one tick in one value, for the widest of their windows', async () => {
    const { log, puts, keys } = system();
    log.add(['a', 'b'], 300);
    await log.add(['a'], 100).stored;
    await log.add(['c'], 50).stored;
    expect(puts).toEqual([
      { at: NOW, keepMs: 300, tags: ['a', 'b', 'a'] },
      { at: NOW, keepMs: 50, tags: ['c'] },
    ]);
    expect(keys()).toEqual(Array(2).fill(expect.stringMatching(/^rate\.starts:./)));
  });

  test('writes a start again only if it was made later, and keeps it from then', async () => {
    const { log, puts, keys, clock } = system();
    const { stored, madeAt } = log.add(['a'], 100);
    await stored;
    for (const at of [NOW - 1, NOW, NOW + 40]) {
      madeAt(at);
      await clock.flush();
    }
    expect(puts.map(({ at }) => at)).toEqual([NOW, NOW + 40]);
    await clock.advance(139);
    expect(keys()).toHaveLength(1);
    await clock.advance(1);
    expect(keys()).toEqual([]);
  });

  test("does not close a tick's value when it writes an earlier one again", async () => {
    const { log, puts, clock } = system();
    const first = log.add(['a'], 100);
    await first.stored;
    first.madeAt(NOW + 1);
    queueMicrotask(() => log.add(['c'], 100));
    log.add(['b'], 100);
    await clock.flush();
    expect(puts.map(({ tags }) => tags)).toEqual([['a'], ['a'], ['b', 'c']]);
  });

  test('splits starts that are too many for one value', async () => {
    const { log, puts, keys, report } = system({ mostTags: 1 });
    await log.add(['a', 'b', 'c'], 100).stored;
    expect(puts).toEqual([...'abc'].map((tag) => ({ at: NOW, keepMs: 100, tags: [tag] })));
    expect(keys()).toHaveLength(3);
    expect(report).not.toHaveBeenCalled();
  });

  test('reports a start that cannot be stored, and lets its work begin', async () => {
    const { log, report } = system({ mostTags: 0 });
    await log.add(['a'], 100).stored;
    expect(report.mock.calls).toEqual([[new Error('too large'), 'store']]);
  });

  test('G11: leaves no timer once it is stopped', async () => {
    const { log, clock } = system();
    await log.add(['a'], 100).stored;
    const { stored } = log.add(['b'], 100);
    log.stop();
    await stored;
    expect(clock.pendingTimers).toBe(0);
  });
});
