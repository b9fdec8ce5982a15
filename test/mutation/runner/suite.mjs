import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { compileFunction } from 'node:vm';
import { build } from 'esbuild';
import { createCollector } from './collector.mjs';

const SLOW_AND_BESIDE_THE_POINT =
  /^errors of |ai package|delegates past its limit|million characters|^mistakes are coded/;

const testsIn = (folder) =>
  readdirSync(folder)
    .filter((name) => name.endsWith('.test.ts'))
    .map((name) => `${folder}/${name}`);

/** Bundles the suite with the sources in the working folder. The function that it gives loads a fresh copy of both. */
export async function compileSuite() {
  const files = [
    ...testsIn('test/core'),
    ...testsIn('test/mutation'),
    'test/console/states.test.ts',
    'test/model/charts/laws.test.ts',
    'test/mutation/scenarios.ts',
  ];
  const { outputFiles, metafile } = await build({
    stdin: { contents: files.map((file) => `import './${file}';`).join('\n'), resolveDir: resolve() },
    absWorkingDir: resolve(),
    alias: { holdfast: resolve('src') },
    bundle: true,
    packages: 'external',
    ignoreAnnotations: true,
    platform: 'node',
    format: 'cjs',
    supported: { 'dynamic-import': false },
    metafile: true,
    write: false,
    logLevel: 'error',
  });
  const names = new Set(Object.values(metafile.outputs)[0].imports.map(({ path }) => path));
  const packages = new Map();
  for (const name of names) packages.set(name, { __esModule: true, ...(await import(name)) });
  // The packages are ES modules already, so their default exports must not be wrapped as CommonJS ones are.
  const code = outputFiles[0].text.replace(/(__toESM\(require\("[^"]+"\)), 1\)/g, '$1)');
  const evaluate = compileFunction(code, ['require']);

  return () => {
    const { tests, vitest } = createCollector();
    evaluate((name) => (name === 'vitest' ? vitest : packages.get(name)));
    return tests.filter(({ name }) => !SLOW_AND_BESIDE_THE_POINT.test(name));
  };
}
