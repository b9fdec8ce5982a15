import { createSupervisor } from 'holdfast';
import { instrument } from 'holdfast/otel';
import { expect, onTestFinished, test } from 'vitest';
import { killThrice } from '../agents/kills.js';
import { usePrometheus, useTracing } from '../otel/sdk.js';
import { eventually } from '../support/eventually.js';
import { following } from '../support/following.js';
import { latch } from '../support/harness.js';
import { newSchemaName, postgresUrl, sql, tempPostgresStore, tempSchema } from '../support/postgres.js';

async function node(storeOptions, tasks) {
  const supervisor = createSupervisor({ store: tempPostgresStore(storeOptions), tasks });
  instrument(supervisor);
  onTestFinished(() => supervisor.shutdown());
  await supervisor.start();
  return supervisor;
}

test('on PostgreSQL the example survives a kill in a stream, a tool and an approval', async () => {
  const url = new URL(postgresUrl());
  const database = newSchemaName();
  await sql(`CREATE DATABASE ${database}`);
  onTestFinished(() => sql(`DROP DATABASE ${database} WITH (FORCE)`));
  url.pathname = database;
  await killThrice({ STORE: url.href, LEASE_MS: 3000 });
});

test("a web node follows a run from one worker to the next, and all its spans are in the request's trace", async () => {
  const { tree, within } = useTracing();
  const schema = tempSchema();
  const more = latch();
  const reply = async (_, ctx) => {
    await ctx.step('first', (step) => step.progress('a'));
    await ctx.receive('go');
    await ctx.step('second', (step) => more.promise.then(step.progress('b')));
  };
  const web = await node({ schema, nodeName: 'web', execute: false }, { reply });
  const first = await node({ schema, nodeName: 'first' }, { reply });
  const { run } = await within('request', () => web.dispatch('reply'));
  const live = following(web.follow(run.id));
  await eventually(() => live.entries.length === 1);
  await first.shutdown();
  await node({ schema, nodeName: 'second' }, { reply });
  await run.send({ type: 'go' });
  await eventually(() => live.entries.length === 2);
  more.open();
  await eventually(() => live.state === 'resolved');
  expect(live.entries.map(({ number, value }) => `${number}${value}`)).toEqual(['1a', '2b']);
  expect(tree()).toEqual([
    ' > request',
    ...Array(2).fill('dispatch reply > run reply'),
    'request > dispatch reply',
    'run reply > step first',
    'run reply > step second',
  ]);
});

test("the fleet's queue has a depth, and a run's wait in it is measured by the node that claims it", async () => {
  const scrape = await usePrometheus();
  const schema = tempSchema();
  const tasks = { job() {} };
  const web = await node({ schema, nodeName: 'web', execute: false }, tasks);
  const { run } = await web.dispatch('job');
  const since = Date.now();
  await eventually(async () => (await scrape()).queue_depth === 1 && Date.now() > since + 50);
  const worker = await node({ schema, nodeName: 'worker' }, tasks);
  await run.settled;
  // The web node can hear of the end before the worker has the answer to its commit.
  await worker.shutdown();
  const series = await scrape();
  expect(series['run_wait_sum{task="job"}']).toBeGreaterThanOrEqual(0.05);
  expect(series['runs_settled_total{task="job",status="completed"}']).toBe(1);
});
