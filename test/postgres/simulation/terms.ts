import type { Random } from './world.js';

const TROUBLES = ['crash', 'deploy', 'freeze', 'partition', 'outage', 'bad line', 'clock jump'] as const;
const MOVES = [
  'step',
  'step',
  'step',
  'gpu',
  'race',
  'sleep',
  'poll',
  'receive',
  'stumble',
  'child',
] as const;
const TASKS = ['job', 'job', 'job', 'solo', 'chart', 'frail'] as const;
const TAGS = [[], ['tenant:a'], ['tenant:a'], ['tenant:b'], ['api'], ['tenant:a', 'api']];

export type Trouble = (typeof TROUBLES)[number];
export type Terms = ReturnType<typeof drawTerms>;

/** What a scenario is made of. It has only some of each kind of thing, so that none always hides another. */
export function drawTerms(random: Random) {
  const some = <Item>(items: readonly Item[]) => [
    random.pick(items),
    ...items.filter(() => random.chance(0.6)),
  ];
  const executing = ['a', 'b', 'c'].slice(0, random.pick([1, 2, 2, 2, 3, 3]));
  return {
    names: random.chance(0.3) ? [...executing, 'web'] : executing,
    leaseMs: random.pick([1500, 3000]),
    latencyMs: random.pick([2, 10, 40]),
    skewMs: random.pick([0, 0, 300, 20_000]),
    concurrency: random.pick([1, 2, 4, 8]),
    unloadAfterMs: random.pick([20, 300, 60_000]),
    /** The share of statements that meet a mishap, on a line that is no worse than the rest. */
    mishaps: random.pick([0, 0, 0.01, 0.04]),
    bursts: random.int(5, 9),
    pauses: random.pick([0, 4, 10]),
    bodies: random.pick([0, 0, 3]),
    troubles: random.int(1, 6),
    kinds: some(TROUBLES),
    moves: some(MOVES),
    tasks: some(TASKS),
    tags: some(TAGS),
    /** How much longer a node's first round may take, as on a connection that is new. */
    coldMs: random.pick([0, 800]),
  };
}
