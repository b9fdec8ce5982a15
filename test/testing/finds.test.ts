import { createSupervisor } from 'holdfast';
import { checkPauseInvariants } from 'holdfast/testing';
import { describe, expect, test } from 'vitest';
import { failureOf, oneTask, sleepOn, wellBehaved } from './apps.js';

const PARK = 'take the park hold of "tester"';
const bypass = (more) =>
  oneTask(wellBehaved, {
    actions: {
      'start a job': (app) => app.supervisor.dispatch('job'),
      'mail by hand': (app, pick) => pick(['Ann', 'Zoë']) === 'Zoë' && app.send(),
    },
    ...more,
  });

describe('checkPauseInvariants finds', () => {
  test('an effect under a confirmed hold, and says so with the guarantee, the trace and the seed (G3)', async () => {
    const error = await failureOf(bypass({ seed: 1 }));
    expect(error.message).toBe(
      [
        'G3 is broken: "sent a mail" happened while the park hold of "tester" was confirmed.',
        '',
        '  1. start the app',
        `  2. ${PARK}`,
        '  3. mail by hand: "Zoë"',
        '',
        'Start that work through the supervisor, and keep whatever runs beside a context call inside a step.',
        'To repeat this, pass seed: 1.',
      ].join('\n'),
    );
    expect(error.details).toMatchObject({ kind: 'effect under a hold', guarantee: 'G3', seed: 1 });
  });

  test.each([2, 3, 4, 5, 6, 7, 8, 9])('the same two steps for that fault with seed %i', async (seed) => {
    expect((await failureOf(bypass({ seed }))).details.trace).toEqual([
      'start the app',
      PARK,
      'mail by hand: "Zoë"',
    ]);
  });

  test('the same failure again from the seed that it printed', async () => {
    const first = await failureOf(bypass({ seed: undefined, scenarios: 1000 }));
    const again = await failureOf(bypass({ seed: first.details.seed, scenarios: 1000 }));
    expect(again.message).toBe(first.message);
  });

  test('work that runs beside a safe point (G3)', async () => {
    const beside = ({ ctx, clock, send }) => Promise.all([ctx.sleep(500), sleepOn(clock, 400).then(send)]);
    const { details } = await failureOf(oneTask(beside, { maxSteps: 4, scenarios: 500, seed: 2 }));
    expect(details.trace).toEqual(['start the app', 'start a job', PARK, 'let 400 ms pass']);
  });

  test('an effect that a scoped hold should stop (G3)', async () => {
    const { holds, details } = await failureOf(
      oneTask(wellBehaved, { probes: { mail: { count: (app) => app.sent, scopes: [{ tag: 'smtp' }] } } }),
    );
    expect(holds).toMatchObject([{ scope: { tag: 'smtp' } }]);
    expect(details.kind).toBe('effect under a hold');
  });

  test('a handler that never reaches a safe point, and names its step (G3)', async () => {
    const crunch = ({ ctx, clock }) =>
      ctx.step('crunch', async ({ signal }) => {
        for (let round = 0; round < 20 && !signal.aborted; round++) await sleepOn(clock, 1000);
      });
    const { blockers, details } = await failureOf(oneTask(crunch, { probes: {} }));
    expect(blockers).toMatchObject([{ kind: 'run', name: 'job', step: 'crunch' }]);
    expect(details).toMatchObject({ kind: 'unconfirmed hold', guarantee: 'G3' });
    expect(details.trace).toEqual(['start the app', 'start a job', PARK, 'let 5000 ms pass']);
    await checkPauseInvariants(oneTask(crunch, { probes: {}, confirmMs: 20_000, scenarios: 20 }));
  });

  test('a run that never settles (G10)', async () => {
    const forgotten = ({ ctx }) => ctx.wait(new Promise(() => {}));
    const { message, details } = await failureOf(oneTask(forgotten, { probes: {} }));
    expect(message).toMatch(/^G10 is broken: run "job" .* did not end in 600000 ms/);
    expect(details.trace).toEqual(['start the app', 'start a job', 'let 600000 ms pass']);
  });

  test('a lock that a cancelled run never gives back (G10)', async () => {
    async function locking({ ctx, app }) {
      while (app.isLocked) await ctx.sleep(100);
      app.isLocked = true;
      await ctx.sleep(50);
      app.isLocked = false;
    }
    const { details } = await failureOf(oneTask(locking, { probes: {}, settleMs: 2000 }));
    expect(details.guarantee).toBe('G10');
    expect(details.trace.join()).toMatch(/cancel the run "job"|abort hold/);
  });

  test('an action that never ends (G10)', async () => {
    const actions = { hang: () => new Promise(() => {}) };
    const { message } = await failureOf(oneTask(wellBehaved, { actions, probes: {} }));
    expect(message).toContain('G10 is broken: the action "hang" did not end');
  });

  test('a token that is never released', async () => {
    const actions = { 'GET /': (app) => app.supervisor.acquire('GET /') };
    const { blockers } = await failureOf(oneTask(wellBehaved, { actions, probes: {} }));
    expect(blockers).toMatchObject([{ kind: 'token', name: 'GET /' }]);
  });

  test('a worker that ignores its signal at shutdown (G11)', async () => {
    const build = ({ clock }) => {
      const deaf = { intervalMs: 10, work: () => new Promise(() => {}) };
      return { supervisor: createSupervisor({ clock, workers: { deaf } }) };
    };
    const { blockers, details } = await failureOf({ build, seed: 1, maxSteps: 1, ioWaitMs: 0 });
    expect(blockers).toMatchObject([{ kind: 'worker', name: 'deaf' }]);
    expect(details).toMatchObject({ kind: 'stuck shutdown', guarantee: 'G11' });
  });

  test('an effect after shutdown (G11)', async () => {
    const actions = { 'mail unless held': (app) => app.supervisor.status().holds.length || app.send() };
    const { details } = await failureOf(oneTask(wellBehaved, { actions }));
    expect(details).toMatchObject({ kind: 'effect after shutdown', guarantee: 'G11' });
    expect(details.trace).toEqual(['start the app', 'shut down with a grace of 0 ms', 'mail unless held']);
  });

  test('an action that throws only under a hold, with its error as the cause', async () => {
    const actions = { 'read the id': async (app) => (await app.supervisor.dispatch('job')).run.id };
    const { cause, details } = await failureOf(oneTask(wellBehaved, { actions, seed: 3 }));
    expect(cause).toBeInstanceOf(TypeError);
    expect(details).toMatchObject({ kind: 'failed action', guarantee: undefined });
    expect(details.trace).toHaveLength(3);
  });
});
