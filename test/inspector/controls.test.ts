import { describe, expect, it } from 'vitest';
import { latch } from '../support/harness.js';
import { served } from './served.js';

describe('the control API', () => {
  it('answers api/status with status()', async () => {
    const { ask, supervisor } = await served();
    supervisor.pause({ reason: 'déploiement' });
    expect((await ask('api/status')).body).toEqual(supervisor.status());
  });

  it('G3: a pause names its blocker while it waits, and is confirmed only once that is still', async () => {
    const { stream, begin, sent } = await served();
    await begin('upload');
    const pause = await stream('api/pause', { owner: 'ana', reason: 'deploy' });
    expect((await pause.line('requested')).hold).toMatchObject({ owner: 'ana', confirmed: false });
    expect((await pause.line('waiting')).blockers).toMatchObject([{ name: 'upload', step: 'send' }]);
    expect(pause.lines.map(({ type }) => type)).not.toContain('confirmed');
    sent.open();
    expect((await pause.line('confirmed')).hold).toMatchObject({ reason: 'deploy', confirmed: true });
  });

  it('G3: a pause that times out names its blockers, and the hold stays', async () => {
    const { stream, begin, clock, supervisor } = await served();
    await begin('upload');
    const pause = await stream('api/pause', { timeoutMs: 100 });
    await clock.advance(100);
    const { error } = await pause.line('error');
    expect(error).toMatchObject({ code: 'PAUSE_TIMEOUT', blockers: [{ name: 'upload' }] });
    expect(supervisor.status().state).toBe('pausing');
  });

  it("G4: resume ends one owner's hold, and says which still stand", async () => {
    const { ask, supervisor } = await served();
    supervisor.pause({ owner: 'backup' });
    await ask('api/pause', { wait: false });
    expect((await ask('api/resume', {})).body).toMatchObject({
      released: true,
      holds: [{ owner: 'backup' }],
    });
    expect((await ask('api/resume', {})).body.released).toBe(false);
  });

  it('G8: cancel ends a run, and an unknown id is an error', async () => {
    const { ask, begin, sent } = await served();
    const run = await begin('upload');
    expect((await ask('api/cancel', { runId: run.id, reason: 'no' })).body.run.state).toBe('cancelling');
    sent.open();
    expect(await run.settled).toEqual({ status: 'cancelled', reason: 'no' });
    const unknown = await ask('api/cancel', { runId: 'nope' });
    expect(unknown).toMatchObject({ status: 404, body: { error: { code: 'UNKNOWN_RUN' } } });
  });

  it('carries out worker actions, and says when a stop has not finished', async () => {
    const cycle = latch();
    const payloads = [];
    const work = (ctx) => payloads.push(ctx.payload) && cycle.promise;
    const { ask, flush } = await served({}, { workers: { indexer: { work } } });
    const act = async (action, more) => (await ask('api/worker', { name: 'indexer', action, ...more })).body;
    await act('wake', { payload: 7 });
    await flush();
    expect(payloads).toEqual([7]);
    expect(await act('stop', { timeoutMs: 0 })).toMatchObject({ done: false, worker: { state: 'stopping' } });
    cycle.open();
    expect(await act('disable')).toMatchObject({ done: true, worker: { state: 'disabled' } });
    expect((await act('enable')).worker.state).not.toBe('disabled');
  });

  it.each([
    ['api/pause', { mode: 'hard' }, 400, 'pause.mode'],
    ['api/pause', { timeoutMs: -1 }, 400, 'pause.timeoutMs'],
    ['api/pause', { scope: { task: 'nope' } }, 404, 'Known tasks: upload, echo'],
    ['api/pause', '{"owner":', 400, 'not JSON'],
    ['api/pause', [], 400, 'JSON object'],
    ['api/pause', { reason: 'x'.repeat(70_000) }, 413, 'at most 65536 bytes'],
    ['api/resume', { who: 'me' }, 400, 'resume.who'],
    ['api/cancel', {}, 400, 'cancel.runId'],
    ['api/worker', { name: 'nope', action: 'wake' }, 404, 'Known workers: indexer'],
    ['api/worker', { name: 'indexer', action: 'status' }, 400, 'worker.action'],
    ['api/exec', { owner: 'me' }, 400, 'whilePaused.owner'],
    ['api/exec', { leaseMs: 1 }, 400, 'exec.leaseMs'],
  ])('names the fault in bad input to %s, and takes no hold (%#)', async (route, body, status, words) => {
    const { ask, supervisor } = await served();
    const answer = await ask(route, body);
    expect([answer.status, answer.body.error.message]).toEqual([status, expect.stringContaining(words)]);
    expect(supervisor.status().holds).toEqual([]);
  });
});
