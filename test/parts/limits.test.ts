import { describe, expect, test } from 'vitest';
import { Limiter } from '../../src/runtime/limits/limiter.js';
import { limitOver } from '../../src/runtime/limits/limits.js';
import { limitsOf, ONE, runOf } from './entrants.js';

const QUEUE = {};

test('a line says whether it had the work, and counts it out once', () => {
  const limiter = new Limiter('concurrency', 'a', 1);
  const run = runOf();
  limiter.block(run, QUEUE);
  expect([run.blockedOn.delete(run), run.blockedOn.delete(run)]).toEqual([true, false]);
  expect(limiter.waiting).toBe(0);
});

test('a tag that nothing uses, or that has no limit, takes no memory', () => {
  const { limits, wake } = limitsOf({ a: ONE });
  const [first, second] = [runOf(['a', 'free']), runOf(['a'])];
  limits.take(first);
  limits.take(runOf(['free']));
  expect([...limits.limiters.concurrency.keys()]).toEqual(['a']);
  expect([...limits.places.keys()]).toEqual([first]);
  limits.block(second, limits.fullFor(second), QUEUE);
  limits.giveBack(first);
  expect(wake()).toEqual([second]);
  expect([limits.limiters.concurrency.size, limits.places.size, limits.backedUp.size]).toEqual([0, 0, 0]);
});

test('a limit that is set for one tag wakes nothing behind another', () => {
  const { limits } = limitsOf({ a: ONE, b: ONE });
  limits.take(runOf(['a', 'b']));
  limits.set('a', { concurrency: 2 }, []);
  expect([...limits.changed].map(({ tag }) => tag)).toEqual(['a']);
});

test('a limit that is refused is named in the error', () => {
  expect(() => limitsOf({}).limits.set('a', {}, [])).toThrow('setLimit("a")');
});

test("a task's concurrency is a limit under its name, but is not shown as a tag's", () => {
  const { limits } = limitsOf({ narrow: ONE });
  expect(['narrow', 'unknown'].map((name) => limits.limiter('task', name).allowed)).toEqual([3, Infinity]);
  const run = runOf();
  limits.block(run, limits.limiter('task', 'narrow'), QUEUE);
  expect(limitOver(run)).toBeUndefined();
  expect(limits.status()).toEqual([]);
});

describe('the status', () => {
  function backedUp(waitingByTag) {
    const { limits } = limitsOf({ '*': ONE });
    const runs = Object.entries(waitingByTag).flatMap(([tag, waiting]) => {
      limits.take(runOf([tag]));
      return Array.from({ length: waiting }, () => runOf([tag]));
    });
    for (const run of runs) limits.block(run, limits.fullFor(run), QUEUE);
    return { limits, runs };
  }

  test('lists the 100 limits with the most work behind them, longest line first', () => {
    const short = Object.fromEntries(Array.from({ length: 100 }, (_, at) => [`t${at}`, 1]));
    const status = backedUp({ ...short, two: 2, three: 3 }).limits.status();
    expect(status).toHaveLength(100);
    expect(status.slice(0, 2)).toStrictEqual([
      { tag: 'three', kind: 'concurrency', allowed: 1, used: 1, waiting: 3 },
      { tag: 'two', kind: 'concurrency', allowed: 1, used: 1, waiting: 2 },
    ]);
  });

  test('at once leaves out a limit whose line has emptied, and one that is lifted', () => {
    const { limits, runs } = backedUp({ emptied: 1, lifted: 1, full: 1 });
    runs[0].blockedOn.delete(runs[0]);
    limits.set('lifted', { concurrency: Infinity }, []);
    expect(limits.status().map(({ tag }) => tag)).toEqual(['full']);
  });
});

describe('G17: work under two limits', () => {
  function system() {
    const { limits, wake } = limitsOf({ '*': ONE, a: { concurrency: 2 } });
    const limiter = (tag) => limits.limiter('concurrency', tag);
    /** The limit `roomy` wakes the run, which finds that another has just filled `full`. */
    function miss(run, times, { roomy = 'a', full = 'z', priority = 0 } = {}) {
      for (let at = 0; at < times; at++) {
        limits.block(run, limiter(roomy), QUEUE);
        limits.change(limiter(roomy));
        expect(wake()).toEqual([run]);
        const other = runOf([full], { priority });
        limits.take(other);
        limits.block(run, limiter(full), QUEUE);
        run.blockedOn.delete(run);
        limits.giveBack(other);
      }
      wake();
    }
    return { limits, wake, limiter, miss };
  }

  test('has a place kept once later work has overtaken it four times', () => {
    const { limiter, miss } = system();
    const run = runOf();
    miss(run, 3);
    expect(limiter('a').toStatus()).not.toHaveProperty('reserved');
    miss(run, 1);
    expect(limiter('a').toStatus()).toMatchObject({ used: 0, reserved: true });
  });

  test.for([
    ['work of a higher priority', { priority: 1 }],
    ['the limit that woke it', { full: 'a' }],
  ])('has none kept for what it lost to %s', ([, how]) => {
    const { limiter, miss } = system();
    miss(runOf(), 5, how);
    expect(limiter('a').reservedFor).toBeUndefined();
  });

  test.for(['first', 'last'])('keeps it from later work, having earned it %s', (when) => {
    const { limits, limiter, miss } = system();
    const [earlier, later] = [runOf(), runOf()];
    for (const run of when === 'first' ? [earlier, later] : [later, earlier]) miss(run, 4);
    expect(limiter('a').reservedFor).toBe(earlier);
    limits.left(later);
    expect(limiter('a').reservedFor).toBe(earlier);
  });

  test.for([
    ['it no longer waits', (limits, run) => limits.left(run)],
    ['a hold is taken', (limits) => limits.dropReservations()],
  ])('gives up every place that was kept when %s', ([, end]) => {
    const { limits, wake, miss } = system();
    const run = runOf();
    miss(run, 4, { roomy: 'b' });
    miss(run, 1, { roomy: 'c' });
    const later = [runOf(['b']), runOf(['c'])];
    for (const each of later) limits.block(each, limits.fullFor(each), QUEUE);
    expect(wake()).toEqual([]);
    end(limits, run);
    expect([...limits.changed].map(({ tag }) => tag)).toEqual(['b', 'c']);
    expect(wake()).toEqual(later);
  });
});
