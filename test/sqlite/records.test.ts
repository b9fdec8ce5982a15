import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { newRunId } from '../../src/base/ids.js';
import { readStoreRecords } from '../../src/sqlite/offline.js';
import { MOST_RECENT } from '../../src/sqlite/recent-table.js';
import { add, addChild, begin, idsOf, openStore, rowsIn, settle, step, suspend } from './open-store.js';
import { RecordsModel, recordOf, summaryOf } from './records-model.js';

const ODD = ['a', 'a\0b', 'a\0c', '\ud83d', '\ud83e', '"😀\\', ''];
const STATUSES = ['awake', 'suspended', 'completed', 'failed', 'cancelled'];
/** The store cannot write it, so the commit fails after everything before it. */
const POISON = { type: 'value.put', key: 'poison', value: null };

/** Makes changes as a supervisor might, and some that it would not. `pick` chooses from a list. */
function changeMaker(model, pick) {
  let count = 0;
  const maybe = (values) => pick([undefined, undefined, pick(values)]);
  const aStep = () => ({
    path: pick(ODD),
    status: pick(['completed', 'completed', 'pending', 'failed']),
    value: pick([undefined, `${++count}`]),
    details: pick([{}, { attempt: count, childId: pick(ODD) }]),
  });
  const aMessage = () => ({ number: ++count, id: maybe(ODD), sentAt: count, value: `${count}` });

  function anAdd() {
    const order = ++count;
    const hasNoFamily = (id) => !model.runs.some((run) => run.rootId === id || (run.id === id && run.rootId));
    const id = pick([...ODD.filter((each) => !model.find(each) && hasNoFamily(each)), `run ${order}`]);
    const parent = maybe(model.unsettled.filter((run) => !run.root || model.keeps(run.root)));
    const old = maybe(model.kept.filter((run) => run.status === 'failed'));
    const terms = {
      ...{ order, acceptedAt: model.host.time - pick([0, 0, 3]), task: pick(ODD.slice(1, 4)) },
      ...{ version: pick([1, 1, 2]), priority: pick([0, 0, -0.5]), key: maybe(ODD), dueAt: maybe([7]) },
      ...{ tags: pick([[], [], [pick(ODD), pick(ODD)]]), meta: maybe([{ a: '\0' }]), stepIdBase: maybe(ODD) },
      ...(parent && { parent: { id: parent.id, path: pick(ODD) }, rootId: parent.rootId ?? parent.id }),
    };
    return {
      ...add(id, terms),
      ...(old && { retryOf: { id: old.id, steps: [aStep()], messages: [aMessage()] } }),
    };
  }

  return () => {
    const run = pick([...model.unsettled, ...model.runs.slice(-2), { id: 'unknown', messages: [] }]);
    const { id } = run;
    const common = [
      anAdd,
      () => begin(id),
      () => settle(id),
      () => step(id, '', { ...aStep(), received: pick(run.messages)?.number }),
    ];
    return pick([
      ...common,
      ...common,
      anAdd,
      () => settle(id, pick(['failed', 'cancelled'])),
      // An orphan has been cancelled, and begins no wait that could bring back relatives that are gone.
      () => (run.root?.settledAt && !run.suspension ? begin(id) : suspend(id, pick([undefined, 5, 5, 6]))),
      () =>
        pick([
          { type: 'run.message', id, message: aMessage() },
          { type: 'run.rest', id, attempt: pick([1, 2]), dueAt: maybe([9]) },
          { type: pick(['run.withhold', 'run.cancel']), id, outcome: `${++count}` },
        ]),
    ])();
  };
}

function pagesOf(next) {
  const all = [];
  for (let page = next(); page.length > 0; page = next(page.at(-1))) all.push(...page);
  return all;
}

function compare(records, model, pick) {
  for (const id of new Set(idsOf(model.runs))) {
    const run = model.find(id);
    expect([records.find(id), records.stepsOf(id), records.messagesOf(id), records.familyOf(id)]).toEqual([
      recordOf(run),
      run?.steps ?? [],
      run?.messages ?? [],
      model.familyOf(id).map(recordOf),
    ]);
  }
  expect([...records.awake()]).toEqual(model.awake().map(recordOf));
  expect(records.lastOrder()).toBeGreaterThanOrEqual(model.kept.at(-1)?.order ?? 0);

  const suspended = model.list({ status: 'suspended' }).sort((a, b) => a.order - b.order);
  const counted = records
    .countSuspended()
    .flatMap(({ task, version, count }) => Array(count).fill(task + version));
  expect(counted.sort()).toEqual(suspended.map(({ task, version }) => task + version).sort());
  const alarms = suspended.filter((run) => run.wakeAt).sort((a, b) => a.wakeAt - b.wakeAt);
  expect(pagesOf((after) => records.alarms(after, 2))).toEqual(
    alarms.map(({ id, wakeAt, order }) => ({ id, wakeAt, order })),
  );
  for (const { task, key } of model.runs.filter((run) => run.key !== undefined)) {
    expect(records.findSuspended(task, key)).toBe(
      suspended.findLast((run) => run.task === task && run.key === key)?.id,
    );
  }

  const maybe = (values) => pick([undefined, pick(values)]);
  const times = [undefined, pick(model.runs)?.acceptedAt];
  const filter = () => ({
    status: maybe(STATUSES),
    task: maybe(ODD.slice(0, 4)),
    tag: maybe(ODD),
    since: maybe(times),
    until: maybe(times),
  });
  for (const query of [{}, filter(), filter(), filter()]) {
    expect(pagesOf((before) => records.list({ ...query, before, limit: 3 }))).toEqual(
      model.list(query).map(summaryOf),
    );
  }
}

test('after any changes, failed commits and restarts, the records are what the changes say', async () => {
  const choices = fc.infiniteStream(fc.noBias(fc.nat()));
  const property = fc.asyncProperty(fc.noShrink(choices), async (numbers) => {
    const pick = (values) => values[numbers.next().value % values.length];
    const limits = { keepSettled: pick([0, 3, 1000]), keepSettledMs: pick([8, 1e9]) };
    let life = await openStore(limits);
    const model = new RecordsModel(limits, life.host);
    const next = changeMaker(model, pick);
    for (let commit = 0; commit < 20; commit++) {
      life.host.time += pick([0, 1, 2]);
      const changes = Array.from({ length: pick([1, 3, 12]) }, () => {
        const change = next();
        model.apply(change);
        return change;
      });
      if (pick([true, false, false])) await expect(life.write(changes, POISON)).rejects.toThrow('NOT NULL');
      await life.write(changes);
      if (pick([true, false, false, false, false, false])) {
        await life.store.close();
        life = await openStore({ ...limits, path: life.path }, life.host.time);
        model.host = life.host;
        model.restart();
      }
      if (commit % 4 === 3) compare(life.records, model, pick);
    }
    if (limits.keepSettled === 1000 && limits.keepSettledMs === 1e9) {
      await readStoreRecords(life.path, (records) => compare(records, model, pick), life.host.report);
    }
    expect(life.host.errors).toEqual([]);

    // Once every run is past its time, nothing is left of any.
    await life.write(model.unsettled.map(({ id }) => settle(id)));
    await life.store.close();
    await (await openStore({ path: life.path }, 1e12)).store.close();
    expect(rowsIn(life.path, 'runs', 'recent_runs', 'steps', 'messages', 'tags')).toBe(0);
  });
  await fc.assert(property, { seed: 2, numRuns: Number(process.env.RECORD_RUNS ?? 40) });
}, 600_000);

test('the changes of the released Store get their order, time, version, root and details filled in', async () => {
  const { write, records, path, store } = await openStore();
  await write(add('a'), addChild('b', 'a'), addChild('c', 'b'), begin('a'), step('a', 'one'));
  expect(records.familyOf('a')).toMatchObject([
    { id: 'a', order: 1, acceptedAt: 1000, version: 1, rootId: undefined },
    { id: 'b', order: 2, rootId: 'a' },
    { id: 'c', order: 3, rootId: 'a' },
  ]);
  expect(records.stepsOf('a')).toEqual([{ path: 'one', status: 'completed', value: '"value"', details: {} }]);

  await write(step('a', 'two', { status: 'failed' }), step('a', 'three', { value: undefined }), suspend('c'));
  await store.close();
  const { state } = await openStore({ path });
  const steps = new Map(Object.entries({ one: 'value', three: undefined }));
  expect([...state.runs]).toMatchObject([
    { id: 'a', input: 'input', crashes: 1, steps },
    { id: 'b' },
    { id: 'c' },
  ]);
});

test('two runs cannot have one order', async () => {
  const { write, records } = await openStore();
  await write(add('a', { order: 5 }), suspend('a'));
  await expect(write(add('b', { order: 5 }))).rejects.toThrow('another run has the order 5');
  expect(idsOf(records.list({ limit: 9 }))).toEqual(['a']);
});

test('runs past the bounds of the index in the heap are kept, found and listed like the others', async () => {
  const { write, records, path } = await openStore({ keepSettled: 1e6 });
  const ids = Array.from({ length: MOST_RECENT.runs + 2 }, (_, n) => `${n}`);
  await write(ids.map((id) => add(id, { tags: id === '0' ? ['first'] : [] })));
  expect(rowsIn(path, 'recent_runs')).toBe(MOST_RECENT.runs);
  await write(ids.slice(0, MOST_RECENT.completed + 5).map((id) => settle(id)));
  expect(rowsIn(path, 'runs')).toBe(2 + 5);
  expect(records.list({ tag: 'first', limit: 9 })).toMatchObject([{ id: '0', status: 'completed' }]);
  expect(idsOf(records.list({ limit: 4 }))).toEqual(ids.slice(-4).reverse());
  expect([records.find('0').status, records.find(ids.at(-1)).status]).toEqual(['completed', 'awake']);
}, 60_000);

test('run ids sort by the time that they were made, and are safe in a path or a command', async () => {
  const ids = [];
  for (const time of [0, 61, 62, 1e12, 1e12 + 1, 2e14]) {
    const now = vi.spyOn(Date, 'now').mockReturnValue(time);
    const together = Array.from({ length: 1000 }, newRunId);
    now.mockRestore();
    expect(new Set(together.filter((id) => /^\w[\w-]{20}$/.test(id))).size).toBe(1000);
    ids.push(together[0]);
  }
  expect(ids.toSorted()).toEqual(ids);
});
