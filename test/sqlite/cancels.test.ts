import { describe, expect, test, vi } from 'vitest';
import { latch, untilAborted } from '../support/harness.js';
import { lives, never } from './lives.js';

const statesOf = async (supervisor) =>
  (await supervisor.listRuns()).runs.reverse().map(({ task, state }) => `${task} ${state}`);

describe('G8: a cancel of a run that shutdown has interrupted', () => {
  /** Cancels the run at this index while another keeps the shutdown going, and restarts. */
  async function cancelledInGrace(tasks, task, { index = 0, options, unloadAfterMs = 60_000 } = {}) {
    const { boot } = lives();
    const slow = latch();
    const first = await boot({ tasks: { ...tasks, slow: () => slow.promise }, unloadAfterMs });
    await first.begin(task, undefined, options);
    await first.clock.advance(1);
    const run = first.supervisor.getRuns()[index];
    await first.begin('slow');
    first.supervisor.pause({ scope: { task } });
    await first.flush();
    const stopped = first.supervisor.shutdown();
    void first.supervisor.resume(undefined, { task });
    expect(await run.settled).toEqual({ status: 'interrupted' });
    run.cancel('too late');
    slow.open();
    await stopped;
    const second = await boot({ tasks });
    await second.clock.advance(100);
    return { ...second, outcome: (await second.supervisor.describeRun(run.id)).outcome };
  }

  const CANCELLED = { status: 'cancelled', reason: 'too late' };

  test.for([
    ['had not begun', { delayMs: 50 }, 0],
    ['had unwound', {}, 1],
  ])('is kept, and calls no handler if it %s', async ([, options, calls]) => {
    const job = vi.fn((_, ctx) => ctx.sleep(50));
    const { outcome } = await cancelledInGrace({ job }, 'job', { options });
    expect([outcome, job.mock.calls.length]).toEqual([CANCELLED, calls]);
  });

  test.for([60_000, 0])('unwinds a suspended one at its wait (unloadAfterMs %i)', async (unloadAfterMs) => {
    const caught = vi.fn();
    const job = (_, ctx) => ctx.receive('go').catch(({ code }) => caught(code));
    const { outcome } = await cancelledInGrace({ job }, 'job', { unloadAfterMs });
    expect([outcome, caught.mock.calls]).toEqual([CANCELLED, [['CANCELLED']]]);
  });

  test('unwinds a suspended one that could not be unloaded', async () => {
    const caught = vi.fn();
    const job = async (_, ctx) => {
      await ctx.wait(Promise.resolve());
      await ctx.receive('go').catch(({ code }) => caught(code));
    };
    const { outcome } = await cancelledInGrace({ job }, 'job');
    expect([outcome, caught.mock.calls]).toEqual([CANCELLED, [['CANCELLED']]]);
  });

  test('unwinds one that reached its wait during the grace', async () => {
    const { boot } = lives();
    const [caught, work, slow] = [vi.fn(), latch(), latch()];
    const job = async (_, ctx) => {
      await ctx.step('work', () => work.promise);
      await ctx.receive('go').catch(({ code }) => caught(code));
    };
    const first = await boot({ tasks: { job, slow: () => slow.promise } });
    const run = await first.begin('job');
    await first.begin('slow');
    const stopped = first.supervisor.shutdown();
    work.open();
    await first.flush();
    expect([await run.settled, caught.mock.calls]).toEqual([{ status: 'interrupted' }, []]);
    run.cancel('too late');
    slow.open();
    await stopped;

    const second = await boot({ tasks: { job } });
    await second.flush();
    const { outcome } = await second.supervisor.describeRun(run.id);
    expect([outcome, caught.mock.calls]).toEqual([CANCELLED, [['CANCELLED']]]);
  });

  test('unwinds a suspended one that still waits for a cancelled child', async () => {
    const { boot } = lives();
    const [caught, slow] = [vi.fn(), latch()];
    const parent = (_, ctx) => ctx.run('child').catch(({ code }) => caught(code));
    const tasks = { parent, child: (_, ctx) => ctx.receive('go').finally(() => slow.promise) };
    const first = await boot({ tasks });
    const run = await first.begin('parent');
    await first.flush();
    const backup = latch();
    const body = first.supervisor.whilePaused({ scope: { task: 'child' } }, () => backup.promise);
    await first.flush();
    first.supervisor.getRuns()[1].cancel();
    const stopped = first.supervisor.shutdown();
    await first.flush();
    expect(run.status().state).toBe('settling');
    run.cancel('too late');
    backup.open();
    slow.open();
    await Promise.allSettled([body, stopped]);
    expect(await run.settled).toEqual({ status: 'interrupted' });

    const second = await boot({ tasks });
    await second.flush();
    const { outcome } = await second.supervisor.describeRun(run.id);
    expect([outcome, caught.mock.calls]).toEqual([CANCELLED, [['CANCELLED']]]);
  });

  test('reaches its children, suspended or not', async () => {
    const busy = vi.fn((_, ctx) => ctx.sleep(50));
    const parent = (_, ctx) => Promise.all([ctx.run('busy'), ctx.run('waiter')]);
    const tasks = { parent, busy, waiter: (_, ctx) => ctx.receive('go') };
    const { supervisor } = await cancelledInGrace(tasks, 'parent');
    expect(await statesOf(supervisor)).toEqual([
      'parent cancelled',
      'busy cancelled',
      'waiter cancelled',
      'slow completed',
    ]);
    expect(busy).toHaveBeenCalledOnce();
  });

  test('is heard by its parent, which does not start it again', async () => {
    const child = vi.fn((_, ctx) => ctx.sleep(50));
    const parent = (_, ctx) => ctx.run('child').catch(() => 'went on');
    const { supervisor } = await cancelledInGrace({ parent, child }, 'parent', { index: 1 });
    expect(await statesOf(supervisor)).toEqual(['parent completed', 'child cancelled', 'slow completed']);
    expect(child).toHaveBeenCalledOnce();
  });

  test('is reported once if the store has closed', async () => {
    const { begin, stop, errors } = await lives().boot({ tasks: { job: (_, ctx) => ctx.sleep(50) } });
    const run = await begin('job');
    await stop();
    run.cancel();
    run.cancel();
    expect(errors.splice(0)).toMatchObject([{ error: { code: 'INVALID_STATE', runId: run.id } }]);
  });
});

describe('a shutdown that is sent to one run', () => {
  test.for([
    ['running', (_, ctx) => untilAborted(ctx.signal)],
    ['suspended', (_, ctx) => ctx.sleepFor('nap', 50)],
  ])('ends its record, which a retry by hand goes on from (%s)', async ([, wait]) => {
    const { boot } = lives();
    const step = vi.fn(() => 'kept');
    const first = await boot({ tasks: { job: (_, ctx) => ctx.step('one', step).then(() => wait(_, ctx)) } });
    const run = await first.begin('job');
    run.actor.send({ type: 'shutdown' });
    expect(await run.settled).toEqual({ status: 'interrupted' });
    expect(await first.supervisor.describeRun(run.id)).toMatchObject({
      state: 'cancelled',
      outcome: { status: 'cancelled', reason: 'its actor was sent shutdown' },
    });
    await first.crash();
    const { supervisor } = await boot({ tasks: { job: (_, ctx) => ctx.step('one', step) } });
    expect(supervisor.getRuns()).toEqual([]);
    expect((await (await supervisor.retry(run.id)).run.settled).value).toBe('kept');
    expect(step).toHaveBeenCalledOnce();
  });

  test("ends its children's records too", async () => {
    const tasks = { parent: (_, ctx) => ctx.run('child'), child: (_, ctx) => ctx.receive('go') };
    const { supervisor, begin } = await lives().boot({ tasks });
    const run = await begin('parent');
    run.actor.send({ type: 'shutdown' });
    await run.settled;
    expect(await statesOf(supervisor)).toEqual(['parent cancelled', 'child cancelled']);
  });

  test.for([
    ['parent', ['parent cancelled', 'child cancelled']],
    ['child', ['parent completed', 'child cancelled']],
  ])('holds, though the supervisor shuts down while the %s unwinds', async ([task, states]) => {
    const { boot } = lives();
    const end = latch();
    const child = vi.fn(() => end.promise);
    const tasks = { parent: (_, ctx) => ctx.run('child').catch(() => end.promise), child };
    const first = await boot({ tasks });
    await first.begin('parent');
    await first.flush();
    first.supervisor.getRuns()[task === 'parent' ? 0 : 1].actor.send({ type: 'shutdown' });
    const stopping = first.supervisor.shutdown();
    if (task === 'parent') await first.clock.advance(5000);
    end.open();
    await first.flush();
    expect(await stopping).toEqual({ stuck: [] });

    const { supervisor, flush } = await boot({ tasks });
    await flush();
    expect(await statesOf(supervisor)).toEqual(states);
    expect(child).toHaveBeenCalledOnce();
  });
});

describe.for([
  ['suspended', (_, ctx) => ctx.receive('go')],
  ['awake', (_, ctx) => ctx.wait(never())],
])('a cancel of a stranded run that is %s', ([, job]) => {
  const parent = (_, ctx) => ctx.run('job').catch(({ code }) => code);

  async function stranded(task) {
    const { boot } = lives();
    const first = await boot({ tasks: { job, parent } });
    await first.begin(task, undefined, { id: 'root', key: 'k' });
    const ids = first.supervisor.getRuns().map(({ id }) => id);
    await first.stop();
    const tasks = { job: { version: 2, handler: job }, parent };
    const second = await boot({ tasks });
    expect(second.errors.splice(0)).toMatchObject([{ error: { code: 'UNKNOWN_VERSION' } }]);
    async function cancel(runId) {
      second.supervisor.actor.send({ type: 'cancel', runId, reason: 'gone' });
      await second.flush();
    }
    return { ...second, ids, cancel, restart: () => second.stop().then(() => boot({ tasks })) };
  }

  test('settles it for good, tells whoever waits, and leaves its key to a newer run', async () => {
    const { supervisor, begin, flush, restart } = await stranded('job');
    const run = await begin('job', undefined, { id: 'root' });
    const newer = await begin('job', undefined, { key: 'k' });
    run.pause();
    const { settled } = run;
    run.cancel('gone');
    expect(await settled).toEqual({ status: 'cancelled', reason: 'gone' });
    await flush();
    expect(run.status().state).toBe('cancelled');
    expect(supervisor.status()).toMatchObject({ holds: [], active: 1 });
    expect((await begin('job', undefined, { key: 'k' })).id).toBe(newer.id);
    expect((await restart()).errors).toEqual([]);
  });

  test('settles its descendants', async () => {
    const { supervisor, cancel } = await stranded('parent');
    await cancel('root');
    expect(await statesOf(supervisor)).toEqual(['parent cancelled', 'job cancelled']);
    await supervisor.waitUntilIdle();
  });

  test('lets the parent that was stranded with it go on', async () => {
    const { supervisor, cancel, ids } = await stranded('parent');
    await cancel(ids[1]);
    await supervisor.waitUntilIdle();
    expect((await supervisor.describeRun('root')).outcome).toEqual({
      status: 'completed',
      value: 'CANCELLED',
    });
  });
});

test('G10: a result that was withheld in a stranded family is delivered once a cancel frees the family', async () => {
  const { boot } = lives();
  const end = latch();
  const job = (_, ctx) => ctx.receive('go');
  const parent = (_, ctx) => Promise.all([ctx.run('done'), ctx.run('job').catch(({ code }) => code)]);
  const tasks = { parent, job, done: () => end.promise.then(() => 'kept') };
  const first = await boot({ tasks });
  await first.begin('parent', undefined, { id: 'root' });
  const { id } = first.supervisor.getRuns()[2];
  first.supervisor.pause();
  end.open();
  await first.flush();
  await first.crash();
  const { supervisor, errors, flush } = await boot({
    tasks: { ...tasks, job: { version: 2, handler: job } },
  });
  expect(errors.splice(0)).toMatchObject([{ error: { code: 'UNKNOWN_VERSION' } }]);
  await supervisor.resume();
  await flush();
  supervisor.actor.send({ type: 'cancel', runId: id });
  await flush();
  expect((await supervisor.describeRun('root')).outcome?.value).toEqual(['kept', 'CANCELLED']);
});

test.for(['crash', 'stop'])(
  'a retry by hand after a %s keeps the steps of a cancelled child that has yet to unwind',
  async (end) => {
    const { boot } = lives();
    const pay = vi.fn(() => 'paid');
    const child = async (_, ctx) => [await ctx.step('pay', pay), (await ctx.receive('go')).type];
    const options = { tasks: { parent: (_, ctx) => ctx.run('child'), child }, unloadAfterMs: 0 };
    const first = await boot(options);
    const run = await first.begin('parent');
    const { id } = first.supervisor.getRuns()[1];
    await first.clock.advance(1);
    first.supervisor.pause({ scope: { task: 'child' } });
    run.cancel();
    await first.flush();
    await first[end]();
    const { supervisor, flush } = await boot(options);
    const retry = await supervisor.retry(run.id);
    await flush();
    await supervisor.resume(undefined, { task: 'child' });
    await flush();
    expect(pay).toHaveBeenCalledOnce();
    await supervisor.send(id, { type: 'go' });
    expect((await retry.run.settled).value).toEqual(['paid', 'go']);
    expect((await supervisor.describeRun(id)).state).toBe('cancelled');
  },
);

test('G8: an unloaded run ends as cancelled, though its deadline passes before it has replayed to its wait', async () => {
  const slow = latch();
  const handler = vi.fn(async (_, ctx) => {
    if (handler.mock.calls.length > 1) await slow.promise;
    await ctx.receive('go');
  });
  const { begin, clock } = await lives().boot({
    tasks: { job: { handler, timeoutMs: 50 } },
    unloadAfterMs: 0,
  });
  const run = await begin('job');
  await clock.advance(1);
  run.cancel('enough');
  await clock.advance(50);
  expect(handler).toHaveBeenCalledTimes(2);
  slow.open();
  expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
});

test.each([[['cancel']], [['cancel', 'shutdown']], [['shutdown', 'cancel']]])(
  'G13: a parent sees the cancel of a child that was sent %j, and was stuck at shutdown',
  async (types) => {
    const { boot } = lives();
    const tasks = { parent: (_, ctx) => ctx.run('child').catch(({ code }) => code), child: never };
    const first = await boot({ tasks });
    await first.begin('parent');
    await first.flush();
    const [{ id }, child] = first.supervisor.getRuns();
    for (const type of types) child.actor.send({ type });
    const stopping = first.supervisor.shutdown();
    await first.clock.advance(60_000);
    expect((await stopping).stuck).toMatchObject([{ name: 'child' }]);

    const { supervisor, flush } = await boot({ tasks });
    await flush();
    expect(await supervisor.getRun(id).settled).toEqual({ status: 'completed', value: 'CANCELLED' });
  },
);
