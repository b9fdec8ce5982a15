import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const src = fileURLToPath(new URL('src', import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^holdfast$/, replacement: `${src}/index.ts` },
      { find: /^holdfast\/(\w+)$/, replacement: `${src}/$1/index.ts` },
    ],
  },
  test: {
    include: ['test/**/*.test.ts'],
    // Generous, because no test measures speed: a limit only ends a test that hangs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    setupFiles: ['test/support/no-leaks.ts'],
    maxWorkers: 2,
    execArgv: ['--expose-gc'],
  },
});
