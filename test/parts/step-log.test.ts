import { describe, expect, test, vi } from 'vitest';
import { StepLog } from '../../src/actors/execution/step-log.js';
import { STATE_PATH } from '../../src/base/records.js';

const done = (value) => ({ status: 'completed', value });
const failed = (error) => ({ status: 'failed', error });
const record = (path, status = 'completed', value = undefined) => ({ path, status, value, details: {} });
const pathsOf = (log) => [...log.all()].map(({ path }) => path);
const resultAt = (log, path) => log.resultOf(log.get(path));
const answers = (log, path) => log.answers(log.get(path), '1');
const degraded = () => Object.assign(new Error('declined'), { notStored: ['class CardError'] });

/** A log in `memory` has no sink. Only a `durable` one reads values back from its store. */
function logOf(kind) {
  const sink = {
    encode: vi.fn((value, subject) => ({ [subject]: value })),
    decode: kind === 'durable' ? (encoded) => Object.values(encoded)[0] : undefined,
    write: vi.fn(async () => {}),
  };
  return { log: new StepLog(kind === 'memory' ? undefined : sink), sink };
}

describe.for(['memory', 'write-only', 'durable'])('G13: a %s log', (kind) => {
  const isDurable = kind === 'durable';

  test('gives back what was loaded and what was put, and holds it encoded only if it can decode', () => {
    const { log } = logOf(kind);
    log.load([record('/old', 'completed', isDurable ? { result: 1 } : 1)]);
    log.put('/new', done(2), {});
    log.putState(3, undefined, undefined);
    expect(pathsOf(log).map((path) => resultAt(log, path))).toEqual([done(1), done(2), done(3)]);
    const values = [...log.all()].map(({ value }) => value);
    expect(values).toEqual(isDurable ? [{ result: 1 }, { result: 2 }, { snapshot: 3 }] : [1, 2, 3]);
  });

  test('lets go only of what it can load again', () => {
    const { log } = logOf(kind);
    for (const path of ['/a', '/b']) log.put(path, done(1), {});
    log.putInMemory('/unstorable', Symbol.iterator, { attempt: 1 });
    log.release('/a');
    log.release('/unknown');
    expect(pathsOf(log)).toEqual(isDurable ? ['/b', '/unstorable'] : ['/a', '/b', '/unstorable']);
    log.release();
    expect(pathsOf(log)).toEqual(isDurable ? ['/unstorable'] : ['/a', '/b', '/unstorable']);
    expect(resultAt(log, '/unstorable')).toEqual(done(Symbol.iterator));
  });

  test('counts the calls inside a finished step, and keeps them only if the store does not', () => {
    const { log } = logOf(kind);
    const inner = ['/a/b', '/a/b/c/d', '/open/done/x'].map((path) => record(path, 'pending'));
    const outer = [
      record('/a'),
      record('/ab/x'),
      record('/open', 'pending'),
      record('/open/done'),
      record('/failed', 'failed'),
      record('/failed/x'),
    ];
    log.load([...inner, ...outer]);
    expect(log.size).toBe(9);
    expect(pathsOf(log)).toEqual((isDurable ? outer : [...inner, ...outer]).map(({ path }) => path));
  });
});

describe('G13: loading', () => {
  test('puts the records in their order, before anything newer, which it does not replace', () => {
    const log = new StepLog();
    log.put('/new', done('newer'), {});
    log.load([record('/first'), record('/new', 'pending'), record('/second')]);
    const inOrder = [...log.all()].sort((a, b) => a.order - b.order);
    expect(inOrder.map(({ path }) => path)).toEqual(['/first', '/second', '/new']);
    expect(resultAt(log, '/new')).toEqual(done('newer'));
  });

  test.for([
    ['/#pay:abc.def:0', true],
    ['/#child=pay', false],
  ])('notices a child that an earlier release stored: %s', ([path, isFormer]) => {
    const log = new StepLog();
    log.load([record(path), record('/step')]);
    expect(log.hasFormerChildren).toBe(isFormer);
  });
});

describe('G13: a failure', () => {
  test('is the original error until errors are forgotten, and then the one that the store has', () => {
    const { log, sink } = logOf('durable');
    const [error, copy] = [new Error('original'), new Error('copy')];
    sink.decode = () => copy;
    log.put('/a', failed(error), {});
    expect(sink.write.mock.calls[0][0].value).toEqual({ error });
    expect(resultAt(log, '/a')).toEqual(failed(error));
    log.forgetErrors();
    expect(resultAt(log, '/a')).toEqual(failed(copy));
  });

  test('is passing only if it belongs to an attempt', () => {
    const log = new StepLog();
    log.put('/final', failed('x'), {});
    expect(log.hasPassingFailure).toBe(false);
    log.put('/passing', failed('y'), { epoch: '1' });
    expect(log.hasPassingFailure).toBe(true);
  });

  test('that is final is forgotten by a retry only if the run failed of it', () => {
    const log = new StepLog();
    const [cause, passing] = [new Error('cause'), new Error('passing')];
    log.put('/cause', failed(cause), { attempt: 3 });
    log.put('/caught', failed(new Error('caught')), {});
    log.put('/passing', failed(passing), { epoch: '1' });
    log.blame(new Error('run', { cause }));
    log.blame(passing);
    expect(['/cause', '/caught', '/passing'].map((path) => answers(log, path))).toEqual([false, true, true]);
    expect(log.get('/cause')).toMatchObject({
      status: 'failed',
      value: cause,
      details: { attempt: 3, epoch: 'blamed' },
    });
  });

  test.for([
    ['came from the store without its class', degraded(), true, true],
    ['came from the store whole', new Error('whole'), true, false],
    ['never left this process', degraded(), false, false],
  ])(
    'that is thrown on is forgotten only if replay degraded it: one that %s',
    ([, error, isLoaded, isForgotten]) => {
      const log = new StepLog();
      log.load([record('/other', 'failed', degraded())]);
      resultAt(log, '/other');
      if (isLoaded) log.load([record('/inner', 'failed', error)]);
      else log.put('/inner', failed(error), {});
      log.heard(log.get('/inner'));
      log.put('/outer', failed(error), {});
      expect(log.forgetIfDegraded(error)).toBe(isForgotten);
      const answered = ['/inner', '/outer', '/other'].map((path) => answers(log, path));
      expect(answered).toEqual([!isForgotten, !isForgotten, true]);
      expect(log.forgetIfDegraded(error)).toBe(false);
    },
  );
});

describe('G13: a call that its caller hears of late', () => {
  test('moves to the end of the order with its details, and is no longer unwinding', () => {
    const log = new StepLog();
    const early = log.put('/a', done(1), { attempt: 2, isUnwinding: true });
    const later = log.put('/b', done(2), {});
    const again = log.heard(early, '3');
    expect(again.details).toEqual({ attempt: 2, epoch: '3' });
    expect(again.order).toBeGreaterThan(later.order);
    expect(log.hasPassingFailure).toBe(false);
  });

  test('stays as it was if its value cannot be read', () => {
    const { log, sink } = logOf('durable');
    const entry = log.put('/a', done(1), {});
    sink.decode = () => JSON.parse('{');
    expect(log.heard(entry)).toBe(entry);
    expect(sink.write).toHaveBeenCalledOnce();
  });
});

test('a memo is recalled from this process, or from a step that completed', () => {
  const log = new StepLog();
  log.memos.set('/memo', 1);
  log.put('/stored', done(2), {});
  log.put('/failed', failed('x'), {});
  expect(log.recall('/memo')).toEqual({ value: 1 });
  expect(log.recall('/stored')).toMatchObject({ value: 2 });
  expect(log.recall('/failed')).toBeUndefined();
  expect(log.recall('/unknown')).toBeUndefined();
});

test('G16: a state is written with the message that led to it, and the calls that it drops are gone', () => {
  const { log, sink } = logOf('durable');
  log.put('/kept', done(1), {});
  log.put('/dropped', failed('x'), { epoch: '1' });
  log.putState('next', 7, ['/dropped']);
  const state = record(STATE_PATH, 'completed', { snapshot: 'next' });
  expect(sink.write).toHaveBeenLastCalledWith(state, 7, ['/dropped']);
  expect(pathsOf(log)).toEqual(['/kept', STATE_PATH]);
  expect(log).toMatchObject({ size: 2, hasPassingFailure: false });
});

test('a run that has completed keeps its names, times, errors and state, and no results', () => {
  const log = new StepLog();
  log.memos.set('/memo', 1);
  log.put('/done', done('large'), { endedAt: 5 });
  log.put('/failed', failed('error'), {});
  log.putState('state', undefined, undefined);
  log.dropResults();
  expect([...log.all()]).toMatchObject([
    { path: '/done', value: undefined, details: { endedAt: 5 } },
    { path: '/failed', value: 'error' },
    { path: STATE_PATH, value: 'state' },
  ]);
  expect(log.recall('/memo')).toBeUndefined();
});

test('a log that keeps only some paths forgets the results, failures and memos of the rest', () => {
  const log = new StepLog();
  log.put('/spared', done(1), {});
  log.put('/done', done(2), {});
  log.put('/failed', failed('x'), { epoch: '1' });
  log.memos.set('/memo', 3);
  log.keepOnly((path) => path === '/spared');
  expect(pathsOf(log)).toEqual(['/spared']);
  expect(log).toMatchObject({ size: 1, hasPassingFailure: false });
  expect(log.recall('/memo')).toBeUndefined();
});
