import { expect, test } from 'vitest';
import { lower } from '../support/limits.js';
import { fleet } from './nodes.js';

test.each([0, 60_000])(
  'G15: a receive that does not wait gets a message that another node has accepted (unloadAfterMs %i)',
  async (unloadAfterMs) => {
    const { join, web } = fleet();
    const front = await web({ tasks: { job() {} } });
    const job = async (id, ctx) => {
      await ctx.step('ask', () => front.send(id, { type: 'answer' }));
      return [await ctx.receive('answer', { timeoutMs: 0 }), await ctx.receive('answer', { timeoutMs: 0 })];
    };
    const a = await join('a', { tasks: { job }, unloadAfterMs });
    // As behind a pooler, it hears of mail only when it looks.
    a.store.member.session.onHint = () => {};
    expect(await a.run('job', 'x', { id: 'x' })).toEqual([{ type: 'answer' }, undefined]);
  },
);

test('G15: a message that the store has accepted is received, though its run is at a limit of its mailbox', async () => {
  lower('message ids of one run', 1);
  const { join } = fleet();
  const job = async (id, ctx) => {
    for (const n of [1, 2]) await ctx.step(`send ${n}`, () => a.send(id, { type: 'n', n }, { id: `${n}` }));
    return [await ctx.receive('n', { timeoutMs: 0 }), await ctx.receive('n', { timeoutMs: 0 })];
  };
  const a = await join('a', { tasks: { job } });
  expect(await a.run('job', 'x', { id: 'x' })).toMatchObject([{ n: 1 }, { n: 2 }]);
});
