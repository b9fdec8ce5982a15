// Installs what is missing, so that `npm start` and `npm test` work as the first command in a clone.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, PROGRAMS } from './programs.mjs';
import { root, runOrExit, succeeds } from './run.mjs';

function hasPackages(home) {
  const { packages } = JSON.parse(readFileSync(join(home, 'package-lock.json'), 'utf8'));
  return Object.entries(packages).every(([path, { version, optional }]) => {
    if (path === '' || optional) return true;
    const manifest = join(home, path, 'package.json');
    return existsSync(manifest) && JSON.parse(readFileSync(manifest, 'utf8')).version === version;
  });
}

function aptGet(...args) {
  const command = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq', ...args];
  return process.getuid?.() === 0 ? succeeds('env', command) : succeeds('sudo', ['-n', ...command]);
}

function installPrograms() {
  const missing = () => Object.keys(PROGRAMS).filter((name) => !findProgram(name));
  if (missing().length === 0) return;
  console.error(`Installing ${missing().join(', ')} with apt.`);
  aptGet('update');
  aptGet('install', '-y', '--no-install-recommends', ...missing());
  if (missing().length === 0) return;
  console.error(`Could not install ${missing().join(', ')}. Install them to run the tests that need them.`);
  if (process.env.CI === 'true') process.exit(1);
}

function installPackages(home, notice) {
  if (hasPackages(home)) return;
  console.error(notice);
  runOrExit('npm', ['ci', '--include=dev', '--no-audit', '--no-fund'], {
    cwd: home,
    shell: process.platform === 'win32',
  });
}

installPackages(root, 'Installing packages. SQLite may compile for a minute or two.');
if (process.argv.includes('--programs')) {
  installPackages(join(root, 'test', 'inspector', 'xstate4'), 'Installing @xstate/inspect for its test.');
  installPrograms();
}
