import { describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { SHORT_LEASE, wiredFleet } from './faults/nodes.js';
import { fleet, untilState } from './nodes.js';

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** Counts what is inside at once, under each name. Each stay lasts for a read from the server. */
function gauge(stay) {
  const [inside, most, nodes] = [{}, {}, new Set()];
  async function enter(node, ...names) {
    nodes.add(node);
    for (const name of names) {
      inside[name] = (inside[name] ?? 0) + 1;
      most[name] = Math.max(most[name] ?? 0, inside[name]);
    }
    await stay();
    for (const name of names) inside[name]--;
  }
  return { enter, most, nodes };
}

describe("G17: a limit is the fleet's", () => {
  test("for a tag, a task and a step's tag, taken together", async () => {
    const { join, web, rows } = fleet();
    const { enter, most, nodes } = gauge(() => rows('SELECT 1'));
    const app = (node) => ({
      limits: { 'tenant:*': { concurrency: 2 }, gpu: { concurrency: 1 } },
      tasks: {
        job: {
          concurrency: 3,
          tags: (tenant) => [`tenant:${tenant}`],
          async handler(tenant, ctx) {
            await ctx.step('plain', () => enter(node, 'job', tenant));
            await ctx.step('tagged', () => enter(node, 'job', tenant, 'gpu'), { tags: ['gpu'] });
          },
        },
      },
    });
    const all = [await web(app()), await join('a', app('a')), await join('b', app('b'))];
    await Promise.all(times(36, (at) => all[at % 3].run('job', at % 2 ? 'x' : 'y')));
    expect(nodes.size).toBe(2);
    expect([most.gpu, most.job <= 3, most.x <= 2, most.y <= 2]).toEqual([1, true, true, true]);
  });

  test('and a place that one node gives back goes to the node that waits for it', async () => {
    const { join, rows } = fleet();
    const [end, began] = [latch(), []];
    const app = {
      limits: { one: { concurrency: 1 } },
      tasks: { job: { tags: ['one'], handler: (input) => began.push(input) && end.promise } },
    };
    const [a, b] = [await join('a', app), await join('b', app)];
    const first = a.run('job', 'first');
    await eventually(() => began.length === 1);
    const second = b.run('job', 'second');
    // A node counts it as waiting before the server has heard of it.
    await eventually(async () => (await rows("SELECT FROM $leases WHERE wants <> '{}'")).length === 1);
    const third = a.run('job', 'third');
    end.open();
    await Promise.all([first, second, third]);
    expect(began).toEqual(['first', 'second', 'third']);
  });

  test('and a step keeps the place that it shared with a step that it has outlived', async () => {
    const { join, rows } = fleet();
    const [isQuerying, hasFailed, end, began] = [latch(), latch(), latch(), []];
    const tags = ['db'];
    const query = () => [isQuerying.open(), end.promise][1];
    const fail = () => isQuerying.promise.then(() => Promise.reject(new Error('no')));
    const all = (ctx) => Promise.all([ctx.step('query', query, { tags }), fail()]);
    const job = (_, ctx) =>
      ctx.step('all', () => all(ctx), { tags }).catch(() => [hasFailed.open(), end.promise][1]);
    const limits = { db: { concurrency: 1 } };
    const a = await join('a', { limits, tasks: { job } });
    const b = await join('b', { limits, tasks: { other: { tags, handler: () => began.push('other') } } });
    const first = a.run('job');
    await hasFailed.promise;
    const second = b.run('other');
    await eventually(() => b.status().limits[0]?.waiting === 1);
    for (let round = 0; round < 20; round++) await rows('SELECT 1');
    expect(began).toEqual([]);
    end.open();
    await Promise.all([first, second]);
  });

  test('and a place goes back when the run that was granted it finds no slot and leaves the node', async () => {
    const { join, rows } = fleet();
    const [wake, isAwake, end] = [latch(), latch(), latch()];
    const tasks = {
      solo: { concurrency: 1, handler: () => 'done' },
      sleeper: (_, ctx) => ctx.wait(wake.promise).then(() => [isAwake.open(), end.promise][1]),
    };
    await join('other');
    const a = await join('a', { tasks, concurrency: 1 });
    const { run } = await a.dispatch('sleeper');
    await untilState(a, run.id, 'waiting');
    // The one slot is taken while the store is being asked for the place.
    const { database } = a.store.member.session;
    const { renew } = database;
    database.renew = async (name, request) => {
      if (request.permits?.asks.length > 0) await [wake.open(), isAwake.promise][1];
      return renew.call(database, name, request);
    };
    const solo = a.run('solo');
    await isAwake.promise;
    await eventually(async () => (await rows('SELECT FROM $families WHERE token IS NULL')).length === 1);
    end.open();
    expect(await solo).toBe('done');
  });

  test("and one tenant's backlog in the store does not delay another", async () => {
    const { join, web } = fleet();
    const [end, began] = [latch(), []];
    const handler = (tenant) => began.push(tenant) && tenant === 'a' && end.promise;
    const app = {
      limits: { 'tenant:*': { concurrency: 1 } },
      tasks: { job: { tags: (tenant) => [`tenant:${tenant}`], handler } },
    };
    const front = await web(app);
    await Promise.all(times(3000, () => front.dispatch('job', 'a')));
    const nodes = [await join('a', app), await join('b', app)];
    await front.run('job', 'b');
    expect(began.toSorted()).toEqual(['a', 'b']);
    for (const node of nodes) void node.shutdown({ graceMs: 0 });
    end.open();
  });

  test('for a rate: no window has more starts than its count', async () => {
    const { join } = fleet();
    const starts = [];
    const app = {
      limits: { api: { rate: { count: 4, perMs: 150 } } },
      tasks: { job: { tags: ['api'], handler: () => starts.push(Date.now()) } },
    };
    const nodes = [await join('a', app), await join('b', app)];
    await Promise.all(times(24, (at) => nodes[at % 2].run('job')));
    expect(Math.min(...starts.slice(4).map((at, place) => at - starts[place]))).toBeGreaterThanOrEqual(150);
  });

  test('with no deadlock where parents wait for children under the same tag', async () => {
    const { join } = fleet();
    const tasks = {
      parent: { tags: ['one'], handler: (_, ctx) => Promise.all([ctx.run('child', 1), ctx.run('child', 2)]) },
      child: (n) => n,
    };
    const app = { limits: { one: { concurrency: 1 } }, tasks };
    const nodes = [await join('a', app), await join('b', app)];
    expect(await Promise.all(times(6, (at) => nodes[at % 2].run('parent')))).toEqual(times(6, () => [1, 2]));
  });
});

test("a task's backlog behind its own concurrency stays in the store, and does not delay another task", async () => {
  const { join, web } = fleet();
  const [end, other] = [latch(), latch()];
  const app = {
    concurrency: 4,
    tasks: { slow: { concurrency: 1, handler: () => end.promise }, other: () => other.open() },
  };
  const front = await web(app);
  await join('spare', { tasks: { unrelated() {} } });
  const a = await join('a', app);
  await untilState(front, (await front.dispatch('slow')).run.id, 'running');
  await Promise.all(times(40, () => front.dispatch('slow')));
  await front.dispatch('other');
  await other.promise;
  await eventually(() => a.getRuns().length === 2);
  end.open();
  await front.waitUntilIdle();
});

test('maxQueued counts dispatches that are on their way to the store', async () => {
  const front = await fleet().web({ concurrency: 1, maxQueued: 2, tasks: { job() {} } });
  const answers = await Promise.all(times(6, () => front.dispatch('job')));
  expect(answers.map(({ reason }) => reason)).toEqual([
    ...times(3, () => undefined),
    ...times(3, () => 'queue-full'),
  ]);
  expect(front.status().runs.queued).toBe(3);
});

test('a step that needs no slot gets its place, though runs before it wait for one', async () => {
  const opened = latch();
  const tasks = {
    tagged: { tags: ['one'], handler() {} },
    both: (_, ctx) =>
      Promise.all([
        ctx.step('waits', () => opened.promise),
        ctx.step('opens', () => opened.open(), { tags: ['other'] }),
      ]),
  };
  const limits = { one: { concurrency: 5 }, other: { concurrency: 5 } };
  const a = await fleet().join('a', { concurrency: 1, limits, tasks });
  await Promise.all([a.run('tagged'), a.run('tagged'), a.run('both')]);
  expect(a.status().runs.completed).toBe(3);
});

test('G17: a step gets the place that a run was granted and has no slot to use', async () => {
  const [granted, opened] = [latch(), latch()];
  const tasks = {
    tagged: { tags: ['one'], handler() {} },
    both: (_, ctx) =>
      Promise.all([
        ctx.step('waits', () => opened.promise),
        ctx
          .step('first', () => granted.promise)
          .then(() => ctx.step('opens', () => opened.open(), { tags: ['one'] })),
      ]),
  };
  const { join, rows } = fleet();
  const a = await join('a', { concurrency: 1, limits: { one: { concurrency: 1 } }, tasks });
  const all = Promise.all([a.run('tagged'), a.run('tagged'), a.run('both')]);
  await eventually(async () => (await rows(`SELECT FROM $leases WHERE permits <> '{}'`)).length === 1);
  granted.open();
  await all;
});

test.each([
  ['gets a message', false],
  ['gets a message under a hold on that tag', true],
])('G17: a full rate does not delay a run that is unloaded, and %s', async (_, isHeld) => {
  const { join, rows } = fleet();
  const a = await join('a', {
    unloadAfterMs: 0,
    limits: { api: { rate: { count: 1, perMs: 3_600_000 } } },
    tasks: { job: { tags: ['api'], handler: (_, ctx) => ctx.receive('go') } },
  });
  const { run } = await a.dispatch('job');
  await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 1);
  await a.dispatch('job');
  await eventually(() => a.status().limits[0]?.waiting === 1);
  const hold = isHeld ? a.pause({ scope: { tag: 'api' } }) : undefined;
  await a.send(run.id, { type: 'go' });
  await hold?.release();
  expect(await run.settled).toEqual({ status: 'completed', value: { type: 'go' } });
});

test("G17: a backlog behind a full rate stays in the store, and does not delay another tag's run", async () => {
  const { join, web, rows } = fleet();
  const app = {
    limits: { 'tenant:*': { rate: { count: 1, perMs: 3_600_000 } } },
    tasks: { job: { tags: (tenant) => [`tenant:${tenant}`], handler: (tenant) => tenant } },
  };
  const front = await web(app);
  await Promise.all(times(3000, () => front.dispatch('job', 'a')));
  await join('a', app);
  expect(await front.run('job', 'b')).toBe('b');
  expect(await rows(`SELECT FROM $families WHERE blocker = 'rate:tenant:a'`)).not.toEqual([]);
});

describe('G17: under a full rate, a second attempt whose node is lost', () => {
  async function nodes() {
    const { node, rows } = wiredFleet();
    const began = [];
    const join = (name, store) => {
      const handler = (_, ctx) => {
        if (ctx.attempt === 1) throw new Error('no');
        return began.push(name) && untilAborted(ctx.signal);
      };
      const job = { tags: ['api'], retry: { attempts: 2, baseMs: 0 }, handler };
      return node(name, { store, limits: { api: { rate: { count: 2, perMs: 600_000 } } }, tasks: { job } });
    };
    return { ...(await join('a', SHORT_LEASE)), began, rows, join };
  }

  test('waits for another start if its handler had not been called', async () => {
    const { supervisor, cable, began, rows, join } = await nodes();
    // A handler that has a record waits until its beginning is committed.
    cable.faults.losesAnswerTo = '"attempt":2,"crashes":0,"is_executing":true';
    await supervisor.dispatch('job');
    await eventually(() => cable.faults.isDown);
    await join('b');
    const isRefused = async () => (await rows('leases')).some(({ wants }) => 'rate:api' in wants);
    await eventually(async () => began.length > 0 || isRefused());
    expect(began).toEqual([]);
  });

  test('goes on at once if it had', async () => {
    const { supervisor, cable, began, rows, join } = await nodes();
    await supervisor.dispatch('job');
    await eventually(async () => began.length > 0 && (await rows('runs'))[0].due_at === null);
    cable.unplug();
    await join('b');
    await eventually(() => expect(began).toEqual(['a', 'b']));
  });
});

test('G17: an attempt that shutdown gave up on before its handler was called needs a start on the next node', async () => {
  const { join, rows } = fleet();
  const [isBeginning, closing, began] = [latch(), latch(), []];
  const handler = (input, ctx) => {
    began.push(`${input} ${ctx.attempt}`);
    if (input === 'retried' && ctx.attempt === 1) throw new Error('no');
  };
  const app = {
    limits: { api: { rate: { count: 2, perMs: 600_000 } } },
    tasks: { job: { tags: ['api'], retry: { attempts: 2, baseMs: 0 }, handler } },
  };
  const a = await join('a', app);
  const write = a.store.write.bind(a.store);
  let beginnings = 0;
  a.store.write = async (changes) => {
    if (changes.some(({ type }) => type === 'run.begin') && ++beginnings === 2)
      await [isBeginning.open(), closing.promise][1];
    return write(changes);
  };
  a.actor.subscribe((snapshot) => snapshot.matches({ stopping: 'closing' }) && closing.open());
  await a.dispatch('job', 'retried');
  await isBeginning.promise;
  await a.shutdown({ graceMs: 0, abortMs: 0 });

  const b = await join('b', app);
  await b.run('job', 'other');
  // It counts as stuck, so it moves only when its lease ends.
  await rows('UPDATE $leases SET ends_at = 0 WHERE token IN (SELECT token FROM $families)');
  const isRefused = async () => (await rows("SELECT FROM $leases WHERE wants ? 'rate:api'")).length > 0;
  await eventually(async () => began.length > 2 || isRefused());
  expect(began).toEqual(['retried 1', 'other 1']);
});

describe('G17: a place that a child was granted and has no slot to use', () => {
  const limits = { x: { concurrency: 1 }, y: { concurrency: 1 } };
  const granted = (rows) => rows(`SELECT FROM $leases WHERE permits <> '{}'`);

  test('goes to a run on a node that has a slot', async () => {
    const { join, rows } = fleet();
    const end = latch();
    const tasks = {
      parent: (_, ctx) => Promise.all([...times(200, (at) => ctx.run('child', at)), ctx.run('long')]),
      child: { tags: ['x'], handler() {} },
      long: () => end.promise,
    };
    const a = await join('a', { concurrency: 1, limits, tasks });
    const b = await join('b', { limits, tasks: { other: { tags: ['x'], handler: () => 'done' } } });
    await a.dispatch('parent');
    await eventually(async () => (await granted(rows)).length === 1);
    expect(await b.run('other')).toBe('done');
    end.open();
  });

  test('does not deadlock two nodes whose steps need what the other has', async () => {
    const { join, rows } = fleet();
    const go = latch();
    const app = (own, other) => {
      const opened = latch();
      const tasks = {
        [own]: (_, ctx) => Promise.all([ctx.run('child'), ctx.run('both')]),
        child: { tags: [own], handler: () => own },
        both: (_, ctx) =>
          Promise.all([
            ctx.step('waits', () => opened.promise),
            ctx
              .step('first', () => go.promise)
              .then(() => ctx.step('opens', () => opened.open(), { tags: [other] })),
          ]),
      };
      return { concurrency: 1, limits, tasks };
    };
    const [a, b] = [await join('a', app('x', 'y')), await join('b', app('y', 'x'))];
    const both = Promise.all([a.run('x'), b.run('y')]);
    await eventually(async () => (await granted(rows)).length === 2);
    go.open();
    expect((await both).map(([child]) => child)).toEqual(['x', 'y']);
  });
});

test('a limit that is removed while runs wait for it and for a slot does not stop the writes', async () => {
  const [end, began] = [latch(), latch()];
  const a = await fleet().join('a', {
    concurrency: 2,
    limits: { one: { concurrency: 1 } },
    tasks: { job: { tags: ['one'], handler: () => [began.open(), end.promise][1] } },
  });
  const all = Promise.all(times(5, () => a.run('job')));
  await began.promise;
  await eventually(() => a.status().limits[0]?.waiting === 4);
  a.setLimit('one', undefined);
  await eventually(() => a.status().runs.running === 2);
  await a.dispatch('job');
  end.open();
  await all;
});
