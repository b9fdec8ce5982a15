import { statSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { show } from '../base/check.js';
import { HoldfastError, messageOf } from '../base/errors.js';

const LONGEST_LABEL = 200;
const QUOTED_OUTPUT = 500;

/** The command on one line, for blockers and errors. */
export function labelOf(command: string, args: readonly string[]): string {
  const words = [command, ...args].map((word) => (/^[^\s"'\p{C}]+$/u.test(word) ? word : show(word)));
  const label = words.join(' ');
  return label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL)}…` : label;
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

export function notStarted(command: string, cwd: string | undefined, cause: unknown): HoldfastError {
  const code = (cause as { code?: unknown }).code;
  let why = messageOf(cause);
  // The system gives one code for a missing program and a missing folder.
  if (cwd !== undefined && !isFolder(cwd)) why = `its cwd, ${JSON.stringify(cwd)}, is not a folder`;
  else if (code === 'EACCES') why = 'it is not an executable file';
  else if (code === 'ENOENT') {
    why = 'there is no such program';
    if (/\s/.test(command)) why += '. No shell is used, so pass its arguments in the array';
  }
  const message = `The command ${show(command)} could not start: ${why}.`;
  return new HoldfastError('PROCESS_FAILED', message, { cause, details: { command, systemCode: code } });
}

export function exitedBadly(
  label: string,
  details: { exitCode: number | null; signal: string | null; stdout: string; stderr: string },
): HoldfastError {
  const { exitCode, signal, stdout, stderr } = details;
  const how = signal ? `was ended by ${signal}` : `exited with code ${exitCode}`;
  const lastWords = (stderr.trim() || stdout.trim()).slice(-QUOTED_OUTPUT);
  const quoted = stripVTControlCharacters(lastWords).replace(/[^\P{Cc}\n\t]/gu, '');
  const message = `The command \`${label}\` ${how}.${quoted && `\n${quoted}`}`;
  return new HoldfastError('PROCESS_FAILED', message, { details: { command: label, ...details } });
}
