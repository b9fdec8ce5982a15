// Each file in src/vendor re-exports one small library. It ships bundled, with its licence, so that a plain install
// brings only xstate and nanoid.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { root } from './run.mjs';

export async function buildVendor() {
  const source = join(root, 'src', 'vendor');
  if (!existsSync(source)) return;
  const outdir = join(root, 'dist', 'vendor');
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: readdirSync(source).map((file) => join(source, file)),
    outdir,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    metafile: true,
    banner: {
      js: "import { createRequire as __require_ } from 'node:module';\nconst require = __require_(import.meta.url);",
    },
  });
  const homes = Object.keys(metafile.inputs).map(
    (file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0],
  );
  const licences = [...new Set(homes.filter(Boolean))].sort().map((home) => {
    const file = readdirSync(join(root, home)).find((name) => /^licen[cs]e/i.test(name));
    return `${home.split('node_modules/').at(-1)}\n\n${readFileSync(join(root, home, file), 'utf8')}`;
  });
  writeFileSync(join(outdir, 'LICENSES.txt'), licences.join('\n\n'));
}
