import { serveInspector } from 'holdfast/inspector';
import { describe, expect, onTestFinished, test } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { sharedRedis } from '../cluster/fleet.js';
import { queueOn } from '../cluster/queue.js';
import { holdfast } from './holdfast.js';

describe.skipIf(lacksProgram('redis-server'))('cancel --url', () => {
  const redis = sharedRedis();

  test('G8: cancels a job that is not on that node, whether or not it has been', async () => {
    const { queue, node, open, logged, until } = queueOn(redis);
    const a = await node('a');
    const inspector = await serveInspector(a.supervisor);
    onTestFinished(inspector.close);
    const sentBack = await queue.add('staged', {});
    await logged('a first');
    const hold = a.supervisor.pause({ mode: 'abort' });
    open('a first', 'a second');
    await until(sentBack, 'waiting');
    const jobs = [sentBack, await queue.add('quick', {})];
    const cancel = (id) => holdfast('cancel', `${queue.name}:${id}`, '--url', inspector.url);
    const answers = [await cancel(jobs[0].id), await cancel(jobs[1].id), await cancel('none')];
    expect(answers).toMatchObject([
      { code: 0, stdout: expect.stringContaining('told to cancel') },
      { code: 0, stdout: expect.stringContaining('told to cancel') },
      { code: 5 },
    ]);
    await hold.release();
    for (const job of jobs) expect(await until(job, 'failed')).toMatchObject({ failedReason: 'Cancelled' });
    await logged('a first');
  });
});
