import { expect, test, vi } from 'vitest';
import { Member } from '../../src/postgres/member.js';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { fleet, untilState } from './nodes.js';

const PATIENT = { timeoutMs: 60_000 };

test("G3: a pause on one node waits for another's step, names it, and then refuses dispatch on both", async () => {
  const { join, web } = fleet();
  const [inStep, end, after] = [latch(), latch(), vi.fn()];
  const job = (_, ctx) =>
    ctx.step('slow', () => [inStep.open(), end.promise][1]).then(() => ctx.step('after', after));
  const [front, a] = [await web({ tasks: { job } }), await join('a', { tasks: { job } })];
  const done = front.run('job');
  await inStep.promise;
  const hold = front.pause();
  await eventually(() =>
    expect(front.status().blockers).toMatchObject([{ node: 'a', name: 'job', step: 'slow' }]),
  );
  end.open();
  await hold.confirmed(PATIENT);
  for (const node of [front, a])
    expect(await node.dispatch('job')).toMatchObject({ accepted: false, reason: 'paused' });
  expect(after).not.toHaveBeenCalled();
  await a.resume();
  await done;
});

test('G1: a node that joins under a hold starts nothing', async () => {
  const { join, web } = fleet();
  const job = vi.fn();
  const front = await web({ tasks: { job } });
  const done = front.run('job');
  const hold = front.pause();
  await hold.confirmed(PATIENT);
  const a = await join('a', { tasks: { job } });
  await a.pause({ owner: 'other' }).confirmed(PATIENT);
  await hold.release();
  await eventually(() => a.status().holds.length === 1);
  expect(job).not.toHaveBeenCalled();
  await front.resume('other');
  await done;
});

test("a hold on one tenant's backlog delays no other, and ends by the server's clock", async () => {
  const { join, web } = fleet();
  const job = vi.fn((input) => input);
  const front = await web({ tasks: { job } });
  const backlog = Array.from({ length: 500 }, () => front.run('job', 'a', { tags: ['a'] }));
  await front.pause({ owner: 'budget', scope: { tag: 'a' } }).confirmed(PATIENT);
  await join('a', { tasks: { job } });
  expect(await front.run('job', 'b', { tags: ['b'] })).toBe('b');
  expect(job).toHaveBeenCalledOnce();
  await front.resume('budget', { tag: 'a' });
  front.pause({ owner: 'brief', expiresInMs: 50 });
  await Promise.all(backlog);
  await eventually(() => front.status().holds.length === 0);
});

test('a hold on a run ends when another node settles it', async () => {
  const { join, web } = fleet();
  const app = { tasks: { job: (_, ctx) => ctx.receive('go') } };
  const front = await web(app);
  const { run } = await front.dispatch('job');
  await run.pause().confirmed(PATIENT);
  await (await join('a', app)).cancel(run.id);
  await eventually(() => front.status().holds.length === 0);
});

test('G9: bodies of whilePaused take turns across nodes', async () => {
  const { join } = fleet();
  const nodes = [await join('a'), await join('b')];
  let inside = 0;
  const body = async () => {
    expect(++inside).toBe(1);
    await nodes[0].listRuns();
    inside--;
  };
  await Promise.all([...nodes, ...nodes].map((node) => node.whilePaused(PATIENT, body)));
});

test('a hold on a run that is yet to be dispatched holds it, and does not fail its handle', async () => {
  const a = await fleet().join('a', { tasks: { job: () => 'done' } });
  const hold = a.pause({ scope: { run: 'x' } });
  const { run } = await a.dispatch('job', 1, { id: 'x', whenPaused: 'queue' });
  await hold.confirmed({ timeoutMs: 60_000 });
  await hold.release();
  expect(await run.settled).toEqual({ status: 'completed', value: 'done' });
});

test('G3: a hold on a cancelled child waits until it has unwound on its node', async () => {
  const { join, web } = fleet();
  const [inStep, end, confirmed] = [latch(), latch(), vi.fn()];
  const tasks = {
    parent: (_, ctx) => ctx.run('child'),
    child: (_, ctx) => ctx.step('slow', () => [inStep.open(), end.promise][1]),
    other() {},
  };
  const [front, a] = [await web({ tasks }), await join('a', { tasks })];
  const { run } = await front.dispatch('parent');
  await inStep.promise;
  const { id } = a.getRuns().find((each) => each.id !== run.id);
  const done = front
    .pause({ scope: { run: id } })
    .confirmed(PATIENT)
    .then(confirmed);
  await front.cancel(run.id);
  await untilState(front, id, 'cancelled');
  // Outcomes reach a node in their order.
  await front.run('other');
  expect(confirmed).not.toHaveBeenCalled();
  end.open();
  await done;
  await eventually(() => front.status().holds.length === 0);
});

test.for(['task', 'run'])(
  'G3: a hold on a %s waits for a child that still unwinds after their lease was lost',
  async (kind) => {
    const { join, rows } = fleet();
    const [inStep, end] = [latch(), latch()];
    const child = (_, ctx) => ctx.step('slow', () => [inStep.open(), end.promise][1]);
    const a = await join('a', { tasks: { parent: (_, ctx) => ctx.run('child'), child } });
    const { run } = await a.dispatch('parent');
    await inStep.promise;
    await a.pause({ scope: { tag: 'other' } }).confirmed(PATIENT);
    run.cancel();
    await eventually(() => run.status().state === 'settling');
    await rows('UPDATE $leases SET ends_at = 0');
    await eventually(() => run.status().state !== 'settling');
    await eventually(() => a.status().holds.length === 1);
    const hold = kind === 'run' ? run.pause() : a.pause({ scope: { task: 'parent' } });
    const blockers = a.status().blockers;
    end.open();
    await hold.confirmed(PATIENT);
    a.errors.length = 0;
    expect(blockers).toContainEqual(expect.objectContaining({ name: 'child', step: 'slow' }));
  },
);

test('G4: a hold on a cancelled child stands while it keeps an unloaded grandchild from waking', async () => {
  const { join, web } = fleet();
  const leaf = vi.fn((_, ctx) => ctx.receive('go'));
  const tasks = {
    root: (_, ctx) => ctx.run('child'),
    child: (_, ctx) => Promise.all([ctx.run('leaf'), ctx.sleep(600_000)]),
    leaf,
    other() {},
  };
  const [front, a] = [await web({ tasks }), await join('a', { tasks, unloadAfterMs: 1 })];
  await front.dispatch('root');
  const named = (task) => a.getRuns().find((each) => each.status().task === task);
  await eventually(() => named('leaf')?.actor.getSnapshot().matches({ idle: 'unloaded' }) === true);
  const { id } = named('child');
  const hold = front.pause({ scope: { run: id } });
  await hold.confirmed(PATIENT);
  await front.cancel(id);
  await untilState(front, id, 'cancelled');
  for (let round = 0; round < 5; round++) await front.run('other');
  expect([leaf.mock.calls.length, a.status().holds.length]).toEqual([1, 1]);
  await hold.release();
  await eventually(() => leaf.mock.calls.length === 2);
  front.pause({ scope: { run: id } });
  await eventually(() => front.status().holds.length === 0);
});

test.each([
  ['run', 'child'],
  ['task', 'child'],
  ['tag', 'child'],
  ['run', 'root'],
  ['task', 'root'],
])(
  'G4: a hold by %s on a cancelled %s keeps an unloaded descendant from waking on the next node',
  async (kind, held) => {
    const { join, web } = fleet();
    const leaf = vi.fn((_, ctx) => ctx.receive('go'));
    const awake = (ctx, task) => Promise.all([ctx.run(task, 0, { tags: [task] }), ctx.sleep(600_000)]);
    const tasks = {
      root: (_, ctx) => awake(ctx, 'child').catch(() => ctx.receive('go')),
      child: (_, ctx) => awake(ctx, 'middle'),
      middle: (_, ctx) => awake(ctx, 'leaf'),
      leaf,
      other() {},
    };
    const [front, a] = [await web({ tasks }), await join('a', { tasks, unloadAfterMs: 1 })];
    await front.dispatch('root');
    const named = (task) => a.getRuns().find((each) => each.status().task === task);
    await eventually(() => named('leaf')?.actor.getSnapshot().matches({ idle: 'unloaded' }) === true);
    const [{ id }, leafId] = [named(held), named('leaf').id];
    const hold = front.pause({ scope: { [kind]: kind === 'run' ? id : held } });
    await hold.confirmed(PATIENT);
    await front.cancel(id);
    await untilState(front, id, 'cancelled');
    await a.shutdown({ graceMs: 0 });
    const b = await join('b', { tasks });
    for (let round = 0; round < 5; round++) await front.run('other');
    expect([leaf.mock.calls.length, b.status().holds.length]).toEqual([1, 1]);
    await hold.release();
    await untilState(front, leafId, 'cancelled');
    expect(leaf).toHaveBeenCalledTimes(2);
  },
);

test("G3: a hold on an orphan's settled parent waits while it unwinds, and lapses when it has", async () => {
  const { join, web } = fleet();
  const [unwinding, end] = [latch(), latch()];
  const tasks = {
    root: (_, ctx) => ctx.run('child').catch(() => ctx.receive('go')),
    child: (_, ctx) => Promise.all([ctx.run('leaf'), ctx.sleep(600_000)]),
    leaf: (_, ctx) => ctx.receive('go').finally(() => [unwinding.open(), end.promise][1]),
  };
  const [front, a] = [await web({ tasks }), await join('a', { tasks, unloadAfterMs: 1 })];
  await front.dispatch('root');
  const named = (task) => a.getRuns().find((each) => each.status().task === task);
  await eventually(() => named('leaf')?.actor.getSnapshot().matches({ idle: 'unloaded' }) === true);
  const [root, { id }] = [named('root'), named('child')];
  const first = front.pause({ scope: { task: 'child' } });
  await first.confirmed(PATIENT);
  await front.cancel(id);
  await untilState(front, id, 'cancelled');
  await a.shutdown({ graceMs: 0 });
  const b = await join('b', { tasks, unloadAfterMs: 1 });
  await front.send(root.id, { type: 'go' });
  await untilState(front, root.id, 'completed');
  await first.release();
  await unwinding.promise;
  const hold = b.pause({ scope: { run: id } });
  expect(b.status().blockers).toContainEqual(expect.objectContaining({ name: 'leaf' }));
  end.open();
  await hold.confirmed(PATIENT);
  await eventually(() => front.status().holds.length + b.status().holds.length === 0);
});

test("G1: an orphan's settled ancestors are not pruned, so their holds still cover it", async () => {
  const { join, web, rows } = fleet();
  const leaf = vi.fn((_, ctx) => ctx.receive('go'));
  const awake = (task) => (_, ctx) => Promise.all([ctx.run(task), ctx.sleep(600_000)]);
  const tasks = { root: awake('child'), child: awake('leaf'), leaf, other() {} };
  const [front, a] = [await web({ tasks }), await join('a', { tasks, unloadAfterMs: 1 })];
  const { run } = await front.dispatch('root');
  const named = (task) => a.getRuns().find((each) => each.status().task === task);
  await eventually(() => named('leaf')?.actor.getSnapshot().matches({ idle: 'unloaded' }) === true);
  const hold = front.pause({ scope: { task: 'child' } });
  await hold.confirmed(PATIENT);
  await front.cancel(run.id);
  await eventually(async () => (await front.listRuns({ state: 'cancelled' })).runs.length === 2);
  await a.shutdown({ graceMs: 0 });
  const prune = () => rows(`SELECT $prune('{"upTo":1e99,"most":10}')`);
  await prune();
  await join('b', { tasks });
  for (let round = 0; round < 5; round++) await front.run('other');
  expect(leaf).toHaveBeenCalledOnce();
  await hold.release();
  await run.settled;
  await prune();
  expect(await rows('SELECT FROM $runs')).toEqual([]);
});

/** A node that has registered and read the holds, and has yet to take its lease on runs. */
async function halfStarted(node) {
  const [hasRead, mayGoOn, { start }] = [latch(), latch(), Member.prototype];
  const spy = vi.spyOn(Member.prototype, 'start').mockImplementation(async function (store) {
    spy.mockRestore();
    hasRead.open();
    await mayGoOn.promise;
    return start.call(this, store);
  });
  const starting = node.start();
  await hasRead.promise;
  return () => [mayGoOn.open(), starting][1];
}

test('G3: a hold that a node acknowledges while it starts still stands once it has', async () => {
  const { create, web } = fleet();
  const work = vi.fn();
  const front = await web();
  const a = create('a', { workers: { sweep: { work, intervalMs: 1 } } });
  const released = vi.fn();
  a.on('hold.released', released);
  const finishStart = await halfStarted(a);
  await front.pause({ owner: 'deploy' }).confirmed();
  await finishStart();
  expect(a.status().holds).toMatchObject([{ owner: 'deploy' }]);
  expect(released).not.toHaveBeenCalled();
  expect(work).not.toHaveBeenCalled();
});

test('G4: a hold that ends while a node starts does not come back there', async () => {
  const { create, web } = fleet();
  const front = await web();
  await front.pause({ owner: 'deploy' }).confirmed();
  const a = create('a');
  const finishStart = await halfStarted(a);
  await front.resume('deploy');
  await a.store.link.sync();
  const taken = vi.fn();
  a.on('hold.taken', ({ hold }) => hold.owner === 'deploy' && taken());
  await finishStart();
  expect(taken).not.toHaveBeenCalled();
});
