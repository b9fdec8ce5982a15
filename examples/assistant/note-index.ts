// The full-text index: one cycle of the indexer, and the search.
import { join } from 'node:path';
import type { Context } from 'holdfast';
import type { Db } from './database.js';
import { findNotes, type NoteFile, readNote } from './note-files.js';
import { type Passage, splitNote, subjectOf } from './passages.js';
import { spaced, tellingWordsOf, wordsOf } from './words.js';

const MOST_TERMS = 32;

/** Brings the index up to date with the folder. A pause can stop it between any two files. */
export async function indexNotes(ctx: Context, db: Db, folder: string, say: (text: string) => void) {
  const files = db.all<NoteFile>('SELECT path, version FROM files');
  const unseen = new Map(files.map(({ path, version }) => [path, version]));
  for await (const file of findNotes(folder)) {
    await ctx.checkpoint();
    if (unseen.get(file.path) !== file.version) {
      ctx.progress(file.path);
      const note = await readNote(join(folder, file.path)).catch((error: Error) => error);
      if (note instanceof Error) say(`Skipped ${file.path}: ${note.message}.`);
      saveNote(db, file, note);
    }
    unseen.delete(file.path);
  }
  for (const path of unseen.keys()) {
    await ctx.checkpoint();
    db.run('DELETE FROM files WHERE path = ?', path);
  }
}

function saveNote(db: Db, { path, version }: NoteFile, note: string | Error): void {
  db.transaction(() => {
    db.run('DELETE FROM files WHERE path = ?', path);
    db.run('INSERT INTO files VALUES (?, ?, ?)', path, version, note instanceof Error ? note.message : null);
    for (const passage of note instanceof Error ? [] : splitNote(path, note)) {
      const { line, heading, text } = passage;
      const row = db.run('INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)', path, line, heading, text);
      const title = spaced(subjectOf(passage));
      db.run(
        'INSERT INTO search (rowid, title, body) VALUES (?, ?, ?)',
        row.lastInsertRowid,
        title,
        spaced(text),
      );
    }
  });
}

/** The best passages, best first. Only quoted words reach FTS5, so no typed text is ever query syntax. */
export function searchNotes(db: Db, question: string, count: number): Passage[] {
  const telling = tellingWordsOf(question);
  const words = [...new Set(telling.length > 0 ? telling : wordsOf(question))].slice(0, MOST_TERMS);
  if (words.length === 0) return [];
  // Words that stand together in the question count again together, so "retry after" is more than "retry".
  const typed = wordsOf(question).slice(0, MOST_TERMS);
  const pairs = typed.flatMap((word, at) =>
    words.includes(word) && typed[at + 1] ? `${word} ${typed[at + 1]}` : [],
  );
  const terms = [...new Set([...words, ...pairs])].map((term) => `"${term}"`);
  // BM25 alone lets one repeated word win, so it is weighed by how many of the question's words a passage has.
  const found = db.all<Passage & { score: number }>(
    `WITH hits AS MATERIALIZED (SELECT rowid AS id, -bm25(search, 2, 1) AS bm25 FROM search WHERE search MATCH ?),
       cover AS (SELECT search.rowid AS id, count(*) AS terms FROM json_each(?) CROSS JOIN search WHERE search MATCH value GROUP BY 1)
     SELECT path, line, heading, text, bm25 * terms AS score FROM hits JOIN cover USING (id) JOIN passages USING (id)
     ORDER BY score DESC, path, line LIMIT ?`,
    terms.join(' OR '),
    JSON.stringify(terms),
    count,
  );
  return found.filter(({ score }) => score >= (found[0]?.score ?? 0) / 3);
}

export function describeIndex(db: Db): string {
  const [{ notes = 0, skipped = 0, passages = 0 } = {}] = db.all<Record<string, number>>(
    'SELECT count(*) - count(skipped) AS notes, count(skipped) AS skipped, (SELECT count(*) FROM passages) AS passages FROM files',
  );
  if (notes + skipped === 0) return 'no Markdown or text files';
  return `${notes} note${notes === 1 ? '' : 's'} in ${passages} passage${passages === 1 ? '' : 's'}${skipped ? `, ${skipped} skipped` : ''}`;
}
