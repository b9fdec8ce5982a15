import { parseArgs } from 'node:util';
import { createAgent } from './agent.js';
import { openBoard } from './board.js';
import { serveBoard } from './server.js';

const FIRST_CARDS = [
  ['Fix the login redirect', 'north'],
  ['Add CSV export', 'south'],
  ['Upgrade the date library', 'north'],
  ['Write the release notes', 'south'],
];

async function main(): Promise<void> {
  const { values, positionals: command } = parseArgs({
    options: { port: { type: 'string', default: '4100' }, data: { type: 'string', default: '.board' } },
    allowPositionals: true,
  });
  const agent = createAgent(command.length > 0 ? command : undefined);
  const board = await openBoard({ folder: values.data, agent });
  const server = await serveBoard(board, Number(values.port)).catch(async (error) => {
    await board.close();
    throw error;
  });
  if (board.cards.all().length === 0)
    for (const [title, provider] of FIRST_CARDS) board.cards.add(title, provider);
  console.log(`The board is at ${server.url}, and keeps its data in ${values.data}. Ctrl-C stops it.`);

  await new Promise((stop) => process.on('SIGINT', stop).on('SIGTERM', stop));
  await server.close();
  await board.close();
}

main().catch((error) => {
  console.error(`board: ${error.message}`);
  process.exitCode = 1;
});
