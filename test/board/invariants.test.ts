import { join } from 'node:path';
import { checkPauseInvariants } from 'holdfast/testing';
import { describe, expect, test } from 'vitest';
import { LANES, PROVIDERS } from '../../examples/board/cards.js';
import { tempFolder } from '../support/temp-folder.js';
import { openServed } from './served.js';

const IDS = [1, 2, 3];

/** The board on its real store and server, with an agent that only notes what it is asked to do. */
function boardCheck(alter = () => {}) {
  const root = tempFolder();
  let boards = 0;

  async function open(folder, log, clock) {
    const note = (what, ms) => (card) => {
      log.push({ what, ...card });
      return new Promise((resolve) => clock.setTimeout(() => resolve(what), ms));
    };
    const agent = {
      openSession: note('session', 50),
      think: note('model', 400),
      runChecks: note('command', 900),
    };
    const app = { folder, log, agent, ...(await openServed({ folder, agent, clock })) };
    alter(app);
    return app;
  }

  const count = (isCounted) => (app) => app.log.filter(isCounted).length;
  const scoped = (tag, isCounted) => [`worked for ${tag}`, { count: count(isCounted), scopes: [{ tag }] }];
  const controls = ['/stop', '/drain', '/cards/1/hold', '/providers/south/hold'];
  return {
    async build({ clock }) {
      const app = await open(join(root, String(boards++)), [], clock);
      for (const id of IDS) app.cards.add(`Card ${id}`, PROVIDERS[id % 2]);
      return app;
    },
    restart: ({ folder, log }, { clock }) => open(folder, log, clock),
    close: (app) => app.close(),
    actions: {
      'move a card': (app, pick) => app.cards.move(pick(IDS), pick(['doing', ...LANES])),
      'POST /cards/:id/run': (app, pick) => app.call('POST', `/cards/${pick(IDS)}/run`),
      'use a control': (app, pick) => app.call(pick(['PUT', 'DELETE']), pick(controls)),
    },
    probes: {
      'created an agent session': count(({ what }) => what === 'session'),
      'ran a command': count(({ what }) => what === 'command'),
      ...Object.fromEntries([
        ...IDS.map((id) => scoped(`card:${id}`, (entry) => entry.id === id)),
        ...PROVIDERS.map((name) => scoped(`provider:${name}`, ({ provider }) => provider === name)),
      ]),
    },
    seed: 1,
    scenarios: Number(process.env.BOARD_SCENARIOS ?? 40),
    ioWaitMs: 20_000,
  };
}

describe('the board, under checkPauseInvariants', () => {
  test('keeps every promise in any order of moves, routes, holds, cancels and restarts', async () => {
    const { confirmations, effects } = await checkPauseInvariants(boardCheck());
    expect(confirmations).toBeGreaterThan(20);
    expect(effects['ran a command']).toBeGreaterThan(10);
  });

  test('is caught in two steps once its listener bypasses the supervisor (G3)', async () => {
    const bypass = ({ cards, agent }) =>
      cards
        .removeAllListeners('moved')
        .on('moved', (card) => card.lane === 'doing' && agent.openSession(card));
    await expect(checkPauseInvariants(boardCheck(bypass))).rejects.toMatchObject({
      code: 'INVARIANT_BROKEN',
      message: expect.stringContaining(
        'G3 is broken: "created an agent session" happened while the park hold',
      ),
      details: {
        trace: [
          'start the app',
          'take the park hold of "tester"',
          expect.stringMatching(/^move a card: \d, "doing"$/),
        ],
      },
    });
  });
});
