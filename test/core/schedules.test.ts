import { AsyncLocalStorage } from 'node:async_hooks';
import { createSupervisor } from 'holdfast';
import { redisStore } from 'holdfast/redis';
import { createTestClock } from 'holdfast/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { created, started } from '../support/harness.js';
import { clockUnderTest, IN_MEMORY } from '../support/store-under-test.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const START = Date.UTC(2027, 0, 1, 0, 30);
const testClock = () => clockUnderTest({ now: START });

/** An hourly schedule from 00:30. `hours` has the tick of each run that began, and a run takes `takesMs`. */
async function hourly(schedule = {}, { takesMs = 0, task = {}, ...options } = {}) {
  const hours = [];
  const handler = async (_, ctx) => {
    await ctx.step('note', () => hours.push(new Date(ctx.meta.tick).getUTCHours()));
    return takesMs && ctx.sleepFor('work', takesMs);
  };
  const system = await started({
    clock: testClock(),
    tasks: { job: { handler, ...task } },
    schedules: { hourly: { cron: '0 * * * *', task: 'job', ...schedule } },
    ...options,
  });
  return { ...system, hours };
}

describe('a schedule', () => {
  test('dispatches its input at each tick, with an id made from the time, and says when the next is', async () => {
    const { supervisor, clock, hours } = await hourly({ input: 7 }, { takesMs: MINUTE });
    expect(supervisor.status().schedules).toEqual({
      hourly: { task: 'job', nextAt: START + 30 * MINUTE, held: false },
    });
    await clock.advance(30 * MINUTE - 1);
    expect(hours).toEqual([]);
    await clock.advance(HOUR + 1);
    expect(hours).toEqual([1, 2]);
    expect(await supervisor.describeRun('hourly@2027-01-01T02:00:00.000Z')).toMatchObject({ input: 7 });
  });

  test.each([
    ['skip', [1, 3, 5]],
    ['allow', [1, 2, 3, 4, 5]],
  ])("with overlap '%s' and runs of 90 minutes dispatches %j", async (overlap, expected) => {
    const { clock, hours } = await hourly({ overlap }, { takesMs: 90 * MINUTE });
    await clock.advance(5 * HOUR);
    expect(hours).toEqual(expected);
  });

  describe.each([undefined, { task: 'job' }, { tag: 'tenant:a' }])('held by the scope %j', (scope) => {
    test.each([
      ['latest', [3, 4]],
      ['none', [4]],
      ['all', [1, 2, 3, 4]],
    ])("across three ticks catches up '%s'", async (catchUp, expected) => {
      const task = {
        input: z.string().transform((name) => ({ name })),
        tags: ({ name }) => [`tenant:${name.trim()}`],
      };
      const { supervisor, clock, hours } = await hourly({ catchUp, input: 'a' }, { task, takesMs: MINUTE });
      const hold = supervisor.pause({ scope });
      await clock.advance(3 * HOUR);
      expect([hours, supervisor.getRuns(), supervisor.status().schedules.hourly.held]).toEqual([
        [],
        [],
        true,
      ]);
      await hold.release();
      await clock.advance(HOUR);
      expect(hours).toEqual(expected);
    });
  });

  test("catches up 'all' the ticks of a hold that comes while it is catching up", async () => {
    const { supervisor, clock, hours } = await hourly({ catchUp: 'all' }, { takesMs: MINUTE });
    for (let holds = 0; holds < 2; holds++) {
      const hold = supervisor.pause();
      await clock.advance(2 * HOUR);
      await hold.release();
      await clock.advance(MINUTE / 2);
    }
    await clock.advance(HOUR);
    expect(hours).toEqual([1, 2, 3, 4, 5]);
  });

  test.each([
    [10_000, []],
    [10_001, ['LIMIT_EXCEEDED']],
  ])('shares the event loop while it counts %i missed ticks', async (missed, codes) => {
    const ticks = [];
    const handler = (_, ctx) => ticks.push(ctx.meta.tick) && ctx.receive('never');
    const options = { ...IN_MEMORY, task: { handler } };
    const { supervisor, clock, errors } = await hourly({ catchUp: 'all' }, options);
    const hold = supervisor.pause();
    await clock.advance(missed * HOUR);
    void hold.release();
    await new Promise(setImmediate);
    expect(ticks).toEqual([]);
    await clock.flush();
    expect(ticks).toEqual([clock.now() - 9999.5 * HOUR]);
    expect(errors.splice(0).map(({ error }) => error.code)).toEqual(codes);
  });

  test('catches up the tick of the very moment of release', async () => {
    const { supervisor, clock, hours } = await hourly();
    const hold = supervisor.pause();
    await clock.advance(150 * MINUTE);
    await hold.release();
    await clock.flush();
    expect(hours).toEqual([3]);
  });

  test('can be triggered by hand, under the same holds and overlap', async () => {
    const { supervisor, clock, hours } = await hourly({}, { takesMs: MINUTE });
    const [first, second] = [await supervisor.trigger('hourly'), await supervisor.trigger('hourly')];
    expect(second.run.id).toBe(first.run.id);
    await clock.advance(HOUR);
    expect(hours).toEqual([0, 1]);
    supervisor.pause();
    expect(await supervisor.trigger('hourly')).toMatchObject({ reason: 'paused' });
    await expect(supervisor.trigger('daily')).rejects.toThrow(
      'must name a schedule (hourly), but is "daily"',
    );
  });

  test('reports an input that is refused, at each tick', async () => {
    const { clock, errors } = await hourly({ input: 1 }, { task: { input: z.string() } });
    await clock.advance(2 * HOUR);
    expect(errors.splice(0)).toMatchObject(
      Array(2).fill({ name: 'hourly', error: { code: 'INVALID_INPUT' } }),
    );
  });

  test('drops a tick that is vetoed', async () => {
    const { supervisor, clock, hours } = await hourly();
    const stop = supervisor.control('dispatch', () => false);
    await clock.advance(HOUR);
    stop();
    await clock.advance(HOUR);
    expect(hours).toEqual([2]);
  });

  test('keeps a tick that finds the queue full', async () => {
    const ticks = [];
    const { clock, begin } = await started({
      clock: testClock(),
      concurrency: 1,
      maxQueued: 0,
      tasks: { job: () => ticks.push(clock.now()), busy: (_, ctx) => ctx.sleep(31 * MINUTE - 1) },
      schedules: { hourly: { cron: '0 * * * *', task: 'job' } },
    });
    await begin('busy');
    await clock.advance(HOUR);
    expect(ticks).toEqual([START + 31 * MINUTE]);
  });

  test("G14: its runs do not see the values of start()'s caller", async () => {
    const [storage, seen] = [new AsyncLocalStorage(), []];
    const { supervisor, clock } = created({
      tasks: { job: () => void seen.push(storage.getStore()) },
      schedules: { often: { cron: '* * * * * *', task: 'job' } },
    });
    await storage.run('request', () => supervisor.start());
    await clock.advance(1000);
    expect(seen).toEqual([undefined]);
  });
});

// Each zone's time lies in an hour that is skipped on one day of the year, or repeated, or both.
test.each([
  ['Europe/Paris', '02:30', { '2027-03-28': '03:00' }],
  ['America/New_York', '01:30', {}],
  ['America/New_York', '02:30', { '2027-03-14': '03:00' }],
  ['Australia/Lord_Howe', '01:45', {}],
  ['Australia/Lord_Howe', '02:15', { '2027-10-03': '02:30' }],
])('in %s a daily %s fires once on each day of a year', async (timezone, time, moved) => {
  const [hour, minute] = time.split(':').map(Number);
  const local = new Intl.DateTimeFormat('sv', { timeZone: timezone, dateStyle: 'short', timeStyle: 'short' });
  const fired = [];
  const { clock } = await started({
    ...IN_MEMORY,
    clock: createTestClock({ now: Date.UTC(2026, 11, 31, 12) }),
    tasks: { job: () => void fired.push(local.format(clock.now())) },
    schedules: { daily: { cron: `${minute} ${hour} * * *`, timezone, task: 'job' } },
  });
  await clock.advance(365 * DAY);
  const days = Array.from({ length: 365 }, (_, day) =>
    new Date(START + day * DAY).toISOString().slice(0, 10),
  );
  expect(fired).toEqual(days.map((day) => `${day} ${moved[day] ?? time}`));
});

test.each([
  ['2027-03-27T23:30Z', '0 * * * *', 4],
  ['2027-10-30T23:30Z', '0 * * * *', 4],
  ['2027-10-30T23:30Z', '30 2,14 * * *', 1],
])('in the four hours from %s, when clocks change in Paris, %s fires %d times', async (from, cron, count) => {
  const clock = clockUnderTest({ now: Date.parse(from) });
  const { hours } = await hourly({ cron, timezone: 'Europe/Paris' }, { clock });
  await clock.advance(4 * HOUR);
  expect(hours).toHaveLength(count);
});

test.each([
  [{ cron: '61 * * * *' }, 'schedules.s.cron must be a cron text, but is "61 * * * *"'],
  [{ cron: '2030-01-01T00:00:00' }, 'schedules.s.cron must be a cron text'],
  [{ cron: '0 0 30 2 *' }, 'schedules.s.cron names no day that exists'],
  [{ cron: undefined }, 'schedules.s.cron must be a string'],
  [{ timezone: 'Europe/Pariss' }, 'schedules.s.timezone must be a zone'],
  [{ task: 'jobs' }, 'There is no task named "jobs"'],
  [{ catchUp: true }, 'schedules.s.catchUp must be one of'],
])('a schedule with %j is refused when the supervisor is made', (wrong, message) => {
  const schedules = { s: { cron: '* * * * *', task: 'job', ...wrong } };
  expect(() => createSupervisor({ tasks: { job() {} }, schedules })).toThrow(message);
});

test('on Redis, schedules are UNSUPPORTED', () => {
  const store = redisStore({ url: 'redis://127.0.0.1', name: 'never-opened' });
  const schedules = { s: { cron: '* * * * *', task: 'job' } };
  expect(() => createSupervisor({ store, tasks: { job() {} }, schedules })).toThrow(
    expect.objectContaining({ code: 'UNSUPPORTED' }),
  );
});
