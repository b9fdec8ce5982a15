import { postTurnJobs, postTurnWorker } from 'holdfast';
import { started } from '../support/harness.js';

/** A started supervisor whose worker `polish` drains `rows`, two at a time. */
export async function draining({
  rows = [],
  handle = (_job, _ctx) => {},
  store = undefined,
  ...options
} = {}) {
  const seen = { fed: [], reads: 0, reports: [] };
  const polish = postTurnWorker({
    read(after = 0) {
      seen.reads++;
      return rows.filter((row) => row.id > after).slice(0, 2);
    },
    handle(job, ctx) {
      seen.fed.push(job.id);
      return handle(job, ctx);
    },
    retry: { attempts: 3, baseMs: 1000, jitter: 0 },
    ...options,
  });
  const tasks = { exchange: (text) => text };
  const system = await started({ workers: { polish }, tasks, ...(store && { store }) });
  const jobs = postTurnJobs(system.supervisor, 'polish');
  const report = (each) => seen.reports.push(each);
  async function drain() {
    jobs.wake(report);
    await system.flush();
    // Each job waits for its commit, which takes turns of the event loop.
    for (let count = -1; count !== seen.reports.length; await system.flush()) count = seen.reports.length;
  }
  return { ...system, jobs, seen, report, drain };
}

export const rowsOf = (...ids) => ids.map((id) => ({ id }));

/** A store of values alone, which outlives its supervisors. */
export function valueStore(values = new Map()) {
  const store = {
    values,
    commits: [],
    beforeWrite: async () => {},
    open: async () => ({ holds: [], runs: [], values: structuredClone(values) }),
    async write(changes) {
      await store.beforeWrite();
      store.commits.push(changes.map((change) => change.key));
      for (const { type, key, value } of changes) if (type === 'value.put') values.set(key, value);
    },
    close: async () => {},
  };
  return store;
}
