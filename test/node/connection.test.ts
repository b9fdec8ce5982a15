import { once } from 'node:events';
import { MessageChannel, Worker } from 'node:worker_threads';
import { connectSupervisor, openSupervisorPort, runOnThread } from 'holdfast/node';
import { describe, expect, it, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.js';
import { latch, started, untilAborted, watch } from '../support/harness.js';
import { aWhile, fixture } from './support.js';
import { oneThread, sharedCells, WORK } from './thread-support.js';

const tasks = {
  double: (number) => number * 2,
  idle: (_input, ctx) => untilAborted(ctx.signal),
  odd: (_input, ctx) => ctx.progress(() => {}) ?? (() => {}),
  fail: () => Promise.reject(Object.assign(new Error('no'), { status: 500 })),
};

function connectThread(supervisor, script) {
  const port = openSupervisorPort(supervisor, { name: 'side' });
  const cells = new Int32Array(new SharedArrayBuffer(12));
  const thread = new Worker(fixture('connected.mjs'), {
    workerData: { port, script, cells },
    transferList: [port],
  });
  const result = once(thread, 'message').then(([value]) => value);
  result.catch(() => {});
  onTestFinished(() => thread.terminate());
  return {
    thread,
    cells,
    result,
    reaches: (stage) => eventually(() => Atomics.load(cells, 0) === stage),
    letPast: (stage) => Atomics.store(cells, 1, stage),
    /** Blocks this thread meanwhile, so that no message can be what tells the supervisor. */
    stepTo(stage) {
      Atomics.store(cells, 1, stage - 1);
      // The notice of the stage before may come late, and wake this too.
      while (Atomics.wait(cells, 0, stage - 1, 60_000) === 'ok');
    },
  };
}

async function connectedHere() {
  const system = await started({ tasks });
  const remote = connectSupervisor(openSupervisorPort(system.supervisor));
  onTestFinished(remote.close);
  return { ...system, remote };
}

describe('a connected thread', () => {
  it('hears events, takes holds, dispatches and reads status', async () => {
    const { supervisor } = await started({ tasks });
    expect(await connectThread(supervisor, 'tour').result).toMatchObject({
      doubled: 42,
      state: 'paused',
      holds: [{ owner: 'side', reason: 'tour', confirmed: true }],
      refusal: { accepted: false, reason: 'paused', holds: [{ owner: 'side' }] },
      outcome: { status: 'completed', value: 4 },
      heard: Array(2).fill(['double', 'completed']),
    });
  });

  it('G10: is refused the calls that are too deep to read, and no others', async () => {
    const { supervisor, errors } = await started({ tasks });
    const { result } = connectThread(supervisor, 'tooDeep');
    expect(await result).toEqual([2, ...Array(3).fill('INVALID_INPUT'), 4]);
    expect(errors.splice(0)).toMatchObject([{ source: 'thread', name: 'side' }]);
  });

  it('G11: is let go at shutdown, and that is no error', async () => {
    const { supervisor } = await started();
    const { thread, reaches, letPast } = connectThread(supervisor, 'outlive');
    await reaches(1);
    await supervisor.shutdown();
    letPast(1);
    expect(await once(thread, 'exit')).toEqual([0]);
    expect(() => openSupervisorPort(supervisor)).toThrow(expect.objectContaining({ code: 'REFUSED' }));
  });

  it('G10: may register and remove delegates at any moment', async () => {
    const { supervisor } = await started({ tasks });
    const churned = watch(Promise.all([1, 2].map(() => connectThread(supervisor, 'churn').result)));
    for (let number = 0; churned.state === 'pending'; number++) {
      expect(await supervisor.run('double', number, { whenPaused: 'queue' })).toBe(number * 2);
      await aWhile(1);
    }
    expect(churned.state).toBe('resolved');
    await eventually(() => supervisor.status().holds.length === 0);
  });

  it('that reads nothing loses notifications past the bound, which is reported once', async () => {
    const flood = (_input, ctx) => {
      for (let index = 0; index < 100_010; index++) ctx.progress(index);
    };
    const { supervisor, errors } = await started({ tasks: { flood } });
    const { reaches } = connectThread(supervisor, 'deaf');
    await reaches(1);
    await supervisor.run('flood');
    expect(errors.splice(0)).toMatchObject([{ source: 'thread', error: { code: 'LIMIT_EXCEEDED' } }]);
    await supervisor.shutdown();
    await aWhile(1);
  });
});

describe.each(['vote', 'control'])('G1: a busy thread’s %s', (script) => {
  it('is seen by the very next safe point, and stalls nothing', async () => {
    const go = latch();
    const log = [];
    const job = async (_input, ctx) => {
      await go.promise;
      side.stepTo(2);
      await ctx.checkpoint();
      log.push('passed');
    };
    const { supervisor, begin } = await started({ tasks: { job } });
    const side = connectThread(supervisor, script);
    await side.reaches(1);
    const run = await begin('job');
    go.open();
    await eventually(() => supervisor.status().state === 'paused');
    expect([log, supervisor.status().holds]).toMatchObject([[], [{ owner: 'side' }]]);
    side.stepTo(3);
    expect((await run.settled).status).toBe('completed');
    side.letPast(3);
    await side.result;
  });

  it("withholds an outcome, since a handler's end is a safe point", async () => {
    const { supervisor, begin } = await started({ tasks: { job: () => side.stepTo(2) } });
    const side = connectThread(supervisor, script);
    await side.reaches(1);
    const run = await begin('job');
    expect(run.status().state).toBe('withheld');
    side.letPast(3);
    await side.result;
    expect((await run.settled).status).toBe('completed');
  });

  it('refuses the very next dispatch', async () => {
    const { supervisor } = await started({ tasks });
    const side = connectThread(supervisor, script);
    await side.reaches(1);
    side.stepTo(2);
    expect(await supervisor.dispatch('double', 1)).toMatchObject({ reason: 'paused' });
    side.stepTo(3);
    expect(await supervisor.run('double', 1)).toBe(2);
    side.letPast(3);
    await side.result;
  });

  it("stops another thread's checkpoint while the main thread is blocked", async () => {
    const { supervisor, count, cells, moves } = await oneThread('count');
    const side = connectThread(supervisor, script);
    await side.reaches(1);
    side.stepTo(2);
    const atVote = count();
    Atomics.wait(cells, 2, 0, 60);
    // One checkpoint may have been passed just before the vote.
    expect(count() - atVote).toBeLessThanOrEqual(1);
    await eventually(() => supervisor.status().state === 'paused');
    side.letPast(3);
    await side.result;
    await moves();
  });
});

it("G1: a pool thread's own vote stops its very next checkpoint", async () => {
  const { cells, count } = sharedCells();
  const job = (_input, ctx) => {
    const port = openSupervisorPort(supervisor);
    return runOnThread(ctx, WORK, { port, cells }, { export: 'voteThenCheck', transfer: [port] });
  };
  const { supervisor, begin } = await started({ tasks: { job } });
  const run = await begin('job');
  await eventually(() => supervisor.status().state === 'paused');
  run.cancel();
  await run.settled;
  await eventually(() => supervisor.status().state === 'running');
  expect(count()).toBe(0);
});

it.each([
  ['is terminated', ({ thread }) => thread.terminate()],
  ['throws', ({ letPast }) => letPast(1)],
  ['exits', ({ letPast, cells }) => Atomics.store(cells, 2, 1) && letPast(1)],
])(
  'G4: a thread that %s takes its delegates and votes, leaves its holds, and is reported',
  async (_how, die) => {
    const { supervisor, errors } = await started({ tasks });
    const side = connectThread(supervisor, 'die');
    await side.reaches(1);
    await eventually(() => supervisor.status().state === 'paused');
    die(side);
    await eventually(() => errors.length > 0);
    const error = { code: 'THREAD_FAILED', message: expect.stringContaining('resume("side")') };
    expect(errors.splice(0)).toMatchObject([{ source: 'thread', name: 'side', error }]);
    expect(supervisor.status().holds).toMatchObject([{ owner: 'side', scope: { tag: 'mine' } }]);
    expect(await supervisor.run('double', 1)).toBe(2);
  },
);

describe('a connection', () => {
  it('vetoes dispatches by task, and follows its delegates as their answers change', async () => {
    const { supervisor, remote } = await connectedHere();
    let isFull = false;
    const remove = remote.control('dispatch', ({ task }) => task !== 'fail');
    remote.control('pause', () => isFull);
    expect(await supervisor.dispatch('fail')).toMatchObject({ reason: 'vetoed' });
    expect(await supervisor.run('double', 1)).toBe(2);
    remove();
    expect((await supervisor.dispatch('fail')).accepted).toBe(true);
    isFull = true;
    await eventually(() => supervisor.status().state === 'paused');
    isFull = false;
    await eventually(() => supervisor.status().state === 'running');
  });

  it('lets a delegate remove itself, and a removed listener hears nothing that was on its way', async () => {
    const { supervisor, remote } = await connectedHere();
    let asked = 0;
    const remove = remote.control('pause', () => ++asked === 1 || (remove() ?? true));
    await eventually(() => asked === 2);
    expect(await supervisor.run('double', 0)).toBe(0);
    const heard = [];
    const stop = remote.on('run.settled', (event) => heard.push(event));
    await remote.status();
    await supervisor.run('double', 1);
    stop();
    await remote.status();
    expect(heard).toEqual([]);
  });

  it('G12: reports a listener or delegate that throws, and counts the delegate as a pause', async () => {
    const { supervisor, remote, errors } = await connectedHere();
    const boom = (words) => () => {
      throw new Error(words);
    };
    remote.on('hold.taken', boom('listener'));
    await remote.status();
    remote.control('pause', boom('delegate'));
    await eventually(() => errors.length >= 2);
    await aWhile(250);
    expect(errors.splice(0).map(({ error }) => error.message)).toEqual(['delegate', 'listener']);
    expect(supervisor.status().state).toBe('paused');
  });

  it("G4: ends its own holds, and not the operator's", async () => {
    const { supervisor, remote } = await connectedHere();
    supervisor.pause();
    const hold = await remote.pause();
    await remote.resume();
    await hold.release();
    await expect(hold.confirmed()).rejects.toMatchObject({ code: 'HOLD_RELEASED' });
    expect(supervisor.status().holds).toMatchObject([{ owner: 'operator' }]);
  });

  it('carries errors, cancellation and time-outs whole', async () => {
    const { remote, clock } = await connectedHere();
    await expect(remote.run('fail')).rejects.toMatchObject({ message: 'no', status: 500 });
    await expect(remote.dispatch('nope')).rejects.toMatchObject({
      code: 'UNKNOWN_TASK',
      known: Object.keys(tasks),
    });
    const { run } = await remote.dispatch('idle');
    const confirming = (await remote.pause()).confirmed({ timeoutMs: 5 }).catch((error) => error);
    await remote.status();
    await clock.advance(5);
    expect(await confirming).toMatchObject({ code: 'PAUSE_TIMEOUT', blockers: [{ id: run.id }] });
    await run.cancel('enough');
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'enough' });
  });

  it('survives values that cannot be cloned', async () => {
    const { remote } = await connectedHere();
    const heard = new Promise((resolve) => remote.on('run.progress', resolve));
    await expect(remote.run('odd')).rejects.toMatchObject({ code: 'THREAD_FAILED' });
    expect((await heard).value).toContain('Function');
    await expect(remote.dispatch('double', () => {})).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    await expect(remote.run('double', 1, { signal: AbortSignal.abort() })).rejects.toThrow(
      'cannot cross threads',
    );
    expect(await remote.run('double', 1)).toBe(2);
  });

  it('G11: gets the outcomes of a shutdown before it closes', async () => {
    const { supervisor, remote, clock } = await connectedHere();
    const { run } = await remote.dispatch('idle');
    void supervisor.shutdown({ graceMs: 0 });
    await clock.advance(0);
    await remote.closed;
    expect(await run.settled).toEqual({ status: 'interrupted' });
  });

  it('once closed has no vote, even when its seat is taken again, and answers no call', async () => {
    const { supervisor, remote } = await connectedHere();
    remote.vote(true);
    await eventually(() => supervisor.status().state === 'paused');
    const pending = remote.status().catch((error) => error.code);
    remote.close();
    await eventually(() => supervisor.status().state === 'running');
    openSupervisorPort(supervisor);
    remote.vote(true);
    expect([await pending, await supervisor.run('double', 1)]).toEqual(['INVALID_STATE', 2]);
    await expect(remote.dispatch('double', 1)).rejects.toMatchObject({ code: 'INVALID_STATE' });
  });

  it('needs a fresh port of its own, of which there are at most 1,024', async () => {
    const { supervisor } = await started();
    expect(() => connectSupervisor(new MessageChannel().port1)).toThrow(
      'must be a port from openSupervisorPort',
    );
    expect(() => connectSupervisor()).toThrow('must be a port from openSupervisorPort');
    const ports = Array.from({ length: 1024 }, () => openSupervisorPort(supervisor));
    expect(() => openSupervisorPort(supervisor)).toThrow(expect.objectContaining({ code: 'LIMIT_EXCEEDED' }));
    connectSupervisor(ports[0]).close();
    await eventually(() => openSupervisorPort(supervisor));
  });
});
