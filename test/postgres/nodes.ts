import { createSupervisor } from 'holdfast';
import { postgresStore } from 'holdfast/postgres';
import { expect, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.js';
import { latch } from '../support/harness.js';
import { postgresUrl, sql, tempSchema } from '../support/postgres.js';

/** Nodes of one fleet in this process, on the system's clock. The test fails if one reports an error that it did not take. */
export function fleet(schema = tempSchema()) {
  const nodes = [];

  function create(nodeName, options = {}, storeOptions = {}) {
    const store = postgresStore({
      ...(!storeOptions.pool && { url: postgresUrl() }),
      schema,
      nodeName,
      leaseMs: 60_000,
      ...storeOptions,
    });
    const supervisor = createSupervisor({ ...options, store });
    const errors = [];
    supervisor.on('error', ({ error }) => errors.push(error));
    onTestFinished(async () => {
      await supervisor.shutdown({ graceMs: 0 });
      expect(errors).toEqual([]);
    });
    return Object.assign(supervisor, { errors, store });
  }

  /** Resolves once the others know of it. */
  async function join(nodeName, options, storeOptions) {
    const node = create(nodeName, options, storeOptions);
    await node.start();
    nodes.push(node);
    const live = nodes.filter((each) => each.status().state !== 'stopped');
    await eventually(() => live.every((each) => each.status().nodes.some(({ name }) => name === nodeName)));
    return node;
  }

  return {
    schema,
    create,
    join,
    web: (options, storeOptions) => join('web', options, { execute: false, ...storeOptions }),
    rows: (query) => sql(query.replaceAll('$', `${schema}.`)),
  };
}

export const untilState = (node, id, state) =>
  eventually(async () => (await node.describeRun(id))?.state === state);

/** Keeps a node's calls of one name from the server, until `open`. */
export function detain(node, detained) {
  const { database } = node.store.member.session;
  const [isSent, mayGo, { renew }] = [latch(), latch(), database];
  database.renew = async (name, request) => {
    if (name === detained) await [isSent.open(), mayGo.promise][1];
    return renew.call(database, name, request);
  };
  onTestFinished(() => mayGo.open());
  return { isSent: isSent.promise, open: mayGo.open };
}
