import type pg from 'pg';
import { HoldfastError, messageOf } from '../base/errors.js';
import { loadPeer } from '../peers/peer.js';
import type { Transaction } from '../runtime/extension.js';
import { DEFAULT_SCHEMA, type PostgresOptions } from './options.js';
import { fromWire, toWire } from './wire.js';

/** For reads and upkeep, which no lease waits for. */
const PATIENCE_MS = 60_000;
const MOST_READERS = 4;
/** A timer may fire a little early. */
const SILENT_SHARE = 0.9;

export function quoted(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** What it has under way fails, and its pool forgets it. */
function cut(client: pg.Client): void {
  client.connection.stream.destroy();
}

/** The connections of one node. Every call is one statement, with nothing kept in its session. */
export class Database {
  readonly schema: string;
  /** One connection for the holds and one for the runs, so that neither waits for the other, nor for a read. */
  readonly #leases: pg.Pool;
  readonly #reads: Transaction;
  readonly #pools: pg.Pool[] = [];
  readonly #clients = new Set<pg.Client>();
  readonly #config: pg.PoolConfig;
  readonly #driver: typeof pg;
  /** Its instances are known from before they connect, which may take until a time-out. */
  readonly #Client: typeof pg.Client;
  readonly #calls = new Set<Promise<unknown>>();
  /** Fail the calls on its own pools. One that has ended does not answer those that waited for a connection (G11). */
  readonly #interrupts = new Set<(error: Error) => void>();

  static async connect(options: PostgresOptions, timeoutMs: number): Promise<Database> {
    const { default: driver } = await loadPeer('pg', 'holdfast/postgres', (missing) =>
      import('pg').catch(missing),
    );
    return new Database(driver, options, timeoutMs);
  }

  private constructor(
    driver: typeof pg,
    { url, pool, schema = DEFAULT_SCHEMA }: PostgresOptions,
    private readonly timeoutMs: number,
  ) {
    // A pool keeps its password out of sight.
    const given = pool?.options as pg.PoolConfig | undefined;
    const where = given ? { ...given, password: given.password } : { connectionString: url };
    this.schema = schema;
    this.#driver = driver;
    const clients = this.#clients;
    this.#Client = class extends driver.Client {
      constructor(config?: string | pg.ClientConfig) {
        super(config);
        clients.add(this);
        this.on('error', () => {}).on('end', () => clients.delete(this));
      }
    };
    this.#config = {
      ...where,
      keepAlive: true,
      connectionTimeoutMillis: timeoutMs,
      query_timeout: timeoutMs,
    };
    this.#leases = this.#pool({ max: 2, min: 0, idleTimeoutMillis: 0 });
    this.#reads =
      pool ??
      this.#pool({ max: MOST_READERS, connectionTimeoutMillis: PATIENCE_MS, query_timeout: PATIENCE_MS });
  }

  /** Resolves when no call is under way, or is `undefined` if none is. */
  get busy(): Promise<unknown> | undefined {
    return this.#calls.size > 0 ? Promise.allSettled(this.#calls) : undefined;
  }

  /** Calls one of the schema's functions, on a connection that is kept for leases. It commits before it answers. */
  async renew<Answer>(name: string, argument: object): Promise<Answer> {
    const [others, sentAt] = [[...this.#clients], performance.now()];
    try {
      const text = `CALL ${quoted(this.schema)}.committed($1, $2, $3, NULL)`;
      return await this.#answerTo(text, [this.schema, name, toWire(argument)], this.#leases);
    } catch (error) {
      // Connections go silent together, as at a failover, and a read would wait far longer to find that out.
      if (performance.now() - sentAt >= SILENT_SHARE * this.timeoutMs)
        for (const client of others) cut(client);
      throw error;
    }
  }

  async call<Answer>(name: string, argument: object, on: Transaction = this.#reads): Promise<Answer> {
    const text = `SELECT ${quoted(this.schema)}.${name}($1::jsonb)::text AS answer`;
    return this.#answerTo(text, [toWire(argument)], on);
  }

  async query<Row>(text: string, values: unknown[] = [], on: Transaction = this.#reads): Promise<Row[]> {
    const answer = on.query(text, values);
    const call = this.#pools.some((pool) => pool === on) ? this.#untilClosed(answer) : answer;
    this.#calls.add(call);
    try {
      return ((await call) as { rows: Row[] }).rows;
    } catch (error) {
      throw this.failure(error);
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Asked before a read, whose pool waits for long, so that a server that cannot be reached is soon known. */
  probe<Row>(text: string, values: unknown[]): Promise<Row[]> {
    return this.query(text, values, this.#leases);
  }

  /** A connection of its own, not yet connected. */
  client(): pg.Client {
    return new this.#Client(this.#config);
  }

  /** It does not wait for the server, which may be silent. */
  close(): void {
    for (const pool of this.#pools) pool.end().catch(() => {});
    for (const client of this.#clients) cut(client);
    for (const interrupt of this.#interrupts) interrupt(new Error('the store has closed'));
  }

  drop(client: pg.Client): void {
    client.end().catch(() => {});
    cut(client);
  }

  /** It has no `cause`, whose fields may quote what was sent. */
  failure(error: unknown): HoldfastError {
    const { host, port, database, password } = new this.#driver.Client(this.#config);
    const { code } = error as { code?: unknown };
    let cause = messageOf(error) || String(code);
    if (typeof password === 'string' && password !== '') cause = cause.replaceAll(password, '***');
    return new HoldfastError(
      'STORE_FAILED',
      `PostgreSQL at ${host}:${port}/${database} cannot be used: ${cause}`,
      { details: { code } },
    );
  }

  async #answerTo<Answer>(text: string, values: unknown[], on: Transaction): Promise<Answer> {
    const [row] = await this.query<{ answer: string | null }>(text, values, on);
    return (row?.answer ? fromWire(row.answer) : undefined) as Answer;
  }

  #untilClosed(answer: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#interrupts.add(reject);
      void answer.then(resolve, reject).finally(() => this.#interrupts.delete(reject));
    });
  }

  #pool(config: pg.PoolConfig): pg.Pool {
    const pool = new this.#driver.Pool({ ...this.#config, ...config, Client: this.#Client });
    // An idle connection that breaks is replaced, and the next call tells whether the server is there.
    pool.on('error', () => {});
    this.#pools.push(pool);
    return pool;
  }
}
