// The assistant's own data. Every change is one synchronous transaction, so no safe point can fall inside one.
import Database from 'better-sqlite3';

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, version TEXT NOT NULL, skipped TEXT);
  CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, path TEXT NOT NULL REFERENCES files ON DELETE CASCADE, line INTEGER, heading TEXT, text TEXT);
  CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
  CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (title, body, tokenize = 'porter unicode61 remove_diacritics 2');
  CREATE TRIGGER IF NOT EXISTS unindex AFTER DELETE ON passages BEGIN DELETE FROM search WHERE rowid = old.id; END;

  CREATE TABLE IF NOT EXISTS exchanges (id INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, summary TEXT);
  CREATE TABLE IF NOT EXISTS messages (exchange INTEGER REFERENCES exchanges, role TEXT, text TEXT, PRIMARY KEY (exchange, role));
  CREATE TABLE IF NOT EXISTS keywords (word TEXT, exchange INTEGER REFERENCES exchanges, PRIMARY KEY (exchange, word));
  CREATE TABLE IF NOT EXISTS conversation (upTo INTEGER PRIMARY KEY REFERENCES exchanges, summary TEXT NOT NULL);
`;

/** A connection that a backup can close and open again. It first opens when it is first used. */
export class Db {
  #connection: Database.Database | undefined;
  readonly #statements = new Map<string, Database.Statement>();

  constructor(readonly path: string) {}

  get isOpen(): boolean {
    return this.#connection?.open === true;
  }

  open(): Database.Database {
    if (this.#connection?.open) return this.#connection;
    this.#connection = new Database(this.path).exec(`PRAGMA journal_mode = WAL; ${SCHEMA}`);
    return this.#connection;
  }

  close(): void {
    this.#statements.clear();
    this.#connection?.close();
  }

  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#prepare(sql).all(...values) as Row[];
  }

  run(sql: string, ...values: unknown[]): Database.RunResult {
    return this.#prepare(sql).run(...values);
  }

  transaction(body: () => void): void {
    (this.#connection ?? this.open()).transaction(body)();
  }

  #prepare(sql: string): Database.Statement {
    const statement = this.#statements.get(sql) ?? (this.#connection ?? this.open()).prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
