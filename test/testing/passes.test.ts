import { readFile } from 'node:fs/promises';
import { createSupervisor } from 'holdfast';
import { checkPauseInvariants } from 'holdfast/testing';
import { describe, expect, test } from 'vitest';
import { oneTask, sleepOn, wellBehaved } from './apps.js';

async function expectToPass(options) {
  const report = await checkPauseInvariants(options);
  expect(report.effects['sent a mail']).toBeGreaterThan(0);
  expect(report.confirmations).toBeGreaterThan(0);
  return report;
}

describe('checkPauseInvariants passes', () => {
  test('a correct app, with a report that its seed repeats', async () => {
    const report = await expectToPass(oneTask(wellBehaved));
    expect(report).toMatchObject({ seed: 1, scenarios: 60 });
    expect(report.steps).toBeGreaterThan(300);
    expect(await checkPauseInvariants(oneTask(wellBehaved))).toEqual(report);
  });

  test('clean-up that a cancel or a shutdown sets off under a hold', async () => {
    const cleaning = ({ ctx, clock, send }) =>
      ctx.sleep(5000).finally(async () => {
        send();
        await sleepOn(clock, 10);
        send();
      });
    await expectToPass(oneTask(cleaning, { scenarios: 150 }));
  });

  test('an effect that follows a release at once, in a listener or an action', async () => {
    const send = (app) => app.supervisor.status().state === 'running' && app.send();
    const blink = (app) => {
      app.supervisor.on('hold.released', () => send(app));
      app.supervisor.pause({ owner: 'app', expiresInMs: 50 });
    };
    const resume = (app) => app.supervisor.resume('app').then(() => send(app));
    await expectToPass(oneTask(wellBehaved, { actions: { blink, resume } }));
  });

  test('actions that wait for a run, a backup or their own shutdown, and are refused', async () => {
    const actions = {
      run: (app) => app.supervisor.run('job'),
      join: (app) => app.supervisor.run('job', 0, { key: 'same', whenPaused: 'queue' }),
      backup: (app) => app.supervisor.whilePaused({}, () => sleepOn(app.clock, 100)),
      quit: (app, pick) => pick([1, 2, 3]) === 3 && app.supervisor.shutdown({ graceMs: 30_000 }),
    };
    await expectToPass(oneTask(wellBehaved, { actions, ioWaitMs: 1_000_000 }));
  });

  test('runs that wait for approvals, given a way to unblock them', async () => {
    async function asking({ ctx, app, send }) {
      for (let round = 0; round < 2; round++)
        await ctx.wait(
          new Promise((approve) => Object.assign(app, { asks: [...(app.asks ?? []), approve] })),
        );
      send();
    }
    const unblock = (app) => app.asks?.splice(0).map((approve) => approve());
    await expectToPass(oneTask(asking, { unblock, ioWaitMs: 10_000 }));
  });

  test('a scheduler that dispatches for ever', async () => {
    function build({ clock }) {
      const app = { sent: 0 };
      const job = (_, ctx) => wellBehaved({ ctx, clock, send: () => app.sent++ });
      const scheduler = { intervalMs: 200, work: () => app.supervisor.dispatch('job') };
      return Object.assign(app, {
        supervisor: createSupervisor({ clock, tasks: { job }, workers: { scheduler } }),
      });
    }
    await expectToPass(oneTask(wellBehaved, { build, scenarios: 20 }));
  });

  test('a handler that mixes real I/O with test time', async () => {
    async function reading({ ctx, clock, send }) {
      await readFile(new URL(import.meta.url));
      await sleepOn(clock, 10);
      await ctx.step('read', () => readFile(new URL(import.meta.url)));
      send();
    }
    await expectToPass(oneTask(reading, { scenarios: 20, ioWaitMs: 60_000 }));
  });

  test('each app to close once, stopped, even when the check fails', async () => {
    const stuck = () => new Promise(() => {});
    for (const handler of [wellBehaved, stuck]) {
      const options = oneTask(handler, { scenarios: 10, probes: {} });
      const closed = [];
      let built = 0;
      const build = (tools) => ++built && options.build(tools);
      const close = (app) => closed.push(app.supervisor.status().state);
      const outcome = await checkPauseInvariants({ ...options, build, close }).catch((error) => error);
      expect(outcome.code).toBe(handler === stuck ? 'INVARIANT_BROKEN' : undefined);
      expect(closed).toEqual(Array(built).fill('stopped'));
    }
  });
});

describe('checkPauseInvariants refuses', () => {
  const count = (app) => app.sent;
  test.each([
    ['no build', { build: undefined }, 'checkPauseInvariants.build must be a function'],
    ['an unknown option', { runs: 5 }, 'runs is not an option'],
    ['no scenarios', { scenarios: 0 }, 'scenarios must be a whole number from 1'],
    ['endless scenarios', { maxSteps: Infinity }, 'maxSteps must be a whole number from 1 to 10000'],
    ['an action that is no function', { actions: { go: 1 } }, 'actions["go"] must be a function'],
    ['a bare supervisor', { build: ({ clock }) => createSupervisor({ clock }) }, 'such as { supervisor }'],
    [
      'an app on the real clock',
      { build: () => ({ supervisor: createSupervisor() }) },
      'must pass the clock',
    ],
    ['a probe with no count', { probes: { mail: { scopes: [] } } }, 'probes["mail"] must be a function'],
    ['an async probe', { probes: { mail: async () => 1 } }, 'probes["mail"] must be a finite number'],
    ['a probe that never rises', { probes: { mail: () => 0 }, scenarios: 5 }, 'so it checked nothing'],
    ['a probe that is always 3', { probes: { mail: () => 3 }, scenarios: 5 }, 'so it checked nothing'],
    ['too few steps to reach an effect', { scenarios: 1, maxSteps: 1, seed: 2 }, 'or try more scenarios'],
    ['an unknown scope', { probes: { mail: { count, scopes: [{ task: 'jbo' }] } } }, 'Known tasks: job'],
    ['an empty pick', { actions: { go: (_, pick) => pick([]) } }, 'must be an array that is not empty'],
  ])('%s', async (_, options, words) => {
    await expect(checkPauseInvariants(oneTask(wellBehaved, options))).rejects.toThrow(words);
  });

  test("to go on after build has thrown, and gives build's own error", async () => {
    const error = new Error('no database');
    let calls = 0;
    const build = () => ++calls && Promise.reject(error);
    await expect(checkPauseInvariants({ build })).rejects.toBe(error);
    expect(calls).toBe(1);
  });
});
