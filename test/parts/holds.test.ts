import { describe, expect, test, vi } from 'vitest';
import { coreOf } from '../../src/runtime/extension.js';
import { HoldIndex } from '../../src/runtime/holds/hold-index.js';
import { StandingHold } from '../../src/runtime/holds/standing-hold.js';
import { latch, started, watch } from '../support/harness.js';
import { lower } from '../support/limits.js';
import { runOf } from './entrants.js';

describe('the index of holds', () => {
  function indexOf(...terms) {
    const index = new HoldIndex();
    const holds = terms.map(({ except, ...more }) => {
      const hold = new StandingHold(
        { kind: except ? 'exclusive' : 'owned', mode: 'park', ...more },
        undefined,
      );
      index.add(Object.assign(hold, { except }));
      return hold;
    });
    return { index, holds };
  }

  test('lists a hold once, though it names both a run and its parent', () => {
    const { index, holds } = indexOf({ scope: { tag: 'a' } });
    expect(index.over(runOf(['a'], { parent: runOf(['a']) }))).toEqual(holds);
  });

  test('makes one list for all runs while no hold has a scope', () => {
    const { index, holds } = indexOf({}, {});
    expect(index.over(runOf())).toEqual(holds);
    expect(index.over(runOf())).toBe(index.over(runOf()));
  });

  test("leaves a whilePaused caller's steps out of its own hold on their tag", () => {
    const caller = runOf();
    const { index, holds } = indexOf({ scope: { tag: 'a' }, except: caller });
    expect([index.onTags(['a'], caller), index.onTags(['a'], runOf())]).toEqual([[], holds]);
  });

  test('knows whose whilePaused call stands', () => {
    const [ended, standing] = [runOf(), runOf()];
    const { index, holds } = indexOf({ except: ended }, { except: standing });
    holds[0].send('released');
    expect([ended, standing, runOf()].map((run) => index.isOwnBodyRunning(run))).toEqual([
      false,
      true,
      false,
    ]);
  });

  test('counts a hold out only once', () => {
    const { index, holds } = indexOf({}, {});
    expect([index.delete(holds[0]), index.delete(holds[0]), index.isGloballyHeld]).toEqual([
      true,
      false,
      true,
    ]);
  });
});

test('at the limit of holds, one that stands can be strengthened, and whilePaused is refused', async () => {
  lower('holds', 1);
  const { supervisor } = await started();
  supervisor.pause();
  supervisor.pause({ mode: 'abort' });
  await expect(supervisor.whilePaused({}, () => {})).rejects.toThrow('at most 1 holds');
  expect(supervisor.status().holds).toMatchObject([{ mode: 'abort' }]);
});

test("G4: a resume by an owner with no hold writes nothing beside another's", async () => {
  const open = async () => ({ holds: [], runs: [], values: new Map() });
  const store = { open, write: vi.fn(async () => {}), close: async () => {}, encode: (value) => value };
  const { supervisor, flush } = await started({ store });
  supervisor.pause({ owner: 'backup' });
  await flush();
  store.write.mockClear();
  void supervisor.resume('deploy');
  await flush();
  expect(store.write).not.toHaveBeenCalled();
});

test('a hold on a run lapses on word that the run has settled elsewhere', async () => {
  const { supervisor } = await started();
  supervisor.pause({ scope: { run: 'far' } });
  expect(supervisor.status().holds).toHaveLength(1);
  coreOf(supervisor).holds.runSettled('far');
  expect(supervisor.status().holds).toEqual([]);
});

test('G3: a hold with a scope does not name a token among its blockers', async () => {
  const end = latch();
  const { supervisor, begin, clock } = await started({ tasks: { job: () => end.promise } });
  const { token } = supervisor.acquire('request');
  await begin('job');
  const confirmed = watch(supervisor.pause({ scope: { task: 'job' } }).confirmed({ timeoutMs: 10 }));
  await clock.advance(10);
  expect(confirmed.value.blockers).toMatchObject([{ kind: 'run' }]);
  token.release();
  end.open();
});
