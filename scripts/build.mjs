import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildCore } from './build-core.mjs';
import { buildPage } from './build-page.mjs';
import { buildVendor } from './build-vendor.mjs';
import { root, tsc } from './run.mjs';

rmSync(join(root, 'dist'), { recursive: true, force: true });
tsc('-p', 'tsconfig.build.json');
await buildCore();
await buildVendor();
await buildPage();
chmodSync(join(root, 'dist', 'cli', 'main.js'), 0o755);
