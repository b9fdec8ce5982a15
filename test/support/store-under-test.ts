import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { sqliteStore } from 'holdfast/sqlite';
import { createTestClock } from 'holdfast/testing';
import { flushTurns } from '../../src/testing/timeline.js';
import { tempFolder } from './temp-folder.js';

export const ON_POSTGRES = process.env.STORE_UNDER_TEST === 'postgres';
export const postgres = ON_POSTGRES ? await import('./postgres.js') : undefined;
if (ON_POSTGRES) await import('./warm-connections.js');

/** The store that the behaviour tests run on. Each vitest project names one. */
export function storeUnderTest() {
  if (process.env.STORE_UNDER_TEST !== 'sqlite') return postgres?.tempPostgresStore();
  return sqliteStore({ path: join(tempFolder(), 'store.db'), sync: 'normal' });
}

/** A test clock that waits for the store under test. */
export function clockUnderTest({ now }) {
  return (postgres?.postgresClock ?? createTestClock)({ now });
}

/** Options for a test that counts ticks or returns what no store can keep, whichever store is under test. */
export const IN_MEMORY = { store: undefined };

/** Lets the store under test answer, as a test clock's flush does. */
export const flushUnderTest = postgres?.flushWithServer ?? flushTurns;

/** A file or a schema that outlives its supervisors. `die` ends one's use of it as kill -9 would, once it writes no more. */
export function tempPlace(path = join(tempFolder(), 'store.db')) {
  const schema = postgres?.tempSchema();
  return {
    path,
    empty: () => (postgres ? postgres.emptySchema(schema) : rmSync(path, { force: true })),
    open(options = {}) {
      if (postgres) return postgres.mortalPostgresStore({ ...options, schema });
      const store = sqliteStore({ path, sync: 'normal', ...options });
      return { store, die: () => store.close() };
    },
  };
}
