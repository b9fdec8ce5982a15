import { describe, expect, it } from 'vitest';
import { preview } from '../../src/inspector/preview.js';
import { served } from './served.js';

async function viewed(options, supervisorOptions) {
  const system = await served(options, supervisorOptions);
  const view = async (query = {}) => (await system.ask(`api/view?${new URLSearchParams(query)}`)).body;
  return { ...system, view };
}

describe("the page's view", () => {
  const tasks = {
    tell(input, ctx) {
      ctx.progress(`${input} so far`);
      if (input === 'secret failure') throw new Error(input);
      return `${input} result`;
    },
  };

  it.each([
    ['secret', false],
    ['secret failure', false],
    ['secret', true],
    ['secret failure', true],
  ])('shows the values of the run %j only if the app opts in (%s)', async (input, showValues) => {
    const { view, begin, supervisor } = await viewed({ showValues }, { tasks });
    const hold = supervisor.pause();
    const run = await begin('tell', input, { whenPaused: 'queue' });
    const isShown = async () => JSON.stringify(await view({ chosen: `run:${run.id}` })).includes('secret');
    expect(await isShown()).toBe(showValues);
    await hold.release();
    await run.settled;
    expect(await isShown()).toBe(showValues);
  });

  it('sends each entry once, and all again to a page that knew an earlier process', async () => {
    const { view, begin } = await viewed();
    await begin('echo');
    const { instance, log } = await view();
    expect(log.entries.at(-1)).toMatchObject({ actor: { name: 'echo' }, to: { name: 'completed' } });
    expect((await view({ instance, after: log.cursor })).log.entries).toEqual([]);
    expect((await view({ instance: 'earlier', after: log.cursor })).log).toEqual(log);
  });

  it('stays small under a flood of runs, which pushes out no hold and is reported as skipped', async () => {
    const { view, supervisor } = await viewed();
    await supervisor.pause({ owner: 'ana' }).release();
    await Promise.all(Array.from({ length: 3000 }, () => supervisor.run('echo')));
    const { log } = await view();
    expect(log.entries.length).toBeLessThan(600);
    expect(log.skipped + log.entries.length).toBe(log.cursor);
    expect(Object.keys(log.gaps)).toEqual(['run']);
    expect(log.entries).toContainEqual(
      expect.objectContaining({ kind: 'requested', hold: expect.objectContaining({ owner: 'ana' }) }),
    );
  });

  it('counts every run, lists blockers first, and finds any other', async () => {
    const { view, supervisor, begin } = await viewed({}, { concurrency: 1 });
    for (let each = 0; each < 300; each++) await supervisor.dispatch('echo', 0, { delayMs: 1000 });
    const blocker = await begin('upload');
    const last = await begin('echo');
    supervisor.pause();
    const whole = await view({ runs: 10 });
    expect(whole).toMatchObject({ hasMoreRuns: true, runCounts: { delayed: 300, queued: 1, pausing: 1 } });
    expect(whole.actors.slice(2)).toHaveLength(10);
    expect(whole.actors[2]).toMatchObject({ id: blocker.id, isBlocker: true });
    for (const find of [last.id, 'ECHO queued']) {
      expect((await view({ find })).actors.slice(2)).toMatchObject([{ id: last.id }]);
    }
  });
});

describe('a preview', () => {
  it('reads like the value', () => {
    const value = { text: 'é', list: [1n, null], map: new Map([[1, new Set([2])]]), error: new Error('no') };
    expect(preview(value)).toBe('{ text: "é", list: [1, null], map: Map(1 => Set(2)), error: Error("no") }');
  });

  it('is short for huge, deep and circular values', () => {
    const loop = {};
    loop.self = loop;
    let wide = ['x'.repeat(1e7)];
    for (let depth = 0; depth < 50; depth++) wide = Array(1000).fill(wide);
    expect(preview(loop)).toBe('{ self: [circular] }');
    for (const value of [wide, 'x'.repeat(1e7), new Array(2 ** 32 - 1), Buffer.alloc(1e7)]) {
      expect(preview(value).length).toBeLessThanOrEqual(2001);
    }
  });

  it("G9: runs none of the value's code", () => {
    const calls = [];
    const note = () => calls.push('called');
    const value = { toJSON: note, toString: note, proxy: new Proxy({}, { ownKeys: note, get: note }) };
    Object.defineProperty(value, 'lazy', { get: note, enumerable: true });
    expect(preview(value)).toContain('lazy: [getter]');
    expect(calls).toEqual([]);
  });
});
