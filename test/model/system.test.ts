import { expect, test } from 'vitest';
import { print } from './counts.js';
import { Disk } from './system/crash.js';
import { explore, report } from './system/explore.js';
import { play } from './system/play.js';
import { DURABLE_SITUATIONS, SITUATIONS, Tally } from './system/situations.js';

const FIRST_SEED = Number(process.env.SEED ?? 1);
const LEAST_SEEDS = 4;
const MOST_SEEDS = 16;

test.for([
  { where: 'in memory', runs: 200, wanted: SITUATIONS, newDisk: undefined },
  { where: 'on SQLite, across crashes', runs: 25, wanted: DURABLE_SITUATIONS, newDisk: () => new Disk() },
])('G1-G15 hold after every command $where, and every rare situation is reached', async (stage) => {
  const { where, runs, wanted, newDisk } = stage;
  const tally = new Tally();
  for (let seeds = 0; seeds < (tally.missing(wanted).length > 0 ? MOST_SEEDS : LEAST_SEEDS); seeds++) {
    const finding = await explore({ seed: FIRST_SEED + seeds, runs, tally, newDisk });
    if (finding) expect.fail(report(finding));
  }
  expect(tally.missing(wanted)).toEqual([]);
  print(`${where}: ${tally}`);
});

test.for([
  [
    "an owner's released hold shows beside its next",
    {
      ticking: true,
      slowCpu: true,
      commands: [
        { do: 'move', line: 0, moves: ['wait'] },
        { do: 'pause', owner: 'operator', mode: 'drain', aim: { task: 'plain' } },
        { do: 'dispatch', task: 'fragile', moves: ['throw'] },
        { do: 'answer', wait: 3, gap: 'loop turn' },
        { do: 'swap', hold: 2, mode: 'park' },
      ],
    },
  ],
  [
    "a message is sent from inside another's send",
    {
      commands: [
        { do: 'dispatch', task: 'plain', moves: ['receiveEither'] },
        { do: 'advance', ms: 30 },
        { do: 'send', run: 4, type: 'a', from: 'inspector' },
        { do: 'send', run: 4, type: 'a' },
      ],
      inspected: true,
    },
  ],
  [
    "a crash loses a suspended child's end",
    {
      commands: [
        { do: 'dispatch', task: 'fragile', moves: ['step'] },
        { do: 'move', line: 0, moves: ['sleepAndChild'] },
        { do: 'disk', works: false },
        { do: 'cancel', run: 0 },
        { do: 'restart' },
        { do: 'pause', owner: 'operator', mode: 'drain' },
      ],
    },
  ],
  [
    'an inspector takes an actor while its family is unloaded',
    {
      commands: [
        { do: 'dispatch', task: 'fragile', moves: ['waitingChild'] },
        { do: 'advance', ms: 30 },
        { do: 'pause', owner: 'other', mode: 'abort', aim: { run: 1 } },
        { do: 'send', run: 0, type: 'b' },
        { do: 'release', hold: 3, via: 'event', from: 'inspector' },
        { do: 'advance', ms: 100 },
      ],
      inspected: true,
    },
  ],
  [
    'a waiting run is cancelled again after a crash lost its cancel',
    {
      commands: [
        { do: 'dispatch', task: 'plain', moves: ['receiveEither'] },
        { do: 'cancel', run: 0, from: 'subscriber' },
        { do: 'pause', owner: 'operator', mode: 'park', gap: 'none' },
        { do: 'restart' },
        { do: 'cancel', run: 0 },
      ],
    },
  ],
  [
    'an unloaded run is cancelled as its cancelled child unwinds',
    {
      commands: [
        { do: 'dispatch', task: 'fragile' },
        { do: 'move', line: 1, moves: ['waitingChild'] },
        { do: 'advance', ms: 100 },
        { do: 'cancel', run: 0, from: 'abort listener' },
        { do: 'cancel', run: 3 },
      ],
    },
  ],
])('the guarantees hold when %s', async ([, scenario]) => {
  await expect(play(scenario, { newDisk: () => new Disk() })).resolves.toBe(true);
});

test.for([
  [
    "a suspended parent's cancelled child outlasts shutdown's start",
    {
      stubborn: true,
      commands: [
        { do: 'dispatch', task: 'plain' },
        { do: 'move', line: 3, moves: ['child'] },
        { do: 'move', line: 4, moves: ['child'] },
        { do: 'move', line: 1, moves: ['receiveEither'] },
        { do: 'pause', owner: 'other', mode: 'park' },
        { do: 'cancel', run: 2 },
        { do: 'shutdown' },
      ],
    },
  ],
  [
    "a retry by hand ends a delegate's vote",
    {
      commands: [
        { do: 'dispatch', task: 'plain', moves: ['receive'] },
        { do: 'cancel', run: 3, gap: 'none' },
        { do: 'delegate', type: 'pause', answer: 'throw' },
        { do: 'delegate', type: 'pause', answer: 'allow' },
        { do: 'retry', run: 3 },
      ],
    },
  ],
  [
    'shutdown interrupts one child while another is suspended',
    {
      commands: [
        { do: 'dispatch', task: 'fragile', moves: ['twoSteps'] },
        { do: 'dispatch', task: 'plain', moves: ['receive'] },
        { do: 'move', line: 1, moves: ['stumblingChild'] },
        { do: 'move', line: 1, moves: ['sleepAndChild'] },
        { do: 'cancel', run: 4 },
        { do: 'dispatch', task: 'plain', moves: ['checkpoint'] },
        { do: 'move', line: 0, moves: ['taggedBackup'] },
        { do: 'shutdown' },
      ],
    },
  ],
  [
    'a suspended parent is cancelled after shutdown has interrupted it',
    {
      ticking: true,
      commands: [
        { do: 'move', line: 5, moves: ['child'] },
        { do: 'move', line: 4, moves: ['waitingChild'] },
        { do: 'dispatch', task: 'fragile', moves: ['backup'] },
        { do: 'dispatch', task: 'plain', queue: true, moves: ['sleepAndReceive'] },
        { do: 'cancel', run: 5 },
        { do: 'shutdown' },
        { do: 'pause', owner: 'other', mode: 'park' },
        { do: 'cancel', run: 4, from: 'abort listener' },
        { do: 'endBackup', throws: true },
      ],
    },
  ],
  [
    'a run is retried by hand after its second child was refused',
    {
      concurrency: 1,
      maxQueued: 2,
      commands: [
        { do: 'dispatch', task: 'plain', moves: ['checkpoint'] },
        { do: 'move', line: 1, moves: ['waitingChild'] },
        { do: 'dispatch', task: 'fragile', moves: ['waitingChild'] },
        { do: 'advance', ms: 30 },
        { do: 'advance', ms: 30 },
        { do: 'advance', ms: 250 },
        { do: 'move', line: 4, moves: ['return'] },
        { do: 'pause', owner: 'operator', mode: 'abort' },
        { do: 'release', hold: 1 },
        { do: 'move', line: 2, moves: ['return'] },
        { do: 'dispatch', task: 'plain' },
        { do: 'dispatch', task: 'fragile', moves: ['receive'] },
        { do: 'advance', ms: 30 },
        { do: 'move', line: 1, moves: ['throw'] },
        { do: 'cancel', run: 0 },
        { do: 'retry', run: 0 },
      ],
    },
  ],
  [
    'a parent ends while its child unwinds from its last deadline',
    {
      stubborn: true,
      ticking: true,
      commands: [
        { do: 'move', line: 4, moves: ['stumblingChild'] },
        { do: 'advance', ms: 100 },
        { do: 'move', line: 4, moves: ['throw'] },
        { do: 'advance', ms: 100 },
        { do: 'advance', ms: 100 },
        { do: 'pause', owner: 'operator', mode: 'abort' },
        { do: 'worker', name: 'ticking', call: 'wake' },
        { do: 'move', line: 1, moves: ['stepAndChild'], gap: 'none' },
        { do: 'move', line: 3, moves: ['throw'] },
        { do: 'release', hold: 1 },
        { do: 'advance', ms: 250 },
        { do: 'move', line: 2, moves: ['throw'] },
        { do: 'move', line: 0, moves: ['return'] },
      ],
    },
  ],
  [
    'a cycle is cancelled that a hold stopped before its handler',
    {
      commands: [
        { do: 'release', hold: 1, from: 'worker.changed' },
        { do: 'pause', owner: 'operator', mode: 'drain', from: 'worker.changed' },
        { do: 'worker', name: 'woken', call: 'wake' },
        { do: 'worker', name: 'woken', call: 'cancel' },
        { do: 'release', hold: 4 },
      ],
    },
  ],
  [
    'a root is cancelled while its child unwinds from its last deadline',
    {
      stubborn: true,
      commands: [
        { do: 'dispatch', task: 'fragile', moves: ['twoSteps'] },
        { do: 'move', line: 0, moves: ['stumblingChild'] },
        { do: 'move', line: 2, moves: ['wait'] },
        { do: 'move', line: 4, moves: ['child'] },
        { do: 'advance', ms: 250 },
        { do: 'move', line: 2, moves: ['return'] },
        { do: 'move', line: 3, moves: ['throw'] },
        { do: 'move', line: 1, moves: ['return'] },
        { do: 'advance', ms: 250 },
        { do: 'cancel', run: 0 },
        { do: 'move', line: 4, moves: ['return'] },
      ],
    },
  ],
])('the guarantees hold in memory when %s', async ([, scenario]) => {
  await expect(play(scenario)).resolves.toBe(true);
});
