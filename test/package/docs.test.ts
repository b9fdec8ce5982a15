import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { root, tsc } from '../support/commands.js';

const pagesIn = (folder) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((file) => file.endsWith('.md'))
    .map((file) => join(folder, file));
const read = (page) => readFileSync(join(root, page), 'utf8');
const pages = ['README.md', ...pagesIn('docs'), ...pagesIn('examples')];

test('every TypeScript snippet compiles by itself against the built package', async () => {
  // Inside the project, so that snippets find it by its name and its optional peers beside it.
  mkdirSync(join(root, 'reports'), { recursive: true });
  const folder = mkdtempSync(join(root, 'reports', 'snippets-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const page of pages) {
    for (const [index, [, code]] of [...read(page).matchAll(/^```ts\n([\s\S]*?)^```/gm)].entries()) {
      writeFileSync(join(folder, `${page.replace(/\W/g, '-')}-${index + 1}.ts`), `${code}\nexport {};\n`);
    }
  }
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  expect(readdirSync(folder).length).toBeGreaterThan(10);
  expect(await tsc('-p', folder)).toMatchObject({ code: 0, stdout: '' });
});

test('every link leads to a file, and to a heading in it', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test('the errors page has every code', () => {
  const codes = [...read('src/base/errors.ts').matchAll(/^ {2}\| '(\w+)'/gm)].map(([, code]) => code);
  expect(codes.length).toBeGreaterThan(20);
  expect(codes.filter((code) => !read('docs/errors.md').includes(`\`${code}\``))).toEqual([]);
});
