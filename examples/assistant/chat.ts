// One session: a console and an inspector on the assistant, until input ends.
import { createConsole } from 'holdfast/console';
import { serveInspector } from 'holdfast/inspector';
import { type Assistant, createAssistant } from './assistant.js';
import { createCommands, describeHold, isUrgent } from './commands.js';
import { dataFolder, scratchFolder } from './folders.js';
import { tour } from './tour.js';
import { chooseWriter } from './writer.js';

/** Resolves to how many lines there were. */
export async function chat(notes: string, kind: 'typed' | 'tour'): Promise<number> {
  // What the workers say before the console is ready waits for it.
  const early: string[] = [];
  let say = (text: string) => void early.push(text);
  const assistant = await open(notes, kind === 'tour', (text) => say(text));
  const { supervisor, jobs, writer } = assistant;
  const inspector = await serveInspector(supervisor).catch((error) => say(`No inspector: ${error.message}`));
  const ui = createConsole(supervisor, {
    jobs,
    urgent: { matches: isUrgent, handle: (line) => handle(line) },
    beforeShutdown: () => supervisor.status().holds.length === 0 && jobs.waitUntilIdle({ timeoutMs: 2000 }),
    graceMs: 2000,
  });
  const handle = createCommands(assistant, ui);

  ui.print(`Notes: ${notes}\nMode: ${writer.mode}`);
  if (inspector) ui.print(`Inspector: ${inspector.url}`);
  if (kind === 'typed') ui.print('Ask a question, or type /help.', 'dim');
  for (const hold of supervisor.status().holds) {
    const command = hold.scope && 'worker' in hold.scope ? `/worker ${hold.scope.worker} resume` : '/resume';
    const remedy = hold.owner === 'operator' ? `Type ${command}` : 'Use the inspector';
    ui.print(
      `Still paused from an earlier session, by ${describeHold(hold)}. ${remedy} to go on.`,
      'warning',
    );
  }
  say = (text) => void ui.print(text, 'dim');
  early.forEach(say);

  let count = 0;
  try {
    for await (const line of kind === 'tour' ? tour(assistant, ui) : ui.lines()) {
      count++;
      await handle(line);
    }
  } finally {
    await ui.shutdown();
    await inspector?.close();
    await assistant.stop();
  }
  return count;
}

/** One process owns a store. A second assistant on the same notes, like the tour, gets data of its own. */
async function open(notes: string, isScratch: boolean, say: (text: string) => void): Promise<Assistant> {
  let assistant: Assistant | undefined;
  try {
    const data = isScratch ? scratchFolder() : dataFolder(notes);
    assistant = createAssistant({ notes, data, writer: await chooseWriter(process.env), say });
    await assistant.start();
    return assistant;
  } catch (error) {
    await assistant?.stop();
    if (isScratch) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    const why =
      code === 'STORE_LOCKED'
        ? 'Another assistant is open on these notes.'
        : `Cannot use ${assistant?.data ?? 'the data folder'}: ${message}`;
    say(`${why}\nThis session works on temporary data, and will not be remembered.`);
    return open(notes, true, say);
  }
}
