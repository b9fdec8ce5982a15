import { existsSync, mkdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname } from 'node:path';
import type { Database } from 'better-sqlite3';
import { nanoid } from 'nanoid';
import { HoldfastError } from '../base/errors.js';
import { type Driver, look, realPathOf } from './connection.js';
import { damaged, failure, reading } from './failure.js';
import { migrate, versionOf } from './format.js';
import { takeLock } from './lock.js';

/** SQLite waits for another writer with the event loop stopped, so the supervisor does the longer waiting. */
const BUSY_MS = 100;
const LONGEST_IDLE_LOG_BYTES = 64 * 2 ** 20;

export interface Owner {
  readonly pid: number;
  readonly host: string;
}

/** A store's file, which nothing else writes to until it is closed. */
export interface OwnedFile {
  readonly db: Database;
  /** Does all of `work` or none of it. */
  commit(work: () => void): void;
  close(): void;
}

/**
 * Checks a file, locks it and brings it to the latest format. `begin` runs in the same transaction,
 * so if anything throws, the file is as it was.
 */
export function own<Value>(
  driver: Driver,
  name: string,
  sync: 'full' | 'normal',
  begin: (file: OwnedFile) => Value,
): Value {
  const connections: Database[] = [];
  const close = () => {
    for (const connection of connections.splice(0).reverse()) connection.close();
  };
  try {
    mkdirSync(dirname(name), { recursive: true });
    const path = realPathOf(name);
    const lastOwner = existsSync(path) ? look(driver, path, examine) : undefined;
    const lock = takeLock(driver, path);
    if (!lock) throw locked(path, lastOwner);
    connections.push(lock);
    const db = new driver(path);
    connections.push(db);
    db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = ${sync}; PRAGMA fullfsync = ${sync === 'full'};
             PRAGMA journal_size_limit = ${LONGEST_IDLE_LOG_BYTES}`);
    const begun = db
      .transaction(() => {
        migrate(db);
        return begin({ db, commit: claim(db), close });
      })
      .immediate();
    db.pragma(`busy_timeout = ${BUSY_MS}`);
    return begun;
  } catch (error) {
    close();
    throw failure('open', name, error);
  }
}

export function ownerOf(db: Database): Owner | undefined {
  return db.prepare<[], Owner>('SELECT pid, host FROM owner').get();
}

function examine(db: Database): Owner | undefined {
  if (versionOf(db) === 0) return undefined;
  const verdict = String(db.pragma('quick_check(1)', { simple: true }));
  if (verdict !== 'ok') throw damaged(db.name, verdict.split('\n').at(-1) ?? verdict);
  return reading(db.name, () => ownerOf(db));
}

/** The lock can be lost, for one if its file is deleted. So every commit checks that no later owner has come. */
function claim(db: Database): OwnedFile['commit'] {
  const token = nanoid();
  db.exec('DELETE FROM owner');
  db.prepare('INSERT INTO owner VALUES (?, ?, ?)').run(token, process.pid, hostname());
  const currentToken = db.prepare('SELECT token FROM owner').pluck();
  const { immediate } = db.transaction((work: () => void) => {
    if (currentToken.get() !== token) throw locked(db.name, ownerOf(db));
    work();
  });
  return (work) => {
    try {
      immediate(work);
    } catch (error) {
      throw failure('write to', db.name, error);
    }
  };
}

function locked(path: string, owner: Owner | undefined): HoldfastError {
  const who = owner ? ` (process ${owner.pid} on ${owner.host})` : '';
  const message = `The store ${path} is in use by another supervisor${who}. One supervisor owns a file: stop that one first.`;
  return new HoldfastError('STORE_LOCKED', message, { path, details: { ...owner } });
}
