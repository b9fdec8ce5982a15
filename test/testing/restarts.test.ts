import { join } from 'node:path';
import { createSupervisor } from 'holdfast';
import { sqliteStore } from 'holdfast/sqlite';
import { checkPauseInvariants } from 'holdfast/testing';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../support/temp-folder.js';
import { failureOf, oneTask, wellBehaved } from './apps.js';

function durable(onRestart) {
  const folder = tempFolder();
  let files = 0;
  function open(clock, path, world) {
    const job = (_, ctx) => wellBehaved({ ctx, clock, send: () => void world.sent++ });
    const store = sqliteStore({ path, sync: 'normal' });
    return { path, world, supervisor: createSupervisor({ clock, store, tasks: { job } }) };
  }
  return oneTask(wellBehaved, {
    build: ({ clock }) => open(clock, join(folder, `${files++}.db`), { sent: 0 }),
    restart({ path, world }, { clock }) {
      onRestart(world);
      return open(clock, path, world);
    },
    probes: { 'sent a mail': ({ world }) => world.sent },
    scenarios: 25,
  });
}

describe('checkPauseInvariants with restarts', () => {
  test('passes an app whose recovery goes through the supervisor', async () => {
    let restarts = 0;
    const { effects } = await checkPauseInvariants(durable(() => restarts++));
    expect(restarts).toBeGreaterThan(5);
    expect(effects['sent a mail']).toBeGreaterThan(5);
  });

  test('finds start-up code that acts under a stored hold (G1)', async () => {
    const { details } = await failureOf(durable((world) => world.sent++));
    expect(details).toMatchObject({ kind: 'effect at start-up', guarantee: 'G1' });
    expect(details.trace).toEqual([
      'start the app',
      'take the park hold of "tester"',
      'shut down with a grace of 0 ms',
      'start the app again',
    ]);
  });
});
