import { describe, expect, test, vi } from 'vitest';
import { Call } from '../../src/actors/execution/call.js';
import { Replay, retainedBy } from '../../src/actors/execution/replay.js';
import { StepLog } from '../../src/actors/execution/step-log.js';
import { latch } from '../support/harness.js';

const DONE = { status: 'completed', value: 1 };
const DURABLE = { encode: (value) => value, decode: (value) => value, write: () => undefined };

/** Real calls and a real log, in an execution whose turns and holds the test makes by hand. */
function rig(sink = undefined) {
  const log = new StepLog(sink);
  const [turns, parked, ended] = [[], [], []];
  const now = (work) => work();
  const host = {
    batch: { whole: now, run: now },
    pacer: { afterMicrotasks: (turn) => turns.push(turn) },
    pauseDelegates: { ask() {} },
    time: { now: () => 0 },
  };
  const is = { flowing: true };
  const execution = {
    owner: { log, host, state: { is } },
    root: { fire: vi.fn() },
    recount: vi.fn(),
    park: (call, proceed) => parked.push(() => call.pass(proceed)),
  };
  const replay = Replay.of(execution);
  const fiber = (fields = {}) => ({
    execution,
    epoch: '1',
    failedCaller() {},
    calls: {
      add() {},
      has: (call) => !ended.includes(call),
      remove(call) {
        if (ended.includes(call)) return false;
        ended.push(call);
        replay.stir();
        return true;
      },
    },
    syncCountdown() {},
    ...fields,
  });
  const call = (own = fiber(), caller = own) => new Call(own, undefined, caller);
  function deliver(path, to = call()) {
    replay.deliver(to, log.put(path, DONE, {}), undefined);
    return to;
  }
  function flush() {
    while (turns.length > 0) turns.shift()();
  }
  function resume() {
    is.flowing = true;
    for (const wake of parked.splice(0)) wake();
  }
  return { log, execution, replay, is, ended, fiber, call, deliver, flush, resume };
}

describe('G13: a result', () => {
  test('is not handed over before it is committed, and nor is a later one', async () => {
    const commit = latch();
    const write = ({ path }) => (path === '/first' ? commit.promise : undefined);
    const { deliver, flush, ended } = rig({ ...DURABLE, write });
    const calls = [deliver('/first'), deliver('/second')];
    flush();
    expect(ended).toEqual([]);
    expect(calls.map(({ kind }) => kind)).toEqual(['sleep', 'gate']);
    commit.open();
    await commit.promise;
    expect(calls[0].kind).toBe('gate');
    flush();
    expect(ended.map((call) => calls.indexOf(call))).toEqual([0, 1]);
  });

  test('is not recorded as heard by a call that has ended', () => {
    const { log, replay, call } = rig();
    const over = call();
    over.resolve(undefined);
    const entry = log.put('/a', DONE, { isUnwinding: true });
    replay.deliver(over, entry, DONE);
    expect(log.get('/a')).toBe(entry);
  });

  test('G8: gives way at once to the signal of its fiber', async () => {
    const { deliver, call, fiber, execution } = rig();
    const stopped = deliver('/a', call(fiber({ stop: { error: 'cancelled' } })));
    expect(stopped.isPending).toBe(false);
    expect(execution.recount).not.toHaveBeenCalled();
    await expect(stopped.promise).rejects.toBe('cancelled');
  });

  test('that cannot be read stops the execution, names its step, and does not reach the call', () => {
    const cause = new Error('bad bytes');
    const decode = () => {
      throw cause;
    };
    const { deliver, flush, execution } = rig({ ...DURABLE, decode });
    const call = deliver('/order/pay');
    flush();
    expect(call.isPending).toBe(true);
    expect(execution.root.fire.mock.calls).toMatchObject([
      [
        {
          error: {
            code: 'STORE_CORRUPT',
            message: 'The stored result of "pay" cannot be read: bad bytes',
            cause,
          },
        },
      ],
    ]);
  });

  test('leaves the heap once handed over, unless a step around it may begin again', () => {
    const { log, deliver, call, fiber, flush } = rig(DURABLE);
    const retained = [];
    deliver('/free');
    deliver('/step/inner', call(fiber({ opening: { step: { retained } } })));
    flush();
    expect([...log.all()].map(({ path }) => path)).toEqual(['/step/inner']);
    expect(retained).toEqual(['/step/inner']);
  });

  test('is retained by the nearest step, through branches that are no steps', () => {
    const retained = [];
    const root = {};
    const step = { opening: { step: { retained } }, enclosing: root };
    expect(retainedBy({ opening: {}, enclosing: step })).toBe(retained);
    expect(retainedBy({ opening: {}, enclosing: root })).toBeUndefined();
  });
});

test.for([
  ['of an earlier try becomes that of the try that took the call over', '1.1', true, '1.2'],
  ['of the same try is not recorded again', '1.2', true, '1.2'],
  ['that is final stays final', undefined, true, undefined],
  ['of a call on its own context keeps its epoch', '1.1', false, '1.1'],
])('G13: a failure %s', async ([, epoch, isFromStep, recorded]) => {
  const write = vi.fn();
  const { log, replay, call, fiber, flush } = rig({ ...DURABLE, decode: undefined, write });
  const step = fiber({ epoch: '1.2' });
  const failing = call(isFromStep ? fiber() : step, step);
  replay.deliver(failing, log.put('/a', { status: 'failed', error: 'declined' }, { epoch }), undefined);
  flush();
  expect(failing.isPending).toBe(false);
  expect(log.get('/a').details.epoch).toBe(recorded);
  expect(write).toHaveBeenCalledTimes(epoch === recorded ? 1 : 2);
  await expect(failing.promise).rejects.toBe('declined');
});

describe('G13: after a hold', () => {
  test('a parked result goes behind an earlier one whose call has been made since', () => {
    const { log, replay, is, call, deliver, flush, resume, ended } = rig();
    const entry = log.put('/earlier', DONE, {});
    is.flowing = false;
    const later = deliver('/later');
    flush();
    const earlier = call();
    replay.answer(earlier, entry);
    resume();
    expect(later.kind).toBe('gate');
    flush();
    expect(ended.map((each) => [earlier, later].indexOf(each))).toEqual([0, 1]);
  });

  test('a wait that was over waits durably again, behind a result that has come since', () => {
    const { log, replay, is, call, deliver, flush, resume, ended } = rig();
    const wait = call();
    is.flowing = false;
    replay.waits.open({ call: wait, startedAt: 0, dueAt: 0, heapIndex: -1 });
    flush();
    const step = deliver('/step');
    resume();
    expect(wait.kind).toBe('durable');
    flush();
    expect(ended.map((each) => [step, wait].indexOf(each))).toEqual([0, 1]);
    // A wait that has no path is not recorded.
    expect(log.size).toBe(1);
  });
});

describe('G17: results behind one that is stopped', () => {
  test('keep no slot if only its step is held, and one that has ended is not counted again', () => {
    const { execution, call, fiber, deliver, flush } = rig();
    execution.hasTaggedSteps = true;
    const tagged = { isFlowing: false, park: (held) => held.waitFor('wait'), stirred() {} };
    deliver('/held', call(fiber({ tagged })));
    const [behind, over] = [deliver('/behind'), deliver('/over')];
    over.resolve(undefined);
    flush();
    expect([behind.kind, over.kind]).toEqual(['wait', 'gate']);
  });

  test('stay at their safe points if the whole run is held', () => {
    const { execution, is, deliver, flush } = rig();
    execution.hasTaggedSteps = true;
    is.flowing = false;
    const calls = [deliver('/first'), deliver('/behind')];
    flush();
    expect(calls.map(({ kind }) => kind)).toEqual(['gate', 'gate']);
  });
});
