import { describe, expect, it } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { eventually } from '../support/eventually.js';
import { latch, watch } from '../support/harness.js';
import { BRIEFLY, expectBlocked, fleetOn, PATIENTLY, sharedRedis } from './fleet.js';

describe.skipIf(lacksProgram('redis-server'))('shared holds', () => {
  const redis = sharedRedis();
  async function pair() {
    const fleet = fleetOn(redis);
    return { fleet, a: await fleet.node('a'), b: await fleet.node('b') };
  }
  const unheard = { kind: 'node', name: 'b', step: 'not acknowledged' };

  it('G3: a pause waits for every node, and a time-out names the node and its blocker', async () => {
    const { a, b } = await pair();
    const { first } = await b.busy();
    const hold = a.supervisor.pause({ reason: 'migration' });
    const blocker = { kind: 'run', name: 'twoSteps', step: 'first', node: 'b' };
    await expectBlocked(hold, [blocker]);
    await expect(hold.confirmed(BRIEFLY)).rejects.toThrow('in "first" on node "b"');
    expect(a.supervisor.status()).toMatchObject({
      state: 'pausing',
      nodes: [
        { name: 'a', state: 'live' },
        { name: 'b', state: 'live', blockers: [blocker] },
      ],
    });

    first.open();
    await hold.confirmed(PATIENTLY);
    expect(await b.supervisor.dispatch('note', 'x')).toMatchObject({ holds: [{ reason: 'migration' }] });
    await eventually(() => expect(b.supervisor.status().state).toBe('paused'));
    expect(b.log).toEqual(['first']);
    await b.supervisor.resume();
    await eventually(() =>
      expect([a.supervisor.status().state, b.log]).toEqual(['running', ['first', 'second']]),
    );
    expect([...a.errors, ...b.errors]).toEqual([]);
  });

  it('G4: holds are independent, and outlive their taker', async () => {
    const { a, b } = await pair();
    await a.supervisor.pause({ owner: 'deploy' }).confirmed(PATIENTLY);
    await b.supervisor.pause().confirmed(PATIENTLY);
    await a.supervisor.shutdown();
    await b.supervisor.resume();
    expect(b.owners()).toEqual(['deploy']);
    await eventually(() =>
      expect(b.supervisor.status()).toMatchObject({ state: 'paused', nodes: [{ name: 'b' }] }),
    );
  });

  it('clusters with different names share nothing', async () => {
    const [{ a }, { b }] = [await pair(), await pair()];
    await b.busy();
    await a.supervisor.pause().confirmed(PATIENTLY);
    expect(b.owners()).toEqual([]);
  });

  it('a node scope holds one node, and waits for no other', async () => {
    const { a, b } = await pair();
    await a.busy();
    await a.supervisor.pause({ scope: { node: 'b' } }).confirmed(PATIENTLY);
    expect((await b.supervisor.dispatch('note', 'x')).accepted).toBe(false);
    expect(b.supervisor.acquire('request').accepted).toBe(false);
    expect((await a.supervisor.dispatch('note', 'x')).accepted).toBe(true);
  });

  it('G3: a hold on a node that does not exist is never confirmed', async () => {
    const { a } = await pair();
    await expectBlocked(a.supervisor.pause({ scope: { node: 'bb' } }), [{ step: 'not registered' }]);
  });

  it('G1: a node that joins during a confirmed pause starts nothing, and the pause stays confirmed', async () => {
    const { fleet, a } = await pair();
    await a.supervisor.pause().confirmed(PATIENTLY);
    const states = [];
    a.supervisor.on('state.changed', ({ state }) => states.push(state));
    let cycles = 0;
    const c = await fleet.node('c', { workers: { tick: { intervalMs: 1, work: () => void cycles++ } } });
    await eventually(() => expect(a.supervisor.status().nodes).toHaveLength(3));
    await eventually(() => expect(c.supervisor.status().state).toBe('paused'));
    expect([cycles, states]).toEqual([0, []]);
    await a.supervisor.resume();
    await eventually(() => expect(cycles).toBeGreaterThan(0));
  });

  it('G1: a node that resumed before it started begins nothing until Redis has forgotten the hold', async () => {
    const { fleet, a } = await pair();
    await a.supervisor.pause().confirmed(PATIENTLY);
    const c = await fleet.node('c', { start: false });
    await c.supervisor.resume();
    await c.supervisor.start();
    expect(c.owners()).toEqual(['operator']);
    await eventually(() => expect([a.owners(), c.owners()]).toEqual([[], []]));
  });

  it('G3: an acknowledgement from before a release does not count for the next pause', async () => {
    const { a, b } = await pair();
    await a.supervisor.pause().confirmed(PATIENTLY);
    b.proxy.unplug();
    void a.supervisor.resume();
    const again = a.supervisor.pause();
    await expectBlocked(again, [unheard]);
    b.proxy.plugIn();
    await again.confirmed(PATIENTLY);
  });

  it('G3: an acknowledgement does not count once the mode is raised, by any node', async () => {
    const { fleet, a, b } = await pair();
    const hold = a.supervisor.pause({ mode: 'drain' });
    await hold.confirmed(PATIENTLY);
    b.proxy.unplug();
    const confirmed = [];
    a.supervisor.on('hold.confirmed', (event) => confirmed.push(event));
    await (await fleet.operator()).pause({ mode: 'abort' });
    await eventually(() => expect(a.supervisor.status().holds).toMatchObject([{ mode: 'abort' }]));
    await expectBlocked(hold, [unheard]);
    expect(confirmed).toEqual([]);
  });

  it('pausing again from a node that has not heard of the hold never weakens it', async () => {
    const { a, b } = await pair();
    const requests = latch();
    // A round that its joining has left due would tell it of the hold.
    Object.assign(b.proxy.faults, { losesHints: true, requestsWaitFor: requests.promise });
    await expectBlocked(a.supervisor.pause({ owner: 'x', mode: 'abort', reason: 'first' }), [unheard]);
    b.supervisor.pause({ owner: 'x', mode: 'drain', expiresInMs: 1 });
    requests.open();
    await eventually(() => expect(a.supervisor.status().state).toBe('paused'));
    expect(b.supervisor.status().holds).toMatchObject([{ owner: 'x', mode: 'abort', reason: 'first' }]);
    expect(b.supervisor.status().holds[0].expiresAt).toBeUndefined();
  });

  it("a hold expires by Redis's clock, however wrong its taker's is", async () => {
    const fleet = fleetOn(redis);
    const clock = { now: () => Date.now() - 86_400_000, setTimeout, clearTimeout };
    const [a, b] = [await fleet.node('a', { clock }), await fleet.node('b')];
    await a.supervisor.pause({ owner: 'long', expiresInMs: 600_000 }).confirmed(PATIENTLY);
    expect(b.supervisor.status().holds[0].expiresAt - Date.now()).toBeGreaterThan(500_000);
    a.supervisor.pause({ owner: 'short', expiresInMs: 50 });
    await eventually(() => expect([a.owners(), b.owners()]).toEqual([['long'], ['long']]));
  });

  it('G3: a hold is not confirmed past its expiry, though its taker has not heard of it', async () => {
    const { a, b } = await pair();
    let hold;
    // On a busy machine it may expire before it is confirmed.
    await eventually(() => {
      hold = a.supervisor.pause({ owner: 'short', expiresInMs: 1000 });
      return hold.confirmed(PATIENTLY);
    });
    const answers = latch();
    a.proxy.faults.answersWaitFor = answers.promise;
    await eventually(() => expect(b.owners()).toEqual([]));
    await expect(hold.confirmed(BRIEFLY)).rejects.toThrow();
    expect(a.supervisor.status().state).not.toBe('paused');
    answers.open();
  });

  it('a node that misses the notification learns of the hold at its heartbeat', async () => {
    const fleet = fleetOn(redis);
    const [a, b] = [await fleet.node('a'), await fleet.node('b', { store: { leaseMs: 3000 } })];
    b.proxy.faults.losesHints = true;
    await a.supervisor.pause().confirmed(PATIENTLY);
    expect(b.owners()).toContain('operator');
  });

  it('a node that reconnects reads what it missed, and is a blocker until then', async () => {
    const fleet = fleetOn(redis);
    const [a, b] = [await fleet.node('a'), await fleet.node('b', { store: { leaseMs: 3_600_000 } })];
    b.proxy.unplug();
    const hold = a.supervisor.pause();
    await expectBlocked(hold, [unheard]);
    b.proxy.plugIn();
    await hold.confirmed(PATIENTLY);
  });

  it('G4: a release that is sent twice does not end the hold that was taken in between', async () => {
    const { a, b } = await pair();
    const first = a.supervisor.pause();
    await first.confirmed(PATIENTLY);
    a.proxy.faults.losesAnswerTo = 'hold.delete';
    await expect(first.release()).rejects.toMatchObject({ code: 'STORE_FAILED' });
    await eventually(() => expect(b.owners()).toEqual([]));
    const second = b.supervisor.pause();
    await expectBlocked(second, [{ kind: 'node' }]);
    a.proxy.plugIn();
    await second.confirmed(PATIENTLY);
    await eventually(() => expect(a.owners()).toEqual(['operator']));
  });

  it('G9: bodies take turns across the cluster', async () => {
    const { fleet, a, b } = await pair();
    const body = countingBody();
    const takers = [a.supervisor, b.supervisor, await fleet.operator()];
    const turns = [...takers, ...takers, ...takers].map((taker) => taker.whilePaused(PATIENTLY, body));
    expect(await Promise.all(turns)).toEqual(Array(9).fill(1));
  });

  it('G9: handlers on different nodes that all want a turn each get one', async () => {
    const fleet = fleetOn(redis);
    const body = countingBody();
    const backup = (_, ctx) => ctx.whilePaused(PATIENTLY, body);
    const nodes = await Promise.all(
      ['a', 'b', 'c', 'd'].map((name) => fleet.node(name, { tasks: { backup } })),
    );
    expect(await Promise.all(nodes.map(({ supervisor }) => supervisor.run('backup')))).toEqual([1, 1, 1, 1]);
  });

  it('G10: a handler that is first in line is not aborted by a call that is behind it', async () => {
    const fleet = fleetOn(redis);
    const order = [];
    const terms = { ...PATIENTLY, mode: 'abort' };
    const backup = (_, ctx) => ctx.whilePaused(terms, () => void order.push('handler'));
    const [a, operator] = [await fleet.node('a', { tasks: { backup } }), await fleet.operator()];
    const { token } = a.supervisor.acquire('request');
    const first = a.supervisor.run('backup');
    await eventually(async () => expect((await operator.status()).holds).toHaveLength(1));
    const behind = operator.whilePaused(terms, () => void order.push('operator'));
    await eventually(async () => expect((await operator.status()).holds).toHaveLength(2));
    // Any write brings back the holds.
    await a.supervisor.resume('nobody');
    token.release();
    await Promise.all([first, behind]);
    expect(order).toEqual(['handler', 'operator']);
  });

  it('G10: handlers on different nodes that all want a turn in abort mode each get one', async () => {
    const fleet = fleetOn(redis);
    const body = countingBody();
    const backup = (_, ctx) => ctx.whilePaused({ ...PATIENTLY, mode: 'abort' }, body);
    const nodes = await Promise.all(['a', 'b', 'c'].map((name) => fleet.node(name, { tasks: { backup } })));
    expect(await Promise.all(nodes.map(({ supervisor }) => supervisor.run('backup')))).toEqual([1, 1, 1]);
  });

  it("G9: a cancel on another node waits for the body's end", async () => {
    const { a, b } = await pair();
    const { run, first } = await b.busy();
    const [began, end] = [latch(), latch()];
    const turn = a.supervisor.whilePaused(PATIENTLY, () => began.open() ?? end.promise);
    await eventually(() => expect(b.owners()).toEqual(['whilePaused']));
    first.open();
    await began.promise;
    run.cancel();
    const settled = watch(run.settled);
    await expect(b.supervisor.whilePaused(BRIEFLY, () => {})).rejects.toMatchObject({
      code: 'PAUSE_TIMEOUT',
    });
    expect(settled.state).toBe('pending');
    end.open();
    await turn;
    expect(await run.settled).toMatchObject({ status: 'cancelled' });
  });

  it('a disabled worker stays disabled on a node that starts later', async () => {
    const fleet = fleetOn(redis);
    const workers = { indexer: { work() {} } };
    await (await fleet.node('a', { workers })).supervisor.worker('indexer').disable();
    expect((await fleet.node('b', { workers })).supervisor.worker('indexer').status().state).toBe('disabled');
  });

  it('names and reasons stay text', async () => {
    const fleet = fleetOn(redis, 'é {a}:* "\n');
    const text = `'); é\u0000😀 \\ "__proto__"`;
    const [a, b] = [await fleet.node('a'), await fleet.node(text)];
    const terms = { owner: `${text}\ud800`, reason: `${text}\ud800`, scope: { node: text } };
    await a.supervisor.pause(terms).confirmed(PATIENTLY);
    expect(b.supervisor.status().holds).toMatchObject([terms]);
  });
});

/** A body that takes a moment, and returns the most bodies that it saw running at once. */
function countingBody() {
  let inside = 0;
  return async () => {
    const atEntry = ++inside;
    await new Promise((resolve) => setTimeout(resolve, 5));
    return Math.max(atEntry, inside--);
  };
}
