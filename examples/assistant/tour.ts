// With no input at all, the assistant types for itself.
import type { Console } from 'holdfast/console';
import type { Assistant } from './assistant.js';
import { topWords } from './words.js';

export async function* tour({ supervisor, db }: Assistant, ui: Console): AsyncGenerator<string> {
  ui.print('There is no input, so here is a short tour. It leaves nothing behind.', 'dim');
  await supervisor.worker('indexer').waitUntilIdle();
  // The question comes from the longest passage of prose, so that it fits any folder.
  const [sample] = db.all<{ text: string }>(
    "SELECT text FROM passages ORDER BY text GLOB '*[|{]*', length(text) DESC LIMIT 1",
  );
  const question = `What do my notes say about ${topWords(sample?.text ?? '', 2).join(' and ') || 'anything'}?`;
  for (const line of [question, '/pause', question, '/status', '/resume']) {
    if (ui.state === 'closed') return;
    ui.print(`> ${line}`);
    yield line;
  }
  ui.print('The tour is over. Shutting down.', 'dim');
}
