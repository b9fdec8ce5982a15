import { expect, test } from 'vitest';
import { LIMITS } from '../../src/base/limits.js';
import { lower } from '../support/limits.js';
import { newSchemaName, sql } from '../support/postgres.js';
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

test('a message with one id too many is refused, and a repeat or one with no id is not', async () => {
  // Later tests would get a `tempSchema` back with the lowered function in it.
  const { join, rows, schema } = fleet(newSchemaName());
  const a = await join('a', { tasks: { job: (_, ctx) => ctx.receive('end') } });
  const [{ post }] = await rows("SELECT pg_get_functiondef('$post'::regproc) AS post");
  const lowered = post.replace(`:= ${LIMITS['message ids of one run']};`, ':= 2;');
  await sql(`SET LOCAL search_path = ${schema}; ${lowered}`);
  await a.dispatch('job', undefined, { id: 'x' });
  const send = (id) => a.send('x', { type: 'n' }, { id });
  for (const id of ['1', undefined, '2', '2', undefined]) await send(id);
  await expect(send('3')).rejects.toThrow('message ids of one run');
});
