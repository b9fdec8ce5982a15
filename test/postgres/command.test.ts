import { postgresSchema } from 'holdfast/postgres';
import { expect, onTestFinished, test } from 'vitest';
import { asJson, holdfast, LONG_LEASE, start } from '../cli/holdfast.js';
import { execute, ON_DIST, root } from '../support/commands.js';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { quietPort } from '../support/ports.js';
import { newSchemaName, postgresUrl, sql } from '../support/postgres.js';
import { operatedFleet, untilState } from './operator.js';

const approval = async (_, ctx) => (await ctx.receive('approve')).by;

test('a pause waits for a busy node, exec runs under one, and only a silent node is evicted', async () => {
  const { node, start, ask } = operatedFleet();
  const [began, saved] = [latch(), latch()];
  onTestFinished(saved.open);
  const save = (_, ctx) => ctx.step('write', () => Promise.all([began.open(), saved.promise]));
  const a = await node({ tasks: { save } }, { nodeName: 'a' });
  await a.dispatch('save');
  await began.promise;
  const { says, ended } = start('pause', '--timeout', '10m');
  await says('run save in write on a');
  saved.open();
  expect((await ended).code).toBe(0);
  await a.dispatch('save', 0, { whenPaused: 'queue', id: 'later', delayMs: 3_600_000 });
  expect((await ask('status')).stdout).toMatch(/^paused.*no node has now: 1 delayed.*Nodes.*a +live/s);
  expect(await asJson(ask('resume', '--json'))).toEqual({ code: 0, released: true, holds: [] });
  expect(await ask('exec', ...LONG_LEASE, '--', 'sh', '-c', 'exit 7')).toMatchObject({ code: 7 });
  await eventually(() => expect(a.status().state).toBe('running'));
  expect(await ask('evict', 'a')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('still has its lease'),
  });
  expect((await ask('evict', 'b')).code).toBe(5);
});

test('runs, show, send and cancel reach any run, with or without a node', async () => {
  const { node, ask } = operatedFleet();
  const a = await node({ tasks: { approval } });
  for (const id of ['one', 'two']) await a.dispatch('approval', 0, { id, tags: [id] });
  await untilState(a, 'two', 'waiting');
  expect((await ask('cancel', 'two', '--reason', 'withdrawn')).code).toBe(0);
  expect((await untilState(a, 'two', 'cancelled')).outcome).toMatchObject({ reason: 'withdrawn' });
  await a.shutdown();

  expect(await asJson(ask('runs', '--json', '--tag', 'one'))).toMatchObject({
    runs: [{ id: 'one', state: 'waiting' }],
  });
  expect((await ask('show', 'one')).stdout).toContain('approve');
  expect((await ask('send', 'one', '{"type":"approve","by":"ada"}')).stdout).toContain('not checked');
  expect((await ask('cancel', 'two')).stdout).toBe('Run two (approval) is cancelled.\n');
  for (const verb of ['cancel', 'retry']) expect((await ask(verb, 'three')).code).toBe(5);
  const b = await node({ tasks: { approval } });
  expect((await untilState(b, 'one', 'completed')).outcome).toMatchObject({ value: 'ada' });
});

test("retry keeps the run's version, tags, input and steps, and its errors' classes", async () => {
  class QuotaError extends Error {}
  const { node, ask } = operatedFleet();
  const errorClasses = { QuotaError };
  let [paid, isBroken] = [0, true];
  const first = async (input, ctx) => {
    const kept = await ctx.step('pay', () => ({ paid: ++paid, error: new QuotaError('over') }));
    if (isBroken) throw new Error('broken');
    return [input, kept.paid, kept.error instanceof QuotaError, Object.keys(kept.error)];
  };
  const old = await node(
    { tasks: { order: { handler: first, version: 3, tags: ['shop'] } } },
    { errorClasses },
  );
  await old.dispatch('order', new Map([[1, 2]]), { id: 'order-1', tags: ['rush'] });
  await untilState(old, 'order-1', 'failed');
  await old.pause({ scope: { tag: 'rush' } }).confirmed();
  await old.shutdown();
  expect(await asJson(ask('retry', 'order-1', '--json'))).toMatchObject({
    code: 1,
    error: { code: 'REFUSED' },
  });
  const { run } = await asJson(ask('retry', 'order-1', '--queue', '--json'));

  isBroken = false;
  const order = { handler: () => 'version 4', version: 4, previous: { 3: first } };
  const next = await node({ tasks: { order } }, { errorClasses });
  await next.resume('operator', { tag: 'rush' });
  expect(await untilState(next, run.id, 'completed')).toMatchObject({
    version: 3,
    tags: ['shop', 'rush'],
    outcome: { value: [new Map([[1, 2]]), 1, true, []] },
  });
});

test('it serves the inspector, which lists and cancels', async () => {
  const { node, schema } = operatedFleet();
  const a = await node({ tasks: { approval } });
  await a.dispatch('approval', 0, { id: 'one' });
  const port = await quietPort();
  const env = { HOLDFAST_POSTGRES: postgresUrl(), HOLDFAST_TOKEN: 'a-token-that-is-long-enough' };
  await start(['inspector', '--schema', schema, '--port', `${port}`], env).says('The inspector is at');
  const url = `http://127.0.0.1:${port}/?token=${env.HOLDFAST_TOKEN}`;
  expect(await asJson(holdfast('runs', '--url', url, '--json'))).toMatchObject({ runs: [{ id: 'one' }] });
  expect((await holdfast('cancel', 'one', '--url', url)).code).toBe(0);
  await untilState(a, 'one', 'cancelled');
});

test('a misspelt schema is never a confirmed pause, and the printed SQL makes one', async () => {
  const { schema, ask } = operatedFleet(newSchemaName());
  expect(await ask('pause')).toMatchObject({ code: 2, stderr: expect.stringContaining('has no fleet') });
  const { stdout } = await holdfast('schema', '--schema', schema);
  expect(stdout).toBe(postgresSchema({ schema }));
  await sql(stdout);
  expect((await ask('status')).stdout).toContain('No node is registered.');
});

test('no failure shows the password', async () => {
  const closed = `postgres://app:hunter2@127.0.0.1:${await quietPort()}/app`;
  const cases = [
    [3, 'status', '--postgres', closed],
    [3, 'status', '--json', '--postgres', postgresUrl().replace('holdfast@', 'hunter2:hunter2@')],
    [2, 'status', '--postgres', closed.replace('hunter2', 'hunter2/x')],
    [2, closed],
    [3, 'status', '--store', closed],
    [2, 'status', '--postgres', closed, '--store', 'app.db'],
  ];
  for (const [expected, ...args] of cases) {
    const { code, stdout, stderr } = await holdfast(...args);
    expect(stdout + stderr).not.toContain('hunter2');
    expect(code).toBe(expected);
  }
});

test('the fleet example migrates its ledger, loses no order and drops its schema', async () => {
  const args = ['--import', 'tsx', 'examples/fleet/main.ts', '--postgres', postgresUrl()];
  const { stdout } = await execute(process.execPath, args, {
    cwd: root,
    env: { ...process.env, ...ON_DIST },
  });
  expect(stdout).toMatch(/Converted\.[\s\S]*== (\d+) orders sent, \1 booked, 0 in the wrong unit/);
  expect(await sql("SELECT FROM pg_namespace WHERE nspname LIKE 'holdfast_example%'")).toEqual([]);
});
