import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** Runs a command in the project's root. It gets no input and prints to stderr, so pipes stay the app's. */
export function succeeds(command, args, options = {}) {
  return spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], ...options }).status === 0;
}

export function runOrExit(command, args, options) {
  if (!succeeds(command, args, options)) process.exit(1);
}

export function tsc(...args) {
  const home = dirname(createRequire(import.meta.url).resolve('typescript/package.json'));
  runOrExit(process.execPath, [join(home, 'bin', 'tsc'), ...args]);
}
