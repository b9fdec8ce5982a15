import { join } from 'node:path';
import { sqliteStore } from 'holdfast/sqlite';
import { createTestClock } from 'holdfast/testing';
import { created } from '../support/harness.js';
import { tempFolder } from '../support/temp-folder.js';

export const never = () => new Promise(() => {});

export function tempStorePath(): string {
  return join(tempFolder(), 'store.db');
}

/**
 * One store file, and the supervisors that own it one after another. `crash()` stands for kill -9: nothing more
 * is written. Real processes are killed in processes.test.ts.
 */
export function lives(storeOptions = {}) {
  const path = storeOptions.path ?? tempStorePath();
  let clock = createTestClock({ now: Date.now() });

  function create(options = {}, { downMs = 0, ...changedStoreOptions } = {}) {
    clock = createTestClock({ now: clock.now() + downMs });
    const real = sqliteStore({ path, sync: 'normal', ...storeOptions, ...changedStoreOptions });
    const disk = { isDead: false, commits: [] };
    const write = (changes) => {
      if (disk.isDead) return never();
      disk.commits.push(changes.map(({ type }) => type));
      return real.write(changes);
    };
    const system = created({ ...options, clock, store: { ...real, write } });
    function crash() {
      disk.isDead = true;
      return real.close();
    }
    async function stop() {
      const stopping = system.supervisor.shutdown({ graceMs: 0, abortMs: 0 });
      await system.clock.advance(0);
      return stopping;
    }
    return { ...system, store: real, commits: disk.commits, crash, stop };
  }

  async function boot(options, changes) {
    const life = create(options, changes);
    await life.supervisor.start();
    await life.flush();
    return life;
  }

  return { path, create, boot };
}
