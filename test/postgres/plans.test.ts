import { postgresSchema } from 'holdfast/postgres';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { newSchemaName, sql } from '../support/postgres.js';
import { fleet, untilState } from './nodes.js';

const ROWS = 10_000;
const TABLES = ['families', 'runs', 'steps', 'messages', 'mail', 'progress'];
const BALLAST = `
  -- Or a poll would read past the rows that are not committed yet.
  LOCK $leases;
  INSERT INTO $runs (id, need, task, tags, accepted_at, status, state, watchers, terms)
  SELECT n, '1:job', 'job', '{}', 0, 'awake', 'delayed', '{}', '{"id":""}' FROM numbers;
  INSERT INTO $steps (run, path, status, details) SELECT n, '/', 'completed', '{}' FROM numbers;
  INSERT INTO $messages SELECT n, 1, 'id', 0, '1' FROM numbers;
  INSERT INTO $mail (root, run, kind, sent_at, value) SELECT n, n, 'message', 0, '1' FROM numbers;
  INSERT INTO $progress SELECT n, 1, 1, '' FROM numbers;
  INSERT INTO $families (root, rank, arrival, needs, reaches, wake_at) SELECT n, 0, 0, '{1:job}', '{}', 1e15 FROM numbers;`.replaceAll(
  'numbers',
  `generate_series(1, ${ROWS}) AS n`,
);

test('plans that were made while the tables were empty read none of them whole once they are large', async () => {
  // In a `tempSchema`, the counts of an earlier test's reads may still be on their way.
  const { join, rows, schema } = fleet(newSchemaName());
  await sql(postgresSchema({ schema }));
  await rows(
    TABLES.map(
      (table) =>
        `ALTER TABLE $${table} SET (autovacuum_enabled = off); TRUNCATE $${table}; ANALYZE $${table};`,
    ).join(''),
  );
  const job = async (_, ctx) => {
    await ctx.step('talk', (step) => step.progress(1));
    if ((await ctx.receive('go')).fails) throw new Error('planned');
    return ctx.run('child');
  };
  const a = await join('a', { tasks: { job, child: (_, ctx) => ctx.sleepFor('nap', 5) }, unloadAfterMs: 0 });
  // Counting is the one thing that reads them all.
  a.store.fleet.census = async () => [];
  async function work(name) {
    const { run } = await a.dispatch('job', 0, { id: name, key: name, delayMs: 1 });
    await untilState(a, name, 'waiting');
    await run.send({ type: 'go' }, { id: 'once' });
    expect((await run.settled).status).toBe('completed');
    const failing = (await a.dispatch('job')).run;
    await failing.send({ type: 'go', fails: true });
    await failing.settled;
    const retried = (await a.retry(failing.id, { delayMs: 60_000 })).run;
    retried.cancel();
    await retried.settled;
  }
  const read = async () => {
    const counted = `SELECT relname, seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid) AS read,
      n_tup_ins AS added FROM pg_stat_user_tables AS t WHERE schemaname = '${schema}'`;
    return Object.fromEntries(
      (await rows(counted)).map(({ relname, read, added }) => [relname, [+read, +added]]),
    );
  };

  const before = await read();
  await work('first');
  await rows(BALLAST);
  await work('second');
  await a.shutdown();
  // A connection reports its counts when it ends.
  await eventually(
    async () =>
      (
        await rows(
          `SELECT FROM pg_stat_activity WHERE query LIKE '%"${schema}"%' AND pid <> pg_backend_pid()`,
        )
      ).length === 0,
  );
  const after = await read();
  expect(after.steps[1] - before.steps[1], 'the counts have arrived').toBeGreaterThan(0);
  expect(TABLES.filter((table) => after[table][0] - before[table][0] > ROWS / 4)).toEqual([]);
});
