import { expect, test } from 'vitest';
import { started } from '../support/harness.js';
import { postgresClock, tempPostgresStore, tempSchema } from '../support/postgres.js';

const HOUR = 3_600_000;

test.each([
  ['latest', [1, 4, 5]],
  ['none', [1, 5]],
  ['all', [1, 2, 3, 4, 5]],
])(
  'with catchUp %s, two nodes that were down across three ticks dispatch each once',
  async (catchUp, hours) => {
    const [schema, clock, ticks] = [tempSchema(), postgresClock({ now: 0 }), []];
    const app = {
      tasks: { job: (_, ctx) => void ticks.push(ctx.meta.tick / HOUR) },
      schedules: { hourly: { cron: '0 * * * *', task: 'job', catchUp, overlap: 'allow' } },
    };
    const boot = () =>
      Promise.all(
        ['a', 'b'].map((nodeName) =>
          started({ ...app, clock, store: tempPostgresStore({ schema, nodeName, keepSettled: 0 }) }),
        ),
      );
    const stop = (nodes) =>
      Promise.all(
        nodes.map(({ supervisor }) => supervisor.waitUntilIdle().then(() => supervisor.shutdown())),
      );
    const first = await boot();
    await clock.advance(1.5 * HOUR);
    await stop(first);
    await clock.advance(3 * HOUR);
    const second = await boot();
    await clock.advance(HOUR);
    await stop(second);
    expect(ticks.toSorted()).toEqual(hours);
  },
);

test('with catchUp none, a node that starts just after a tick leaves it to one that was up', async () => {
  const [schema, ticks] = [tempSchema(), []];
  const app = {
    tasks: { job: (_, ctx) => void ticks.push(ctx.meta.tick / HOUR) },
    schedules: { hourly: { cron: '0 * * * *', task: 'job', catchUp: 'none' } },
  };
  const boot = (nodeName, clock) =>
    started({ ...app, clock, store: tempPostgresStore({ schema, nodeName }) });
  // Each has its own clock, so that the timer of the one that was up can be the later.
  const clock = postgresClock({ now: HOUR - 1 });
  const { supervisor: a } = await boot('a', clock);
  await a.waitUntilIdle();
  const { supervisor: b } = await boot('b', postgresClock({ now: HOUR + 1 }));
  await b.shutdown();
  await clock.advance(2);
  await a.waitUntilIdle();
  expect(ticks).toEqual([1]);
});
