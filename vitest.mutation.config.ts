import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import base from './vitest.config.js';

/** The tests that Stryker runs for each part. It stops at the first failure, so the cheapest come first. */
const PARTS = {
  core: {
    files: [
      'test/parts/',
      'test/machines/',
      'test/core/',
      'test/store/',
      'test/sqlite/rates.test.ts',
      'test/console/states.test.ts',
      'test/model/charts/laws.test.ts',
      'test/model/sample.ts',
    ],
    // These run on test clocks, so one that takes this long will never end.
    timeoutMs: 2000,
  },
  leases: {
    files: ['lease', 'leases', 'former-owner', 'cancels'].map((name) => `test/postgres/${name}.test.ts`),
    timeoutMs: 5000,
    globalSetup: 'test/support/postgres-setup.ts',
  },
};
const { files: FILES, timeoutMs, globalSetup } = PARTS[process.env.MUTATE ?? 'core'];

class CheapestFirst extends BaseSequencer {
  override async sort(files) {
    const rank = ({ moduleId }) => FILES.findIndex((path) => moduleId.includes(path));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  resolve: base.resolve,
  test: {
    include: FILES.map((path) => (path.endsWith('/') ? `${path}*.test.ts` : path)),
    // It loads three HTTP clients, for code that is not mutated.
    exclude: ['test/core/retry.test.ts'],
    sequence: { sequencer: CheapestFirst },
    setupFiles: ['test/support/not-under-mutation.ts'],
    isolate: false,
    testTimeout: timeoutMs,
    hookTimeout: timeoutMs,
    globalSetup,
  },
});
