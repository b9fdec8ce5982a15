import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Lease } from '../../src/postgres/lease.js';

const LEASE_MS = 100_000;
const TRUSTED_MS = 80_000;
const RAN_OUT =
  "This node's lease in PostgreSQL ran out, so its runs move, and its last write may or may not have been stored.";

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date', 'setTimeout', 'clearTimeout'] }));
afterEach(() => void vi.useRealTimers());

/** A lease whose calls the test answers by hand. */
function leased() {
  const calls = [];
  const renew = (name, round) =>
    new Promise((resolve, reject) => calls.push({ name, round, resolve, reject }));
  const listener = { lapsed: vi.fn(), report: vi.fn() };
  const lease = new Lease({ renew }, LEASE_MS, listener);
  const exchange = (request = {}) => lease.exchange(request).catch((error) => error);
  async function renewed() {
    const reply = exchange();
    calls.at(-1).resolve({});
    await reply;
  }
  async function refuse(error) {
    calls.at(-1).reject(error);
    await vi.advanceTimersByTimeAsync(100);
  }
  return { lease, calls, exchange, renewed, refuse, ...listener };
}

test('each round has the token, the length of the lease and the next number', async () => {
  const { lease, calls, exchange, renewed } = leased();
  await renewed();
  const reply = exchange({ roots: ['a'] });
  calls[1].resolve({ claim: 'b' });
  expect(await reply).toEqual({ claim: 'b' });
  expect(calls[1]).toMatchObject({
    name: 'exchange',
    round: { roots: ['a'], token: lease.token, serial: 2, leaseMs: LEASE_MS },
  });
});

test('G18: it runs out before the server would say so, counted from when its latest round was first sent', async () => {
  const { lease, calls, exchange, renewed, refuse, lapsed } = leased();
  await renewed();
  vi.advanceTimersByTime(50_000);
  const reply = exchange();
  await refuse(new Error('cut'));
  vi.advanceTimersByTime(9900);
  calls.at(-1).resolve({});
  await reply;
  vi.advanceTimersByTime(TRUSTED_MS - 10_000 - 1);
  expect([lease.isTrusted, lapsed.mock.calls.length]).toEqual([true, 0]);
  vi.advanceTimersByTime(1);
  expect([lease.isTrusted, lapsed.mock.calls.length]).toEqual([false, 1]);
  expect(await exchange()).toMatchObject({ code: 'STORE_FAILED', message: RAN_OUT });
  expect([calls.length, lapsed.mock.calls.length]).toEqual([3, 1]);
});

test('a round that fails is sent again unchanged, after a pause, and each outage is reported once', async () => {
  const { calls, exchange, refuse, report } = leased();
  const [first, second] = [new Error('first'), new Error('second')];
  const reply = exchange();
  calls[0].reject(first);
  await vi.advanceTimersByTimeAsync(99);
  expect(calls).toHaveLength(1);
  await vi.advanceTimersByTimeAsync(1);
  await refuse(new Error('again'));
  expect(calls.map(({ round }) => round)).toEqual(Array(3).fill(calls[0].round));
  calls[2].resolve({});
  await reply;
  void exchange();
  await refuse(second);
  expect(report.mock.calls).toEqual([[first], [second]]);
});

test('G18: it ends when the server says that it has run out', async () => {
  const { lease, calls, exchange, lapsed } = leased();
  const reply = exchange();
  calls[0].resolve({ isLapsed: true });
  expect(await reply).toMatchObject({ code: 'STORE_FAILED', message: RAN_OUT });
  expect([lease.isTrusted, lapsed.mock.calls.length]).toEqual([false, 1]);
});

test('G18: a process that was frozen past its lease does not use the answer that waited for it', async () => {
  const { calls, exchange, lapsed } = leased();
  const reply = exchange();
  vi.setSystemTime(Date.now() + TRUSTED_MS);
  calls[0].resolve({ claim: 'stale' });
  expect(await reply).toMatchObject({ code: 'STORE_FAILED' });
  expect(lapsed).toHaveBeenCalledOnce();
});

test('a call that gets no answer ends with the lease, whose error names the last failure', async () => {
  const { exchange, renewed, refuse, report } = leased();
  await renewed();
  const reply = exchange();
  await refuse(new Error('The cable is cut.'));
  vi.advanceTimersByTime(TRUSTED_MS);
  expect(await reply).toMatchObject({ message: `${RAN_OUT} The cable is cut.` });
  expect(report).toHaveBeenCalledOnce();
});

test('one that is given up ends its calls with the first reason, reports nothing and leaves no timer', async () => {
  const { lease, exchange, renewed, lapsed, report } = leased();
  await renewed();
  const reply = exchange();
  const ending = lease.end('Closed.');
  expect(lease.end('Closed again.')).toBe(ending);
  expect(await reply).toBe(ending);
  expect(ending.message).toBe('Closed.');
  expect([lease.isTrusted, vi.getTimerCount()]).toEqual([false, 0]);
  expect([...lapsed.mock.calls, ...report.mock.calls]).toEqual([]);
});

test('G18: a lease that was never renewed makes no call from the moment that it is too old', async () => {
  const { lease, lapsed } = leased();
  const call = vi.fn(async () => 'answer');
  vi.advanceTimersByTime(TRUSTED_MS - 1);
  expect(await lease.persist(call)).toBe('answer');
  vi.advanceTimersByTime(1);
  await expect(lease.persist(call)).rejects.toMatchObject({ code: 'STORE_FAILED' });
  expect([call.mock.calls.length, lapsed.mock.calls.length]).toEqual([1, 1]);
});

test('G18: an answered read does not renew it', async () => {
  const { lease, lapsed, renewed } = leased();
  await renewed();
  vi.advanceTimersByTime(TRUSTED_MS / 2);
  await lease.persist(async () => 'read');
  vi.advanceTimersByTime(TRUSTED_MS / 2);
  expect([lease.isTrusted, lapsed.mock.calls.length]).toEqual([false, 1]);
});

test('its end does not name a failure that it has got over', async () => {
  const { lease } = leased();
  const answer = lease.persist(vi.fn().mockRejectedValueOnce(new Error('cut')).mockResolvedValue('answer'));
  await vi.advanceTimersByTimeAsync(100);
  expect(await answer).toBe('answer');
  expect(lease.lapse().message).toBe(RAN_OUT);
});

test('a failure that is no Error is reported, and left out of its end', async () => {
  const { lease, report } = leased();
  const answer = lease.persist(() => Promise.reject('cut')).catch((error) => error);
  await vi.advanceTimersByTimeAsync(0);
  const ending = lease.lapse();
  await vi.advanceTimersByTimeAsync(100);
  expect(await answer).toBe(ending);
  expect([ending.message, report.mock.calls]).toEqual([RAN_OUT, [['cut']]]);
});

test('every call that waits ends with it', async () => {
  const { lease } = leased();
  const answers = [1, 2].map(() => lease.persist(() => new Promise(() => {})).catch((error) => error));
  const ending = lease.lapse();
  expect(await Promise.all(answers)).toEqual([ending, ending]);
});

test('it keeps no answer in memory', async () => {
  setFlagsFromString('--expose-gc');
  const { lease } = leased();
  const answer = await lease.persist(async () => ({})).then((value) => new WeakRef(value));
  await new Promise(setImmediate);
  runInNewContext('gc')();
  expect([answer.deref(), lease.isTrusted]).toEqual([undefined, true]);
});
