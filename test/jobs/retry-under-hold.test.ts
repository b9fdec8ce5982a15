import { postTurnJobs, postTurnWorker } from 'holdfast';
import { expect, it, vi } from 'vitest';
import { latch, started } from '../support/harness.js';
import { rowsOf } from './queue.js';

it('G6: an aborted job keeps its steps and its child when a retried job is fed before it', async () => {
  const [paid, go] = [vi.fn(), latch()];
  const flaky = vi.fn().mockRejectedValueOnce(new Error('no'));
  const extract = (_, ctx) => ctx.step('ask', () => paid('child')).then(() => ctx.wait(go.promise));
  const polish = postTurnWorker({
    read: (after: number | undefined) => rowsOf(1, 2).slice(after),
    handle: ({ id }, ctx) =>
      id === 1 ? flaky() : ctx.step('ask', () => paid('job')).then(() => ctx.run('extract')),
    retry: { attempts: 1 },
  });
  const { supervisor, clock } = await started({ tasks: { extract }, workers: { polish } });
  const jobs = postTurnJobs(supervisor, 'polish');
  jobs.wake();
  await clock.advance(1);
  await supervisor.whilePaused({ mode: 'abort' }, () => jobs.retry());
  await clock.advance(1);
  go.open();
  await jobs.waitUntilIdle();
  expect([paid.mock.calls.flat(), jobs.failed(), jobs.cursor]).toEqual([['job', 'child'], [], 2]);
});
