import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { emptyFolder, execute, root } from '../support/commands.js';

/* A pattern in biome.json that matches nothing fails silently, so each rule is shown a mistake. */

const CORE = /^(base|machines|actors|runtime|jobs)\//;
const sources = readdirSync(join(root, 'src'), { recursive: true }).filter((file) => file.endsWith('.ts'));
const foldersOf = (files) => [...new Set(files.map(dirname))].filter((folder) => folder !== '.');
const rooms = foldersOf(sources.filter((file) => CORE.test(file))).filter((room) => room !== 'runtime');
const edges = foldersOf(sources.filter((file) => !CORE.test(file)));

/** Lints these files under `src` by the project's rules, and gives the lines that `rule` lets pass. */
async function passing(rule: string, files: Record<string, string[]>) {
  const cwd = emptyFolder();
  cpSync(join(root, 'biome.json'), join(cwd, 'biome.json'));
  for (const [file, lines] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, 'src', file)), { recursive: true });
    writeFileSync(join(cwd, 'src', file), lines.join('\n'));
  }
  const options = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  const { stdout } = await execute(join(root, 'node_modules/.bin/biome'), ['lint', ...options], { cwd });
  const found = [...stdout.matchAll(new RegExp(`${rule},file=.*?(src/[^,]*),line=(\\d+)`, 'g'))];
  const refused = new Set(found.map(([, file, line]) => `${file}:${line}`));
  return Object.entries(files).flatMap(([file, lines]) =>
    lines.flatMap((text, at) => (refused.has(`src/${file}:${at + 1}`) ? [] : { file, text })),
  );
}

const importOf = (file, target) =>
  `export type * from '${relative(resolve(dirname(file)), resolve(target)).replace(/^(?!\.)/, './')}';`;
const inEach = (files, linesOf) => Object.fromEntries(files.map((file) => [file, linesOf(file)]));
const probe = (folder) => `${folder}/probe.ts`;

test("the core imports no edge, and no package or module of Node's but its own two", async () => {
  const files = [...rooms.map(probe), 'index.ts', 'runtime/extension.ts', probe('runtime/new-room')];
  const wrong = (file) => [
    "import 'node:fs';",
    "import 'ws';",
    "await import('node:os');",
    importOf(file, 'redis/store.js'),
  ];
  expect(await passing('noRestrictedImports', inEach(files, wrong))).toEqual([]);
});

test('of any two rooms, at most one may import the other', async () => {
  const all = (file) => rooms.map((room) => importOf(file, `${room}/other.js`));
  const allowed = await passing('noRestrictedImports', inEach(rooms.map(probe), all));
  const mayImport = (from, to) =>
    allowed.some(({ file, text }) => file === probe(from) && text === importOf(file, `${to}/other.js`));
  const mutual = rooms.flatMap((a) =>
    rooms.filter((b) => a < b && mayImport(a, b) && mayImport(b, a)).map((b) => [a, b]),
  );
  expect(mutual).toEqual([]);
  expect(mayImport('runtime/supervisor', 'base')).toBe(true);
});

test('an edge reaches the core only through its one door', async () => {
  const inner = rooms.filter((room) => room !== 'base' && room !== 'jobs');
  const wrong = (file) => inner.map((room) => importOf(file, `${room}/other.js`));
  expect(await passing('noRestrictedImports', inEach(edges.map(probe), wrong))).toEqual([]);
});

test('a cycle is refused, though it is only of types', async () => {
  const files = {
    'base/a.ts': ["import type { B } from './b.js'; export type A = B[];"],
    'base/b.ts': ["import type { A } from './a.js'; export type B = A[];"],
  };
  expect(await passing('noImportCycles', files)).toEqual([]);
});

test('the machines have no timers, time or chance', async () => {
  const lines = ['setTimeout(() => {});', 'Date.now();', 'Math.random();'];
  expect(await passing('noRestrictedGlobals', { [probe('machines')]: lines })).toEqual([]);
});

test('a test file that draws at random has a seed, its own or that of oneTask', () => {
  const read = (file) => readFileSync(join(root, 'test', file), 'utf8');
  const drawing = readdirSync(join(root, 'test'), { recursive: true })
    .filter((file) => /\.[cm]?[jt]s$/.test(file))
    .filter((file) => /(checkPauseInvariants|fc\.(assert|check|sample))\(/.test(read(file)));
  expect(drawing).toContain('package/fixtures/edges.cjs');
  expect(drawing.filter((file) => !/\b(seed|oneTask)\b/.test(read(file)))).toEqual([]);
});
