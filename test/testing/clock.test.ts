import fc from 'fast-check';
import { createTestClock } from 'holdfast/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createActor, createMachine } from 'xstate';

const sleepOn = (clock, ms) => new Promise((resolve) => clock.setTimeout(resolve, ms));

describe('the test clock', () => {
  test('starts where it is told to, and moves only when it is advanced', async () => {
    const clock = createTestClock({ now: 500 });
    const fired = vi.fn();
    clock.setTimeout(fired, 0);
    await clock.flush();
    expect([clock.now(), createTestClock().now(), fired.mock.calls.length]).toEqual([500, 0, 0]);
    await clock.advance(25);
    expect([clock.now(), fired.mock.calls.length]).toEqual([525, 1]);
  });

  test('fires a timer at its time, and not a millisecond before', async () => {
    const clock = createTestClock();
    const fired = vi.fn();
    clock.setTimeout(fired, 100);
    await clock.advance(99);
    expect([fired.mock.calls.length, clock.pendingTimers]).toEqual([0, 1]);
    await clock.advance(1);
    expect([fired.mock.calls.length, clock.pendingTimers]).toEqual([1, 0]);
  });

  test('fires timers that promises chain, in order among the others, within one advance', async () => {
    const clock = createTestClock();
    const seen = [];
    const tick = async (name, ms) => {
      for (let count = 0; count < 3; count++) {
        await sleepOn(clock, ms);
        seen.push(`${name}${clock.now()}`);
      }
    };
    const ticking = Promise.all([tick('a', 10), tick('b', 15)]);
    await clock.advance(45);
    expect(seen).toEqual(['a10', 'b15', 'a20', 'b30', 'a30', 'b45']);
    await ticking;
  });

  test('drives chained delays of an XState machine', async () => {
    const clock = createTestClock();
    const states = { a: { after: { 10: 'b' } }, b: { after: { 10: 'c' } }, c: {} };
    const actor = createActor(createMachine({ initial: 'a', states }), { clock }).start();
    await clock.advance(20);
    expect(actor.getSnapshot().value).toBe('c');
  });

  test('fires what is not cleared, by time and then first come, however the time is cut up', async () => {
    const timers = fc.array(fc.record({ ms: fc.nat(20), isCleared: fc.boolean() }), { size: 'medium' });
    const property = fc.asyncProperty(timers, fc.nat(20), async (plans, cut) => {
      const clock = createTestClock();
      const fired = [];
      const handles = plans.map(({ ms }, id) => clock.setTimeout(() => fired.push([clock.now(), id]), ms));
      for (const [id, { isCleared }] of plans.entries()) if (isCleared) clock.clearTimeout(handles[id]);
      await clock.advance(cut);
      await clock.advance(20 - cut);
      const kept = plans.flatMap(({ ms, isCleared }, id) => (isCleared ? [] : [[ms, id]]));
      expect(fired).toEqual(kept.toSorted(([a], [b]) => a - b));
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });

  test('lets a promise clear a timer that is due at the same moment', async () => {
    const clock = createTestClock();
    const fired = vi.fn();
    const clearing = sleepOn(clock, 5).then(() => clock.clearTimeout(second));
    const second = clock.setTimeout(fired, 5);
    await clock.advance(5);
    await clearing;
    expect(fired).not.toHaveBeenCalled();
  });

  test('ignores the clearing of anything but a timer of its own that is set', () => {
    const clock = createTestClock();
    clock.setTimeout(() => {}, 1);
    const cleared = clock.setTimeout(() => {}, 1);
    const foreign = createTestClock().setTimeout(() => {}, 1);
    for (const handle of [cleared, cleared, foreign, undefined, null, 7]) clock.clearTimeout(handle);
    expect(clock.pendingTimers).toBe(1);
  });

  test.each([-5, Number.NaN, undefined])('takes a delay of %s as now', async (ms) => {
    const clock = createTestClock({ now: 7 });
    const seen = [];
    clock.setTimeout(() => seen.push(clock.now()), ms);
    await clock.advance(0);
    expect(seen).toEqual([7]);
  });

  test('holds 200,000 timers, and fires any number that are due together', async () => {
    const clock = createTestClock();
    let fired = 0;
    for (let index = 0; index < 200_000; index++) clock.setTimeout(() => fired++, index < 10_500 ? 0 : index);
    await clock.advance(0);
    expect([fired, clock.pendingTimers]).toEqual([10_500, 189_500]);
  });

  test('refuses an endless chain of 0 ms timers instead of hanging', async () => {
    const clock = createTestClock();
    const again = () => clock.setTimeout(again, 0);
    again();
    await expect(clock.advance(1)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });

  test('refuses 0 ms timers that multiply instead of filling the memory', async () => {
    const clock = createTestClock();
    const multiply = () => [1, 2].map(() => clock.setTimeout(multiply, 0));
    multiply();
    await expect(clock.advance(1)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });

  test('rejects with what a timer throws, and keeps the later ones', async () => {
    const clock = createTestClock();
    const later = vi.fn();
    clock.setTimeout(() => JSON.parse('{'), 1);
    clock.setTimeout(later, 2);
    await expect(clock.advance(5)).rejects.toThrow(SyntaxError);
    await clock.advance(5);
    expect(later).toHaveBeenCalledOnce();
  });

  test("works while a test runner's fake timers are on", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const clock = createTestClock();
    const slept = sleepOn(clock, 10).then(() => clock.now());
    await clock.advance(10);
    expect(await slept).toBe(10);
  });

  test('names a wrong argument', async () => {
    const wrong = (path) => expect.objectContaining({ code: 'INVALID_OPTION', path });
    expect(() => createTestClock({ now: new Date() })).toThrow(wrong('createTestClock.now'));
    expect(() => createTestClock().setTimeout(10, () => {})).toThrow(wrong('setTimeout(callback)'));
    for (const ms of [-1, Number.NaN, Infinity, '5', undefined]) {
      await expect(createTestClock().advance(ms)).rejects.toEqual(wrong('advance(ms)'));
    }
  });
});
