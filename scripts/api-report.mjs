// Lists every export of the built package, and every declaration that those lead to.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { root } from './run.mjs';

export const REPORT = join(root, 'api-report.txt');

const DECLARATION = /^(?:export )?(?:declare )?(?:abstract )?(?:type|interface|class|function|const) (\w+)/;
const withoutComments = (text) => text.replace(/^ *\/\*\*[\s\S]*?\*\/\n/gm, '');

/** The compiler begins each top-level statement of a declaration file, or its comment, in the first column. */
function parse(file) {
  const declarations = new Map();
  const links = new Map();
  const exported = [];
  for (const statement of readFileSync(file, 'utf8').split(/(?<!\*\/\n)^(?=[a-z]|\/\*\*)/m)) {
    const text = withoutComments(statement).trim();
    const [, keyword, names, from] =
      text.match(/^(import|export) (?:type )?\{([^}]*)\} from '(\.[^']*)\.js'/) ?? [];
    for (const entry of names?.split(',').filter((part) => part.trim()) ?? []) {
      const [original, local = original] = entry.replace('type ', '').trim().split(' as ');
      links.set(local, { file: join(dirname(file), `${from}.d.ts`), name: original });
      if (keyword === 'export') exported.push(local);
    }
    const name = text.match(DECLARATION)?.[1];
    if (!name) continue;
    const earlier = declarations.get(name);
    const hasComment = earlier?.hasComment || statement.startsWith('/**');
    declarations.set(name, {
      name,
      hasComment,
      text: (earlier ? `${earlier.text}\n` : '') + text.replace(/^(export )?(declare )?/, ''),
    });
    if (text.startsWith('export ')) exported.push(name);
  }
  return { declarations, links, exported };
}

export function describeApi() {
  const files = new Map();
  const reached = new Set();
  const load = (file) => files.get(file) ?? files.set(file, parse(file)).get(file);

  function reach(file, name) {
    const { declarations, links } = load(file);
    const link = links.get(name);
    const declaration = declarations.get(name);
    if (link) return reach(link.file, link.name);
    if (!declaration || reached.has(declaration)) return declaration;
    reached.add(declaration);
    for (const [word] of declaration.text.replace(/'[^']*'|\w+\??:/g, '').matchAll(/\w+/g)) reach(file, word);
    for (const [, from, word] of declaration.text.matchAll(/import\(["'](\.[^"']*)\.js["']\)\.(\w+)/g)) {
      reach(join(dirname(file), `${from}.d.ts`), word);
    }
    return declaration;
  }

  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const undocumented = [];
  const sections = Object.entries(exports)
    .filter(([, target]) => target.types)
    .map(([path, { types }]) => {
      const file = join(root, types);
      const names = [...new Set(load(file).exported)].sort();
      undocumented.push(...names.filter((name) => !reach(file, name)?.hasComment));
      return `## holdfast${path.slice(1)}\n\n${names.join('\n')}`;
    });
  const texts = [...reached]
    .sort((a, b) => (a.name + a.text < b.name + b.text ? -1 : 1))
    .map(({ text }) => text);
  const report = ['Written by `npm run api`.', ...sections, '## Declarations', ...texts].join('\n\n');
  return { report: `${report}\n`, undocumented };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(REPORT, describeApi().report);
