import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { emptyFolder, execute, root } from './commands.js';

export const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

/** Puts the package's dependencies, and none of its peers, into an app's folder. */
export function linkDependencies(app: string): void {
  mkdirSync(join(app, 'node_modules'), { recursive: true });
  for (const name of Object.keys(manifest.dependencies))
    symlinkSync(realpathSync(join(root, 'node_modules', name)), join(app, 'node_modules', name));
}

export async function succeed(command, args, cwd = root, env = {}) {
  const trust = command === 'npm' && { NODE_EXTRA_CA_CERTS: process.env.NPM_EXTRA_CA_CERTS };
  const result = await execute(command, args, { cwd, env: { ...process.env, ...trust, ...env } });
  expect(result, result.stdout + result.stderr).toMatchObject({ code: 0 });
  return result.stdout;
}

/** Packs a copy, because `npm pack` rebuilds the `dist` that other tests read, in npm 10 even with `--ignore-scripts`. */
export async function pack(folder = emptyFolder()) {
  for (const file of [...manifest.files, 'README.md', 'LICENSE'])
    cpSync(join(root, file), join(folder, file), { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  return join(folder, (await succeed('npm', ['pack', '--silent'], folder)).trim());
}
