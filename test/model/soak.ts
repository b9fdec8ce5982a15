import { parseArgs } from 'node:util';
import { Disk } from './system/crash.js';
import { enumerate } from './system/enumerate.js';
import { explore, report } from './system/explore.js';
import { DURABLE_SITUATIONS, SITUATIONS, Tally } from './system/situations.js';

const USAGE = 'Usage: npm run test:soak -- [--commands 1000000] [--sqlite 100000] [--depth 4] [--seed N]';
const SCENARIOS_PER_SEED = 500;
const SEEDS_PER_REPORT = 10;
const MOST_COMPLAINTS = 20;

let complaints = 0;

function readOptions(): Record<'commands' | 'sqlite' | 'depth' | 'seed', number> {
  const defaults = { commands: 1_000_000, sqlite: 100_000, depth: 4, seed: Date.now() % 1e9 };
  const options = Object.entries(defaults).map(([name, value]) => [
    name,
    { type: 'string', default: `${value}` },
  ]);
  const { values } = parseArgs({ options: Object.fromEntries(options) });
  const counts = Object.entries(values).map(([name, text]) => {
    if (!/^\d+$/.test(String(text))) throw new Error(`--${name} must be a whole number, not "${text}".`);
    return [name, Number(text)];
  });
  return Object.fromEntries(counts);
}

async function soak(name: string, commands: number, firstSeed: number, newDisk?: () => Disk): Promise<void> {
  const tally = new Tally();
  for (let seed = firstSeed; tally.commands < commands; seed++) {
    const finding = await explore({ seed, runs: SCENARIOS_PER_SEED, tally, newDisk });
    if (finding) complain(`${name}, seed ${seed}: ${report(finding)}`);
    if ((seed - firstSeed + 1) % SEEDS_PER_REPORT === 0)
      console.log(`${name}: ${tally.commands} commands so far`);
  }
  if (commands === 0) return;
  console.log(`${name}: ${tally}`);
  const missing = tally.missing(newDisk ? [...SITUATIONS, ...DURABLE_SITUATIONS] : SITUATIONS);
  if (missing.length > 0) complain(`${name}: never reached: ${missing.join('; ')}`);
}

function complain(message: string): void {
  console.error(message);
  if (++complaints >= MOST_COMPLAINTS) fail(`Stopped after ${complaints} failures.`);
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

let options: ReturnType<typeof readOptions>;
try {
  options = readOptions();
} catch (error) {
  fail(`${(error as Error).message}\n${USAGE}`);
}
console.log(`Seed ${options.seed}`);
await soak('In memory', options.commands, options.seed);
await soak('On SQLite', options.sqlite, options.seed, () => new Disk());
console.log(`Every order of up to ${options.depth} commands: ${await enumerate(options.depth)} orders`);
if (complaints > 0) fail(`Failures: ${complaints}.`);
console.log('No guarantee was broken.');
