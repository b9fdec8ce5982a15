import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildVendor } from './build-vendor.mjs';
import { root, tsc } from './run.mjs';

rmSync(join(root, 'dist'), { recursive: true, force: true });
tsc('-p', 'tsconfig.build.json');
await buildVendor();
