import { machineTask } from 'holdfast/machine';
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createMachine, fromPromise } from 'xstate';
import { latch } from '../support/harness.js';
import { postgresUrl } from '../support/postgres.js';
import { fleet, untilState } from './nodes.js';

test.each([
  ['send', 'read', (node) => node.send('order', { type: 'go' })],
  ['describeRun', 'read', (node) => node.describeRun('order')],
  ['listRuns', 'list', (node) => node.listRuns()],
])('%s is refused, and denies no run, if its node shuts down during its read', async (_, method, call) => {
  const node = await fleet().web({ tasks: { job() {} } });
  await node.dispatch('job', undefined, { id: 'order' });
  const [isRead, mayAnswer, read] = [latch(), latch(), node.store.fleet[method]];
  node.store.fleet[method] = (...given) =>
    read(...given).finally(() => [isRead.open(), mayAnswer.promise][1]);
  const answer = call(node);
  await isRead.promise;
  await node.shutdown({ graceMs: 0, abortMs: 0 });
  mayAnswer.open();
  await expect(answer).rejects.toMatchObject({ code: 'REFUSED' });
});

test.each([
  ['run', (node) => node.run('part', 1, { id: 'part' })],
  [
    'wrapped run',
    (node) =>
      node.run('part', 1, { id: 'part' }).catch((cause) => Promise.reject(new Error('no', { cause }))),
  ],
])("G6: a step whose %s fails for its node's shutdown runs again on the next", async (_, call) => {
  const { join } = fleet();
  const [began, go] = [latch(), latch()];
  const app = (self) => ({
    tasks: {
      part: (_, ctx) => ctx.receive('go'),
      whole: (_, ctx) => ctx.step('call', () => [began.open(), go.promise.then(() => call(self()))][1]),
    },
  });
  const a = await join(
    'a',
    app(() => a),
  );
  await a.dispatch('part', 1, { id: 'part' });
  await a.dispatch('whole', 1, { id: 'whole' });
  await Promise.all([began.promise, untilState(a, 'part', 'waiting')]);
  const b = await join(
    'b',
    app(() => b),
  );
  const stopping = a.shutdown({ graceMs: 60_000 });
  go.open();
  await stopping;
  const { run } = await b.dispatch('whole', 1, { id: 'whole' });
  await b.send('part', { type: 'go' });
  expect(await run.settled).toMatchObject({ status: 'completed' });
});

test.each([
  ['that its node has just given up', true],
  ['that no node has had', false],
])("G15: what a machine's action sends in the grace reaches a run %s", async (_, hasBegun) => {
  const { join } = fleet();
  const [began, go] = [latch(), latch()];
  const teller = createMachine({
    initial: 'working',
    states: {
      working: { invoke: { src: fromPromise(() => [began.open(), go.promise][1]), onDone: 'told' } },
      told: { type: 'final', entry: () => a.send('hearer', { type: 'go' }) },
    },
  });
  const tasks = { teller: machineTask(teller), hearer: (_, ctx) => ctx.receive('go') };
  const a = await join('a', { tasks });
  await a.dispatch('teller');
  await began.promise;
  if (!hasBegun) a.pause({ scope: { task: 'hearer' }, owner: 'test' });
  await a.dispatch('hearer', 1, { id: 'hearer', whenPaused: 'queue' });
  if (hasBegun) await untilState(a, 'hearer', 'waiting');
  const stopping = a.shutdown({ graceMs: 60_000 });
  go.open();
  expect(await stopping).toEqual({ stuck: [] });
  const b = await join('b', { tasks });
  await b.resume('test', { task: 'hearer' });
  const { run } = await b.dispatch('hearer', 1, { id: 'hearer' });
  expect(await run.settled).toEqual({ status: 'completed', value: { type: 'go' } });
});

test('G15: shutdown waits for a send that is still looking up its run', async () => {
  const { web, join } = fleet();
  const app = { tasks: { job: (_, ctx) => ctx.receive('go') } };
  const front = await web(app);
  await front.dispatch('job', 1, { id: 'order' });
  const sent = front.send('order', { type: 'go' });
  expect(await front.shutdown({ graceMs: 600_000 })).toEqual({ stuck: [] });
  await sent;
  const { run } = await (await join('a', app)).dispatch('job', 1, { id: 'order' });
  expect(await run.settled).toEqual({ status: 'completed', value: { type: 'go' } });
});

test.each([
  ['cancelled', 'as it closes', (_, closing) => closing],
  ['interrupted', 'only after shutdown has given up', (run) => run.settled],
])('G7: a cancelled run is told as %s if the store gets its end %s', async (status, _, moment) => {
  const [began, mayWrite, closing] = [latch(), latch(), latch()];
  const job = (_, ctx) => ctx.wait([began.open(), latch().promise][1]);
  const a = await fleet().join('a', { tasks: { job } });
  const { run } = await a.dispatch('job');
  await began.promise;
  const write = a.store.write.bind(a.store);
  a.store.write = (changes) => mayWrite.promise.then(() => write(changes));
  a.actor.subscribe((snapshot) => snapshot.matches({ stopping: 'closing' }) && closing.open());
  run.cancel();
  const stopping = a.shutdown({ graceMs: 0, abortMs: 0 });
  await moment(run, closing.promise);
  mayWrite.open();
  await stopping;
  expect((await run.settled).status).toBe(status);
});

test('G11: shutdown answers the reads that wait for a connection', async () => {
  const { web, schema } = fleet();
  const a = await web({ tasks: { job() {} } });
  const locker = new pg.Client(postgresUrl());
  await locker.connect();
  onTestFinished(() => locker.end());
  await a.dispatch('job', 1, { id: 'order' });
  // No round uses this table here, so only the reads wait, and they take every connection.
  await locker.query(`BEGIN; LOCK ${schema}.progress`);
  const reads = Promise.allSettled(Array.from({ length: 10 }, () => a.follow('order').next()));
  await a.shutdown();
  expect(await reads).toMatchObject(Array(10).fill({ reason: { code: 'STORE_FAILED' } }));
});

test('a shutdown that cuts start short reports no failure of the store', async () => {
  const a = fleet().create('a');
  const [isAsked, answer, errors] = [latch(), latch(), []];
  a.on('error', ({ error }) => errors.push(error));
  a.store.fleet.census = () => [isAsked.open(), answer.promise][1];
  const starting = a.start();
  await isAsked.promise;
  await a.shutdown();
  answer.fail(new Error('Connection terminated unexpectedly'));
  await starting;
  expect(errors).toEqual([]);
});

test('G10: the handle of a dispatch that the grace answered stays interrupted, though its run is read again', async () => {
  const a = await fleet().web({ tasks: { job() {} } });
  const { token } = a.acquire('request');
  const dispatching = a.dispatch('job', 1, { id: 'order' });
  const stopping = a.shutdown({ graceMs: 600_000 });
  const { run } = await dispatching;
  await run.send({ type: 'go' });
  token.release();
  await stopping;
  expect(run.status().state).toBe('interrupted');
  expect(await run.settled).toEqual({ status: 'interrupted' });
});

test.each([
  ['interrupted', (node) => node.shutdown({ graceMs: 600_000 })],
  ['cancelled', (_, run) => run.cancel()],
])(
  'G10: a run that a whilePaused body keeps waiting is %s after it, though a node joins',
  async (status, end) => {
    const { join } = fleet();
    const [app, began, mayEnd, settled] = [{ tasks: { job() {} } }, latch(), latch(), vi.fn()];
    const a = await join('a', app);
    // A node that is alone, and has found the queue empty, keeps a delayed run.
    await a.run('job');
    const { run } = await a.dispatch('job', 1, { delayMs: 600_000 });
    a.on('run.settled', settled);
    const body = a.whilePaused({}, () => [began.open(), mayEnd.promise][1]);
    await began.promise;
    const ending = end(a, run);
    const b = await join('b', app);
    const { run: other } = await b.dispatch('job', 1, { whenPaused: 'queue' });
    // By the end of the second, it has heard that it is not alone, and has reviewed what it keeps.
    for (const type of ['first', 'second']) await a.send(other.id, { type });
    mayEnd.open();
    await Promise.all([body, ending]);
    await a.shutdown();
    expect(run.status().state).toBe(status);
    expect(settled.mock.calls[0]).toMatchObject([{ runId: run.id, outcome: { status } }]);
  },
);
