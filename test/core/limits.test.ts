import { expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';
import { lower } from '../support/limits.js';

test('a run may have as many steps as the limit, kept or not, and no more', async () => {
  lower('steps and children of one run', 3);
  const failing = async (count, ctx) => {
    for (let at = 1; at < count; at++) await ctx.step(`${at}`, () => expect.fail()).catch(() => {});
    return ctx.step('last', () => 'done');
  };
  const nested = async (count, ctx) => {
    await ctx.step('outer', async (step) => {
      for (let at = 2; at < count; at++) await step.step(`${at}`, () => {});
    });
    return ctx.step('last', () => 'done');
  };
  const { supervisor } = await started({ tasks: { failing, nested } });
  for (const task of ['failing', 'nested']) {
    expect(await supervisor.run(task, 3)).toBe('done');
    await expect(supervisor.run(task, 4)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  }
});

test('there may be as many holds as the limit, and no more', async () => {
  lower('holds', 2);
  const { supervisor } = await started();
  for (const owner of ['first', 'second']) supervisor.pause({ owner });
  expect(() => supervisor.pause({ owner: 'third' })).toThrow('at most 2 holds');
});

test("a delegate's vote stands though there are as many holds as the limit", async () => {
  lower('holds', 1);
  const { supervisor, errors } = await started({ tasks: { job: () => {}, other: () => {} } });
  supervisor.pause({ scope: { task: 'other' } });
  supervisor.control('pause', () => true);
  expect(await supervisor.dispatch('job')).toMatchObject({ accepted: false, reason: 'paused' });
  expect(errors).toEqual([]);
});

test('G11: a worker that has kept all the events that it may still hears of an abort hold and of shutdown', async () => {
  lower('events kept for one run or worker during a whilePaused body', 2);
  const { supervisor, clock, flush } = await started({
    workers: { sync: { work: (ctx) => ctx.sleep(60_000) } },
  });
  const worker = supervisor.worker('sync');
  const end = latch();
  worker.wake();
  await flush();
  watch(supervisor.whilePaused({}, () => end.promise));
  await flush();
  watch(worker.stop());
  worker.start();
  expect(() => worker.stop()).toThrow('at most 2 events');
  supervisor.pause({ mode: 'abort' });
  const stopped = watch(supervisor.shutdown({ graceMs: 10 }));
  await clock.advance(10);
  end.open();
  await clock.advance(0);
  expect(stopped.value).toEqual({ stuck: [] });
});

test('a 429 is retried though there is no room for its hold', async () => {
  lower('holds', 1);
  const handler = vi
    .fn(() => 'answer')
    .mockRejectedValueOnce(Object.assign(new Error('Too many'), { status: 429 }));
  const ask = { tags: ['provider'], rateLimit: { tag: 'provider' }, retry: { attempts: 2 }, handler };
  const { supervisor, clock, errors } = await started({ tasks: { ask } });
  supervisor.pause({ scope: { tag: 'other' } });
  const asked = watch(supervisor.run('ask'));
  await clock.advance(60_000);
  expect(errors.splice(0)).toMatchObject([{ error: { code: 'LIMIT_EXCEEDED' } }]);
  expect(asked.value).toBe('answer');
});

test('G13: a run that has as many steps as the limit is replayed', async () => {
  lower('steps and children of one run', 2);
  const job = async (_, ctx) => {
    const sum = (await ctx.step('a', () => 1)) + (await ctx.step('b', () => 2));
    await ctx.sleep(10);
    return sum;
  };
  const { supervisor, begin, clock } = await started({ tasks: { job } });
  const settled = watch((await begin('job')).settled);
  const hold = supervisor.pause({ mode: 'abort' });
  await clock.flush();
  await hold.release();
  await clock.advance(10);
  expect(settled.value).toEqual({ status: 'completed', value: 3 });
});
