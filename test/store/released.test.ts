import { expect, test, vi } from 'vitest';
import { started } from '../support/harness.js';

/** A store that knows only `Store`: the changes in docs/custom-store.md, and nothing else of a run than they list. */
function plainStore(runs = new Map()) {
  const CHANGES = {
    'run.add': ({ run: { id, task, input, priority, tags, key, dueAt, parent } }) =>
      runs.set(id, {
        id,
        task,
        input,
        priority,
        tags,
        key,
        dueAt,
        parent,
        attempt: 1,
        hasBegun: false,
        crashes: 0,
        steps: new Map(),
      }),
    'run.begin': ({ id }) => Object.assign(runs.get(id) ?? {}, { hasBegun: true }),
    'run.step': ({ id, path, value }) => runs.get(id)?.steps.set(path, value),
    'run.rest': ({ id, attempt, dueAt }) => Object.assign(runs.get(id) ?? {}, { attempt, dueAt }),
    'run.settle': ({ id }) => runs.delete(id),
  };
  return {
    runs,
    encode: (value) => structuredClone(value),
    open: async () => ({ holds: [], values: new Map(), runs: structuredClone([...runs.values()]) }),
    write: async (changes) => {
      for (const change of changes) CHANGES[change.type](change);
    },
    close: async () => {},
  };
}

test("G13: errors, meta, versions and children's step ids come back through its changes", async () => {
  const card = vi.fn().mockRejectedValueOnce(new Error('declined')).mockResolvedValue('card');
  const ids = [];
  const tasksWith = (kidEnd) => ({
    kid: (_, ctx) => ctx.step('charge', (step) => ids.push(step.id) && kidEnd(step)),
    job: {
      version: 2,
      handler: async (_, ctx) => [
        await ctx.step('card', card).catch(({ message }) => message),
        await ctx.run('kid'),
        ctx.meta,
      ],
    },
  });
  const store = plainStore();
  const first = await started({ store, tasks: tasksWith((step) => step.sleep(Infinity)) });
  const { id } = await first.begin('job', 1, { meta: { m: 1 } });
  const { supervisor } = await started({
    store: plainStore(structuredClone(store.runs)),
    tasks: tasksWith(() => 'charged'),
  });
  expect((await supervisor.getRun(id).settled).value).toEqual(['declined', 'charged', { m: 1 }]);
  expect(ids).toEqual([ids[0], ids[0]]);
});

test('what needs whole records is UNSUPPORTED, and the error names the stores that have them', async () => {
  const tasks = { sleeps: (_, ctx) => ctx.sleepFor('nap', 1), receives: (_, ctx) => ctx.receive('go') };
  const { supervisor } = await started({ store: plainStore(), tasks });
  const calls = [
    () => supervisor.run('sleeps'),
    () => supervisor.run('receives'),
    () => supervisor.send('id', { type: 'go' }),
    () => supervisor.listRuns(),
    () => supervisor.describeRun('id'),
    () => supervisor.retry('id'),
  ];
  for (const call of calls) {
    await expect(call()).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('SQLite'),
    });
  }
});

test('G2: a dispatch whose meta the store refuses leaves nothing behind', async () => {
  const store = plainStore();
  store.encode = (value) => (JSON.stringify(value)?.length > 500 ? expect.fail('too large') : value);
  const { supervisor, flush } = await started({ store, tasks: { job: () => 'done' } });
  const meta = { note: 'x'.repeat(500) };
  await expect(supervisor.dispatch('job', 1, { key: 'one', meta })).rejects.toThrow('too large');
  await flush();
  expect([store.runs.size, supervisor.getRuns()]).toEqual([0, []]);
  expect(await supervisor.run('job', 1, { key: 'one' })).toBe('done');
});
