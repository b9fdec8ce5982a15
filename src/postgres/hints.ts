import type pg from 'pg';
import { type Database, quoted } from './database.js';

const CHECK_MS = 2000;
const QUICK_TRIES = 5;
const LATER_TRIES_APART = 30;

/**
 * Listens for hints. They count as working only while this process hears its own, sent on another connection:
 * a pooler may accept a LISTEN and deliver nothing, and a cut cable closes no socket.
 */
export class Hints {
  areHeard = false;
  #client: pg.Client | undefined;
  #isConnecting = false;
  #isEchoDue = false;
  #misses = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly database: Database,
    private readonly session: string,
    /** `poll` says that any hint may have been missed. */
    private readonly onHint: (kind: string, subject: string) => void,
  ) {}

  async start(): Promise<void> {
    this.#timer = setInterval(() => void this.#check(), CHECK_MS).unref();
    await this.#check();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#hangUp();
  }

  async #check(): Promise<void> {
    const { database } = this;
    // That has its own time-out. A client that is ended while it connects never answers, and `start` waits for the first.
    if (this.#isConnecting) return;
    this.#misses = this.#isEchoDue ? this.#misses + 1 : 0;
    // Behind a pooler no echo ever comes, so it soon tries seldom.
    if (this.#misses > QUICK_TRIES && this.#misses % LATER_TRIES_APART > 0) return;
    if (this.#isEchoDue) this.#hangUp();
    this.#isEchoDue = true;
    try {
      if (!this.#client) await this.#listen();
      await database.query('SELECT pg_notify($1, $2)', [database.schema, `echo ${this.session}`]);
    } catch {
      // Polling goes on meanwhile, and reports what is wrong with the server.
      this.#hangUp();
    }
  }

  async #listen(): Promise<void> {
    const client = this.database.client();
    this.#client = client;
    client.on('end', () => client === this.#client && this.#hangUp());
    client.on('notification', ({ payload = '' }) => {
      const kind = payload.split(' ', 1)[0] as string;
      const subject = payload.slice(kind.length + 1);
      if (kind !== 'echo') return this.onHint(kind, subject);
      if (subject !== this.session) return;
      this.#isEchoDue = false;
      if (!this.areHeard) this.onHint('poll', '');
      this.areHeard = true;
    });
    this.#isConnecting = true;
    await client.connect();
    this.#isConnecting = false;
    if (await isPooled(client)) throw new Error('The connection is shared.');
    await client.query(`LISTEN ${quoted(this.database.schema)}`);
  }

  #hangUp(): void {
    const client = this.#client;
    const wereHeard = this.areHeard;
    this.#client = undefined;
    this.areHeard = this.#isConnecting = false;
    if (client) this.database.drop(client);
    if (wereHeard && this.#timer) this.onHint('poll', '');
  }
}

/**
 * A pooler makes up the process id that it greets a client with. A LISTEN there would stay on a connection that others
 * use, and PgBouncer can hand them the wrong answer when a notification comes while it resets that connection.
 */
async function isPooled(client: pg.Client & { processID?: number }): Promise<boolean> {
  if (client.processID === undefined) return false;
  const { rows } = await client.query<{ pid: number }>('SELECT pg_backend_pid() AS pid');
  return rows[0]?.pid !== client.processID;
}
