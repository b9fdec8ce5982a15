import { fromTask, machineTask } from 'holdfast/machine';
import { describe, expect, it } from 'vitest';
import {
  assign,
  createMachine,
  fromCallback,
  fromObservable,
  fromPromise,
  sendTo,
  setup,
  spawnChild,
} from 'xstate';
import { latch, started, untilAborted, watch } from '../support/harness.js';

const MODES = ['drain', 'park', 'abort'];
const note = assign({ seen: ({ context, event }) => [...context.seen, event.type] });

async function running(machine, options = {}, input = undefined) {
  const system = await started({ ...options, tasks: { ...options.tasks, machine: machineTask(machine) } });
  const run = await system.begin('machine', input);
  const now = async () => (await system.supervisor.describeRun(run.id)).machine;
  async function send(...types) {
    for (const type of types) await run.send({ type });
    await system.flush();
  }
  async function hold(mode) {
    const taken = system.supervisor.pause({ mode });
    const confirmation = watch(taken.confirmed({ timeoutMs: Infinity }));
    await system.flush();
    async function release() {
      await taken.release();
      await system.flush();
    }
    return { confirmation, release };
  }
  return { ...system, run, now, send, hold };
}

function paying(pay) {
  return setup({ actors: { pay: fromPromise(pay) } }).createMachine({
    context: { seen: [] },
    initial: 'paying',
    on: { PING: { actions: note } },
    states: {
      paying: {
        invoke: { id: 'pay', src: 'pay', onDone: { target: 'paid', actions: note } },
        on: { LEAVE: 'left' },
      },
      paid: {},
      left: {},
    },
  });
}

describe.each(MODES)('under a %s hold (G16)', (mode) => {
  it('events and timers wait, and are taken in the order in which they came', async () => {
    const { clock, run, now, send, hold } = await running(
      createMachine({
        context: { seen: [] },
        after: { 10: { actions: note } },
        on: { '*': { actions: note } },
        id: 'm',
      }),
    );
    expect(run.status().state).toBe('waiting');
    const { confirmation, release } = await hold(mode);
    await send('A');
    await clock.advance(20);
    await send('B');
    expect(confirmation.state).toBe('resolved');
    expect((await now()).context.seen).toEqual([]);
    await release();
    expect((await now()).context.seen).toEqual(['A', 'xstate.after.10.m', 'B']);
  });

  it('a callback is stopped before confirmation, and started again afterwards', async () => {
    const log = [];
    let sendBack;
    const socket = fromCallback((args) => {
      log.push('open');
      sendBack = args.sendBack;
      args.receive(({ type }) => log.push(type));
      return () => log.push('close');
    });
    const inner = createMachine({
      invoke: { id: 'socket', src: socket },
      on: { DATA: { actions: sendTo('socket', { type: 'ACK' }) } },
    });
    const { supervisor, flush, hold } = await running(createMachine({ invoke: { src: inner } }), {
      concurrency: 1,
    });
    supervisor.on('hold.confirmed', () => log.push('confirmed'));
    sendBack({ type: 'DATA' });
    const { release } = await hold(mode);
    expect(log).toEqual(['open', 'close', 'confirmed']);
    await release();
    sendBack({ type: 'DATA' });
    await flush();
    expect(log.slice(3)).toEqual(['open', 'ACK', 'ACK']);
  });

  it('a callback that it has stopped is not heard after its clean-up, as under XState (G16)', async () => {
    const starts = [];
    const socket = fromCallback(({ sendBack }) => {
      starts.push(sendBack);
      return () => sendBack({ type: 'FLUSHED' });
    });
    const { flush, now, hold } = await running(
      createMachine({ context: { seen: [] }, invoke: { src: socket }, on: { '*': { actions: note } } }),
    );
    const { release } = await hold(mode);
    starts[0]({ type: 'CLOSED' });
    await release();
    for (const sendBack of starts) sendBack({ type: 'DATA' });
    await flush();
    expect((await now()).context.seen).toEqual(['FLUSHED', 'DATA']);
  });

  it('an observable is unsubscribed, and its parent hears only of its values', async () => {
    const observers = new Set();
    const source = {
      subscribe: (observer) => observers.add(observer) && { unsubscribe: () => observers.delete(observer) },
    };
    const collect = assign({ seen: ({ context, event }) => [...context.seen, event.snapshot.context] });
    const { flush, now, hold } = await running(
      createMachine({
        context: { seen: [] },
        invoke: { src: fromObservable(() => source), onSnapshot: { actions: collect } },
      }),
    );
    for (const value of [1, 2]) {
      for (const observer of observers) observer.next(value);
      await flush();
      const { release } = await hold(mode);
      expect(observers.size).toBe(0);
      await release();
    }
    expect((await now()).context.seen).toEqual([undefined, 1, 2]);
  });

  it('a promise whose state was left blocks confirmation until it settles', async () => {
    const payment = latch();
    let signal;
    const { flush, now, send, hold } = await running(
      paying((args) => {
        ({ signal } = args);
        return payment.promise;
      }),
    );
    await send('LEAVE');
    expect(signal.aborted).toBe(true);
    const { confirmation, release } = await hold(mode);
    expect(confirmation.state).toBe('pending');
    payment.open();
    await flush();
    expect(confirmation.state).toBe('resolved');
    await release();
    expect(await now()).toEqual({ value: 'left', context: { seen: [] } });
  });

  it('a promise that an action returns blocks confirmation, and what it sends is not lost', async () => {
    const mail = latch();
    const entry = async ({ self }) => self.send({ type: await mail.promise });
    const { flush, now, hold } = await running(
      createMachine({ context: { seen: [] }, entry, on: { SENT: { actions: note } } }),
    );
    const { confirmation, release } = await hold(mode);
    expect(confirmation.state).toBe('pending');
    mail.open('SENT');
    await flush();
    expect(confirmation.state).toBe('resolved');
    expect((await now()).context.seen).toEqual([]);
    await release();
    expect((await now()).context.seen).toEqual(['SENT']);
  });

  it('taken by an action, that event is finished and the next waits', async () => {
    let taken;
    const pause = () => {
      taken = supervisor.pause({ mode });
    };
    const { supervisor, flush, now, send } = await running(
      createMachine({ context: { seen: [] }, on: { A: { actions: [pause, note] }, B: { actions: note } } }),
    );
    await send('A', 'B');
    await taken.confirmed();
    expect((await now()).context.seen).toEqual(['A']);
    await taken.release();
    await flush();
    expect((await now()).context.seen).toEqual(['A', 'B']);
  });
});

describe('a promise actor', () => {
  it('begins before the next event is taken, also on a busy event loop (G16)', async () => {
    // More than the test clock lets begin in one turn of the event loop.
    const count = 4200;
    let begun = 0;
    const audit = fromPromise(({ signal }) => ++begun && untilAborted(signal));
    const machine = setup({ actors: { audit } }).createMachine({
      entry: Array(count).fill(spawnChild('audit')),
      initial: 'open',
      states: { open: { on: { CLOSE: 'closed' } }, closed: { type: 'final' } },
      output: () => begun,
    });
    const { begin, clock } = await started({ tasks: { machine: machineTask(machine) } });
    const run = await begin('machine', undefined, { delayMs: 1 });
    await run.send({ type: 'CLOSE' });
    await clock.advance(1);
    expect(await run.settled).toEqual({ status: 'completed', value: count });
  });

  it('hears its signal fire if its state was left while a hold kept it from beginning (G10)', async () => {
    const poll = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    const online = fromCallback(({ sendBack }) => sendBack({ type: 'ONLINE' }));
    const { supervisor, run, flush, send } = await running(
      createMachine({
        initial: 'idle',
        states: {
          idle: { on: { CONNECT: { target: 'connecting', actions: () => void supervisor.pause() } } },
          connecting: { invoke: [{ src: fromPromise(poll) }, { src: online }], on: { ONLINE: 'connected' } },
          connected: { on: { CLOSE: 'closed' } },
          closed: { type: 'final' },
        },
      }),
    );
    await send('CONNECT');
    await supervisor.resume();
    await flush();
    await send('CLOSE');
    await flush();
    expect(run.status().state).toBe('completed');
  });

  it.each(['drain', 'park'])(
    'finishes under %s, and its result keeps its place among the events',
    async (mode) => {
      const payment = latch();
      let calls = 0;
      const { supervisor, run, flush, now, send, hold } = await running(
        paying(() => ++calls && payment.promise),
      );
      expect((await supervisor.describeRun(run.id)).steps).toMatchObject([
        { name: 'pay:1', status: 'running' },
      ]);
      const { confirmation, release } = await hold(mode);
      await send('PING');
      expect(confirmation.state).toBe('pending');
      payment.open();
      await flush();
      await send('PING');
      expect([confirmation.state, (await now()).value]).toEqual(['resolved', 'paying']);
      await release();
      expect((await now()).context.seen).toEqual(['PING', 'xstate.done.actor.pay', 'PING']);
      expect(calls).toBe(1);
    },
  );

  it('is signalled by an abort hold and runs again, and is signalled by a cancel', async () => {
    const reasons = [];
    const pay = ({ signal }) =>
      new Promise((_, reject) =>
        signal.addEventListener('abort', () => reject(reasons.push(signal.reason.code))),
      );
    const { run, now, send, hold } = await running(paying(pay));
    await send('PING');
    const { confirmation, release } = await hold('abort');
    expect(confirmation.state).toBe('resolved');
    await release();
    expect(await now()).toEqual({ value: 'paying', context: { seen: ['PING'] } });
    run.cancel();
    expect((await run.settled).status).toBe('cancelled');
    expect(reasons).toEqual(['ABORTED', 'CANCELLED']);
  });
});

describe('a callback actor', () => {
  const listening = (log) =>
    createMachine({ invoke: { src: fromCallback(() => log.push('open') && (() => log.push('close'))) } });

  it('holds no slot, and is stopped by shutdown', async () => {
    const log = [];
    const { supervisor } = await running(listening(log), { concurrency: 1, tasks: { other: () => 'ran' } });
    expect(await supervisor.run('other')).toBe('ran');
    await supervisor.shutdown();
    expect(log).toEqual(['open', 'close']);
  });

  it('is stopped before a whilePaused body, and left alone by a hold on something else', async () => {
    const log = [];
    const { supervisor, flush } = await running(listening(log), { tasks: { other() {} } });
    await supervisor.whilePaused({ scope: { task: 'other' } }, () => log.push('other'));
    await supervisor.whilePaused({}, () => log.push('body'));
    await flush();
    expect(log).toEqual(['open', 'other', 'close', 'body', 'open']);
  });

  it('gives onError what it throws when it is started again', async () => {
    let starts = 0;
    const src = fromCallback(() => {
      if (++starts > 1) throw new Error('no connection');
    });
    const { now, hold } = await running(
      createMachine({ initial: 'on', states: { on: { invoke: { src, onError: 'off' } }, off: {} } }),
    );
    await (await hold('park')).release();
    expect((await now()).value).toBe('off');
  });

  it.each([false, true])(
    'that fails to start again can stop its sibling, which fails too: %s',
    async (fails) => {
      const log = [];
      let starts = 0;
      const first = fromCallback(() => {
        if (starts > 0) throw new Error('no connection');
      });
      const second = fromCallback(() => {
        if (++starts > 1 && fails) throw new Error('no connection');
        log.push('open');
        return () => log.push('close');
      });
      const watcher = { invoke: { src: second, onError: { actions: note } } };
      const { now, hold, run } = await running(
        createMachine({
          context: { seen: [] },
          initial: 'on',
          on: { 'xstate.error.*': { actions: note } },
          states: {
            on: { invoke: { src: first, onError: 'off' }, initial: 'watcher', states: { watcher } },
            off: {},
          },
        }),
      );
      await (await hold('park')).release();
      expect([run.status().state, await now()]).toEqual(['waiting', { value: 'off', context: { seen: [] } }]);
      expect(log).toEqual(fails ? ['open', 'close'] : ['open', 'close', 'open', 'close']);
    },
  );

  it('that takes a hold as it starts again is stopped before confirmation', async () => {
    const log = [];
    let taken;
    const src = fromCallback(() => {
      if (log.push('open') === 3) taken = supervisor.pause();
      return () => log.push('close');
    });
    const { supervisor, hold } = await running(createMachine({ invoke: { src } }));
    await (await hold('park')).release();
    await taken.confirmed();
    expect(log).toEqual(['open', 'close', 'open', 'close']);
  });

  it('that has failed on an event is stopped, and never started again', async () => {
    const log = [];
    const src = fromCallback(({ receive }) => {
      log.push('open');
      receive(() => {
        throw new Error('bad event');
      });
      return () => log.push('close');
    });
    const on = { POKE: { actions: sendTo('line', { type: 'POKE' }) } };
    const { hold, send } = await running(createMachine({ invoke: { id: 'line', src, onError: {} }, on }));
    await send('POKE');
    await (await hold('park')).release();
    expect(log).toEqual(['open', 'close']);
  });
});

describe('an observable actor', () => {
  it('whose end waited through a hold leaves no subscription behind', async () => {
    const observers = new Set();
    const subscribe = (observer) =>
      observers.add(observer) && { unsubscribe: () => observers.delete(observer) };
    const { hold, now } = await running(
      createMachine({
        initial: 'on',
        states: { on: { invoke: { src: fromObservable(() => ({ subscribe })), onDone: 'off' } }, off: {} },
      }),
    );
    for (const observer of observers) observer.complete();
    await (await hold('park')).release();
    expect([(await now()).value, observers.size]).toEqual(['off', 0]);
  });
});

describe('families', () => {
  const asking = (task) =>
    setup({ actors: { task: fromTask(task) } }).createMachine({
      context: {},
      initial: 'asking',
      states: {
        asking: {
          invoke: {
            src: 'task',
            input: 20,
            onDone: { target: 'done', actions: assign({ answer: ({ event }) => event.output }) },
          },
          on: { LEAVE: 'left' },
        },
        left: {},
        done: { type: 'final' },
      },
      output: ({ context }) => context.answer,
    });

  it('a machine is a child of a handler, and a task is a child of the machine', async () => {
    const double = (n) => n * 2;
    const machine = machineTask(asking(double));
    const { supervisor } = await started({
      concurrency: 1,
      tasks: { double, machine, parent: async (_, ctx) => (await ctx.run(machine)) + 2 },
    });
    expect(await supervisor.run('parent')).toBe(42);
  });

  it('leaving the state cancels the child run, and drops its record', async () => {
    const { supervisor, run, now, send } = await running(asking('slow'), {
      tasks: { slow: (_, ctx) => ctx.receive('never') },
    });
    const [child] = (await supervisor.describeRun(run.id)).children;
    await send('LEAVE');
    expect((await supervisor.describeRun(child.id)).state).toBe('cancelled');
    expect((await supervisor.describeRun(run.id)).children).toEqual([]);
    expect((await now()).value).toBe('left');
  });
});
