// Laying the charts out takes most of a build's time, and the machines seldom change.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../run.mjs';

const FOLDER = join(root, 'node_modules', '.cache', 'holdfast-charts');
const MAKERS = ['scripts/charts/layout.mjs', 'scripts/charts/svg.mjs', 'node_modules/elkjs/package.json'];

/** The text that `make` gives for these inputs, as long as the code that lays out and draws is the same. */
export async function cached(inputs, make) {
  const makers = MAKERS.map((file) => readFileSync(join(root, file), 'utf8'));
  const file = join(
    FOLDER,
    createHash('sha256')
      .update(JSON.stringify([inputs, makers]))
      .digest('hex'),
  );
  if (existsSync(file)) return readFileSync(file, 'utf8');
  const text = await make();
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(`${file}.${process.pid}`, text);
  renameSync(`${file}.${process.pid}`, file);
  return text;
}
