import type { Run } from '../../actors/run.js';
import { A, check } from '../../base/check.js';
import { checkLimit } from '../../base/limits.js';
import type { Message } from '../../base/vocabulary.js';
import type { Fetched, Receipt } from '../api/fleet.js';
import type { RunPage, RunQuery } from '../api/history.js';
import { type Courier, notTaking } from '../dispatch/messages.js';
import { type ProgressSource, stoppedFollowing } from '../history/follow.js';
import { checkQuery } from '../history/list-runs.js';
import { runInfo } from '../history/run-info.js';
import { requireRecords, unknownRun } from '../runs/support.js';
import type { Enqueuer } from './enqueuer.js';
import type { FleetParts } from './parts.js';
import type { RemoteRuns } from './remote-runs.js';

/** The calls that any node answers for any run. Each fetches the records that it needs, and then works as with any store. */
export class FleetCalls implements Courier {
  constructor(
    private readonly parts: FleetParts,
    private readonly remote: RemoteRuns,
    private readonly enqueuer: Enqueuer,
  ) {}

  /** Runs `read` with the run's whole record at hand, and its children's and its retries' heads. */
  async withRecord<Value>(call: string, id: string, read: () => Value): Promise<Value> {
    const { fleet, keeper } = this.parts;
    check(`${call}(id)`, id, A.text);
    requireRecords(this.parts, call);
    const [record] = await fleet.read([id], 'whole');
    const childIds = record?.steps?.flatMap(({ details }) => details.childId ?? []) ?? [];
    const [children, retries] = await Promise.all([fleet.read(childIds, 'head'), this.#retriesOf(record)]);
    // Here and below: if the store has closed meanwhile, its runs would seem not to exist.
    requireRecords(this.parts, call);
    return keeper.records.lend([...children, ...retries, ...(record ? [record] : [])], read);
  }

  async listRuns(query: RunQuery = {}): Promise<RunPage> {
    const { fleet, registry, finder } = this.parts;
    const { limit, ...filters } = checkQuery(query);
    const records = await fleet.list({ ...filters, limit: limit + 1 });
    requireRecords(this.parts, 'listRuns');
    const last = records.length > limit ? records[limit - 1] : undefined;
    const runs = records.slice(0, limit).flatMap((record) => {
      const live = registry.runs.get(record.id);
      return (live?.state.name === record.state ? live : finder.fromRecord(record)) ?? [];
    });
    return { runs: runs.map(runInfo), cursor: last && `${last.acceptedAt}:${last.seq}` };
  }

  async find(runId: string): Promise<Run> {
    const { registry, fleet } = this.parts;
    const local = registry.runs.get(runId);
    if (local && !local.isDecided && !this.parts.finder.mayLag(local)) return local;
    await this.enqueuer.storing(runId);
    const [record] = await fleet.read([runId], 'head');
    const latest = (await this.#retriesOf(record)).at(-1) ?? record;
    requireRecords(this.parts, 'send');
    const run = latest && this.remote.of(latest);
    if (!run) throw unknownRun(runId);
    return run;
  }

  async post(run: Run, message: Message, id: string | undefined): Promise<void> {
    const { keeper, writes, time } = this.parts;
    const mail = {
      kind: 'message',
      runId: run.id,
      id,
      sentAt: time.now(),
      value: keeper.encode(message, 'message'),
    } as const;
    const receipt = await new Promise<Receipt>((resolve, reject) => {
      // Once the round is over, so that a run on this node has the message when `send` resolves.
      const answer = (given: Receipt) => void firstTry.finally(() => resolve(given)).catch(() => {});
      const { firstTry } = writes.write({ type: 'mail.post', mail, answer }, 'refusable');
      firstTry.catch(reject);
    });
    if (receipt === 'unknown') throw unknownRun(run.id);
    if (receipt === 'full') checkLimit('messages in one mailbox', Infinity);
    if (receipt === 'full of ids') checkLimit('message ids of one run', Infinity);
    if (receipt !== 'accepted') throw notTaking(run, receipt === 'settling' ? undefined : receipt);
  }

  /** `local` reads a run that no store has. */
  progressOf(id: string, local: ProgressSource): ProgressSource {
    const { fleet, registry, keeper, writes } = this.parts;
    const run = registry.find(id);
    if (run && run.recorder !== keeper) return local;
    return {
      watch(_id, look) {
        const stops = [local.watch(id, look), fleet.watchProgress(id, look)];
        return () => {
          for (const stop of stops) stop();
        };
      },
      read: async (_id, after) => {
        if (!writes.isOpen) return local.read(id, after);
        if (this.parts.supervisor.state.is.closed && !registry.runs.has(id)) throw stoppedFollowing(id);
        return fleet.readProgress(id, after);
      },
    };
  }

  async #retriesOf(record: Fetched | undefined): Promise<Fetched[]> {
    const retries: Fetched[] = [];
    for (let at = record; at?.retriedAs !== undefined; ) {
      [at] = await this.parts.fleet.read([at.retriedAs], 'head');
      if (at) retries.push(at);
    }
    return retries;
  }
}
