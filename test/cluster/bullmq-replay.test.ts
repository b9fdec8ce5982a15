import { AsyncLocalStorage } from 'node:async_hooks';
import { jobOf } from 'holdfast/bullmq';
import { describe, expect, it } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { eventually } from '../support/eventually.js';
import { latch, untilAborted } from '../support/harness.js';
import { command, PATIENTLY, sharedRedis } from './fleet.js';
import { queueOn } from './queue.js';

describe.skipIf(lacksProgram('redis-server'))("a job's later executions", () => {
  const redis = sharedRedis();

  /** Runs a job on a until it calls `move`, and then on b. `tasksOf` gets `move`, and whether it is for a. */
  async function moved(tasksOf, data = {}) {
    const { queue, node, until } = queueOn(redis);
    const reached = latch();
    const move = (ctx) => reached.open() ?? untilAborted(ctx.signal);
    const a = await node('a', { tasks: tasksOf(move, true) });
    const job = await queue.add('job', data);
    await reached.promise;
    await a.supervisor.pause({ mode: 'abort', scope: { node: 'a' } }).confirmed(PATIENTLY);
    const b = await node('b', { tasks: tasksOf(() => {}, false) });
    const done = await until(job, 'completed');
    expect([done.attemptsMade, a.errors, b.errors]).toEqual([1, [], []]);
    return done.returnvalue;
  }

  it.each(['step', 'child'])('G13: take the same branch after a %s that failed', async (kind) => {
    const paid = [];
    const result = await moved((move, isFirst) => {
      const card = () =>
        isFirst ? Promise.reject(Object.assign(new Error('declined'), { code: 51 })) : paid.push('card');
      const job = async (_, ctx) => {
        const error = await (kind === 'step' ? ctx.step('card', card) : ctx.run('card')).then(
          () => {},
          (thrown) => ctx.step('invoice', () => paid.push('invoice')).then(() => thrown),
        );
        await move(ctx);
        return [error.message, error.code];
      };
      return { job, card };
    });
    expect([paid, result]).toEqual([['invoice'], ['declined', 51]]);
  });

  it('G13: have the same winner of a race', async () => {
    const slow = latch();
    const winner = await moved((move) => ({
      async job(_, ctx) {
        const steps = [
          ctx.step('slow', () => slow.promise.then(() => 'slow')),
          ctx.step('fast', () => 'fast'),
        ];
        const first = await Promise.race(steps);
        slow.open();
        await Promise.all(steps);
        await move(ctx);
        return first;
      },
    }));
    expect(winner).toBe('fast');
  });

  it("G13: give a child's step the same id", async () => {
    const keys = [];
    await moved((move) => ({
      job: (_, ctx) => ctx.run('charge', { cents: 5 }),
      charge: (_, ctx) => ctx.step('pay', (step) => keys.push(step.id) && move(step)),
    }));
    expect(keys).toEqual([keys[0], keys[0]]);
  });

  it("G13: go on after the steps of a child and of a grandchild, in the child's own attempt", async () => {
    const ran = [];
    const attempt = await moved((move) => ({
      job: (_, ctx) => ctx.run('child'),
      child: {
        retry: { attempts: 2, baseMs: 0 },
        async handler(_, ctx) {
          await ctx.step('own', () => void ran.push('child'));
          if (ctx.attempt === 1) throw new Error(`attempt ${ran.push('failed')}`);
          return [ctx.attempt, await ctx.run('grandchild')];
        },
      },
      async grandchild(_, ctx) {
        const at = await ctx.step('own', () => ran.push('grandchild') && new Date(5));
        await move(ctx);
        return at.getTime();
      },
    }));
    expect([attempt, ran]).toEqual([
      [2, 5],
      ['child', 'failed', 'grandchild'],
    ]);
  });

  it('G13: start a child that failed afresh in a new attempt, and leave nothing in a completed job', async () => {
    const { queue, node, until } = queueOn(redis);
    let steps = 0;
    const child = async (_, ctx) => {
      if ((await ctx.step('count', () => ++steps)) === 1) throw new Error('no');
    };
    await node('a', { tasks: { child, job: (_, ctx) => ctx.run('child') } });
    const { id } = await until(await queue.add('job', {}, { attempts: 2 }), 'completed');
    await eventually(async () =>
      expect(String(await command(redis, 'HKEYS', queue.toKey(id)))).not.toContain('holdfast'),
    );
    expect(steps).toBe(2);
  });

  it('G13: match children by name, or else by the value of their input', async () => {
    const ran = [];
    const result = await moved((move, isFirst) => ({
      echo: (input) => ran.push(String(input)) && String(input),
      async job(_, ctx) {
        const results = {};
        for (const k of isFirst ? ['b', 'a'] : ['a', 'b'])
          results[k] = await ctx.run('echo', new URLSearchParams({ k }));
        results.named = await ctx.run('echo', `trace ${isFirst}`, { name: 'once' });
        await move(ctx);
        return results;
      },
    }));
    expect([result, ran.length]).toEqual([{ a: 'k=a', b: 'k=b', named: 'trace true' }, 3]);
  });

  it("G13: start from the record's values, and run a failed step again only in a new attempt", async () => {
    const { queue, node, until } = queueOn(redis);
    const seen = [];
    const job = async (input, ctx) => {
      const list = await ctx.step('list', () => seen.push('list') && []);
      seen.push([list.push(0), input.push(0)]);
      await ctx.step('flaky', () => (ctx.attempt < 3 ? Promise.reject(new Error('no')) : undefined));
    };
    await node('a', { tasks: { job } });
    await until(await queue.add('job', [], { attempts: 3 }), 'completed');
    expect(seen).toEqual(['list', [1, 1], [1, 1], [1, 1]]);
  });

  const reset = { resetAttemptsMade: true, resetAttemptsStarted: true };
  it.each([
    ['retry', {}, {}],
    ['retry that resets the counts', reset, {}],
    ['retry of a job that keeps no stack traces', reset, { stackTraceLimit: 0 }],
  ])(
    "G13: after an operator's %s keep the finished steps, and forget a final failure",
    async (_, how, options) => {
      const { queue, node, until } = queueOn(redis);
      const seen = [];
      const job = async (_, ctx) => {
        await ctx.step('kept', () => void seen.push('kept'));
        const flaky = () => (seen.push('flaky') < 3 ? Promise.reject(new Error('no')) : undefined);
        await ctx.step('flaky', flaky, { retry: { attempts: 1 } });
      };
      const a = await node('a', { tasks: { job } });
      const failed = await until(await queue.add('job', {}, { attempts: 2, ...options }), 'failed');
      await eventually(() => expect(a.supervisor.getRuns()).toEqual([]));
      await failed.retry('failed', how);
      await until(failed, 'completed');
      expect(seen).toEqual(['kept', 'flaky', 'flaky']);
    },
  );

  it('G14: see the span of their own job, and nothing of who attached the queue or ended a hold', async () => {
    const { queue, node, addMany, completed } = queueOn(redis);
    const [request, spans] = [new AsyncLocalStorage(), new AsyncLocalStorage()];
    const startSpan = () => {
      const span = {
        setAttribute() {},
        addEvent() {},
        recordException() {},
        end() {},
        setSpanOnContext: () => span,
      };
      return Object.assign(span, { setAttributes: (attributes) => Object.assign(span, attributes) });
    };
    const contextManager = {
      active: () => spans.getStore(),
      with: (span, body) => spans.run(span, body),
      getMetadata: () => '',
    };
    const seen = [];
    const look = async (_, ctx) => {
      const see = () =>
        void seen.push([spans.getStore()?.['bullmq.job.id'] === jobOf(ctx).id, request.getStore()]);
      see();
      if (seen.length === 1) void request.run('pauser', () => a.supervisor.whilePaused(PATIENTLY, () => {}));
      await ctx.step('see', see);
    };
    const attach = { concurrency: 3, telemetry: { tracer: { startSpan }, contextManager } };
    const a = await request.run('attacher', () => node('a', { concurrency: 1, attach, tasks: { look } }));
    await addMany('look', 6);
    await completed(6);
    expect(seen).toEqual(Array(12).fill([true, undefined]));
    await eventually(async () => expect(await queue.getActiveCount()).toBe(0));
  });

  it('have no messages, and say which stores do', async () => {
    const { queue, node, until } = queueOn(redis);
    await node('a', {
      tasks: { ask: (_, ctx) => ctx.receive('approve').catch(({ code, message }) => [code, message]) },
    });
    const { returnvalue } = await until(await queue.add('ask', {}), 'completed');
    expect(returnvalue).toEqual(['UNSUPPORTED', expect.stringMatching(/sqlite/i)]);
  });
});
