import { createSupervisor } from 'holdfast';
import { checkPauseInvariants } from 'holdfast/testing';
import { expect } from 'vitest';

export const sleepOn = (clock, ms) => new Promise((resolve) => clock.setTimeout(resolve, ms));

/** An app with one task, `job`, whose handler gets `{ ctx, clock, send }`. `send` is the probed effect. */
export function oneTask(handler, more = {}) {
  return {
    build({ clock }) {
      const app = { clock, sent: 0, send: () => void app.sent++ };
      const job = (input, ctx) => handler({ ctx, input, clock, send: app.send, app });
      return Object.assign(app, { supervisor: createSupervisor({ clock, tasks: { job } }) });
    },
    actions: { 'start a job': (app) => app.supervisor.dispatch('job') },
    probes: { 'sent a mail': (app) => app.sent },
    seed: 1,
    scenarios: 60,
    // No app here does I/O unless it says so.
    ioWaitMs: 0,
    ...more,
  };
}

export async function wellBehaved({ ctx, clock, send }) {
  await ctx.step('think', () => sleepOn(clock, 300));
  await ctx.step('send', send);
  await ctx.sleep(200);
  send();
}

export async function failureOf(options) {
  const error = await checkPauseInvariants(options).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'INVARIANT_BROKEN' });
  return error;
}
