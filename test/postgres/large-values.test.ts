import { expect, test, vi } from 'vitest';
import { eventually } from '../support/eventually.js';
import { fleet } from './nodes.js';

const MB = 1_000_000;
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** The characters of each call that a node makes under its lease, there and back. */
function sizesOfCalls(node) {
  const { database } = node.store.member.session;
  const [renew, sizes] = [database.renew.bind(database), []];
  vi.spyOn(database, 'renew').mockImplementation(async (name, argument) => {
    const answer = await renew(name, argument);
    sizes.push(JSON.stringify([argument, answer]).length);
    return answer;
  });
  return sizes;
}

// A call that outlasts the lease would do so again under the next, so none may grow with the amount of work.
test('a backlog of large inputs is claimed a few at a time', async () => {
  const { join, web } = fleet();
  const app = { tasks: { job: (input) => input.length } };
  const [front, a] = [await web(app), await join('a', app)];
  const sizes = sizesOfCalls(a);
  const hold = front.pause();
  await hold.confirmed({ timeoutMs: 60_000 });
  const options = (at) => ({ whenPaused: 'queue', id: `${at}`.repeat(300) });
  const answers = await Promise.all(times(8, (at) => front.dispatch('job', 'x'.repeat(3 * MB), options(at))));
  await hold.release();
  for (const { run } of answers) expect(await run.settled).toEqual({ status: 'completed', value: 3 * MB });
  expect(Math.max(...sizes)).toBeLessThan(13 * MB);
});

test("a claim of orphans does not read their settled ancestors' inputs", async () => {
  const { join, web, rows } = fleet();
  const tasks = { parent: (_, ctx) => ctx.run('child'), child: (_, ctx) => ctx.receive('never') };
  const [front, a] = [await web({ tasks }), await join('a', { tasks, unloadAfterMs: 0 })];
  const answers = await Promise.all(times(5, () => front.dispatch('parent', 'x'.repeat(3 * MB))));
  await eventually(async () => (await rows('SELECT FROM $families WHERE is_waiting')).length === 5);
  await front.pause({ owner: 'deploy', scope: { task: 'child' } }).confirmed({ timeoutMs: 60_000 });
  await Promise.all(answers.map(({ run }) => front.cancel(run.id)));
  await eventually(async () => (await front.listRuns({ state: 'cancelled' })).runs.length === 5);
  await a.shutdown();
  const all = front.pause();
  await all.confirmed({ timeoutMs: 60_000 });
  const sizes = sizesOfCalls(await join('b', { tasks }));
  await Promise.all([front.resume('deploy', { task: 'child' }), all.release()]);
  for (const { run } of answers) expect(await run.settled).toMatchObject({ status: 'cancelled' });
  expect(Math.max(...sizes)).toBeLessThan(MB);
});

test.each([
  ['steps', (ctx, at, large) => ctx.step(`${at}`, () => large)],
  ['children', (ctx, at, large) => ctx.run('child', large, { name: `${at}` })],
])("one run's large %s are written a few at a time", async (_, make) => {
  const large = 'x'.repeat(3 * MB);
  const job = async (_, ctx) => (await Promise.all(times(8, (at) => make(ctx, at, large)))).length;
  const a = await fleet().join('a', { tasks: { job, child() {} } });
  const sizes = sizesOfCalls(a);
  expect(await a.run('job')).toBe(8);
  expect(Math.max(...sizes)).toBeLessThan(13 * MB);
});
