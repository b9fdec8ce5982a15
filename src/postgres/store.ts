import { HoldfastError } from '../base/errors.js';
import { DEFAULT_LEASE_MS, defaultNodeName } from '../cluster/options.js';
import type { NodeTerms } from '../cluster/protocol.js';
import type { SessionTerms } from '../cluster/server.js';
import { ClusterStore } from '../cluster/store.js';
import { createCodec } from '../codec/codec.js';
import type {
  ClusterHost,
  Fleet,
  FleetHost,
  FleetStore,
  Store,
  StoreChange,
  StoredState,
} from '../runtime/extension.js';
import { Member } from './member.js';
import { checkPostgresOptions, MOST_VALUE_BYTES, type PostgresStoreOptions } from './options.js';
import { decoding } from './reader.js';
import type { Change } from './round.js';
import { POSTGRES, PostgresSession } from './session.js';

/** A store that every supervisor on the same schema shares: their runs, history, limits, schedules and holds. */
export function postgresStore(options: PostgresStoreOptions): Store {
  checkPostgresOptions('postgresStore', options);
  const { nodeName = defaultNodeName(), evictAfterMs } = options;
  return new PostgresStore(options, { name: nodeName, evictAfterMs });
}

/** Holds go the way of any cluster's, and all else in rounds under a lease. Without `node` it is an operator's. */
export class PostgresStore extends ClusterStore implements FleetStore {
  readonly fleet: Fleet;
  readonly encode: (value: unknown, subject: string) => string;
  readonly #joined: { host?: FleetHost; member?: Member };

  constructor(options: PostgresStoreOptions, node: NodeTerms | undefined) {
    const { leaseMs = DEFAULT_LEASE_MS, keepSettled = 1_000_000, keepSettledMs = 30 * 86_400_000 } = options;
    const executes = node !== undefined && options.execute !== false;
    // An operator does not know the app's options, and its retry stores the run's values again.
    const codec = createCodec(node ? options : { maxValueBytes: MOST_VALUE_BYTES, standsIn: true });
    const decode = decoding(codec.decode);
    const joined: { host?: FleetHost; member?: Member } = {};
    const connect = async (terms: SessionTerms) => {
      const session = await PostgresSession.open(options, terms, node !== undefined);
      const retention = node && { keepSettled, keepSettledMs };
      joined.member = new Member(joined.host as FleetHost, session, { executes, decode, retention });
      return session;
    };
    super({
      server: { ...POSTGRES, connect, isOutOfTouch: () => joined.member?.isOutOfTouch === true },
      leaseMs,
      node,
    });
    const member = () => {
      if (joined.member) return joined.member;
      throw new HoldfastError('STORE_FAILED', 'The store is not open.');
    };
    this.#joined = joined;
    this.encode = codec.encode;
    this.fleet = {
      executes,
      decode,
      attach(host) {
        joined.host ??= host;
      },
      hasLeased: (rootId) => joined.member?.writer.hasLeased(rootId) === true,
      read: async (...query) => member().reader.read(...query),
      list: async (query) => member().reader.list(query),
      readProgress: async (id, after) => member().reader.progress(id, after),
      watchProgress: (id, look) => joined.member?.watchProgress(id, look) ?? (() => {}),
      census: async () => member().reader.census(),
      enqueueIn: async (client, change, onEnd) => member().transactions.enqueue(client, change, onEnd),
    };
  }

  /** For tests that own time, which must also wait for the server. */
  get member(): Member | undefined {
    return this.#joined.member;
  }

  override async open(host: ClusterHost): Promise<StoredState> {
    const state = await super.open(host);
    try {
      await this.#joined.member?.start(host);
      return state;
    } catch (error) {
      await this.close().catch(() => {});
      this.reopen();
      throw error;
    }
  }

  override async write(changes: readonly StoreChange[]): Promise<void> {
    const isHold = ({ type }: StoreChange) => type === 'hold.put' || type === 'hold.delete';
    const holds = changes.filter(isHold);
    // A hold's change is applied once, however often it is sent, so it may be followed by what fails.
    if (holds.length > 0) await super.write(holds);
    if (holds.length < changes.length)
      await this.#joined.member?.writer.write(changes.filter((change) => !isHold(change)) as Change[]);
  }

  override close(): Promise<void> {
    return this.link.close(this.#joined.member?.stop());
  }
}
