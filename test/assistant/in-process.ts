import { PassThrough } from 'node:stream';
import { createConsole } from 'holdfast/console';
import { onTestFinished } from 'vitest';
import { createAssistant } from '../../examples/assistant/assistant.js';
import { createCommands } from '../../examples/assistant/commands.js';
import { chooseWriter } from '../../examples/assistant/writer.js';
import { folderWith, NOTES } from './folders.js';

/** The assistant on a real store, with a console that writes into `screen`. */
export async function running({
  files = NOTES,
  notes = folderWith(files),
  data = folderWith(),
  env = {},
} = {}) {
  const screen = { text: '' };
  const output = new PassThrough().on('data', (chunk) => {
    screen.text += chunk;
  });
  const assistant = createAssistant({
    notes,
    data,
    writer: await chooseWriter(env),
    say: (text) => ui.print(text),
  });
  const ui = createConsole(assistant.supervisor, { input: new PassThrough(), output, signals: false });
  onTestFinished(async () => {
    await assistant.supervisor.shutdown({ graceMs: 0 });
    await assistant.stop();
  });
  await assistant.start();
  const handle = createCommands(assistant, ui);

  /** Types a line, and gives what was printed meanwhile. */
  async function type(line) {
    const from = screen.text.length;
    await handle(line);
    return screen.text.slice(from);
  }

  async function reindex() {
    assistant.supervisor.worker('indexer').wake();
    await assistant.supervisor.worker('indexer').waitUntilIdle();
  }

  return { ...assistant, ui, notes, screen, type, reindex };
}
