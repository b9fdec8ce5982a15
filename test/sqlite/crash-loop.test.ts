import { expect, test } from 'vitest';
import { latch } from '../support/harness.js';
import { lives, never } from './lives.js';

const TOO_MANY = { status: 'failed', error: { code: 'TOO_MANY_RECOVERIES' } };

/** Stages runs, then restarts after each `kill()` until a process lives for an hour. */
async function crashLoop(tasksWith, staged) {
  const { boot, create } = lives();
  const first = await boot({ tasks: tasksWith(never, never) });
  const ids = [];
  for (const task of staged) ids.push((await first.begin(task, undefined, { delayMs: 1 })).id);
  await first.stop();
  for (let deaths = 0; deaths < 30; deaths++) {
    let isDead = false;
    const kill = () => {
      isDead = true;
      return life.crash().then(never);
    };
    const after = (ms) => new Promise((resolve) => life.clock.setTimeout(resolve, ms));
    const life = create({ tasks: tasksWith(kill, after) }, { downMs: 10 });
    await life.supervisor.start();
    await life.clock.advance(3_600_000);
    if (!isDead) return { deaths, runs: ids.map((id) => life.supervisor.getRun(id)) };
  }
  throw new Error('The process never stopped dying.');
}

test('a run that kills the process every time it is recovered fails after five recoveries', async () => {
  const { deaths, runs } = await crashLoop((kill) => ({ killer: kill }), ['killer']);
  expect(deaths).toBe(6);
  expect(await runs[0].settled).toMatchObject(TOO_MANY);
});

test.each([0, 1, 2, 3].flatMap((place) => [0, 500, 5000, 50_000].map((ms) => [place, ms])))(
  'runs that share a process with a killer (in place %i, killing after %i ms) do not fail with it',
  async (place, ms) => {
    const staged = ['innocent', 'innocent', 'innocent'].toSpliced(place, 0, 'killer');
    const { deaths, runs } = await crashLoop(
      (kill, after) => ({ innocent: never, killer: () => (ms ? after(ms).then(kill) : kill()) }),
      staged,
    );
    expect(runs.map((run) => run.status().state)).toEqual(
      staged.map((task) => (task === 'killer' ? 'failed' : 'running')),
    );
    expect(deaths).toBeLessThanOrEqual(7);
  },
);

test('a run that kills the process after each wait is still counted', async () => {
  const { runs } = await crashLoop(
    (kill, after) => ({ killer: (_, ctx) => ctx.wait(after(100)).then(kill) }),
    ['killer'],
  );
  expect(await runs[0].settled).toMatchObject(TOO_MANY);
});

test('a child that keeps killing the process fails, and its parent is told instead of starting another', async () => {
  const { runs } = await crashLoop(
    (kill) => ({ parent: (_, ctx) => ctx.run('child').catch(({ code }) => code), child: kill }),
    ['parent'],
  );
  expect(await runs[0].settled).toEqual({ status: 'completed', value: 'TOO_MANY_RECOVERIES' });
});

test('a run that finishes a step in every life is never given up', async () => {
  const { deaths, runs } = await crashLoop(
    (kill) => ({
      async job(_, ctx) {
        let isNew = false;
        for (let n = 0; n < 12 && !isNew; n++) await ctx.step(`part ${n}`, () => (isNew = true));
        return isNew ? kill() : 'done';
      },
    }),
    ['job'],
  );
  expect([deaths, await runs[0].settled]).toEqual([12, { status: 'completed', value: 'done' }]);
});

test.each([
  ['crash', 'waits for an approval', (_, ctx) => ctx.wait(never())],
  ['stop', 'executes', never],
])('any number of restarts by %s leave alone a run that %s', async (end, _, job) => {
  const { boot } = lives();
  let life = await boot({ tasks: { job } });
  const { id } = await life.begin('job');
  for (let restart = 0; restart < 10; restart++) {
    await life[end]();
    life = await boot({ tasks: { job } });
  }
  expect(life.supervisor.getRun(id).status().state).toBe(end === 'crash' ? 'waiting' : 'running');
});

test('runs that begin one after another lose no time to one that settles or waits for its child', async () => {
  const { boot } = lives();
  let life = await boot({ tasks: { parent: (_, ctx) => ctx.run('child'), child: never } });
  const tasks = { parent: never, child: never };
  const ids = [(await life.begin('parent')).id, (await life.begin('parent')).id];
  for (let crash = 0; crash < 2; crash++) {
    await life.crash();
    life = await boot({ tasks });
  }
  await life.crash();
  const ready = latch();
  const parent = (_, ctx) => ready.promise.then(() => ctx.run('child'));
  const { supervisor } = await boot({ tasks: { parent, child: () => 'done' } });
  expect(supervisor.status().runs).toMatchObject({ running: 1, delayed: 3 });
  ready.open();
  const outcomes = await Promise.all(ids.map((id) => supervisor.getRun(id).settled));
  expect(outcomes.map(({ value }) => value)).toEqual(['done', 'done']);
});
