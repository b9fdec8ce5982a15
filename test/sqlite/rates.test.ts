import Database from 'better-sqlite3';
import { describe, expect, test } from 'vitest';
import { started } from '../support/harness.js';
import { lives } from './lives.js';

const limits = { a: { rate: { count: 2, perMs: 1000 } } };

test('G17: an attempt that a hold withdrew is still a start after a restart', async () => {
  const { boot } = lives();
  const options = { limits, tasks: { job: { tags: ['a'], handler() {} } } };
  const first = await boot(options);
  first.supervisor.on('run.started', () => first.supervisor.pause());
  for (let at = 0; at < 3; at++) await first.begin('job', 0, { whenPaused: 'queue' });
  await first.crash();
  const { supervisor, clock } = await boot(options, { downMs: 5000 });
  await supervisor.resume();
  await clock.advance(999);
  expect(supervisor.status().runs.completed).toBe(2);
});

describe.each(['runs', 'steps'])("G17: a rate's starts of %s", (counted) => {
  const tasksFor = (work) => ({
    job:
      counted === 'runs'
        ? { tags: ['a'], handler: work }
        : (_, ctx) => ctx.step('call', work, { tags: ['a'] }),
  });

  test.each(['stop', 'crash'])('fill its window after a %s', async (end) => {
    const { boot } = lives();
    const starts = [];
    const options = { limits, tasks: tasksFor(() => void starts.push(life.clock.now() - since)) };
    let life = await boot(options);
    const since = life.clock.now();
    const hold = life.supervisor.pause();
    for (let at = 0; at < 5; at++) await life.begin('job', 0, { whenPaused: 'queue' });
    await hold.release();
    await life.clock.advance(100);
    await life[end]();
    life = await boot(options, { downMs: 100 });
    await life.clock.advance(5000);
    expect(starts).toEqual([0, 0, 1000, 1000, 2000]);
  });

  test('are committed before the work begins, and leave the store with their window', async () => {
    const { boot, path } = lives();
    const life = await boot({ limits, tasks: tasksFor(() => life.commits.flat().includes('value.put')) });
    expect(await life.supervisor.run('job')).toBe(true);
    await life.clock.advance(1000);
    await life.stop();
    const db = new Database(path);
    expect(db.prepare('SELECT * FROM named_values').all()).toEqual([]);
    db.close();
  });

  test('are not sent to a store that keeps no records', async () => {
    const types = new Set();
    const store = {
      open: async () => ({ holds: [], runs: [], values: new Map() }),
      write: async (changes) => changes.map(({ type }) => types.add(type)),
      close: async () => {},
      encode: (value) => value,
    };
    const { supervisor, begin, clock } = await started({ store, limits, tasks: tasksFor(() => {}) });
    for (let at = 0; at < 3; at++) await begin('job');
    expect(supervisor.status().runs.completed).toBe(2);
    await clock.advance(5000);
    expect(supervisor.status().runs.completed).toBe(3);
    expect([...types].filter((type) => !type.startsWith('run.'))).toEqual([]);
  });
});

test('G17: more starts at once than fit in one stored value all begin, and count after a restart', async () => {
  const { boot } = lives({ maxValueBytes: 1024 });
  const tag = 'provider:north';
  const options = {
    concurrency: 100,
    limits: { [tag]: { rate: { count: 100, perMs: 1000 } } },
    tasks: { job: { tags: [tag], handler() {} } },
  };
  const first = await boot(options);
  await Promise.all(Array.from({ length: 101 }, () => first.supervisor.dispatch('job')));
  await first.clock.advance(1);
  expect(first.supervisor.status().runs.completed).toBe(100);
  await first.crash();
  const { supervisor, clock } = await boot(options);
  await clock.advance(900);
  expect(supervisor.status().runs.completed).toBe(0);
  await clock.advance(100);
  expect(supervisor.status().runs.completed).toBe(1);
});
