import { describe, expect, test, vi } from 'vitest';
import { created, latch, leaksOf, started, untilAborted, watch } from '../support/harness.js';

describe('G11: shutdown is bounded', () => {
  test('an executing run gets the grace, with its children; queued and parked runs do not', async () => {
    const tasks = {
      finishes: async (_, ctx) => {
        await ctx.sleep(100);
        return ctx.run('child');
      },
      child: () => 'done',
      nap: (_, ctx) => ctx.sleep(100),
    };
    const { supervisor, begin, clock } = await started({ tasks });
    const runs = [await begin('finishes'), await begin('nap'), await begin('nap', 1, { delayMs: 1 })];
    await runs[1].pause().confirmed();
    const stopped = supervisor.shutdown();
    expect(supervisor.shutdown()).toBe(stopped);
    await clock.flush();
    expect(runs.map((run) => run.status().state)).toEqual(['running', 'interrupted', 'interrupted']);
    await clock.advance(100);
    expect([await stopped, (await runs[0].settled).value]).toEqual([{ stuck: [] }, 'done']);
  });

  test('after the grace the signal fires, and what the handler then returns does not count', async () => {
    let code;
    const job = async (_, { signal }) => {
      await untilAborted(signal);
      code = signal.reason.code;
      return 'half';
    };
    const { supervisor, clock } = await started({ tasks: { job } });
    const output = watch(supervisor.run('job'));
    await clock.flush();
    const stopped = watch(supervisor.shutdown({ graceMs: 50 }));
    await clock.advance(49);
    expect(code).toBeUndefined();
    await clock.advance(1);
    expect([code, output.value.code, stopped.value]).toEqual(['INTERRUPTED', 'INTERRUPTED', { stuck: [] }]);
  });

  test('a run that ignores its signal and a token are named at the deadline', async () => {
    const never = latch();
    const { supervisor, begin, clock } = await started({ tasks: { deaf: () => never.promise } });
    const settledEvents = vi.fn();
    supervisor.on('run.settled', settledEvents);
    const run = await begin('deaf');
    supervisor.acquire('upload');
    const stopped = watch(supervisor.shutdown());
    await clock.advance(6999);
    expect(stopped.state).toBe('pending');
    await clock.advance(1);
    expect(stopped.value.stuck).toMatchObject([
      { kind: 'run', name: 'deaf' },
      { kind: 'token', name: 'upload' },
    ]);
    expect(await run.settled).toEqual({ status: 'interrupted' });
    await expect(supervisor.pause().confirmed()).rejects.toMatchObject({ code: 'INTERRUPTED' });
    never.open();
    await clock.flush();
    expect(settledEvents).toHaveBeenCalledOnce();
  });

  test('a parent is interrupted with its queued child, instead of failing', async () => {
    const { supervisor, begin } = await started({
      tasks: { parent: (_, ctx) => ctx.run('child'), child() {} },
    });
    supervisor.pause({ scope: { task: 'child' } });
    const run = await begin('parent');
    await supervisor.shutdown();
    expect(await run.settled).toEqual({ status: 'interrupted' });
  });

  test('a worker stops at its next safe point', async () => {
    const item = latch();
    const after = vi.fn();
    const work = (ctx) => item.promise.then(ctx.checkpoint).then(after);
    const { supervisor } = await started({ workers: { w: { intervalMs: 1, work } } });
    const stopped = supervisor.shutdown();
    item.open();
    expect([await stopped, after.mock.calls]).toEqual([{ stuck: [] }, []]);
  });

  test.for(['created', 'starting', 'running', 'pausing', 'paused'])(
    'it works when %s, and leaves nothing',
    async (state) => {
      const system = created({
        tasks: {
          job: {
            retry: { attempts: 9 },
            timeoutMs: 60_000,
            handler: () => Promise.reject(new Error('again')),
          },
        },
        workers: { w: { intervalMs: 1000, work() {} } },
      });
      const { supervisor, begin } = system;
      const starting = state === 'created' ? undefined : supervisor.start();
      if (state !== 'created' && state !== 'starting') await starting.then(() => begin('job'));
      const claim = state === 'pausing' && supervisor.acquire('request');
      if (state.startsWith('paus')) supervisor.pause({ owner: 'o', expiresInMs: 60_000 });
      supervisor.control('pause', () => state === 'paused');
      supervisor.acquire('asks the delegate').token?.release();
      const stopped = supervisor.shutdown();
      claim?.token?.release();
      expect([await stopped, supervisor.status().state, leaksOf(system)]).toEqual([
        { stuck: [] },
        'stopped',
        [],
      ]);
      await expect(supervisor.start()).rejects.toMatchObject({ code: 'REFUSED' });
      await expect(supervisor.whilePaused({}, () => {})).rejects.toMatchObject({ code: 'REFUSED' });
    },
  );

  test('the leak check sees a timer and an actor that are left', async () => {
    const system = await started({ workers: { w: { intervalMs: 1000, work() {} } }, inspect() {} });
    expect(leaksOf(system)).toEqual(['actor supervisor', 'actor w', 'timer']);
  });

  test('an idle or paused supervisor sets no timer', async () => {
    const { supervisor, begin, clock } = await started({
      tasks: { job() {} },
      workers: { w: { work() {} } },
    });
    await supervisor.pause().confirmed();
    await begin('job', 1, { whenPaused: 'queue' });
    expect(clock.pendingTimers).toBe(0);
  });
});

test('G4: the hold on a run that shutdown interrupted stands, for its restart', async () => {
  const { supervisor, begin } = await started({ tasks: { nap: (_, ctx) => ctx.sleep(10) } });
  const [run] = [await begin('nap', 0, { delayMs: 5 }), await begin('nap')];
  void supervisor.shutdown();
  await run.settled;
  await run.pause().confirmed();
  expect(supervisor.status().holds).toHaveLength(1);
});

test.each([
  ['throws', (refusal) => refusal],
  ['wraps', (cause) => new Error('No mail was sent.', { cause })],
])('a run that no store keeps may finish in the grace after a step %s a refusal', async (_, toError) => {
  const go = latch();
  const mail = () => supervisor.run('mail').catch((refusal) => Promise.reject(toError(refusal)));
  async function order(_, ctx) {
    await go.promise;
    await ctx.step('mail', mail).catch(() => {});
    return ctx.step('save', () => 'saved');
  }
  const { supervisor, begin } = await started({ tasks: { mail() {}, order }, store: undefined });
  const run = await begin('order');
  void supervisor.shutdown();
  go.open();
  expect(await run.settled).toEqual({ status: 'completed', value: 'saved' });
});

test('status and listeners name only the outer states of the supervisor', async () => {
  const { supervisor, clock } = created();
  const states = [supervisor.status().state];
  supervisor.on('state.changed', ({ state }) => states.push(state));
  await supervisor.start();
  supervisor.acquire('request');
  void supervisor.shutdown({ graceMs: 1, abortMs: 1 });
  await clock.advance(2);
  expect(states).toEqual(['created', 'running', 'stopping', 'stopped']);
});
