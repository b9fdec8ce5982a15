// What the assistant remembers: exchanges, their summaries and keywords, and one summary of the conversation.
import type { Db } from './database.js';

export interface Exchange {
  readonly id: number;
  /** The question and the answer. */
  readonly text: string;
}

const EXCHANGES = `SELECT id, (SELECT group_concat(text, char(10, 10) ORDER BY role DESC) FROM messages WHERE exchange = id) AS text
  FROM exchanges`;

export class Memory {
  constructor(private readonly db: Db) {}

  /** A step runs at least once, so a second save by the same run does nothing. */
  saveExchange(run: string, question: string, answer: string): void {
    // Ids come from the clock, so that they stay ahead of the jobs' cursor even after an old backup is restored.
    const insert =
      'INSERT OR IGNORE INTO exchanges (id, run) SELECT max(?, coalesce(max(id), 0) + 1), ? FROM exchanges';
    this.db.transaction(() => {
      const { changes, lastInsertRowid: id } = this.db.run(insert, Date.now(), run);
      if (changes === 0) return;
      this.db.run("INSERT INTO messages VALUES (?, 'user', ?)", id, question);
      this.db.run("INSERT INTO messages VALUES (?, 'assistant', ?)", id, answer);
    });
  }

  exchangesAfter(id = 0): Exchange[] {
    return this.db.all(`${EXCHANGES} WHERE id > ? ORDER BY id LIMIT 20`, id);
  }

  nextToSummarise(): Exchange | undefined {
    return this.db.all<Exchange>(`${EXCHANGES} WHERE summary IS NULL ORDER BY id LIMIT 1`)[0];
  }

  saveSummary(id: number, summary: string): void {
    this.db.run('UPDATE exchanges SET summary = ? WHERE id = ?', summary, id);
  }

  /** The summaries of exchanges that the conversation's summary does not cover yet. */
  newSummaries(): Exchange[] {
    return this.db.all(`SELECT id, summary AS text FROM exchanges
      WHERE summary NOT NULL AND id > (SELECT coalesce(max(upTo), 0) FROM conversation) ORDER BY id LIMIT 20`);
  }

  get conversation(): string {
    return (
      this.db.all<Exchange>('SELECT summary AS text FROM conversation ORDER BY upTo DESC LIMIT 1')[0]?.text ??
      ''
    );
  }

  saveConversation(upTo: number, summary: string): void {
    this.db.run('REPLACE INTO conversation VALUES (?, ?)', upTo, summary);
  }

  /** The latest ones. */
  get keywords(): string[] {
    const sql = 'SELECT word FROM keywords GROUP BY word ORDER BY max(exchange) DESC, min(rowid) LIMIT 12';
    return this.db.all<{ word: string }>(sql).map(({ word }) => word);
  }

  saveKeywords(id: number, words: readonly string[]): void {
    this.db.run(
      'INSERT OR IGNORE INTO keywords SELECT value, ? FROM json_each(?)',
      id,
      JSON.stringify(words),
    );
  }
}
