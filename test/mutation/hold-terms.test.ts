import { expect, test, vi } from 'vitest';
import { latch, started, watch } from '../support/harness.js';

test.for([
  { first: 10, second: 30, expiresInMs: 30 },
  { first: 30, second: 10, expiresInMs: 30 },
  { first: 10, second: undefined, expiresInMs: undefined },
])('G4: pausing again keeps the later expiry of $first and $second, and the reason', async (terms) => {
  const { supervisor, clock } = await started();
  supervisor.pause({ owner: 'limit', reason: 'busy', expiresInMs: terms.first });
  supervisor.pause({ owner: 'limit', expiresInMs: terms.second });
  const [{ reason, expiresAt }] = supervisor.status().holds;
  expect([reason, expiresAt]).toEqual(['busy', terms.expiresInMs && clock.now() + terms.expiresInMs]);
  await clock.advance(29);
  expect(supervisor.status().holds).toHaveLength(1);
  await clock.advance(1);
  expect(supervisor.status().holds).toHaveLength(terms.expiresInMs ? 0 : 1);
});

test("G4: a released hold's expiry and its handle do not end the owner's next hold", async () => {
  const { supervisor, clock } = await started();
  const old = supervisor.pause({ owner: 'limit', expiresInMs: 10 });
  await old.release();
  expect(clock.pendingTimers).toBe(0);
  supervisor.pause({ owner: 'limit' });
  await old.release();
  await supervisor.resume('limit');
  expect(supervisor.status().holds).toEqual([]);
});

test('G9: a whilePaused hold on a run outlasts that run', async () => {
  const [end, copied] = [latch(), latch()];
  const { supervisor, begin, flush } = await started({ tasks: { job: () => end.promise } });
  const { id } = await begin('job');
  const backup = watch(supervisor.whilePaused({ mode: 'drain', scope: { run: id } }, () => copied.promise));
  end.open();
  await flush();
  expect(supervisor.status().holds).toMatchObject([{ owner: 'whilePaused', confirmed: true }]);
  copied.open();
  await flush();
  expect(backup.state).toBe('resolved');
});

test('a whilePaused call that has the turn is named by an id of its own', async () => {
  const { supervisor, clock } = await started();
  const ids = [];
  for (const reason of ['first', 'second']) {
    const nested = watch(
      supervisor.whilePaused({ reason }, () => supervisor.whilePaused({ timeoutMs: 1 }, vi.fn())),
    );
    await clock.advance(1);
    ids.push(nested.value.blockers[0].id);
  }
  expect(new Set(ids).size).toBe(2);
});

test('G1: a run that a pause delegate cancels as it is asked does not take the place of the next', async () => {
  const job = vi.fn();
  const { supervisor, flush } = await started({ tasks: { job } });
  const hold = supervisor.pause();
  const { run } = await supervisor.dispatch('job', 'first', { whenPaused: 'queue' });
  await supervisor.dispatch('job', 'second', { whenPaused: 'queue' });
  supervisor.control('pause', () => Boolean(run.cancel()));
  await hold.release();
  await flush();
  expect(job.mock.calls.map(([input]) => input)).toEqual(['second']);
});

test('an idle worker is paused by a hold that covers it, and hears of no other', async () => {
  const paused: string[] = [];
  const inspect = (seen) =>
    seen.type === '@xstate.event' && seen.event.type === 'pause' && paused.push(seen.actorRef.id);
  const workers = {
    idle: { work() {}, tags: ['disk'] },
    busy: { work: () => latch().promise, tags: ['disk'] },
    free: { work() {} },
  };
  const { supervisor, flush } = await started({ workers, inspect });
  supervisor.worker('busy').wake();
  await flush();
  supervisor.pause({ scope: { tag: 'disk' } });
  expect(Object.values(supervisor.status().workers).map(({ state }) => state)).toEqual([
    'paused',
    'pausing',
    'resting',
  ]);
  expect(paused.filter((id) => id !== 'supervisor').sort()).toEqual(['busy', 'idle']);
});

test("G11: a hold's expiry does not keep the process alive", async () => {
  const { supervisor, clock } = await started();
  const unref = vi.fn();
  const { setTimeout } = clock;
  clock.setTimeout = (callback, ms) => Object.assign(setTimeout(callback, ms), { unref });
  supervisor.pause({ owner: 'limit', expiresInMs: 10 });
  expect(unref).toHaveBeenCalledOnce();
});

test('G3: a hold that is released in mid-transition, before it was enforced, pauses nothing', async () => {
  const { supervisor, begin } = await started({ tasks: { job: () => latch().promise } });
  await begin('job');
  const events: string[] = [];
  const subscription = supervisor.actor.subscribe(() => {
    subscription.unsubscribe();
    void supervisor.pause({ owner: 'brief', mode: 'abort' }).release();
  });
  supervisor.on('hold.confirmed', ({ hold }) => events.push(hold.owner));
  await begin('job');
  expect([events, supervisor.status().runs.running]).toEqual([[], 2]);
});

test('G9: a waiting whilePaused call covers a caller whose own call has not had its turn', async () => {
  const after = vi.fn();
  const go = latch();
  const job = (_, ctx) =>
    Promise.all([
      ctx.whilePaused({}, vi.fn()),
      ctx.step('beside', (step) => go.promise.then(step.checkpoint).then(after)),
    ]);
  const { supervisor, begin, flush } = await started({ tasks: { job } });
  supervisor.acquire('request');
  await begin('job');
  watch(supervisor.whilePaused({}, vi.fn()));
  go.open();
  await flush();
  expect(after).not.toHaveBeenCalled();
});
