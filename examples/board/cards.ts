import { EventEmitter } from 'node:events';
import Database from 'better-sqlite3';

export const LANES = ['backlog', 'todo', 'doing', 'done'] as const;
export const PROVIDERS = ['north', 'south'] as const;
const MOST_CARDS = 10_000;
const LONGEST_TITLE = 500;

export interface Card {
  readonly id: number;
  readonly title: string;
  readonly provider: (typeof PROVIDERS)[number];
  readonly lane: (typeof LANES)[number];
  /** The run that works on it, until that run's outcome is on the card. */
  readonly runId: string | null;
  /** How its latest run ended. */
  readonly note: string;
}

/** A caller's mistake, with the HTTP status that stands for it. */
export class BadRequest extends Error {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }
}

export function oneOf<Choice extends string>(
  name: string,
  value: unknown,
  choices: readonly Choice[],
): Choice {
  const choice = choices.find((each) => each === value);
  if (choice === undefined) throw new BadRequest(`${name} must be one of ${choices.join(', ')}.`);
  return choice;
}

/** The board's own data. It knows nothing of agents, and emits `moved` with a card that a person has moved. */
export class Cards extends EventEmitter<{ moved: [Card] }> {
  readonly #db: Database.Database;

  constructor(path: string) {
    super();
    this.#db = new Database(path);
    this.#db.pragma('journal_mode = WAL');
    this.#db.exec(`CREATE TABLE IF NOT EXISTS cards (
      id INTEGER PRIMARY KEY, title TEXT NOT NULL, provider TEXT NOT NULL,
      lane TEXT NOT NULL DEFAULT 'backlog', runId TEXT, note TEXT NOT NULL DEFAULT '')`);
  }

  all(): Card[] {
    return this.#db.prepare<[], Card>('SELECT * FROM cards ORDER BY id').all();
  }

  get(id: number): Card {
    const card = this.#db.prepare<[number], Card>('SELECT * FROM cards WHERE id = ?').get(id);
    if (!card) throw new BadRequest(`There is no card ${id}.`, 404);
    return card;
  }

  add(title: unknown, provider: unknown = PROVIDERS[0]): Card {
    if (typeof title !== 'string' || title.trim() === '' || title.length > LONGEST_TITLE) {
      throw new BadRequest(`title must be a text of 1 to ${LONGEST_TITLE} characters.`);
    }
    if (this.#db.prepare('SELECT 1 FROM cards WHERE id >= ?').get(MOST_CARDS)) {
      throw new BadRequest(`The board is full at ${MOST_CARDS} cards.`, 409);
    }
    const insert = this.#db.prepare('INSERT INTO cards (title, provider) VALUES (?, ?)');
    return this.get(Number(insert.run(title.trim(), oneOf('provider', provider, PROVIDERS)).lastInsertRowid));
  }

  move(id: number, lane: unknown): Card {
    const card = this.update(id, { lane: oneOf('lane', lane, LANES) });
    this.emit('moved', card);
    return card;
  }

  update(id: number, changes: Partial<Pick<Card, 'lane' | 'runId' | 'note'>>): Card {
    const card = { ...this.get(id), ...changes };
    this.#db.prepare('UPDATE cards SET lane = @lane, runId = @runId, note = @note WHERE id = @id').run(card);
    return card;
  }

  close(): void {
    this.#db.close();
  }
}
