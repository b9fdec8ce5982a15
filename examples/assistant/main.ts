// npm start -- [folder]
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { chat } from './chat.js';
import { notesFolder } from './folders.js';

const USAGE = 'Usage: npm start -- [folder of notes]';
const { stdin } = process;
const args = process.argv.slice(2);

/** Looks without reading. A pipe that is slow to say either way counts as input, for now. */
async function isInputEmpty(): Promise<boolean> {
  if (stdin.isTTY) return false;
  const look = new AbortController();
  const first = once(stdin, 'readable', look).then(() => stdin.readableLength === 0);
  return Promise.race([first, delay(250, false, look)]).finally(() => look.abort());
}

try {
  if (args[0] === '--help' || args[0] === '-h') console.log(USAGE);
  else if (args.length > 1) throw new Error('Give one folder, in quotes if its name has spaces.');
  else {
    const notes = notesFolder(args[0]);
    const hadNoInput =
      (await isInputEmpty()) || ((await chat(notes, 'typed')) === 0 && !stdin.isTTY && stdin.readableEnded);
    if (hadNoInput) await chat(notes, 'tour');
  }
} catch (error) {
  console.error(`${(error as Error).message}\n${USAGE}`);
  process.exitCode = 1;
}
