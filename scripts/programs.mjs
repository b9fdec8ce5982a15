import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** The programs that tests drive: Debian's package name, then the names its executable goes by. */
export const PROGRAMS = {
  chromium: ['chromium', 'chromium-browser', 'google-chrome'],
  'redis-server': ['redis-server'],
  tmux: ['tmux'],
};

export function findProgram(name) {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return PROGRAMS[name].flatMap((file) => folders.map((folder) => join(folder, file))).find(existsSync);
}

/** Whether tests that need this program must be left out. Never in CI, where they fail instead. */
export function lacksProgram(name) {
  return !findProgram(name) && process.env.CI !== 'true';
}
