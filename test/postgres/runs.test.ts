import { AsyncLocalStorage } from 'node:async_hooks';
import { machineTask } from 'holdfast/machine';
import { describe, expect, test, vi } from 'vitest';
import { createMachine } from 'xstate';
import { Upkeep } from '../../src/postgres/upkeep.js';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { fleet, untilState } from './nodes.js';

const where = (name) => ({ tasks: { job: (input) => [name, input] } });

describe('a run', () => {
  test('that a web server dispatches runs on a node that executes, and its caller gets the outcome', async () => {
    const { web, join } = fleet();
    const front = await web(where('web'));
    const waiting = front.run('job', new Map([[1n, new Date(5)]]));
    const { run } = await front.dispatch('job', 2);
    expect(run.status().state).toBe('queued');
    expect(front.status().runs.queued).toBe(2);
    await join('a', where('a'));
    expect(await waiting).toEqual(['a', new Map([[1n, new Date(5)]])]);
    expect(await run.settled).toEqual({ status: 'completed', value: ['a', 2] });
    expect(run.status().state).toBe('completed');
  });

  test('that finds no free slot goes to a node that has one, in the order of priority', async () => {
    const { join } = fleet();
    const [ends, began] = [{ a: latch(), b: latch() }, []];
    const app = (name) => ({
      concurrency: 1,
      tasks: { job: (input) => began.push(name + input) && ends[name].promise },
    });
    const a = await join('a', app('a'));
    for (const [input, priority] of [
      [0, 0],
      [1, 0],
      [2, 0],
      [3, 5],
    ])
      await a.dispatch('job', input, { priority });
    await join('b', app('b'));
    await eventually(() => began.length === 2);
    ends.b.open();
    await eventually(() => began.length === 4);
    expect(began).toEqual(['a0', 'b3', 'b1', 'b2']);
    ends.a.open();
    await a.waitUntilIdle();
  });

  test("G14: keeps its caller's context if it comes back from the store, and has none on another node", async () => {
    const { join } = fleet();
    const tenant = new AsyncLocalStorage();
    const app = { tasks: { job: () => tenant.getStore() } };
    const a = await tenant.run('starter', () => join('a', app));
    expect(await tenant.run('mine', () => a.run('job', 1, { key: 'k' }))).toBe('mine');
    await a.pause({ scope: { node: 'a' } }).confirmed();
    await tenant.run('starter', () => join('b', app));
    expect(await tenant.run('mine', () => a.run('job', 1, { whenPaused: 'queue' }))).toBeUndefined();
  });

  test('is claimed only by a node that has its task and its version, and one that none has is reported', async () => {
    const { web, join } = fleet();
    const front = await web({ tasks: { job: { version: 2, handler() {} }, other() {} } });
    const [job, other] = [front.run('job'), front.run('other')];
    await eventually(async () => (await front.listRuns()).runs.length === 2);
    const old = await join('old', { tasks: { job: () => 'old', other: () => 'old' } });
    expect(await other).toBe('old');
    expect(old.errors.splice(0)).toMatchObject([
      { code: 'UNKNOWN_VERSION', details: { task: 'job', version: 2, count: 1 } },
    ]);
    await join('new', { tasks: { job: { version: 2, handler: () => 'new' } } });
    expect(await job).toBe('new');
  });

  test('moves at once when its node shuts down, with its steps and its child', async () => {
    const { join, web } = fleet();
    const [paid, inChild] = [vi.fn(() => 'receipt'), latch()];
    const app = (end) => ({
      tasks: {
        parent: async (_, ctx) => [await ctx.step('pay', paid), await ctx.run('child')],
        child: (_, ctx) => ctx.step('ship', end),
      },
    });
    const a = await join(
      'a',
      app((step) => [inChild.open(), untilAborted(step.signal)][1]),
    );
    const done = (await web(app())).run('parent');
    await inChild.promise;
    await join(
      'b',
      app(() => 'shipped by b'),
    );
    await a.shutdown({ graceMs: 0 });
    expect(await done).toEqual(['receipt', 'shipped by b']);
    expect(paid).toHaveBeenCalledOnce();
  });

  test('keeps its lease while it is parked', async () => {
    const { join } = fleet();
    const [inStep, end] = [latch(), latch()];
    const app = (name) => ({
      tasks: { job: (_, ctx) => ctx.step('one', () => [inStep.open(), end.promise][1]).then(() => name) },
    });
    const a = await join('a', app('a'));
    const { run } = await a.dispatch('job');
    await inStep.promise;
    const b = await join('b', app('b'));
    const hold = b.pause({ scope: { node: 'a' } });
    await eventually(() => run.status().state === 'pausing');
    end.open();
    await hold.confirmed({ timeoutMs: 60_000 });
    await untilState(b, run.id, 'paused');
    expect(await b.run('job')).toBe('b');
    await hold.release();
    expect(await run.settled).toEqual({ status: 'completed', value: 'a' });
  });

  test('keeps NUL, half an emoji and long names exactly', async () => {
    const { join, web } = fleet();
    const odd = `a\0b\ud83d\\u0000\\"'$1${'é😀'.repeat(300)}`;
    const job = async (input, ctx) => {
      const { text } = await ctx.receive(odd, { match: { text: odd } });
      await ctx.step(odd, () => new Set([text]));
      throw new Error(input);
    };
    const app = { tasks: { [odd]: job }, limits: { [odd]: { concurrency: 1 } }, unloadAfterMs: 0 };
    const [front] = [await web(app), await join(odd, app)];
    const hold = front.pause({ owner: odd, reason: odd, scope: { tag: odd } });
    await hold.confirmed({ timeoutMs: 60_000 });
    const { run } = await front.dispatch(odd, odd, {
      id: odd,
      key: odd,
      tags: [odd],
      meta: { [odd]: odd },
      whenPaused: 'queue',
    });
    expect(front.status()).toMatchObject({
      holds: [{ owner: odd, reason: odd }],
      nodes: [{ name: odd }, {}],
    });
    await hold.release();
    await untilState(front, odd, 'waiting');
    await run.send({ type: odd, text: odd }, { id: odd });
    expect((await run.settled).error.message).toBe(odd);
    const described = {
      id: odd,
      task: odd,
      key: odd,
      tags: [odd],
      input: odd,
      meta: { [odd]: odd },
      steps: [{ name: odd }],
    };
    expect(await front.describeRun(odd)).toMatchObject(described);
    expect((await front.listRuns({ tag: odd, task: odd })).runs).toMatchObject([{ id: odd }]);
  });

  test('that cannot be decoded is reported, and the others go on', async () => {
    const { join, web, rows } = fleet();
    const front = await web(where('web'));
    await front.dispatch('job', 1, { id: 'bad' });
    const good = front.run('job', 2);
    await rows("UPDATE $runs SET input = '{' WHERE id = 'bad'");
    const a = await join('a', where('a'));
    expect(await good).toEqual(['a', 2]);
    expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_CORRUPT' }]);
    expect((await front.listRuns({ state: 'queued' })).runs).toMatchObject([{ id: 'bad' }]);
  });
});

describe('an id and a key', () => {
  test("are the fleet's, also when nodes dispatch at once", async () => {
    const { join } = fleet();
    const end = latch();
    const job = vi.fn(() => end.promise);
    const nodes = [
      await join('a', { tasks: { job, other() {} } }),
      await join('b', { tasks: { job, other() {} } }),
    ];
    const names = ['1', '2', '3', '4', '5'];
    const dispatchAll = (node, order) =>
      order.flatMap((name) => [
        node.dispatch('job', 0, { id: name }),
        node.dispatch('job', 0, { key: name }),
      ]);
    const answers = await Promise.all([
      ...dispatchAll(nodes[0], names),
      ...dispatchAll(nodes[1], names.toReversed()),
    ]);
    expect(new Set(answers.map(({ run }) => run.id)).size).toBe(10);
    end.open('done');
    for (const { run } of answers) expect(await run.settled).toEqual({ status: 'completed', value: 'done' });
    expect(job).toHaveBeenCalledTimes(10);
    expect(await nodes[1].run('job', 0, { id: '1' })).toBe('done');
    await expect(nodes[1].dispatch('other', 0, { id: '1' })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
    });
    await nodes[0].run('job', 0, { key: '1' });
    expect(job).toHaveBeenCalledTimes(11);
  });
});

describe.each([0, 60_000])('with unloadAfterMs %i, any node', (unloadAfterMs) => {
  test('sends messages that arrive once and in order', async () => {
    const { join, web } = fleet();
    const job = async (_, ctx) => {
      const got = [];
      while (got.length < 20) got.push((await ctx.receive('n')).n);
      return got;
    };
    const app = { tasks: { job }, unloadAfterMs };
    const nodes = [await web(app), await join('a', app), await join('b', app)];
    const { run } = await nodes[0].dispatch('job');
    const numbers = Array.from({ length: 20 }, (_, n) => n);
    for (const n of numbers.slice(0, 10)) {
      await nodes[n % 3].send(run.id, { type: 'n', n }, { id: `m${n}` });
      await nodes[(n + 1) % 3].send(run.id, { type: 'n', n: -1 }, { id: `m${n}` });
    }
    await Promise.all(numbers.slice(10).map((n) => run.send({ type: 'n', n })));
    expect(await run.settled).toEqual({ status: 'completed', value: numbers });
    await expect(run.send({ type: 'n' })).rejects.toMatchObject({ code: 'INVALID_STATE' });
    await expect(nodes[0].send('nobody', { type: 'n' })).rejects.toMatchObject({ code: 'UNKNOWN_RUN' });
  });

  test('cancels a run, which unwinds at its wait before it settles (G8)', async () => {
    const { join, web } = fleet();
    const [unwinding, unwound] = [latch(), latch()];
    const job = (_, ctx) => ctx.receive('never').finally(() => [unwinding.open(), unwound.promise][1]);
    const [front] = [await web({ tasks: { job } }), await join('a', { tasks: { job }, unloadAfterMs })];
    const { run } = await front.dispatch('job');
    const settled = vi.fn();
    void run.settled.then(settled);
    await untilState(front, run.id, 'waiting');
    expect(await front.cancel(run.id, 'enough')).toBe(true);
    await unwinding.promise;
    await untilState(front, run.id, 'cancelled');
    expect(settled).not.toHaveBeenCalled();
    unwound.open();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
    expect(await front.cancel(run.id)).toBe(false);
  });

  test("drives a user's machine, and describes it", async () => {
    const { join, web } = fleet();
    const states = { open: { on: { PAY: 'paid' } }, paid: { after: { 1: 'done' } }, done: { type: 'final' } };
    const app = {
      tasks: { order: machineTask(createMachine({ initial: 'open', states, output: 'shipped' })) },
      unloadAfterMs,
    };
    const [front] = [await web(app), await join('a', app)];
    const { run } = await front.dispatch('order');
    await untilState(front, run.id, 'waiting');
    expect((await front.describeRun(run.id)).machine.value).toBe('open');
    await front.send(run.id, { type: 'PAY' });
    expect(await run.settled).toEqual({ status: 'completed', value: 'shipped' });
  });
});

test.each(['run', 'retry'])(
  'a %s whose machine has been migrated is left to the new nodes',
  async (which) => {
    const { join, rows } = fleet();
    const states = { open: { on: { GO: 'paid' } }, paid: { on: { GO: 'done' } }, done: { type: 'final' } };
    const app = (options) => ({
      tasks: { order: machineTask(createMachine({ initial: 'open', states }), options) },
      unloadAfterMs: 0,
    });
    const untilUnloaded = () =>
      eventually(
        async () => (await rows('SELECT FROM $families WHERE token IS NULL AND is_waiting')).length > 0,
      );
    const cordon = async (node, name) => {
      const hold = node.pause({ scope: { node: name } });
      await hold.confirmed({ timeoutMs: 60_000 });
      return hold;
    };
    const old = await join('old', app());
    let { run } = await old.dispatch('order');
    await untilUnloaded();
    const next = await join('next', app({ version: 2, migrate: (snapshot) => snapshot }));
    const onOld = await cordon(old, 'old');
    await run.send({ type: 'GO' });
    await eventually(async () => (await old.describeRun(run.id)).machine.value === 'paid');
    await untilUnloaded();
    if (which === 'retry') await Promise.all([next.cancel(run.id), run.settled]);
    const onNext = await cordon(next, 'next');
    await onOld.release();
    await eventually(() => old.status().holds.length === 1);
    if (which === 'retry') ({ run } = await old.retry(run.id));
    // The round that stores it also claims what is ready.
    await old.send(run.id, { type: 'GO' });
    expect(old.errors).toEqual([]);
    await onNext.release();
    expect(await run.settled).toMatchObject({ status: 'completed' });
  },
);

test('a queued run is cancelled at once, under a hold and with no node to run it', async () => {
  const front = await fleet().web(where('web'));
  const { run } = await front.dispatch('job');
  await front.pause().confirmed({ timeoutMs: 60_000 });
  run.cancel('never mind');
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'never mind' });
  await front.waitUntilIdle();
});

test('a run whose signal has fired already never begins', async () => {
  const job = vi.fn();
  const a = await fleet().join('a', { tasks: { job } });
  await expect(a.run('job', 1, { id: 'x', signal: AbortSignal.abort('late') })).rejects.toMatchObject({
    code: 'CANCELLED',
  });
  expect(job).not.toHaveBeenCalled();
});

test("a retry by hand on one node goes on from another's finished steps, its children's too", async () => {
  const { join, web } = fleet();
  const [paid, packed] = [vi.fn(), vi.fn()];
  let isBroken = true;
  const tasks = {
    parent: async (_, ctx) => [await ctx.step('pay', paid), await ctx.run('child')][1],
    child: async (_, ctx) => [await ctx.step('pack', packed), await ctx.run('courier')][1],
    courier: () => (isBroken ? Promise.reject(new Error('closed')) : 'shipped'),
  };
  const [front] = [await web({ tasks }), await join('a', { tasks })];
  const { run } = await front.dispatch('parent');
  expect((await run.settled).error.message).toBe('closed');
  isBroken = false;
  const [first, second] = await Promise.all([front.retry(run.id), front.retry(run.id)]);
  expect(second.run.id).toBe(first.run.id);
  expect(await first.run.settled).toEqual({ status: 'completed', value: 'shipped' });
  expect([paid.mock.calls.length, packed.mock.calls.length]).toEqual([1, 1]);
  expect(await front.describeRun(run.id)).toMatchObject({
    retriedAs: first.run.id,
    children: [{ task: 'child', state: 'failed' }],
  });
});

test('G10: a retry that joins the retry of another node hears of its end', async () => {
  const { join, web } = fleet();
  const [began, end] = [latch(), latch()];
  const job = vi.fn(() => [began.open(), end.promise][1]).mockRejectedValueOnce(new Error('closed'));
  const [front, a] = [await web({ tasks: { job } }), await join('a', { tasks: { job } })];
  const { run } = await a.dispatch('job');
  await run.settled;
  const first = await a.retry(run.id);
  await began.promise;
  const second = await front.retry(run.id);
  expect(second.run.id).toBe(first.run.id);
  const settled = vi.fn();
  void second.run.settled.then(settled);
  end.open('shipped');
  await eventually(() => expect(settled).toHaveBeenCalledWith({ status: 'completed', value: 'shipped' }));
});

test('a run has started by the time its first step has', async () => {
  const clock = { time: 0, now: () => ++clock.time, setTimeout, clearTimeout };
  const a = await fleet().join('a', { clock, tasks: { job: (_, ctx) => ctx.step('first', () => ctx.id) } });
  const { startedAt, steps } = await a.describeRun(await a.run('job'));
  expect(startedAt).toBeLessThan(steps[0].startedAt);
});

test('progress is followed from any node, from any point', async () => {
  const { join, web } = fleet();
  const heard = latch();
  const job = (_, ctx) =>
    ctx.step('talk', async (step) => {
      step.progress('one');
      await heard.promise;
      step.progress('two');
    });
  const [front] = [await web({ tasks: { job } }), await join('a', { tasks: { job } })];
  const { run } = await front.dispatch('job');
  const values = [];
  for await (const { value } of front.follow(run.id)) heard.open(values.push(value));
  for await (const { value } of front.follow(run.id, { after: 1 })) values.push(value);
  expect(values).toEqual(['one', 'two', 'two']);
});

test("a handle shows the state of another node's run", async () => {
  const { join, web } = fleet();
  const app = { tasks: { job: (_, ctx) => ctx.receive('go') } };
  const [front] = [await web(app), await join('a', app)];
  const { run } = await front.dispatch('job');
  await eventually(() => run.status().state === 'waiting');
  expect(front.getRun(run.id)).toBeUndefined();
});

test('old history is pruned, by count and by age, with all its parts', async () => {
  const { join, rows } = fleet();
  const tasks = { job: (_, ctx) => ctx.step('one', (step) => step.progress(1)) };
  const a = await join('a', { tasks }, { keepSettled: 2 });
  for (const id of ['1', '2', '3', '4']) await a.run('job', 0, { id });
  await eventually(async () => (await a.listRuns()).runs.length === 2);
  expect((await a.listRuns()).runs.map(({ id }) => id)).toEqual(['4', '3']);
  await join('b', { tasks }, { keepSettledMs: 0 });
  await eventually(
    async () =>
      (await rows('SELECT id FROM $runs UNION SELECT run FROM $steps UNION SELECT run FROM $progress'))
        .length === 0,
  );
});

test('two nodes that find the same excess of history delete it once', async () => {
  const { join, rows, schema } = fleet();
  const a = await join('a', { tasks: { job() {} } });
  for (const id of ['1', '2', '3', '4']) await a.run('job', 0, { id });
  await a.shutdown();
  await rows('UPDATE $runs SET settled_at = id::int');
  const call = async (name, q) => (await rows(`SELECT ${schema}.${name}('${JSON.stringify(q)}') AS a`))[0].a;
  const upkeep = (through) =>
    new Upkeep({ call: through }, { now: () => 5 }, { keepSettled: 2, keepSettledMs: 5 });
  const late = upkeep(async (name, q) => {
    const answer = await call(name, q);
    if (name === 'tidy') await upkeep(call).tidyIfDue();
    return answer;
  });
  await late.tidyIfDue();
  expect(await rows('SELECT id FROM $runs ORDER BY id')).toEqual([{ id: '3' }, { id: '4' }]);
});

test("G11: a caller who joins another node's run while this one shuts down is answered", async () => {
  const { join, web } = fleet();
  const end = latch();
  const front = await web({ tasks: { elsewhere() {} } });
  const a = await join('a', { tasks: { elsewhere() {}, busy: () => end.promise } });
  await front.pause({ scope: { task: 'elsewhere' } }).confirmed({ timeoutMs: 60_000 });
  const options = { id: 'x', whenPaused: 'queue' };
  await front.dispatch('elsewhere', 1, options);
  await untilState(a, (await a.dispatch('busy')).run.id, 'running');
  const joined = a.run('elsewhere', 1, options);
  void a.shutdown({ graceMs: 60_000 });
  await expect(joined.finally(end.open)).rejects.toMatchObject({ code: 'INTERRUPTED' });
});

test('G8: a run that was cancelled before it changed nodes does not begin on the next', async () => {
  const { join, web, rows } = fleet();
  const pay = vi.fn();
  const tasks = { job: (_, ctx) => ctx.step('pay', pay) };
  const front = await web({ tasks });
  const { run } = await front.dispatch('job');
  // A node has claimed it, and lets it go before it has read its mail.
  await rows(`UPDATE $families SET token = 'other', lane = NULL`);
  await front.cancel(run.id, 'no');
  await join('a', { tasks });
  await rows(`UPDATE $families SET token = NULL, lane = 'any'`);
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'no' });
  expect(pay).not.toHaveBeenCalled();
});
