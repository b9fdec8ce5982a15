import type { Process } from './process.js';
import type { Row, RowChange } from './server.js';
import type { World } from './world.js';

/** The columns of a run that only its owner may change. */
const OWNED = ['status', 'attempt', 'outcome', 'cancel', 'suspension', 'started_at'];

export interface Lease {
  readonly holder: Process;
  endsAt: number;
}

/** What the store has, as its triggers tell it. It takes no node's word, and judges who may write what. */
export class Ledger {
  readonly runs = new Map<string, Row>();
  /** The token of each family that has not ended. */
  readonly families = new Map<string, string | null>();
  readonly leases = new Map<string, Lease>();
  /** By owner. */
  readonly holds = new Map<string, Row>();
  readonly #cancelsPosted = new Set<string>();
  onHold: (owner: string, isStanding: boolean) => void = () => {};

  constructor(private readonly world: World) {}

  isLive(lease: Lease | undefined): lease is Lease {
    return lease !== undefined && lease.endsAt > this.world.now;
  }

  leaseOn(runId: string): Lease | undefined {
    return this.leases.get(this.families.get(this.runs.get(runId)?.root ?? runId) ?? '');
  }

  leaseOf(process: Process): Lease | undefined {
    return [...this.leases.values()].findLast((lease) => lease.holder === process && this.isLive(lease));
  }

  /** Or it has ended in another way. */
  isCancelled(runId: string): boolean {
    const { cancel, settled_at } = this.runs.get(runId) ?? {};
    return Boolean(cancel || settled_at) || this.#cancelsPosted.has(runId);
  }

  /** One statement's changes, which are judged by the state before it. */
  record(sender: Process, changes: readonly RowChange[]): void {
    for (const change of changes) this.#judge(sender, change);
    for (const change of changes) this.#apply(sender, change);
  }

  #judge(sender: Process, { table, old, row }: RowChange): void {
    const { world } = this;
    const requireOwner = (runId: string, what: string) => {
      const lease = this.leaseOn(runId);
      const isOwner = this.isLive(lease) && lease.holder === sender;
      world.require(
        isOwner || !this.runs.has(runId),
        'G18',
        `${sender.label} wrote ${what} of ${runId} without its lease`,
      );
    };
    if (table === 'steps' || table === 'messages') requireOwner((row ?? old)?.run, table);
    if (table === 'runs' && old && row && OWNED.some((column) => old[column] !== row[column])) {
      world.require(old.settled_at === null, 'G7', `${row.id} changed after it had settled`);
      // Any node may cancel what no node has, also as it ends a lease that has run out.
      if (row.status !== 'cancelled' || this.isLive(this.leaseOn(row.id))) requireOwner(row.id, 'the row');
    }
    if (table === 'families' && old?.token && old.token !== row?.token) {
      const lease = this.leases.get(old.token);
      const isTaken = this.isLive(lease) && lease.holder !== sender;
      world.require(!isTaken, 'G18', `${sender.label} took ${old.root} from a node whose lease stands`);
      if (lease?.holder !== sender)
        world.reached(`a run is taken from a node that is ${lease?.holder.state}`);
    }
    if (table === 'leases' && old && row && row.ends_at > old.ends_at)
      world.require(old.ends_at > world.now, 'G18', `${sender.label} renewed a lease that had run out`);
  }

  #apply(sender: Process, { table, old, row }: RowChange): void {
    const { world } = this;
    if (table === 'mail' && row?.kind === 'cancel') this.#cancelsPosted.add(row.run);
    else if (table === 'runs' && row) {
      this.runs.set(row.id, row);
      if (row.status !== old?.status) world.log(`  store: ${row.id} is ${row.status}`);
    } else if (table === 'families') {
      if (row) this.families.set(row.root, row.token);
      else this.families.delete(old?.root);
      if (row && row.token !== old?.token)
        world.log(`  store: ${row.root} is with ${row.token ? sender.label : 'nobody'}`);
    } else if (table === 'leases') {
      const { token } = (row ?? old) as Row;
      const lease = this.leases.get(token) ?? { holder: sender, endsAt: 0 };
      lease.endsAt = row?.ends_at ?? 0;
      if (row) this.leases.set(token, lease);
      else this.leases.delete(token);
      if (!row || !old) world.log(`  store: a lease of ${lease.holder.label} ${row ? 'begins' : 'ends'}`);
    } else if (table === 'holds') {
      const terms = JSON.parse((row ?? old)?.record.terms);
      if (row) this.holds.set(terms.owner, terms);
      else this.holds.delete(terms.owner);
      if (!row || !old) world.log(`  store: the hold of ${terms.owner} ${row ? 'begins' : 'ends'}`);
      this.onHold(terms.owner, row !== null);
    }
  }
}
