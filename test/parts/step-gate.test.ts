import { describe, expect, test, vi } from 'vitest';
import { Blocking } from '../../src/runtime/scheduler/blocking.js';
import { ReadyQueue } from '../../src/runtime/scheduler/ready-queue.js';
import { StepGate } from '../../src/runtime/scheduler/step-gate.js';
import { limitsOf, ONE, runOf, stateOf, stepOf, told } from './entrants.js';

const RUNNING = 'open executing flowing';

/** One run under the tag `run`, in a state that the test chooses. */
function system(state, slots = Infinity) {
  const { limits } = limitsOf({ '*': ONE });
  const queue = new ReadyQueue(slots, []);
  const schedule = vi.fn();
  const parts = { limits, stepHolds: { barrierOf() {} } };
  const gate = new StepGate(parts, queue, new Blocking(queue, limits), schedule);
  const owner = runOf(['run'], { state: stateOf(state) });
  function move(entrant, to) {
    const from = entrant.state;
    entrant.state = stateOf(to);
    if (entrant === owner) gate.ownerMoved(owner, from);
    else gate.moved(entrant, from);
    return entrant;
  }
  const step = (to, tags, more) => move(stepOf(owner, tags, more), to);
  /** A ready step that has found the limit on `full` full. */
  function behind(full, tags) {
    limits.take(runOf([full]));
    const limited = step('ready', tags);
    gate.offer(limited);
    return limited;
  }
  return { gate, queue, schedule, owner, move, step, behind };
}

test("the gate knows a run's steps until they end, and which of them have places", () => {
  const { gate, owner, step, move } = system(RUNNING);
  const [running, waiting] = [step(RUNNING), step('open')];
  expect([gate.isEmpty, gate.of(owner), gate.placed()]).toEqual([false, [running, waiting], [running]]);
  move(running, 'final flowing');
  expect(gate.of(owner)).toEqual([waiting]);
  move(waiting, 'final flowing');
  expect([gate.isEmpty, gate.of(owner), gate.placed()]).toEqual([true, [], []]);
});

test('a run is limited by whichever of its steps waits behind a limit', () => {
  const { gate, owner, step, behind } = system(RUNNING);
  step('ready');
  behind('a', ['a']);
  expect(gate.limitOver(owner)).toBe('a');
});

test.for([
  ['open', 0, false],
  [RUNNING, 0, true],
  ['open', Infinity, true],
])('a step whose run is "%s", with %d slots free, is next: %s', ([state, slots, isNext]) => {
  const { queue, step } = system(state, slots);
  const ready = step('ready');
  expect(queue.next(true)).toBe(isNext ? ready : undefined);
});

describe('an offer to a step', () => {
  test.for([
    [RUNNING, []],
    ['open', ['ready', 'begin']],
    ['suspended', ['ready']],
  ])('tells a run that is "%s" %j', ([state, events]) => {
    const { gate, owner, step } = system(state);
    gate.offer(step('ready'));
    expect(told(owner)).toEqual(events);
  });

  test.for([
    [RUNNING, []],
    ['open', ['ready', 'begin']],
  ])('tells a step around it that is "%s" %j', ([state, events]) => {
    const { gate, step } = system(RUNNING);
    const enclosing = step(state);
    const inner = step('ready', [], { enclosing });
    gate.offer(inner);
    expect([told(enclosing), told(inner)]).toEqual([events, ['ready', 'begin']]);
  });

  test('that code cannot reach sets it aside until another step lets code through', () => {
    const { gate, queue, step, move, schedule } = system(RUNNING);
    const other = step(RUNNING);
    expect(schedule).not.toHaveBeenCalled();
    const unreachable = step('ready', [], { isReachable: false });
    gate.offer(unreachable);
    move(other, 'open');
    expect(told(unreachable)).toEqual([]);
    expect(queue.next(true)).toBeUndefined();
    move(other, RUNNING);
    expect(queue.next(true)).toBe(unreachable);
  });
});

describe('G17: a step behind a limit', () => {
  /** One waits for a place of its own, and one for its run's. */
  function limited(slots) {
    const made = system('open', slots);
    const steps = { own: made.behind('a', ['a']), shared: made.behind('run') };
    return { ...made, queuedAgain: () => Object.keys(steps).filter((name) => !steps[name].blockedOn) };
  }

  test.for([
    ['open ready', RUNNING, ['shared']],
    ['open ready', 'open', []],
    ['ready', 'executing', []],
    ['open executing', RUNNING, []],
  ])('when a sibling goes from "%s" to "%s", is queued again if its place is %j', ([from, to, again]) => {
    const { step, move, queuedAgain } = limited(Infinity);
    move(step(from), to);
    expect(queuedAgain()).toEqual(again);
  });

  test.for([
    [Infinity, 'open', RUNNING, ['shared']],
    [Infinity, RUNNING, 'open', []],
    [Infinity, RUNNING, 'open executing', []],
    [Infinity, 'open', 'open ready', []],
    [1, 'open', RUNNING, ['own', 'shared']],
    [1, RUNNING, 'open', ['own', 'shared']],
    [1, RUNNING, 'open executing', []],
    [1, 'open', 'open ready', []],
  ])(
    'of %d slots, when its run goes from "%s" to "%s", is queued again if its place is %j',
    ([slots, from, to, again]) => {
      const { owner, move, queuedAgain } = limited(slots);
      owner.state = stateOf(from);
      move(owner, to);
      expect(queuedAgain()).toEqual(again);
    },
  );
});

test.for([
  [RUNNING, ['resume'], []],
  ['open', ['quiet'], []],
  ['open suspended', ['quiet'], ['quiet']],
  ['open executing', [], []],
  ['open unwinding flowing', [], []],
  ['ready', [], []],
])('a run that becomes "%s" tells a step with places %j, and one without %j', ([state, ...events]) => {
  const { owner, step, move } = system(RUNNING);
  const steps = [step(RUNNING), step('open')];
  move(owner, state);
  expect(steps.map(told)).toEqual(events);
});
