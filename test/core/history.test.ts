import { describe, expect, test, vi } from 'vitest';
import { latch, started } from '../support/harness.js';

const START = 1_000_000;
const boom = (message = 'boom') => {
  throw new Error(message);
};

describe('listRuns', () => {
  async function history() {
    const tasks = {
      done() {},
      fails: { tags: ['risky'], handler: () => boom() },
      sleeps: (_, ctx) => ctx.sleepFor('nap', 1e9),
      busy: (_, ctx) => ctx.sleep(1e9),
    };
    const system = await started({ tasks, unloadAfterMs: 15 });
    for (const round of [1, 2]) {
      for (const task of Object.keys(tasks))
        await system.begin(task, undefined, { id: task + round, tags: [`round ${round}`] });
      await system.clock.advance(10);
    }
    const ids = async (query) => (await system.supervisor.listRuns(query)).runs.map(({ id }) => id).join(' ');
    return { ...system, ids };
  }

  test('gives settled and unsettled runs, newest first, with their times', async () => {
    const { supervisor, ids } = await history();
    expect(await ids()).toBe('busy2 sleeps2 fails2 done2 busy1 sleeps1 fails1 done1');
    expect((await supervisor.listRuns({ task: 'fails', limit: 1 })).runs).toEqual([
      {
        ...{
          id: 'fails2',
          task: 'fails',
          state: 'failed',
          attempt: 1,
          tags: ['risky', 'round 2'],
          version: 1,
        },
        ...{ acceptedAt: START + 10, startedAt: START + 10, settledAt: START + 10 },
      },
    ]);
  });

  test('filters by state, task, tag and time', async () => {
    const { ids } = await history();
    expect(await ids({ state: 'waiting' })).toBe('sleeps2 sleeps1');
    expect(await ids({ state: 'running' })).toBe('busy2 busy1');
    expect(await ids({ state: 'failed', tag: 'round 1' })).toBe('fails1');
    expect(await ids({ task: 'done', since: new Date(START + 10) })).toBe('done2');
    expect(await ids({ tag: 'risky', until: START + 10 })).toBe('fails1');
    expect(await ids({ task: 'gone' })).toBe('');
  });

  test.for([1, 3, 8])('pages of %d miss nothing and repeat nothing, while more runs come', async (limit) => {
    const { supervisor, ids } = await history();
    const [all, seen] = [await ids(), []];
    let cursor;
    do {
      const page = await supervisor.listRuns({ limit, cursor });
      expect(page.runs.length).toBeGreaterThan(0);
      seen.push(...page.runs.map(({ id }) => id));
      cursor = page.cursor;
      await supervisor.run('done');
    } while (cursor);
    expect(seen.join(' ')).toBe(all);
  });

  test('refuses a wrong query', async () => {
    const { supervisor } = await started();
    for (const query of [{ state: 'sleeping' }, { cursor: 'x' }, { since: 'today' }, { status: 'failed' }]) {
      await expect(supervisor.listRuns(query)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    }
    await expect(supervisor.listRuns({ limit: 1001 })).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });
});

describe('describeRun', () => {
  test('follows a run from its open step, through its waits, to why it failed', async () => {
    const end = latch();
    const job = async (_, ctx) => {
      await ctx.step('a/b', () => end.promise);
      await Promise.all([ctx.receive('go', { timeoutMs: 100, match: { n: 1 } }), ctx.run('kid')]);
      await ctx.step('pay', () => boom('declined'));
    };
    const { supervisor, begin, clock } = await started({
      unloadAfterMs: 0,
      tasks: { job, kid: (_, ctx) => ctx.sleepFor('nap', 50) },
    });
    const run = await begin('job', { total: 3 });
    const describe = () => supervisor.describeRun(run.id);
    expect((await describe()).steps).toMatchObject([
      { name: 'a/b', status: 'running', attempt: 1, startedAt: START },
    ]);
    await clock.advance(5);
    end.open();
    await clock.advance(1);
    const { children, waitingFor, input } = await describe();
    expect(children).toMatchObject([{ task: 'kid', state: 'waiting', parentId: run.id }]);
    expect(input).toEqual({ total: 3 });
    expect(waitingFor).toEqual([
      { kind: 'message', types: ['go'], match: { n: 1 }, until: START + 105 },
      { kind: 'child', runId: children[0].id },
    ]);
    await clock.advance(100);
    expect(await describe()).toMatchObject({
      ...{
        state: 'failed',
        input: { total: 3 },
        outcome: { error: { message: 'declined' } },
        waitingFor: [],
      },
      children: [{ state: 'completed' }],
      steps: [
        { name: 'a/b', status: 'completed', startedAt: START, endedAt: START + 5 },
        { name: 'pay', status: 'failed', error: { message: 'declined' } },
      ],
    });
  });

  test("a completed run keeps its outcome and its steps' names, and an unknown one is undefined", async () => {
    const { supervisor } = await started({ tasks: { job: (_, ctx) => ctx.step('only', () => 7) } });
    await supervisor.run('job', 'secret', { id: 'one' });
    expect(await supervisor.describeRun('one')).toMatchObject({
      input: undefined,
      outcome: { value: 7 },
      steps: [{ name: 'only' }],
    });
    expect(await supervisor.describeRun('two')).toBeUndefined();
  });
});

describe('a dispatch with an id', () => {
  test('gives the same run, in the same tick, while it waits and after it has settled', async () => {
    const job = vi.fn(async (n, ctx) => n + (await ctx.receive('add')).n);
    const { supervisor, begin } = await started({ tasks: { job, other() {} } });
    const [run, twin] = await Promise.all([1, 2].map((n) => begin('job', n, { id: 'sum\0\ud800' })));
    expect(twin).toBe(run);
    await supervisor.send('sum\0\ud800', { type: 'add', n: 10 });
    await run.settled;
    expect(await supervisor.run('job', 3, { id: run.id })).toBe(11);
    expect(job).toHaveBeenCalledTimes(1);
    await expect(supervisor.run('other', 1, { id: run.id })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
    });
  });
});

describe('retry by hand', () => {
  test("keeps the finished steps and their ids, its children's too, the mailbox and the terms", async () => {
    const effects = [];
    let isMended = false;
    const kid = async (_, ctx) => {
      await ctx.step('reserve', () => void effects.push('reserve'));
      await ctx.step('charge', (step) => effects.push(step.id) && (isMended || boom()));
    };
    const job = async (n, ctx) => {
      await ctx.step('plan', () => void effects.push('plan'));
      const first = await ctx.receive('n');
      await ctx.run('kid');
      return [n, first.n, (await ctx.receive('n')).n, (await ctx.receive('n')).n, ctx.meta];
    };
    const { supervisor, begin } = await started({ tasks: { job, kid } });
    const old = await begin('job', 0, { tags: ['t'], meta: { m: 1 } });
    await Promise.all([1, 2].map((n) => old.send({ type: 'n', n })));
    expect((await old.settled).status).toBe('failed');
    isMended = true;
    const [{ run }, second] = await Promise.all([supervisor.retry(old.id), supervisor.retry(old.id)]);
    expect(second.run).toBe(run);
    await old.send({ type: 'n', n: 3 });
    expect((await run.settled).value).toEqual([0, 1, 2, 3, { m: 1 }]);
    expect(effects).toEqual(['plan', 'reserve', effects[2], effects[2]]);
    expect(run.status()).toMatchObject({ attempt: 1, tags: ['t'] });
    expect(await supervisor.describeRun(old.id)).toMatchObject({ state: 'failed', retriedAs: run.id });
    expect((await supervisor.retry(old.id)).run.id).toBe(run.id);
  });

  test('forgets the final failure that the run failed of, and keeps one that it caught', async () => {
    const [caught, fatal] = [vi.fn(() => boom()), vi.fn().mockRejectedValueOnce(new Error('fatal'))];
    const job = async (_, ctx) => {
      await ctx.step('caught', caught, { retry: { attempts: 1 } }).catch(() => {});
      await ctx
        .step('fatal', fatal, { retry: { attempts: 1 } })
        .catch((cause) => Promise.reject(new Error('wrapped', { cause })));
    };
    const { supervisor, begin } = await started({ tasks: { job } });
    const { run } = await supervisor.retry((await begin('job')).id);
    expect((await run.settled).status).toBe('completed');
    expect([caught, fatal].map(({ mock }) => mock.calls.length)).toEqual([1, 2]);
  });

  test("keeps a child's steps through a retry in which that child was refused", async () => {
    const pay = vi.fn();
    const ship = vi.fn().mockRejectedValueOnce(new Error('no courier'));
    const child = (_, ctx) => ctx.step('pay', () => pay()).then(() => ship());
    const { supervisor, begin } = await started({ tasks: { child, parent: (_, ctx) => ctx.run('child') } });
    const first = await begin('parent');
    await first.settled;
    const allow = supervisor.control('dispatch', ({ task }) => task !== 'child');
    const { run: second } = await supervisor.retry(first.id);
    expect(await second.settled).toMatchObject({ error: { code: 'REFUSED' } });
    allow();
    const { run: third } = await supervisor.retry(second.id);
    expect([(await third.settled).status, pay.mock.calls.length]).toEqual(['completed', 1]);
  });

  test("of a cancelled run goes on from its child's steps, and names the latest of several", async () => {
    const step = vi.fn();
    const kid = (_, ctx) => ctx.step('once', step).then(() => ctx.sleepFor('nap', 100));
    const { supervisor, begin, clock } = await started({ tasks: { kid, job: (_, ctx) => ctx.run('kid') } });
    const runs = [await begin('job')];
    for (let round = 0; round < 2; round++) {
      await clock.advance(30);
      runs[round].cancel();
      await runs[round].settled;
      runs.push((await supervisor.retry(runs[round].id)).run);
    }
    await clock.advance(40);
    expect((await runs[2].settled).status).toBe('completed');
    expect(step).toHaveBeenCalledTimes(1);
    expect((await supervisor.describeRun(runs[0].id)).retriedAs).toBe(runs[2].id);
  });

  test('G1: passes the gate, and takes only a run that failed or was cancelled', async () => {
    const { supervisor, begin } = await started({ tasks: { fails: () => boom(), done() {} } });
    const [failed, done] = [await begin('fails'), await begin('done')];
    await expect(supervisor.retry(done.id)).rejects.toMatchObject({ code: 'INVALID_STATE' });
    await expect(supervisor.retry('nobody')).rejects.toMatchObject({ code: 'UNKNOWN_RUN' });
    supervisor.pause();
    expect(await supervisor.retry(failed.id)).toMatchObject({ accepted: false, reason: 'paused' });
    expect((await supervisor.describeRun(failed.id)).retriedAs).toBeUndefined();
    expect((await supervisor.retry(failed.id, { whenPaused: 'queue' })).run.status().state).toBe('queued');
  });
});
