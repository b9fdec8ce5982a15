import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Lease } from '../../src/postgres/lease.js';

// Its rounds, its age and its ends are in test/postgres/lease.test.ts.

const LEASE_MS = 100_000;
const TRUSTED_MS = 80_000;
const RAN_OUT = /may or may not have been stored\.$/;

beforeEach(() => void vi.useFakeTimers({ toFake: ['Date', 'setTimeout', 'clearTimeout'] }));
afterEach(() => void vi.useRealTimers());

function leased() {
  const listener = { lapsed: vi.fn(), report: vi.fn() };
  return { lease: new Lease({ renew: async () => ({}) }, LEASE_MS, listener), ...listener };
}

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
  const { lease, lapsed } = leased();
  await lease.exchange({});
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
  expect(lease.lapse().message).toMatch(RAN_OUT);
});

test('a failure that is no Error is reported, and left out of its end', async () => {
  const { lease, report } = leased();
  const answer = lease.persist(() => Promise.reject('cut')).catch((error) => error);
  await vi.advanceTimersByTimeAsync(0);
  const ending = lease.lapse();
  await vi.advanceTimersByTimeAsync(100);
  expect(await answer).toBe(ending);
  expect([ending.message, report.mock.calls]).toEqual([expect.stringMatching(RAN_OUT), [['cut']]]);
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
