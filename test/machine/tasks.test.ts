import { createSupervisor } from 'holdfast';
import { fromTask, machineTask } from 'holdfast/machine';
import { sqliteStore } from 'holdfast/sqlite';
import { checkPauseInvariants } from 'holdfast/testing';
import { describe, expect, it } from 'vitest';
import {
  assign,
  createActor,
  createMachine,
  emit,
  fromCallback,
  fromPromise,
  fromTransition,
  toPromise,
} from 'xstate';
import * as older from 'xstate-5.0';
import { tempStorePath } from '../sqlite/lives.js';
import { latch, started, watch } from '../support/harness.js';

const count = assign({ n: ({ context }) => context.n + 1 });

async function running(machine, options = {}, supervisorOptions = {}) {
  const system = await started({ ...supervisorOptions, tasks: { it: machineTask(machine, options) } });
  const run = await system.begin('it');
  return { ...system, run, now: async (id = run.id) => (await system.supervisor.describeRun(id)).machine };
}

describe('a machine task', () => {
  it('refuses what is not a machine, a bad option, and an event that only XState makes', async () => {
    const machine = createMachine({});
    expect(() => machineTask(fromPromise(async () => {}))).toThrow('must be an XState 5 machine');
    expect(() => machineTask(machine, { previous: { 1: machine } })).toThrow('previous.1');
    expect(() => createSupervisor({ tasks: { it: machineTask(machine, { retries: 2 }) } })).toThrow(
      'retries',
    );
    await expect(toPromise(createActor(fromTask('task')).start())).rejects.toThrow('only in a machineTask');
    const { run } = await running(machine);
    await expect(run.send({ type: 'xstate.done.actor.pay' })).rejects.toMatchObject({
      code: 'INVALID_INPUT',
    });
  });

  it("tells an actor's subscriber once of an event that was sent between turns (G16)", async () => {
    let basket;
    const watcher = fromCallback(({ system, sendBack }) => {
      basket = system.get('basket');
      return basket.subscribe(() => sendBack({ type: 'CHANGED' })).unsubscribe;
    });
    const { now, flush } = await running(
      createMachine({
        context: { n: 0 },
        invoke: [{ systemId: 'basket', src: fromTransition((n) => n + 1, 0) }, { src: watcher }],
        on: { CHANGED: { actions: count } },
      }),
    );
    basket.send({ type: 'ADD' });
    await flush();
    await flush();
    expect((await now()).context.n).toBe(1);
  });

  it('takes more awaited sends in a row than its mailbox holds', async () => {
    const { run } = await running(
      createMachine({
        context: { n: 0 },
        initial: 'on',
        states: { on: { on: { ADD: { actions: count }, END: 'off' } }, off: { type: 'final' } },
        output: ({ context }) => context.n,
      }),
    );
    for (let sent = 0; sent < 11_000; sent++) await run.send({ type: 'ADD' });
    await run.send({ type: 'END' });
    expect(await run.settled).toEqual({ status: 'completed', value: 11_000 });
  });

  it('that fails keeps the state before that event, and a retry takes the event again', async () => {
    let isBroken = true;
    const check = () => {
      if (isBroken) throw new Error('broken');
    };
    const { supervisor, run, now, flush } = await running(
      createMachine({
        context: { n: 0 },
        on: { ADD: { actions: count }, CHECK: { actions: [count, check] } },
      }),
    );
    await Promise.all(['ADD', 'CHECK', 'ADD'].map((type) => run.send({ type })));
    expect((await run.settled).error.message).toBe('broken');
    expect((await now()).context.n).toBe(1);
    isBroken = false;
    const retried = await supervisor.retry(run.id);
    await flush();
    expect((await now(retried.run.id)).context.n).toBe(3);
  });

  it("runs a promise that it did not handle again under the task's retry, and no earlier action", async () => {
    let [entries, calls] = [0, 0];
    const src = fromPromise(async () => (++calls < 2 ? Promise.reject(new Error('once')) : 'paid'));
    const { run, clock } = await running(
      createMachine({
        initial: 'a',
        states: { a: { entry: () => entries++, invoke: { src, onDone: 'b' } }, b: { type: 'final' } },
      }),
      { retry: { attempts: 2, baseMs: 10 } },
    );
    await clock.advance(1000);
    expect([(await run.settled).status, entries, calls]).toEqual(['completed', 1, 2]);
  });

  it('shows its actors to inspect and its events to listeners, and contains their errors (G12)', async () => {
    const seen = [];
    const inspect = (event) =>
      event.type === '@xstate.event' && seen.push(`${event.actorRef.id} ${event.event.type}`);
    const actions = [emit({ type: 'rang' }), () => Promise.reject(new Error('action'))];
    const { run, errors, flush } = await running(
      createMachine({ invoke: { id: 'kid', src: createMachine({}) }, on: { RING: { actions } } }),
      {},
      { inspect },
    );
    run.machine.on('rang', ({ type }) => seen.push(type));
    run.machine.subscribe(() => Promise.reject(new Error('listener')));
    await run.send({ type: 'RING' });
    await flush();
    expect(seen).toEqual(expect.arrayContaining(['kid xstate.init', `${run.id} RING`, 'rang']));
    expect(
      errors
        .splice(0)
        .map(({ error }) => error.message)
        .sort(),
    ).toEqual(['action', 'listener']);
    expect(run.status().state).toBe('waiting');
  });

  it("does not take a listener's asynchronous work for its own, under strict (G3)", async () => {
    const { supervisor, run, errors, flush } = await running(
      createMachine({ on: { RING: { actions: emit({ type: 'rang' }) } } }),
      {},
      { strict: true },
    );
    const pushed = latch();
    const push = async () => void (await pushed.promise);
    run.machine.subscribe(push);
    run.machine.on('rang', push);
    await run.send({ type: 'RING' });
    await flush();
    const hold = supervisor.pause();
    await flush();
    pushed.open();
    await flush();
    const confirmation = watch(hold.confirmed({ timeoutMs: Infinity }));
    await flush();
    expect([confirmation.state, errors]).toEqual(['resolved', []]);
  });

  it('made with an older copy of XState has its promises and timers looked after', async () => {
    const mail = latch();
    const machine = older.createMachine({
      initial: 'a',
      states: {
        a: { entry: () => mail.promise, after: { 10: 'b' } },
        b: { invoke: { src: older.fromPromise(async () => 1), onDone: 'c' } },
        c: {},
      },
    });
    const { supervisor, clock, now } = await running(machine);
    const confirmation = watch(supervisor.pause().confirmed());
    await clock.advance(20);
    expect([confirmation.state, (await now()).value]).toEqual(['pending', 'a']);
    mail.open();
    await supervisor.resume();
    await clock.advance(0);
    expect((await now()).value).toBe('c');
  });
});

describe('checkPauseInvariants', () => {
  function check(chart, play = {}) {
    let rings = 0;
    const open = (clock, path) => {
      const tasks = { bell: machineTask(chart(() => void rings++, clock)) };
      return {
        path,
        supervisor: createSupervisor({ clock, tasks, store: sqliteStore({ path, sync: 'normal' }) }),
      };
    };
    return checkPauseInvariants({
      build: ({ clock }) => open(clock, tempStorePath()),
      restart: ({ path }, { clock }) => open(clock, path),
      machines: { bell: play },
      probes: { rang: () => rings },
      ...{ crash: true, strict: true, seed: 1, scenarios: 30 },
    });
  }

  it("plays a chart's events under pauses and crashes", async () => {
    const ticking = (ring, clock) =>
      fromCallback(({ sendBack }) => {
        const timer = clock.setTimeout(() => ring() ?? sendBack({ type: 'PRESS' }), 50);
        return () => clock.clearTimeout(timer);
      });
    const report = await check((ring, clock) =>
      createMachine({
        initial: 'quiet',
        states: {
          quiet: { on: { PRESS: 'ringing', WAIT: 'ticking' }, after: { 5000: 'ringing' } },
          ticking: { invoke: { src: ticking(ring, clock) }, on: { PRESS: 'ringing' } },
          ringing: {
            invoke: {
              src: fromPromise(() => new Promise((done) => clock.setTimeout(done, 100)).then(ring)),
              onDone: 'quiet',
            },
          },
        },
      }),
    );
    expect(report.confirmations).toBeGreaterThan(0);
  });

  it('finds an action that works behind its back, and an event that breaks the chart', async () => {
    const leaking = (ring, clock) =>
      createMachine({ on: { PRESS: { actions: () => void clock.setTimeout(ring, 500) } } });
    await expect(check(leaking)).rejects.toMatchObject({
      code: 'INVARIANT_BROKEN',
      message: expect.stringContaining('"rang"'),
    });
    const reading = (ring) =>
      createMachine({ on: { PRESS: { actions: ({ event }) => ring(event.by.name) } } });
    await expect(check(reading)).rejects.toMatchObject({ details: { kind: 'failed machine' } });
    expect(
      (await check(reading, { events: [{ type: 'PRESS', by: { name: 'Ann' } }] })).effects.rang,
    ).toBeGreaterThan(0);
  });
});
