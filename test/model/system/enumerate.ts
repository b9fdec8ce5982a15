import type { Command, Scenario } from './commands.js';
import { play, type Stage } from './play.js';

/** Two runs, one in a step and one queued behind it, and a worker in a cycle. */
const SMALL_SYSTEM: Scenario = {
  concurrency: 1,
  stubborn: true,
  commands: [
    { do: 'dispatch', task: 'fragile', moves: ['step'] },
    { do: 'dispatch', task: 'plain' },
    { do: 'worker', name: 'woken', call: 'wake' },
  ],
};

export const ALPHABET: readonly Command[] = [
  { do: 'pause', owner: 'operator', mode: 'park' },
  { do: 'pause', owner: 'other', mode: 'drain' },
  { do: 'pause', owner: 'other', mode: 'abort' },
  { do: 'release', hold: 0 },
  { do: 'release', hold: 1, gap: 'none' },
  { do: 'move', line: 0, moves: ['return'] },
  { do: 'move', line: 0, moves: ['throw'] },
  { do: 'move', line: 1, moves: ['checkpoint'] },
  { do: 'worker', name: 'woken', call: 'wake' },
  { do: 'cancel', run: 0 },
  { do: 'backup', mode: 'park' },
  { do: 'endBackup' },
  { do: 'shutdown' },
];

/** Plays every order of up to `depth` commands, and resolves to their number. One that had nothing to act on ends its branch. */
export async function enumerate(depth: number, stage: Stage = {}, scenario = SMALL_SYSTEM): Promise<number> {
  if (!(await play(scenario, stage))) return 0;
  let orders = 1;
  for (const command of depth > 0 ? ALPHABET : [])
    orders += await enumerate(depth - 1, stage, { ...scenario, commands: [...scenario.commands, command] });
  return orders;
}
