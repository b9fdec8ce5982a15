/** Mutation testing of the machines, the gate, holds and safe points: `npm run test:mutation`. */
export default {
  mutate: [
    'src/machines/*.ts',
    'src/runtime/{gate,holds,coverage,confirmations}.ts',
    'src/actors/{attempt,branch,call,line}.ts',
  ],
  plugins: ['./test/mutation/runner/plugin.mjs'],
  testRunner: 'in-process',
  ignorers: ['prose'],
  maxTestRunnerReuse: 400,
  // The runner tells a test that hangs from one that is slow, so this ends only endless loops.
  timeoutMS: 30_000,
  // Stryker reads a tsconfig through an API that TypeScript 7 does not have, and needs none here.
  tsconfigFile: 'none.json',
  disableTypeChecks: false,
  ignorePatterns: ['/dist', '/docs', '/bench', '/examples', '/reports'],
  concurrency: 1,
  incremental: true,
  reporters: ['clear-text', 'progress-append-only', 'html', 'json'],
  clearTextReporter: { reportTests: false, logTests: false },
  thresholds: { high: 95, low: 90, break: 90 },
};
