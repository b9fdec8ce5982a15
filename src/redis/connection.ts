import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import { HoldfastError, messageOf } from '../base/errors.js';
import { loadPeer } from '../base/peer.js';
import type { Reply, Request } from './protocol.js';
import { keysOf, SYNC_SCRIPT } from './script.js';

const SCRIPT_SHA = createHash('sha1').update(SYNC_SCRIPT).digest('hex');
const CONNECT_TIMEOUT_MS = 5000;

export interface ConnectionTerms {
  readonly url: string;
  readonly name: string;
  readonly session: string;
  readonly timeoutMs: number;
  /** Something may have changed. A `report` is only a node's progress. */
  onHint(kind: 'holds' | 'report'): void;
}

/** Two connections: one for the script, and one for hints. Neither queues or repeats a command by itself. */
export class Connection {
  readonly #terms: ConnectionTerms;
  readonly #commands: Redis;
  readonly #hints: Redis;
  readonly #names: ReturnType<typeof keysOf>;
  #lastError: unknown;

  static async open(terms: ConnectionTerms): Promise<Connection> {
    const { Redis } = await loadPeer('ioredis', 'holdfast/redis', () => import('ioredis'));
    const connect = () =>
      new Redis(terms.url, {
        lazyConnect: true,
        enableOfflineQueue: false,
        autoResendUnfulfilledCommands: false,
        autoResubscribe: false,
        maxRetriesPerRequest: 0,
        connectTimeout: CONNECT_TIMEOUT_MS,
        commandTimeout: terms.timeoutMs,
        disconnectTimeout: 0,
        retryStrategy: (tries) => Math.min(tries * 25, 500),
      });
    const connection = new Connection(terms, connect(), connect());
    await connection.#connect();
    return connection;
  }

  private constructor(terms: ConnectionTerms, commands: Redis, hints: Redis) {
    this.#terms = terms;
    this.#commands = commands;
    this.#hints = hints;
    this.#names = keysOf(terms.name, terms.session);
  }

  async send(request: Request): Promise<Reply> {
    const { keys, channel } = this.#names;
    const args = [...keys, JSON.stringify(request), channel];
    try {
      return (await this.#commands.evalsha(SCRIPT_SHA, keys.length, ...args).catch((error) => {
        if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
        return this.#commands.eval(SYNC_SCRIPT, keys.length, ...args);
      })) as Reply;
    } catch (error) {
      if (this.#commands.status !== 'ready') throw this.#failure(this.#lastError ?? 'the connection is down');
      // A cut cable closes no socket, and a server that has become a replica stays one, so both are dialled again.
      if (/timed out|^READONLY/.test(messageOf(error)))
        for (const client of this.#clients) client.disconnect(true);
      throw this.#failure(error);
    }
  }

  close(): void {
    for (const client of this.#clients) client.disconnect();
  }

  get #clients(): Redis[] {
    return [this.#commands, this.#hints];
  }

  async #connect(): Promise<void> {
    const { session, onHint } = this.#terms;
    const subscribe = () => this.#hints.subscribe(this.#names.channel);
    for (const client of this.#clients) {
      client.on('error', (error) => {
        this.#lastError = error;
      });
      client.on('ready', () => {
        this.#lastError = undefined;
        client.stream.unref();
      });
    }
    this.#hints.on('message', (_channel, message: string) => {
      if (!message.endsWith(` ${session}`)) onHint(message.startsWith('report') ? 'report' : 'holds');
    });
    try {
      await Promise.all(this.#clients.map((client) => client.connect()));
      await subscribe();
    } catch (error) {
      this.close();
      throw this.#failure(this.#lastError ?? error);
    }
    const readAgain = () => onHint('holds');
    this.#commands.on('ready', readAgain);
    this.#hints.on('ready', () => void subscribe().then(readAgain, readAgain));
  }

  /** It has no `cause`, because ioredis's errors carry the command that failed, and that may be AUTH. */
  #failure(error: unknown): HoldfastError {
    const { host, password } = new URL(this.#terms.url);
    const text = messageOf(error) || String((error as { code?: unknown }).code);
    const cause = password ? text.replaceAll(decodeURIComponent(password), '***') : text;
    return new HoldfastError('STORE_FAILED', `Redis at ${host} cannot be used: ${cause}`);
  }
}
