import { expect, test, vi } from 'vitest';
import { Gate } from '../../src/runtime/scheduler/gate.js';
import { ReadyQueue } from '../../src/runtime/scheduler/ready-queue.js';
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
