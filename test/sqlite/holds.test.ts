import { expect, test, vi } from 'vitest';
import { readStoreStatus } from '../../src/sqlite/offline.js';
import { latch } from '../support/harness.js';
import { lower } from '../support/limits.js';
import { lives, never } from './lives.js';

const ownersOf = ({ supervisor }) => supervisor.status().holds.map(({ owner }) => owner);

test('killed while paused with unfinished runs, it restarts paused by the same owner, and nothing starts (G1)', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { job: (_, ctx) => ctx.wait(never()) } });
  const begun = await first.begin('job', 'begun');
  await first.supervisor.pause({ owner: 'ana', reason: 'migration', mode: 'abort' }).confirmed();
  const queued = await first.begin('job', 'queued', { whenPaused: 'queue' });
  const { holds } = first.supervisor.status();
  await first.crash();

  const [job, work] = [vi.fn((input) => input), vi.fn()];
  const { supervisor, clock } = await boot({ tasks: { job }, workers: { sweep: { work, intervalMs: 10 } } });
  await clock.advance(60_000);
  expect(supervisor.status()).toMatchObject({ state: 'paused', holds });
  await supervisor.resume();
  await clock.flush();
  expect([job.mock.calls, work.mock.calls]).toEqual([[], []]);
  await supervisor.resume('ana');
  expect(await supervisor.getRun(begun.id).settled).toEqual({ status: 'completed', value: 'begun' });
  expect(await supervisor.getRun(queued.id).settled).toEqual({ status: 'completed', value: 'queued' });
  expect(work).toHaveBeenCalledOnce();
});

test("killed during a backup, the backup's hold is gone after restart and the operator's is not", async () => {
  const { boot } = lives();
  const first = await boot();
  await first.supervisor.pause().confirmed();
  first.supervisor.control('pause', () => true, { owner: 'delegate' });
  const body = vi.fn(never);
  first.supervisor.whilePaused({ reason: 'backup' }, body).catch(() => {});
  first.supervisor.acquire('asks the delegates');
  await first.flush();
  expect(body).toHaveBeenCalledOnce();
  expect(ownersOf(first)).toHaveLength(3);
  await first.crash();
  expect(ownersOf(await boot())).toEqual(['operator']);
});

test('a confirmed hold and a finished release are committed, with no further turn of the event loop (G3)', async () => {
  const { boot } = lives();
  const first = await boot();
  await first.supervisor.pause().confirmed();
  await first.crash();
  const second = await boot();
  expect(second.supervisor.status().state).toBe('paused');
  await second.supervisor.resume();
  await second.crash();
  expect(ownersOf(await boot())).toEqual([]);
});

test('a hold keeps its scope and its expiry, and one that expired while the app was down is gone (G4)', async () => {
  const { boot } = lives();
  const tasks = { model: { tags: ['llm'], handler: () => 1 }, other: () => 2 };
  const first = await boot({ tasks });
  first.supervisor.pause({ owner: 'short', expiresInMs: 1000 });
  await first.supervisor.pause({ owner: 'long', scope: { tag: 'llm' }, expiresInMs: 5000 }).confirmed();
  await first.crash();

  const second = await boot({ tasks }, { downMs: 2000 });
  expect(await second.supervisor.run('other')).toBe(2);
  await second.clock.advance(2999);
  expect(await second.supervisor.dispatch('model')).toMatchObject({ holds: [{ owner: 'long' }] });
  await second.clock.advance(1);
  expect(await second.supervisor.run('model')).toBe(1);
});

test('a pause before start() never weakens the stored hold, and a resume before it ends that hold', async () => {
  const { boot, create } = lives();
  const first = await boot();
  first.supervisor.pause({ owner: 'kept', mode: 'abort' });
  await first.supervisor.pause({ owner: 'ended' }).confirmed();
  await first.crash();

  const second = create();
  second.supervisor.pause({ owner: 'kept', mode: 'drain', expiresInMs: 5 });
  await second.supervisor.resume('ended');
  await second.supervisor.start();
  await second.flush();
  await second.crash();
  const { holds } = (await boot({}, { downMs: 1000 })).supervisor.status();
  expect(holds).toMatchObject([{ owner: 'kept', mode: 'abort' }]);
});

test('a hold on a run comes back with that run, and ends when it settles', async () => {
  const { boot, path } = lives();
  const tasks = { job: (_, ctx) => ctx.wait(never()) };
  const first = await boot({ tasks });
  const run = await first.begin('job');
  await run.pause().confirmed();
  await first.stop();

  const { supervisor, flush } = await boot({ tasks });
  expect(supervisor.getRun(run.id).status().state).toBe('queued');
  supervisor.getRun(run.id).cancel();
  await flush();
  expect((await readStoreStatus(path)).holds).toEqual([]);
});

test("a hold whose run is gone ends at restart, but one on a job queue's id or a kept run stays", async () => {
  const { boot } = lives({ keepSettled: 0 });
  const first = await boot({ tasks: { job: never, removed: never } });
  const [cancelled, stranded] = [await first.begin('job'), await first.begin('removed')];
  cancelled.pause({ owner: 'gone' });
  stranded.pause({ owner: 'stranded' });
  first.supervisor.pause({ owner: 'queue', scope: { run: 'mail:7' } });
  cancelled.cancel();
  await first.flush();
  await first.crash();

  const second = await boot({ tasks: { job: never } });
  expect(ownersOf(second)).toEqual(['stranded', 'queue']);
  expect(second.errors.splice(0)).toHaveLength(1);
});

test('a stored hold on a task that no longer exists can still be resumed', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { removed: never } });
  await first.supervisor.pause({ scope: { task: 'removed' } }).confirmed();
  await first.crash();
  const second = await boot();
  expect(ownersOf(second)).toEqual(['operator']);
  await second.supervisor.resume('operator', { task: 'removed' });
  expect(ownersOf(second)).toEqual([]);
});

test('a disabled worker stays disabled after a restart, and a stopped one does not stay stopped', async () => {
  const { boot } = lives();
  const workers = { disabled: { work() {} }, stopped: { work() {} } };
  const first = await boot({ workers });
  await first.supervisor.worker('stopped').stop();
  await first.supervisor.worker('disabled').disable();
  await first.crash();
  const second = await boot({ workers });
  expect(second.supervisor.status().workers).toMatchObject({
    disabled: { state: 'disabled' },
    stopped: { state: 'resting' },
  });
  await second.supervisor.worker('disabled').enable();
  await second.crash();
  expect((await boot({ workers })).supervisor.worker('disabled').status().state).toBe('resting');
});

test('a hold on a run that settled before the restart ends by itself', async () => {
  const { boot } = lives();
  const first = await boot({ tasks: { job: () => 1 } });
  const { id } = await first.begin('job');
  await first.crash();
  const second = await boot();
  await second.supervisor.getRun(id).pause().confirmed();
  await second.flush();
  expect(ownersOf(second)).toEqual([]);
});

test('a second resume does not resolve before the first is committed', async () => {
  const { supervisor } = await lives().boot({ tasks: { job() {} } });
  await supervisor.pause().confirmed();
  void supervisor.resume();
  await supervisor.resume();
  expect(supervisor.status()).toMatchObject({ state: 'running', holds: [] });
});

test('a pause before start() gives a stored hold its newer reason', async () => {
  const { boot, create } = lives();
  const first = await boot();
  await first.supervisor.pause({ reason: 'old', mode: 'abort' }).confirmed();
  await first.crash();
  const { supervisor } = create();
  supervisor.pause({ reason: 'new' });
  await supervisor.start();
  expect(supervisor.status().holds).toMatchObject([{ reason: 'new', mode: 'abort' }]);
});

test('a recovered outcome stays withheld while a delegate asks for a pause', async () => {
  const { boot, create } = lives();
  const go = latch();
  const tasks = { job: () => go.promise };
  const first = await boot({ tasks });
  const { id } = await first.begin('job');
  first.supervisor.control('pause', () => true);
  go.open();
  await first.flush();
  await first.flush();
  await first.crash();
  const { supervisor, flush } = create({ tasks });
  supervisor.control('pause', () => true);
  await supervisor.start();
  await flush();
  expect(supervisor.getRun(id).status().state).toBe('withheld');
});

test('G9: an outcome whose commit a hold waits for is delivered before the body begins', async () => {
  const go = latch();
  const { supervisor, begin } = await lives().boot({ tasks: { job: () => go.promise } });
  const run = await begin('job');
  const order = [];
  supervisor.on('run.settled', () => order.push('settled'));
  go.open();
  while (run.status().state !== 'settling') await Promise.resolve();
  await supervisor.whilePaused({}, () => order.push('body'));
  expect(order).toEqual(['settled', 'body']);
});

test('stored holds all come back, though one was taken before start()', async () => {
  lower('holds', 2);
  const { boot, create } = lives();
  const first = await boot();
  for (const owner of ['a', 'b']) first.supervisor.pause({ owner });
  await first.flush();
  await first.stop();
  const { supervisor } = create();
  supervisor.pause({ owner: 'c' });
  await supervisor.start();
  expect(supervisor.status().holds).toHaveLength(3);
});

/** Ends a life in which `held` was cancelled under a hold that kept its unloaded descendant from unwinding. */
async function orphaned(kind, held, ending = 'crash', storeOptions = {}) {
  const { boot } = lives(storeOptions);
  const end = latch();
  const leaf = vi.fn((_, ctx) => ctx.receive('go').finally(() => end.promise));
  const awake = (ctx, task) => Promise.all([ctx.run(task, 0, { tags: [task] }), ctx.sleep(600_000)]);
  const tasks = {
    root: (_, ctx) => awake(ctx, 'child').catch(() => ctx.receive('go')),
    child: (_, ctx) => awake(ctx, 'middle'),
    middle: (_, ctx) => awake(ctx, 'leaf'),
    leaf,
  };
  const first = await boot({ tasks, unloadAfterMs: 1 });
  const root = await first.begin('root');
  await first.clock.advance(10);
  const { id } = first.supervisor.getRuns().find((each) => each.status().task === held);
  const scope = { [kind]: kind === 'run' ? id : held };
  await first.supervisor.pause({ scope }).confirmed();
  await first.supervisor.cancel(id);
  await first.flush();
  await first[ending]();
  const life = await boot({ tasks, unloadAfterMs: 1 });
  await life.clock.advance(10);
  return { ...life, leaf, end, id, scope, rootId: root.id };
}

test.each([
  ['run', 'child', 'crash'],
  ['run', 'child', 'stop'],
  ['run', 'middle', 'crash'],
  ['run', 'root', 'crash'],
  ['run', 'root', 'stop'],
  ['task', 'child', 'crash'],
  ['task', 'root', 'stop'],
  ['tag', 'child', 'stop'],
])('a hold by %s on a cancelled %s still covers its descendant after a %s (G1, G4)', async (...terms) => {
  const life = await orphaned(...terms);
  expect([life.leaf.mock.calls.length, ownersOf(life)]).toEqual([1, ['operator']]);
  life.end.open();
  await life.supervisor.resume('operator', life.scope);
  await life.flush();
  expect(life.leaf).toHaveBeenCalledTimes(2);
});

test("whilePaused on an orphan's settled ancestor waits while the orphan unwinds (G3)", async () => {
  const { supervisor, flush, scope, end } = await orphaned('task', 'child');
  await supervisor.resume('operator', scope);
  await flush();
  const body = vi.fn();
  const call = supervisor.whilePaused({ scope: { tag: 'child' } }, body);
  await flush();
  expect(body).not.toHaveBeenCalled();
  end.open();
  await call;
});

test('a hold on a settled run lapses when its last orphan has settled (G4)', async () => {
  const life = await orphaned('run', 'child');
  const { supervisor, flush, rootId } = life;
  await supervisor.send(rootId, { type: 'go' });
  await flush();
  expect([supervisor.getRun(rootId).status().state, ownersOf(life)]).toEqual(['completed', ['operator']]);
  const [leaf] = supervisor.getRuns().filter((each) => each.status().task === 'leaf');
  leaf.actor.send({ type: 'shutdown' });
  await flush();
  expect(ownersOf(life)).toEqual([]);
});

test("a new hold on an orphan's settled parent does not lapse at once (G3)", async () => {
  const life = await orphaned('task', 'child');
  await life.supervisor.pause({ owner: 'ana', scope: { run: life.id } }).confirmed();
  life.end.open();
  await life.supervisor.resume('operator', life.scope);
  await life.flush();
  expect([life.leaf.mock.calls.length, ownersOf(life)]).toEqual([1, ['ana']]);
});
