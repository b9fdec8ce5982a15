import { postTurnJobs, postTurnWorker } from 'holdfast';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { detain, fleet } from './nodes.js';

function app(node, cycles, singleton) {
  return { workers: { indexer: { singleton, work: (ctx) => void cycles.push([node, ctx.payload]) } } };
}

test('a worker runs on every node that executes', async () => {
  const { join, web } = fleet();
  const cycles = [];
  const nodes = [
    await web(app('web', cycles)),
    await join('a', app('a', cycles)),
    await join('b', app('b', cycles)),
  ];
  for (const node of nodes) node.worker('indexer').wake(1);
  await Promise.all(nodes.map((node) => node.worker('indexer').waitUntilIdle()));
  expect(cycles).toEqual([
    ['a', 1],
    ['b', 1],
  ]);
});

test('a singleton runs on one node, is woken from any, and moves when that node stops it or shuts down', async () => {
  const { join, web } = fleet();
  const cycles = [];
  const [front, a, b] = [
    await web(app('web', cycles, true)),
    await join('a', app('a', cycles, true)),
    await join('b', app('b', cycles, true)),
  ];
  const woken = (node, payload) =>
    [node.worker('indexer').wake(payload), eventually(() => cycles.at(-1)?.[1] === payload)][1];
  expect(b.status().workers.indexer.state).toBe('elsewhere');
  await woken(front, 1);
  await woken(b, 2);
  await a.worker('indexer').stop();
  await eventually(() => b.status().workers.indexer.state === 'resting');
  await woken(a, 3);
  a.worker('indexer').start();
  await b.shutdown();
  await woken(front, 4);
  expect(cycles).toEqual([
    ['a', 1],
    ['a', 2],
    ['b', 3],
    ['a', 4],
  ]);
});

test('disabling a worker on one node disables it on all', async () => {
  const { join } = fleet();
  const [a, b] = [await join('a', app('a', [])), await join('b', app('b', []))];
  await a.worker('indexer').disable();
  await eventually(() => b.status().workers.indexer.state === 'disabled');
  await b.worker('indexer').enable();
  await eventually(() => expect(a.status().workers.indexer.state).toBe('resting'));
});

test("a post-turn worker's next node goes on from its cursor", async () => {
  const { join } = fleet();
  const [source, handled] = [[{ id: 1 }, { id: 2 }], []];
  const workers = (node) => ({
    workers: {
      turns: postTurnWorker({
        read: (after = 0) => source.filter(({ id }) => id > after),
        handle: ({ id }) => void handled.push(node + id),
      }),
    },
  });
  const [a, b] = [await join('a', workers('a')), await join('b', workers('b'))];
  postTurnJobs(b, 'turns').wake(() => {});
  await eventually(() => handled.length === 2);
  await a.worker('turns').waitUntilIdle();
  await a.shutdown();
  source.push({ id: 3 });
  postTurnJobs(b, 'turns').wake();
  await eventually(() => handled.length >= 3);
  expect(handled).toEqual(['a1', 'a2', 'b3']);
});

test('G7: a singleton whose cycle is stuck at shutdown stays with its lease', async () => {
  const { join, rows } = fleet();
  const [began, end] = [latch(), latch()];
  const work = () => [began.open(), end.promise][1];
  const a = await join('a', { workers: { indexer: { singleton: true, work } } });
  a.worker('indexer').wake();
  await began.promise;
  a.on('worker.changed', ({ state }) => state === 'terminated' && a.store.member.poll());
  const { stuck } = await a.shutdown({ graceMs: 0, abortMs: 0 });
  expect(stuck).toMatchObject([{ name: 'indexer' }]);
  expect(await rows('SELECT name FROM $singletons JOIN $leases USING (token)')).toEqual([
    { name: 'indexer' },
  ]);
  end.open();
});

test('G10: a wake that a hold has kept waiting moves with a lost singleton', async () => {
  const { join, rows } = fleet();
  const cycles = [];
  const a = await join('a', app('a', cycles, true));
  await eventually(() => a.status().workers.indexer.state === 'resting');
  const b = await join('b', app('b', cycles, true));
  const hold = a.pause({ scope: { node: 'a' } });
  await hold.confirmed({ timeoutMs: 60_000 });
  a.worker('indexer').wake(1);
  // With a new lease, it could take the singleton back before the other node has looked.
  const nextLease = detain(a, 'change_lease');
  await rows('DELETE FROM $leases WHERE token IN (SELECT token FROM $singletons)');
  b.store.member.poll();
  await eventually(() => b.status().workers.indexer.state === 'resting');
  nextLease.open();
  await eventually(() => a.errors.length > 0 && a.status().holds.length === 1);
  a.errors.splice(0);
  await hold.release();
  await eventually(() => cycles.length > 0);
  expect(cycles).toEqual([['b', 1]]);
});

test('G10: a wake that a hold has kept waiting moves when its node shuts down', async () => {
  const { join } = fleet();
  const cycles = [];
  const a = await join('a', app('a', cycles, true));
  await eventually(() => a.status().workers.indexer.state === 'resting');
  const b = await join('b', app('b', cycles, true));
  const hold = b.pause();
  await hold.confirmed({ timeoutMs: 60_000 });
  a.worker('indexer').wake(1);
  await a.shutdown();
  await hold.release();
  await eventually(() => cycles.length > 0);
  expect(cycles).toEqual([['b', 1]]);
});

test.each([
  ['no other wake', 1],
  ['a wake while it unwinds', 2],
])('G10: a cycle that shutdown cuts short begins on the next node, with %s', async (_, payload) => {
  const { join, rows } = fleet();
  const [cycles, began, end] = [[], latch(), latch()];
  const work = () => [began.open(), end.promise][1];
  const a = await join('a', { workers: { indexer: { singleton: true, work } } });
  a.worker('indexer').wake(1);
  await began.promise;
  const b = await join('b', app('b', cycles, true));
  const stopping = a.shutdown({ graceMs: 60_000 });
  if (payload === 2) {
    b.worker('indexer').wake(2);
    // It is stored after the wake.
    await b.cancel('no such run');
    await eventually(async () => (await rows('SELECT FROM $singletons WHERE wake IS NULL')).length === 1);
  }
  end.open();
  await stopping;
  await eventually(() => cycles.length > 0);
  expect(cycles).toEqual([['b', payload]]);
});

test.each([
  ['only wakes', undefined, []],
  ['an interval', 600_000, [['a', undefined]]],
])('a singleton with %s comes back without the cycle that it passed on', async (_, intervalMs, later) => {
  const { join } = fleet();
  const [written, began] = [[], latch()];
  let isSlow = true;
  const options = (node) => {
    async function work(ctx) {
      const read = await ctx.step('read', () => ctx.payload);
      if (read === 1 && isSlow)
        await ctx.step('slow', ({ signal }) => [began.open(), untilAborted(signal)][1]);
      written.push([node, read]);
    }
    return { workers: { indexer: { singleton: true, intervalMs, work } } };
  };
  const a = await join('a', options('a'));
  a.worker('indexer').wake(1);
  await began.promise;
  isSlow = false;
  const b = await join('b', options('b'));
  await a.worker('indexer').stop();
  await eventually(() => written.at(-1)?.[1] === 1);
  await b.worker('indexer').waitUntilIdle();
  expect(written.splice(0).at(-1)).toEqual(['b', 1]);

  a.worker('indexer').start();
  await b.shutdown();
  await eventually(() => a.status().workers.indexer.state === 'resting');
  expect(written).toEqual(later);
});

test.each([
  ['is executing', false],
  ['is parked', true],
])("G18: a lost singleton's child that %s begins no other step on its former node", async (_, isParked) => {
  const { join, rows } = fleet();
  const [steps, unwound, began, end] = [[], [], latch(), latch()];
  const options = (node) => ({
    tasks: {
      async child(_, ctx) {
        try {
          await ctx.step('first', () => [began.open(), end.promise][1]);
          await ctx.step('second', () => void steps.push(node));
        } finally {
          unwound.push(node);
        }
      },
    },
    workers: { indexer: { singleton: true, work: (ctx) => ctx.run('child') } },
  });
  const a = await join('a', options('a'));
  a.worker('indexer').wake();
  await began.promise;
  const b = await join('b', options('b'));
  const hold = isParked ? a.pause({ mode: 'park', scope: { task: 'child' } }) : undefined;
  if (hold) await [end.open(), hold.confirmed({ timeoutMs: 60_000 })][1];
  const nextLease = detain(a, 'change_lease');
  await rows('DELETE FROM $leases WHERE token IN (SELECT token FROM $singletons)');
  b.store.member.poll();
  await eventually(() => b.status().workers.indexer.state !== 'elsewhere');
  nextLease.open();
  await eventually(() => a.errors.length > 0 && a.status().holds.length === Number(isParked));
  expect(a.errors.splice(0)).toMatchObject([{ code: 'STORE_FAILED' }]);
  expect(unwound).toEqual([]);

  end.open();
  await hold?.release();
  await eventually(() => unwound.length === 2);
  expect(steps).toEqual(['b']);
});

/** Node `a` loses its singleton to `b`, and takes a new lease. */
async function loseTo(a, b, rows) {
  const nextLease = detain(a, 'change_lease');
  await rows('DELETE FROM $leases WHERE token IN (SELECT token FROM $singletons)');
  b.store.member.poll();
  await eventually(() => b.status().workers.indexer.state !== 'elsewhere');
  nextLease.open();
  await eventually(() => a.errors.some(({ code }) => code === 'STORE_FAILED') && !a.status().holds.length);
  a.errors.splice(0);
}

test('a singleton that is free again while its former cycle unwinds does not repeat it', async () => {
  const { join, rows } = fleet();
  const [cycles, began, end] = [[], latch(), latch()];
  function work({ payload }) {
    cycles.push(['a', payload]);
    began.open();
    return end.promise;
  }
  const workers = { indexer: { singleton: true, work } };
  const a = await join('a', { workers });
  const b = await join('b', app('b', cycles, true));
  a.worker('indexer').wake(1);
  await began.promise;
  await loseTo(a, b, rows);
  await eventually(() => cycles.length === 2);
  await b.worker('indexer').waitUntilIdle();
  await b.shutdown();
  a.store.member.poll();
  // It is stored in the round that looks for singletons, or after it.
  await a.cancel('no such run');
  end.open();
  await eventually(() => a.status().workers.indexer.state === 'resting');
  expect(cycles).toEqual([
    ['a', 1],
    ['b', 1],
  ]);
});

test.each(['loses its lease', 'shuts down'])(
  'G8: a cancelled cycle does not begin on the next node when its own %s',
  async (how) => {
    const { join, rows } = fleet();
    const [cycles, began, end] = [[], latch(), latch()];
    const work = () => [began.open(), end.promise][1];
    const a = await join('a', { workers: { indexer: { singleton: true, work } } });
    const b = await join('b', app('b', cycles, true));
    a.worker('indexer').wake(1);
    await began.promise;
    a.worker('indexer').actor.send({ type: 'cancel' });
    if (how === 'loses its lease') await loseTo(a, b, rows);
    const stopping = a.shutdown();
    end.open();
    await stopping;
    b.store.member.poll();
    await b.cancel('no such run');
    await eventually(() => b.status().workers.indexer.state === 'resting');
    expect(cycles).toEqual([]);
  },
);

test('a post-turn worker that comes back retries a job without the steps that it had before it moved', async () => {
  const { join } = fleet();
  const [written, began] = [[], latch()];
  let text = 'broken';
  const options = (node) => {
    async function handle(_, ctx) {
      const read = await ctx.step('read', () => text);
      if (node === 'b') throw new Error(read);
      if (text === 'broken') await ctx.step('slow', ({ signal }) => [began.open(), untilAborted(signal)][1]);
      written.push(read);
    }
    const read = (after) => (after ? [] : [{ id: 1 }]);
    return { workers: { turns: postTurnWorker({ read, handle, retry: { attempts: 1 } }) } };
  };
  const a = await join('a', options('a'));
  const jobs = postTurnJobs(a, 'turns');
  jobs.wake();
  await began.promise;
  const b = await join('b', options('b'));
  await a.worker('turns').stop();
  await eventually(() => jobs.failed().length === 1);
  await b.worker('turns').waitUntilIdle();
  await b.shutdown();
  a.worker('turns').start();
  await eventually(() => a.status().workers.turns.state === 'resting');

  text = 'mended';
  await jobs.retry(1);
  await eventually(() => written.length > 0);
  expect(written).toEqual(['mended']);
});
