// Where the notes are, and where the assistant keeps its own files.
import { createHash } from 'node:crypto';
import { accessSync, constants, mkdirSync, mkdtempSync, realpathSync, rmSync, statSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { basename, join, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

/** `npm start` changes to the project's root, and leaves the folder that it was typed in as INIT_CWD. */
export function typedPath(typed: string): string {
  const { INIT_CWD = '.', npm_lifecycle_event: script } = process.env;
  return resolve(script === 'start' ? INIT_CWD : '.', typed.replace(/^~(?=$|[/\\])/, homedir));
}

export function notesFolder(typed: string | undefined): string {
  const folder = typed ? typedPath(typed) : fileURLToPath(new URL('../../docs', import.meta.url));
  const found = statSync(folder, { throwIfNoEntry: false });
  if (!found) throw new Error(`The notes folder ${folder} does not exist.`);
  if (!found.isDirectory()) throw new Error(`${folder} is a file. Give the folder that holds your notes.`);
  accessSync(folder, constants.R_OK | constants.X_OK);
  return realpathSync(folder);
}

/** One for each notes folder. Throws if it cannot be written to, or would lie among the notes. */
export function dataFolder(notes: string): string {
  const home = process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share');
  const hash = createHash('sha256').update(notes).digest('hex').slice(0, 12);
  const folder = resolve(home, 'holdfast-assistant', `${basename(notes).slice(0, 40)}-${hash}`);
  if (folder.startsWith(join(notes, sep)))
    throw new Error(`${folder} is inside the notes folder. Set XDG_DATA_HOME.`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  accessSync(folder, constants.W_OK);
  return folder;
}

/** A data folder that goes when the process ends. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'holdfast-assistant-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
