// Node takes longer to load the core's many small modules than to run them, so they ship as one file. Each module's own
// file becomes a re-export from it, which leaves the other entry points' imports as they are.
import { writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { build } from 'esbuild';
import { root } from './run.mjs';

export async function buildCore() {
  const dist = join(root, 'dist');
  const options = { absWorkingDir: dist, format: 'esm', packages: 'external', tsconfigRaw: {}, bundle: true };
  const { metafile } = await build({
    ...options,
    entryPoints: ['index.js'],
    outdir: '.unused',
    write: false,
    metafile: true,
  });
  const files = Object.keys(metafile.inputs);
  const modules = await Promise.all(
    files.map(async (file) => {
      const each = await build({
        ...options,
        bundle: false,
        entryPoints: [file],
        outdir: '.unused',
        write: false,
        metafile: true,
      });
      const [{ exports }] = Object.values(each.metafile.outputs);
      return {
        file,
        names: exports.map((name) => [name, `${file.replace(/\.js$/, '').replace(/\W/g, '_')}_${name}`]),
      };
    }),
  );
  const reExport = (pairs, from) =>
    `export { ${pairs.map((pair) => pair.join(' as ')).join(', ')} } from '${from}';\n`;

  const contents = modules.map(({ file, names }) => reExport(names, `./${file}`)).join('');
  await build({ ...options, stdin: { contents, resolveDir: dist }, outfile: 'core.js' });
  for (const { file, names } of modules) {
    const core = `./${posix.relative(posix.dirname(file), 'core.js')}`;
    writeFileSync(
      join(dist, file),
      reExport(
        names.map((pair) => pair.toReversed()),
        core,
      ),
    );
  }
}
