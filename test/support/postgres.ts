import { randomUUID } from 'node:crypto';
import { postgresSchema, postgresStore } from 'holdfast/postgres';
import pg from 'pg';
import { inject, onTestFinished } from 'vitest';
import { flushTurns, Timeline } from '../../src/testing/timeline.js';

const TABLES =
  'holds lapsed_holds nodes sessions named_values leases singletons starts families runs steps messages progress mail notices';
/** Emptying a schema takes far less time than making one. */
const spareSchemas: string[] = [];
const stores = new Set();
const counted = new WeakSet();
let answers = 0;
let admin: pg.Pool | undefined;

export const postgresUrl = (): string => inject('postgresUrl' as never);

/** Runs SQL on the shared server, and resolves to the rows. */
export async function sql(text, values?) {
  admin ??= new pg.Pool({ connectionString: postgresUrl(), max: 2, allowExitOnIdle: true });
  return (await admin.query(text, values)).rows;
}

export const newSchemaName = () => `test_${randomUUID().replaceAll('-', '')}`;

export function emptySchema(schema) {
  return sql(
    postgresSchema({ schema }) + TABLES.replace(/\w+/g, (table) => `DELETE FROM ${schema}.${table};`),
  );
}

/** An empty fleet on the shared server. Call it before making the supervisors that use it. */
export function tempSchema(): string {
  const schema = spareSchemas.pop() ?? newSchemaName();
  onTestFinished(async () => {
    await emptySchema(schema);
    spareSchemas.push(schema);
  });
  return schema;
}

/** A store that `postgresClock` waits for. Its lease outlasts any test. */
export function tempPostgresStore(options = {}) {
  const store = postgresStore({
    url: postgresUrl(),
    leaseMs: 600_000,
    ...options,
    schema: options.schema ?? tempSchema(),
  });
  stores.add(store);
  onTestFinished(() => void stores.delete(store));
  return store;
}

const countAnswers = (database) => {
  if (counted.has(database)) return;
  counted.add(database);
  const query = database.query.bind(database);
  database.query = (...args) => {
    const answer = query(...args);
    answer.finally(() => answers++).catch(() => {});
    return answer;
  };
};

/** Ends after a whole flush with no answer. One that came in its last turn would have had no turns for what follows. */
export async function flushWithServer() {
  const databases = () => [...stores].flatMap((store) => store.member?.session.database ?? []);
  for (;;) {
    databases().forEach(countAnswers);
    await Promise.all(databases().map(({ busy }) => busy));
    const before = answers;
    await flushTurns();
    if (answers === before && databases().every(({ busy }) => !busy)) return;
  }
}

/** A test clock whose flush also waits for the server's answers. */
export function postgresClock({ now }) {
  const timeline = new Timeline(now, flushWithServer);
  return {
    ...timeline.clock,
    flush: timeline.flush,
    get pendingTimers() {
      return timeline.pendingTimers;
    },
    advance: async (ms) => void (await timeline.advanceTo(timeline.now + ms)),
  };
}

/** A store whose node can die, as far as the server can tell. Its lease has then run out, and it has been evicted. */
export function mortalPostgresStore(options) {
  const real = tempPostgresStore(options);
  let isDead = false;
  const unlessDead = (error) => (isDead ? new Promise(() => {}) : Promise.reject(error));
  const store = {
    ...real,
    open: (host) => real.open({ ...host, report: (error) => isDead || host.report(error) }),
    fleet: { ...real.fleet, read: (...args) => real.fleet.read(...args).catch(unlessDead) },
    write: (changes) => real.write(changes).catch(unlessDead),
    close: () => (isDead ? Promise.resolve() : real.close()),
  };
  async function die(now) {
    const [{ schema }, { session }] = [options, real.member];
    await session.database.busy;
    isDead = true;
    session.close();
    await real.close().catch(() => {});
    const mine = `session = '${session.terms.session}'`;
    await sql(`UPDATE ${schema}.leases SET ends_at = 0 WHERE ${mine}; DELETE FROM ${schema}.nodes WHERE ${mine};
      SELECT ${schema}.reap('{"now": ${now}}')`);
  }
  return { store, die };
}
