import { expect, test, vi } from 'vitest';
import { Gate } from '../../src/runtime/scheduler/gate.js';
import { ReadyQueue } from '../../src/runtime/scheduler/ready-queue.js';
import { latch } from '../support/harness.js';
import { limitsOf, runOf, stateOf, told } from './entrants.js';

function system(state = 'stopped') {
  const { limits, clock } = limitsOf({});
  const queue = new ReadyQueue(Infinity, []);
  const supervisor = { state: stateOf(state) };
  const pauseDelegates = { count: 1, ask: vi.fn() };
  const gate = new Gate({ limits, supervisor, pauseDelegates, pacer: { isDue: () => false } }, queue);
  return { gate, queue, limits, supervisor, pauseDelegates, clock };
}

test.for([
  ['delayed', 'open', true],
  ['open suspended', 'open', true],
  ['open', 'open executing', false],
  ['delayed', 'held', false],
  ['open', 'delayed', false],
])('a child that a drain bars, when its parent goes from "%s" to "%s", is queued: %s', ([from, to, is]) => {
  const { gate, queue } = system();
  const child = runOf();
  child.blockedOn = new Set([child]);
  gate.moved(runOf([], { state: stateOf(to), children: new Map([['child', child]]) }), stateOf(from));
  expect(queue.next(true)).toBe(is ? child : undefined);
});

test('only a ready run has a place in the queue and the lines to give up when it leaves the process', () => {
  const { gate, queue, limits } = system();
  const left = vi.spyOn(limits, 'left');
  const ready = runOf();
  gate.moved(ready, stateOf('created'));
  gate.withdraw(runOf([], { state: stateOf('delayed') }));
  expect(left).not.toHaveBeenCalled();
  gate.withdraw(ready);
  expect(queue.next(true)).toBeUndefined();
});

test('G1: a run is offered no slot if asking the delegates has shut the gate', async () => {
  const { gate, supervisor, pauseDelegates, clock } = system('working open');
  pauseDelegates.ask.mockImplementation(() => Object.assign(supervisor, { state: stateOf('working') }));
  const run = runOf();
  gate.moved(run, stateOf('created'));
  await clock.flush();
  expect(pauseDelegates.ask).toHaveBeenCalledOnce();
  expect(told(run)).toEqual([]);
});

/** A run that has taken the gate's offer, and waits for its store before its handler is called. */
async function preparing(start?) {
  const { gate, limits, clock } = system('working open');
  const prepared = latch();
  const run = runOf([], { isFree: true, prepare: () => prepared.promise, keepAttemptNew() {} });
  const execution = { begin: vi.fn(), owner: run };
  execution.root = { execution };
  run.tell.mockImplementation(() => {
    gate.moved(Object.assign(run, { state: stateOf('open'), execution }), stateOf('ready'));
  });
  if (start) {
    vi.spyOn(limits, 'isEmpty', 'get').mockReturnValue(false);
    vi.spyOn(limits, 'countStart').mockReturnValue(start);
  }
  gate.moved(run, stateOf('created'));
  await clock.flush();
  async function bePrepared() {
    prepared.open();
    await clock.flush();
  }
  return { run, begin: execution.begin, bePrepared };
}

test('G13: a handler whose start is stored still waits for its steps to be read', async () => {
  const start = { stored: Promise.resolve(), end: vi.fn() };
  const { begin, bePrepared } = await preparing(start);
  expect(begin).not.toHaveBeenCalled();
  await bePrepared();
  expect([begin.mock.calls, start.end.mock.calls]).toEqual([[[]], [[true]]]);
});

test.for([false, true])(
  'an execution that is dropped meanwhile never begins (with a rate: %s)',
  async (hasRate) => {
    const end = vi.fn();
    const { run, begin, bePrepared } = await preparing(hasRate && { end });
    run.execution = undefined;
    await bePrepared();
    expect([begin.mock.calls, end.mock.calls]).toEqual([[], hasRate ? [[false]] : []]);
  },
);
