import { createSupervisor } from 'holdfast';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createActor, toPromise, transition } from 'xstate';
import { coreOf } from '../../src/runtime/extension.js';
import { latch, started, untilAborted } from '../support/harness.js';

const tasks = {
  echo: (input) => input,
  fail() {
    throw new Error('no');
  },
  wait: (promise, ctx) => ctx.wait(promise()),
  parent: (promise, ctx) => ctx.run('wait', promise),
};

/** A store keeps no function, so these tests have none. */
const startedHere = (options) => started({ tasks, store: undefined, ...options });

async function isCollected(reference) {
  await new Promise(setImmediate);
  gc();
  return reference.deref() === undefined;
}

describe('a snapshot', () => {
  const usefulTo = ({ actor }) =>
    ['dispatch', 'pause', 'resume', 'cancel', 'shutdown', 'confirmed', 'stirred', 'unwound']
      .filter((type) => actor.getSnapshot().can({ type }))
      .join(' ');

  test('says which requests are of use in its state', async () => {
    const { supervisor, begin } = await startedHere();
    const run = await begin('wait', () => latch().promise);
    expect([supervisor, run].map(usefulTo)).toEqual([
      'dispatch pause cancel shutdown',
      'pause cancel shutdown',
    ]);
    await supervisor.pause().confirmed();
    expect([supervisor, run].map(usefulTo)).toEqual(Array(2).fill('pause resume cancel shutdown'));
    await supervisor.shutdown();
    expect([supervisor, run].map(usefulTo)).toEqual(['', '']);
  });

  test("works with XState's pure functions, and its logic with a plain actor", async () => {
    const { supervisor } = await startedHere();
    const { logic } = supervisor.actor;
    const [next] = transition(logic, supervisor.actor.getSnapshot(), { type: 'shutdown' });
    expect(next.matches('stopping')).toBe(true);
    expect(createActor(logic).getSnapshot().matches('created')).toBe(true);
    expect(
      createActor(logic, { snapshot: supervisor.actor.getPersistedSnapshot() }).getSnapshot().value,
    ).toBe('running');
    expect(supervisor.status().state).toBe('running');
  });
});

describe("a run's actor", () => {
  test('has the outcome as its output, whether it is taken before or after the end', async () => {
    const { supervisor, begin } = await startedHere();
    const cancelled = await begin('wait', () => latch().promise);
    const early = toPromise(cancelled.actor);
    cancelled.cancel('enough');
    expect(await early).toEqual({ status: 'cancelled', reason: 'enough' });
    expect(await toPromise((await begin('echo', 1)).actor)).toEqual({ status: 'completed', value: 1 });
    expect(await toPromise((await begin('echo', 2)).actor)).toEqual({ status: 'completed', value: 2 });
    expect(await toPromise((await begin('fail')).actor)).toEqual({
      status: 'failed',
      error: new Error('no'),
    });
    await supervisor.shutdown();
  });

  test('has the outcome when it is first taken after shutdown', async () => {
    const supervisor = createSupervisor({ tasks });
    await supervisor.start();
    const { run } = await supervisor.dispatch('echo', 1);
    await run.settled;
    await supervisor.shutdown();
    expect(await toPromise(run.actor)).toEqual({ status: 'completed', value: 1 });
  });

  test("is the child of its parent's actor, and an inspector that joins late hears its whole life", async () => {
    const supervisor = createSupervisor({ tasks });
    await supervisor.start();
    const heard = [];
    supervisor.actor.system.inspect((event) => heard.push(event));
    await supervisor.run('parent', async () => 1);

    const [parent, child] = heard.flatMap(({ type, actorRef }) =>
      type === '@xstate.actor' ? [actorRef] : [],
    );
    for (const [actor, above] of [
      [parent, supervisor.actor],
      [child, parent],
    ]) {
      const events = heard.filter(({ actorRef }) => actorRef === actor);
      expect(events[0]).toMatchObject({ type: '@xstate.actor', rootId: supervisor.actor.sessionId });
      expect(events[1].event.type).toBe('xstate.init');
      expect(events[1].sourceRef).toBe(above);
      expect(events.at(-1).snapshot.value).toBe('completed');
      const told = heard.find(({ event }) => event?.type === `xstate.done.actor.${actor.id}`);
      expect(told.actorRef).toBe(above);
    }
    await supervisor.shutdown();
  });

  describe('that nobody has watched so far', () => {
    async function underWay() {
      const supervisor = createSupervisor({ tasks });
      await supervisor.start();
      onTestFinished(() => supervisor.shutdown());
      const [reached, answer] = [latch(), latch()];
      const { run } = await supervisor.dispatch('parent', () => {
        reached.open();
        return answer.promise;
      });
      await reached.promise;
      return { supervisor, run, answer };
    }

    test('is met by an inspector that joins while it runs, under its parent', async () => {
      const { supervisor, run, answer } = await underWay();
      const heard = [];
      supervisor.actor.system.inspect((event) => heard.push(event));
      answer.open(1);
      await run.settled;
      const ends = heard.filter(({ type, event }) => type === '@xstate.event' && event.actorId);
      expect(ends.map(({ actorRef }) => actorRef.id)).toEqual([run.id, 'supervisor']);
      expect(ends.map(({ event }) => event.output)).toEqual(Array(2).fill({ status: 'completed', value: 1 }));
    });

    test('is made once, though an inspector takes it on hearing of its parent', async () => {
      const { supervisor, run, answer } = await underWay();
      const child = supervisor.getRuns().find(({ id }) => id !== run.id);
      const taken = new Set();
      supervisor.actor.system.inspect(() => taken.add(child.actor));
      answer.open(1);
      await run.settled;
      expect([...taken].map((actor) => actor.getSnapshot().status)).toEqual(['done']);
    });

    test("wakes the supervisor's subscribers as it ends", async () => {
      const { supervisor, run, answer } = await underWay();
      const next = vi.fn();
      supervisor.actor.subscribe(next);
      answer.open(1);
      await run.settled;
      expect(next).toHaveBeenCalledOnce();
    });

    test('shows the state that its run is in, and takes requests', async () => {
      const { supervisor, run } = await underWay();
      await supervisor.pause().confirmed();
      expect(run.actor.getSnapshot().value).toEqual({ active: { live: 'paused' } });
      run.actor.send({ type: 'cancel' });
      expect(await toPromise(run.actor)).toMatchObject({ status: 'cancelled' });
    });
  });

  test('is whole when an inspector first hears of it', async () => {
    const seen = [];
    const { supervisor, begin } = await startedHere();
    supervisor.actor.system.inspect(({ type, actorRef }) => {
      if (type !== '@xstate.actor') return;
      seen.push(supervisor.getRun(actorRef.id).actor === actorRef, actorRef.getSnapshot().status);
      actorRef.subscribe({ complete: () => seen.push('complete') });
    });
    await begin('echo', 1);
    expect(seen).toEqual([true, 'active', 'complete']);
  });

  test('G12: outlives an inspector that joins late and throws', async () => {
    const { supervisor, errors } = await startedHere();
    const subscription = supervisor.actor.system.inspect(() => {
      throw new Error('boom');
    });
    const { run } = await supervisor.dispatch('echo', 1);
    expect(await toPromise(run.actor)).toEqual({ status: 'completed', value: 1 });
    subscription.unsubscribe();
    expect(new Set(errors.splice(0).map(({ source }) => source))).toEqual(new Set(['actor']));
  });

  test('is not kept by the system once it has ended', async () => {
    const supervisor = createSupervisor({ tasks, keepSettled: 0 });
    await supervisor.start();
    let reference;
    supervisor.actor.system.inspect(({ type, actorRef }) => {
      if (type === '@xstate.actor') reference = new WeakRef(actorRef);
    });
    await supervisor.run('echo', 1);
    expect(await isCollected(reference)).toBe(true);
    await supervisor.shutdown();
  });
});

test.for([
  ['stop()', (actor) => actor.stop()],
  ["XState's stop event", (actor) => actor.send({ type: 'xstate.stop' })],
])("%s on the supervisor's actor shuts down, and the snapshot agrees with status()", async ([, stop]) => {
  const { supervisor, flush } = await startedHere();
  const { token } = supervisor.acquire('request');
  const states = () => [supervisor.status().state, supervisor.actor.getSnapshot().value];
  stop(supervisor.actor);
  expect(states()).toEqual(['stopping', { stopping: 'grace' }]);
  token.release();
  await flush();
  expect(states()).toEqual(['stopped', 'stopped']);
  expect(supervisor.actor.getSnapshot().status).toBe('done');
});

describe('releasing an actor', () => {
  async function waiting(task) {
    const actors = [];
    const inspect = ({ type, actorRef }) => type === '@xstate.actor' && actors.push(new WeakRef(actorRef));
    const supervisor = createSupervisor({ tasks, inspect });
    await supervisor.start();
    const [reached, answer] = [latch(), latch()];
    const { run } = await supervisor.dispatch(task, () => {
      reached.open();
      return answer.promise;
    });
    await reached.promise;
    return { supervisor, run, answer, actors, driver: coreOf(supervisor).registry.runs.get(run.id) };
  }

  test('takes it out of the system, and a later need makes another', async () => {
    const { supervisor, run, answer, actors, driver } = await waiting('wait');
    await new Promise(setImmediate);
    expect(driver.releaseActor()).toBe(true);
    expect(actors[1].deref().getSnapshot().status).toBe('stopped');
    expect(await isCollected(actors[1])).toBe(true);
    answer.open(1);
    await run.settled;
    expect(actors).toHaveLength(3);
    expect(run.actor).toBe(actors[2].deref());
    expect(await toPromise(run.actor)).toEqual({ status: 'completed', value: 1 });
    await supervisor.shutdown();
  });

  test('is not prevented by a child, which goes on and ends with no warning', async () => {
    const warn = vi.spyOn(console, 'warn');
    const { supervisor, run, answer, driver } = await waiting('parent');
    expect(driver.releaseActor()).toBe(true);
    answer.open(1);
    expect(await run.settled).toEqual({ status: 'completed', value: 1 });
    expect(warn).not.toHaveBeenCalled();
    await supervisor.shutdown();
  });

  test('does nothing once the app has taken it', async () => {
    const { supervisor, run, answer, driver } = await waiting('wait');
    const output = toPromise(run.actor);
    expect(driver.releaseActor()).toBe(false);
    answer.open(1);
    expect(await output).toEqual({ status: 'completed', value: 1 });
    await supervisor.shutdown();
  });
});

test.each([
  ['has timed out', { timeoutMs: 1000 }, () => new Promise(() => {})],
  ['has thrown', {}, () => Promise.reject(new Error('no'))],
])(
  'a shutdown for one run that %s, and is still unwinding, keeps it from a retry',
  async (_, terms, rest) => {
    const [began, isUnwinding, end] = [latch(), latch(), latch()];
    async function slow({ signal }) {
      began.open();
      await untilAborted(signal);
      isUnwinding.open();
      await end.promise;
    }
    const handler = vi
      .fn(() => 'again')
      .mockImplementationOnce((_, ctx) => Promise.all([ctx.step('slow', slow), began.promise.then(rest)]));
    const { supervisor, clock } = await started({
      tasks: { job: { ...terms, retry: { attempts: 2, baseMs: 0 }, handler } },
    });
    const { run } = await supervisor.dispatch('job');
    await began.promise;
    await clock.advance(1000);
    await isUnwinding.promise;
    run.actor.send({ type: 'shutdown' });
    end.open();
    await clock.advance(1000);
    expect(await run.settled).toEqual({ status: 'interrupted' });
    expect(handler).toHaveBeenCalledOnce();
  },
);
