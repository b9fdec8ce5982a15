import { expect, test } from 'vitest';
import { add, addChild, begin, idsOf, openStore, rowsIn, settle, step, suspend } from './open-store.js';

const LARGE = JSON.stringify('é'.repeat(5000));
const kept = (records) => idsOf(records.list({ limit: 100 }));
const message = (id) => ({ type: 'run.message', id, message: { number: 1, sentAt: 0, value: LARGE } });

test.each(
  Object.entries({
    outputs: (id) => [add(id), settle(id, 'completed', LARGE)],
    'errors of steps': (id) => [
      add(id),
      begin(id),
      step(id, 's', { status: 'failed', value: LARGE }),
      settle(id),
    ],
    'inputs of failed runs': (id) => [add(id, { input: LARGE }), settle(id, 'failed')],
    'steps of failed runs': (id) => [
      add(id),
      begin(id),
      step(id, 's', { value: LARGE }),
      settle(id, 'failed'),
    ],
    'mailboxes of cancelled runs': (id) => [add(id), message(id), settle(id, 'cancelled')],
  }),
)('%s count toward keepSettledBytes, across a restart too', async (_, life) => {
  const first = await openStore({ keepSettledBytes: 25_000 });
  await first.write(life('a'), life('b'), life('c'));
  expect(kept(first.records)).toEqual(['c', 'b']);
  await first.store.close();
  const { write, records, path } = await openStore({ path: first.path, keepSettledBytes: 25_000 });
  await write(life('d'));
  expect(kept(records)).toEqual(['d', 'c']);
  expect(rowsIn(path, 'runs', 'recent_runs')).toBe(2);
});

test('what a completed run no longer keeps does not count', async () => {
  const { write, records } = await openStore({ keepSettledBytes: 2000 });
  const life = (id) => [add(id, { input: LARGE }), begin(id), step(id, 's', { value: LARGE })];
  await write(life('a'), settle('a'), life('b'), message('b'), settle('b'));
  expect(kept(records)).toEqual(['b', 'a']);
});

test.each(['completed', 'failed'])(
  '%s runs that expire together are gone at once, and pruned in batches',
  async (status) => {
    const { write, records, host, path, store } = await openStore({ keepSettledMs: 10 });
    await write(Array.from({ length: 2500 }, (_, n) => [add(`${n}`), settle(`${n}`, status)]).flat());
    host.time += 11;
    expect([records.find('2499'), store.findSettled('2499'), kept(records)]).toEqual([
      undefined,
      undefined,
      [],
    ]);

    await write(add('2499', { task: 'again' }), add('new'), settle('new'));
    const left = [];
    for (let commit = 0; commit < 4; commit++) {
      left.push(rowsIn(path, 'runs', 'recent_runs'));
      await write();
    }
    expect(left[0]).toBeGreaterThan(1400);
    expect(left.at(-1)).toBe(2);
    expect(records.find('2499')).toMatchObject({ task: 'again', status: 'awake' });
  },
);

test.each([
  ['completed', []],
  ['failed', ['grandchild', 'child']],
  ['cancelled', ['grandchild', 'child']],
])(
  'descendants outlast the limits while their root is unsettled; once it has %s, %j stay until it goes',
  async (status, staying) => {
    const { write, records, path } = await openStore({ keepSettled: 1 });
    await write(
      add('root'),
      addChild('child', 'root'),
      addChild('grandchild', 'child'),
      step('child', 'paid'),
    );
    await write(settle('grandchild'), settle('child', 'failed'), add('x'), settle('x'));
    expect(records.stepsOf('child')).toMatchObject([{ path: 'paid', value: '"value"' }]);
    await write(settle('root', status));
    expect(kept(records)).toEqual([...staying, 'root']);
    expect(rowsIn(path, 'runs', 'recent_runs')).toBe(staying.length + 1);
    await write(add('y'), settle('y'));
    expect(kept(records)).toEqual(['y']);
    expect(rowsIn(path, 'runs', 'recent_runs', 'steps')).toBe(1);
  },
);

test.each([
  ['completed', 0],
  ['cancelled', 0],
  ['completed', 1],
  ['cancelled', 1],
])(
  "an orphan's ancestors outlast the limits until it settles (root %s, %i kept)",
  async (status, keepSettled) => {
    const { write, records, path } = await openStore({ keepSettled });
    await write(add('root'), addChild('child', 'root'), addChild('leaf', 'child'), suspend('leaf'));
    await write(settle('child', 'cancelled'), settle('root', status));
    await write(add('x'), settle('x'));
    expect(['root', 'child'].map((id) => records.find(id)?.status)).toEqual([status, 'cancelled']);
    await write(settle('leaf', 'cancelled'));
    await write(add('y'), settle('y'));
    expect(rowsIn(path, 'runs', 'recent_runs')).toBe(keepSettled);
  },
);
