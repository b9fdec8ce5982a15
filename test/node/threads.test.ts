import { pathToFileURL } from 'node:url';
import { configureThreads, runOnThread, threadTask, threadWork } from 'holdfast/node';
import { describe, expect, it } from 'vitest';
import { eventually } from '../support/eventually.js';
import { started, watch } from '../support/harness.js';
import { aWhile, fixture } from './support.js';
import { sharedCells, WORK, withThreads } from './thread-support.js';

const failureOf = async (handler, input) => {
  const { supervisor } = await started({ tasks: { job: handler } });
  return supervisor.run('job', input).catch((error) => error);
};

describe('a task on a thread', () => {
  it('gets its input and its run, and the thread is used again', async () => {
    const { supervisor, begin } = await started({ tasks: { echo: threadTask(pathToFileURL(WORK)) } });
    const run = await begin('echo', new Map([['é', 1n]]));
    const { value } = await run.settled;
    expect(value).toMatchObject({ input: new Map([['é', 1n]]), id: run.id, attempt: 1 });
    expect(value.threadId).toBeGreaterThan(0);
    expect((await supervisor.run('echo')).threadId).toBe(value.threadId);
  });

  it('may be CommonJS, be one step among others, and be handed a buffer', async () => {
    const buffer = new ArrayBuffer(8);
    const job = async (_input, ctx) => {
      const options = { export: 'lengthOf', transfer: [buffer] };
      const length = await ctx.step('measure', (step) => runOnThread(step, WORK, buffer, options));
      return runOnThread(ctx, fixture('work.cjs'), length, { export: 'double' });
    };
    const { supervisor } = await started({ tasks: { job } });
    expect([await supervisor.run('job'), buffer.byteLength]).toEqual([16, 0]);
  });

  it('reports all its progress in order, however fast, and none under a confirmed hold', async () => {
    const { supervisor, begin } = await withThreads(['report']);
    const values = [];
    supervisor.on('run.progress', ({ value }) => values.push(value) === 10 && supervisor.pause());
    const run = await begin('report', 5000);
    await eventually(() => supervisor.status().state === 'paused');
    const { length } = values;
    await aWhile();
    expect(values.length).toBe(length);
    expect(length).toBeLessThanOrEqual(1011);
    await supervisor.resume();
    await run.settled;
    expect(values).toEqual([...Array(5000).keys()]);
  });

  it('pays one atomic load for a checkpoint, also while other work is held', async () => {
    const { supervisor } = await withThreads(['loadsPerCheckpoint']);
    supervisor.pause({ scope: { tag: 'other' } });
    expect(await supervisor.run('loadsPerCheckpoint', 1000)).toBe(1);
  });

  it('fails with its own error, whose fields a retry can read', async () => {
    const { supervisor, clock, begin } = await withThreads(['fail'], { task: { retry: { attempts: 2 } } });
    const retrying = new Promise((resolve) => supervisor.on('run.retrying', resolve));
    const run = await begin('fail');
    const { error, waitMs } = await retrying;
    expect(error).toBeInstanceOf(RangeError);
    expect(error).toMatchObject({ message: 'too many', code: 'BUSY', cause: { message: 'why' } });
    expect(error.stack).toContain('work.mjs');
    expect(waitMs).toBe(7000);
    await clock.advance(7000);
    expect(await run.settled).toEqual({ status: 'completed', value: 2 });
  });
});

describe('a worker on a thread', () => {
  it('gets its payload, parks, and unwinds when it is stopped', async () => {
    const { supervisor } = await started({
      workers: { counter: { work: threadWork(WORK, { export: 'count' }) } },
    });
    const { cells, count, expectStill, unwound } = sharedCells();
    const worker = supervisor.worker('counter');
    worker.wake(cells);
    await eventually(() => count() > 0);
    await worker.pause().confirmed();
    await expectStill();
    await worker.stop();
    expect(unwound()).toBe(1);
  });
});

describe('G12: a thread that crashes fails only its run', () => {
  it.each([
    ['exit', 'exited with code: 3'],
    ['uncaught', 'bang'],
    ['rejection', 'bang'],
    ['memory', 'memory'],
  ])('by %s', async (how, words) => {
    const pool = { size: 2, resourceLimits: { maxOldGenerationSizeMb: 32 } };
    const { supervisor, counting } = await withThreads(['crash', 'count', 'wait'], { pool });
    const other = await counting('count');
    const [crashed, next] = await Promise.allSettled([
      supervisor.run('crash', how),
      supervisor.run('wait', 1),
    ]);
    expect(crashed.reason).toMatchObject({ code: 'THREAD_FAILED', message: expect.stringContaining(words) });
    expect(next.value).toBe('waited');
    other.finish();
    expect((await other.run.settled).status).toBe('completed');
  });

  it('and a timer that it leaves behind never fires in the next run', async () => {
    const { supervisor } = await withThreads(['crash', 'wait'], { pool: { size: 1 } });
    await supervisor.run('crash', 'later').catch(() => {});
    expect(await supervisor.run('wait', 60)).toBe('waited');
  });

  it('and a thread that is retired for a timer still gives its result', async () => {
    const { supervisor } = await withThreads(['leaveTimer'], { pool: { size: 1 } });
    expect(await supervisor.run('leaveTimer')).toBeLessThan(await supervisor.run('leaveTimer'));
  });

  it('by a result too deep to read, also when the pool hears of its end first', async () => {
    const { supervisor, counting } = await withThreads(['giveTooDeep', 'wait'], { pool: { size: 1 } });
    await supervisor.run('wait', 1);
    const { run, cells, finish } = await counting('giveTooDeep');
    finish();
    // Both ports have their message by the time this thread looks.
    Atomics.wait(cells, 2, 0, 300);
    expect((await run.settled).error).toMatchObject({
      code: 'THREAD_FAILED',
      message: expect.stringContaining('could not be read'),
    });
  });

  it('and progress too deep to read is reported, and does not block its thread', async () => {
    const { supervisor, errors } = await withThreads(['reportTooDeep']);
    expect(await supervisor.run('reportTooDeep', 1001)).toBe(1001);
    expect(errors.splice(0)).toMatchObject([{ source: 'thread', error: { code: 'THREAD_FAILED' } }]);
  });

  it('and an error that cannot be read still fails its run', async () => {
    expect(await failureOf(threadTask(WORK, { export: 'throwOddly' }))).toBe('odd');
  });
});

describe('the pool', () => {
  it('runs no more jobs than its size, first come first served', async () => {
    const { counting, begin } = await withThreads(['count'], { pool: { size: 1 } });
    const first = await counting('count');
    const [second, third] = [sharedCells(), sharedCells()];
    const runs = [await begin('count', second.cells), await begin('count', third.cells)];
    await aWhile();
    expect(second.count()).toBe(0);
    first.finish();
    await second.moves();
    runs[1].cancel();
    expect([(await runs[1].settled).status, third.count()]).toEqual(['cancelled', 0]);
    second.finish();
    expect((await runs[0].settled).value).toBe((await first.run.settled).value);
  });

  it('G10: is not used up by parked runs', async () => {
    const { supervisor, counting } = await withThreads(['count', 'wait'], {
      pool: { size: 1 },
      concurrency: 1,
    });
    const parked = [];
    for (let index = 0; index < 3; index++) {
      parked.push(await counting('count'));
      await parked[index].run.pause().confirmed();
    }
    expect(await supervisor.run('wait', 1)).toBe('waited');
    for (const { run, finish } of parked) {
      finish();
      await supervisor.resume('operator', { run: run.id });
      expect((await run.settled).status).toBe('completed');
    }
  });

  it('G1: parks a job that waits for a thread, and does not grow from pause to pause', async () => {
    const { supervisor, counting, begin } = await withThreads(['count'], { pool: { size: 1 } });
    const first = await counting('count');
    const second = sharedCells();
    const run = await begin('count', second.cells);
    for (let cycle = 0; cycle < 10; cycle++) {
      await supervisor.pause().confirmed();
      await supervisor.resume();
      await first.moves();
    }
    await aWhile(200);
    expect(second.count()).toBe(0);
    first.finish();
    second.finish();
    expect((await run.settled).value).toBe((await first.run.settled).value);
  });

  it('refuses at once past maxThreads', async () => {
    const { supervisor, counting } = await withThreads(['count', 'wait'], { pool: { maxThreads: 1 } });
    const { run } = await counting('count');
    const queued = watch(supervisor.run('wait', 1));
    await aWhile();
    expect(queued.state).toBe('pending');
    await run.pause().confirmed();
    await eventually(() => queued.state === 'rejected');
    expect(queued.value.code).toBe('LIMIT_EXCEEDED');
  });

  it('fails its jobs when no thread can start', async () => {
    const { supervisor } = await withThreads(['wait'], {
      pool: { resourceLimits: { maxOldGenerationSizeMb: 1, maxYoungGenerationSizeMb: 1 } },
    });
    for (let time = 0; time < 2; time++) {
      await expect(supervisor.run('wait', 1)).rejects.toMatchObject({ code: 'THREAD_FAILED' });
    }
  });

  it('G12: starts its threads without requiring an ES module, which a termination would turn into an abort', async () => {
    const { supervisor } = await withThreads(['required']);
    const files = await supervisor.run('required');
    expect(files.filter((file) => !file.includes('node_modules'))).toEqual([expect.stringMatching(/\.cjs$/)]);
  });

  it('is sized before it is used', async () => {
    const { supervisor } = await withThreads(['wait']);
    for (const options of [
      { size: 0 },
      { size: Infinity },
      { threads: 2 },
      { resourceLimits: { heap: 1 } },
    ]) {
      expect(() => configureThreads(supervisor, options)).toThrow(
        expect.objectContaining({ code: 'INVALID_OPTION' }),
      );
    }
    await supervisor.run('wait', 1);
    expect(() => configureThreads(supervisor, {})).toThrow(
      expect.objectContaining({ code: 'INVALID_STATE' }),
    );
  });
});

describe('a mistake is a clear error', () => {
  it.each([
    [threadTask(fixture('missing.mjs')), 1, 'THREAD_FAILED', 'could not load'],
    [
      threadTask(WORK, { export: 'nope' }),
      1,
      'THREAD_FAILED',
      'exports no function as "nope". It has: await',
    ],
    [threadTask(WORK), () => {}, 'INVALID_INPUT', 'cannot be sent to a thread'],
    [threadTask(WORK, { export: 'giveFunction' }), 1, 'THREAD_FAILED', 'result cannot leave'],
    [(_input, ctx) => runOnThread(ctx, WORK, 1, { transfer: [1] }), 1, 'INVALID_INPUT', 'cannot be sent'],
    [(_input, ctx) => runOnThread(ctx, './work.mjs'), 1, 'INVALID_OPTION', 'import.meta.url'],
  ])('in a run (%#)', async (handler, input, code, words) => {
    expect(await failureOf(handler, input)).toMatchObject({ code, message: expect.stringContaining(words) });
  });

  it('in a definition', () => {
    expect(() => threadTask('work.js')).toThrow('must be a file URL or an absolute path');
    expect(() => threadWork(WORK, { killGraceMs: Number.NaN })).toThrow('threadWork.killGraceMs');
  });
});
