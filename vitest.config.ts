import { fileURLToPath } from 'node:url';
import { defineConfig, mergeConfig, type ViteUserConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { lacksProgram } from './scripts/programs.mjs';

const src = fileURLToPath(new URL('src', import.meta.url));

const SHARED = {
  resolve: {
    alias: [
      { find: /^holdfast$/, replacement: `${src}/index.ts` },
      { find: /^holdfast\/(\w+)$/, replacement: `${src}/$1/index.ts` },
    ],
  },
  test: {
    // Generous, because no test measures speed: a limit only ends a test that hangs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    setupFiles: ['test/support/no-leaks.ts'],
    execArgv: ['--expose-gc'],
    // Extra certificates triple the time that each of the many child processes takes to start. Only npm needs them.
    env: { NODE_EXTRA_CA_CERTS: '', NPM_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS ?? '' },
  },
};

/** With `extends`, a project would have its own `maxWorkers`, which the command line cannot change. */
const project = (test: ViteUserConfig['test']) => mergeConfig(SHARED, { test });

/** These change globals or modules, or measure the heap. All others share their imports, which take longer than most tests. */
const ISOLATED = [
  'test/{console,model,otel,package,testing}/**/*.test.ts',
  'test/{cluster/bullmq-features,inspector/xstate-feeds,sqlite/unloading}.test.ts',
];

const globalSetup = 'test/support/postgres-setup.ts';
const ON_POSTGRES = [
  project({ name: 'postgres', include: ['test/postgres/**/*.test.ts'], isolate: false, globalSetup }),
  project({
    name: 'core-on-postgres',
    include: [
      'test/{core,machine,replay}/**/*.test.ts',
      'test/sqlite/{children,rates,replay,runs,schedules,unloading}.test.ts',
    ],
    env: { STORE_UNDER_TEST: 'postgres', INSPECT: 'no' },
    setupFiles: ['test/support/not-on-postgres.ts'],
    isolate: false,
    globalSetup,
  }),
];

/** The `core` projects have the shortest files, so with them last no core is left idle while one long file ends. */
class ShortestLast extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ project }: TestSpecification) => Number(project.name.startsWith('core'));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  resolve: SHARED.resolve,
  test: {
    projects: [
      project({
        name: 'main',
        include: ['test/**/*.test.ts'],
        exclude: ['test/postgres', '**/node_modules', ...ISOLATED],
        isolate: false,
      }),
      project({ name: 'isolated', include: ISOLATED, exclude: ['**/node_modules'] }),
      // The main project inspects every supervisor, to find actors that are left. These two do not, as in production.
      project({
        name: 'core-uninspected',
        include: ['test/{core,jobs,store}/**/*.test.ts'],
        env: { INSPECT: 'no' },
        isolate: false,
      }),
      project({
        name: 'core-on-sqlite',
        include: ['test/core/**/*.test.ts'],
        env: { STORE_UNDER_TEST: 'sqlite', INSPECT: 'no' },
        isolate: false,
      }),
      ...(lacksProgram('postgresql') ? [] : ON_POSTGRES),
    ],
    sequence: { sequencer: ShortestLast },
    // One more than two cores, since many tests wait for leases, servers and child processes.
    maxWorkers: 3,
  },
});
