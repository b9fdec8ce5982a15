import { appendFile, readdir } from 'node:fs/promises';
import { createSupervisor } from 'holdfast';
import { createConsole } from 'holdfast/console';
import OpenAI from 'openai';
import { type Agent, exchange } from './agent.js';

const agent: Agent = {
  client: new OpenAI({ maxRetries: 0 }),
  model: process.env.OPENAI_MODEL ?? 'gpt-4o-mini',
  tools: {
    list_files: {
      description: 'Lists the current folder.',
      run: async () => (await readdir('.')).join(', '),
    },
    add_note: {
      description: 'Adds a line to notes.txt.',
      parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
      needsApproval: true,
      run: (input) => appendFile('notes.txt', `${(input as { text: string }).text}\n`).then(() => 'added'),
    },
  },
  approve: async (question, signal) => (await ui.ask(`Allow ${question}? [y/n] `, { signal })) === 'y',
};

const supervisor = createSupervisor({
  tasks: {
    exchange: { retry: { attempts: 4 }, handler: (prompt: string, ctx) => exchange(agent, prompt, ctx) },
  },
});
await supervisor.start();

const ui = createConsole(supervisor);
for await (const line of ui.lines()) {
  const result = await ui.run('exchange', line, { label: 'thinking' });
  if (result.status === 'failed') ui.print(String(result.error), 'error');
  else if (result.status !== 'completed') ui.print(result.status, 'warning');
}
await ui.shutdown();
