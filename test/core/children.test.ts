import { expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';

const family = {
  top: (_, ctx) => ctx.run('middle'),
  middle: (_, ctx) => Promise.all([ctx.run('bottom'), ctx.sleep(5)]),
  bottom: (_, ctx) => ctx.sleep(10),
};

test('G10: a drain lets a child through again once its parent is back from a retry wait', async () => {
  const failOnce = (ctx) => ctx.sleep(5).then(() => ctx.attempt > 1 || Promise.reject(new Error('once')));
  const middle = {
    retry: { attempts: 2 },
    handler: (_, ctx) => Promise.all([ctx.run('bottom'), failOnce(ctx)]),
  };
  const { supervisor, begin, clock } = await started({ tasks: { ...family, middle } });
  await begin('top');
  await clock.flush();
  const drained = watch(supervisor.pause({ mode: 'drain' }).confirmed());
  const aborted = supervisor.pause({ mode: 'abort', scope: { task: 'bottom' } });
  await clock.advance(5);
  await aborted.release();
  await clock.advance(4000);
  expect([drained.state, supervisor.status().runs.completed]).toEqual(['resolved', 3]);
});

test('G8: a cancel passes through a child that shutdown has interrupted', async () => {
  const go = latch();
  const bottom = (_, ctx) => go.promise.then(ctx.checkpoint);
  const { supervisor, begin, flush } = await started({ tasks: { ...family, bottom } });
  const top = await begin('top');
  await flush();
  await flush();
  const [, middle, last] = supervisor.getRuns();
  void supervisor.shutdown();
  middle.pause();
  await flush();
  expect(middle.status().state).toBe('settling');
  top.cancel();
  expect(last.status().state).toBe('cancelling');
  go.open();
  expect((await top.settled).status).toBe('cancelled');
});

test('G1: a drain lets no child begin for a parent that is only unwinding', async () => {
  const unwound = latch();
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const parent = (_, ctx) => ctx.run('child').finally(() => unwound.promise);
  const { supervisor, begin, flush } = await started({ tasks: { parent, child } });
  await begin('parent');
  await flush();
  const drained = watch(supervisor.pause({ mode: 'drain' }).confirmed());
  const aborted = supervisor.pause({ owner: 'deploy', mode: 'abort' });
  await flush();
  await aborted.release();
  await flush();
  unwound.open();
  await flush();
  await flush();
  expect([child.mock.calls.length, drained.state]).toEqual([1, 'resolved']);
});

test('G8: a child that is cancelled under an abort hold is not started again', async () => {
  const child = vi.fn((_, ctx) => ctx.sleep(10));
  const { supervisor, begin, clock } = await started({
    tasks: { parent: (_, ctx) => ctx.run('child'), child },
  });
  const run = await begin('parent');
  const hold = supervisor.pause({ mode: 'abort' });
  await hold.confirmed();
  supervisor.getRuns()[1].cancel();
  await hold.release();
  await clock.advance(10);
  expect([child.mock.calls.length, (await run.settled).status]).toEqual([1, 'failed']);
});

test('G6: a failure that a child had withheld is not lost to an abort hold', async () => {
  const go = latch();
  const child = vi.fn(() => go.promise);
  const { supervisor, begin, flush } = await started({
    tasks: { parent: (_, ctx) => ctx.run('child'), child },
  });
  const run = await begin('parent');
  const hold = supervisor.pause();
  go.fail(new Error('declined'));
  await flush();
  await supervisor.pause({ mode: 'abort' }).confirmed();
  await hold.release();
  await run.settled;
  expect(child).toHaveBeenCalledOnce();
});

test.each([{ tags: [] }, { tags: ['a'] }])(
  'G10: a failed step with tags $tags keeps no slot and no pause waiting while its steps wait for children',
  async (options) => {
    const [first, go] = [latch(), latch()];
    const leaf = vi.fn((name) => {
      if (name === 'bad') throw new Error(name);
      return name === 'x' ? first.promise : go.promise;
    });
    const each = (ctx, step, name) => step.step(name, () => ctx.run('leaf', name, options));
    const batch = (_, ctx) =>
      ctx.step(
        'batch',
        (step) => Promise.all(['bad', 'x', 'y', 'z', 'w'].map((name) => each(ctx, step, name))),
        options,
      );
    const { supervisor, begin, flush } = await started({
      tasks: { batch, leaf },
      concurrency: 1,
      limits: { a: { concurrency: 1 } },
    });
    const run = await begin('batch');
    first.open();
    await flush();
    const hold = supervisor.pause();
    const confirmed = watch(hold.confirmed());
    go.open();
    await flush();
    expect(confirmed.state).toBe('resolved');
    await hold.release();
    await flush();
    expect([leaf.mock.calls.length, run.status().state]).toEqual([5, 'failed']);
  },
);
