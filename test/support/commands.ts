import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** In the environment of an example under tsx: it imports `dist`, and so starts in half the time that `src` takes. */
export const ON_DIST = { TSX_TSCONFIG_PATH: join(root, 'test/support/tsconfig.built.json') };

/** Runs a command to its end, in the project's root unless told otherwise. It never rejects. */
export function execute(command, args, options = {}) {
  return new Promise((resolve) => {
    execFile(command, args, { cwd: root, maxBuffer: 2 ** 26, ...options }, (error, stdout, stderr) => {
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr });
    });
  });
}

export function tsc(...args) {
  return execute(process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), ...args]);
}

/** An empty folder outside the checkout, removed when the test ends. */
export function emptyFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'holdfast-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
