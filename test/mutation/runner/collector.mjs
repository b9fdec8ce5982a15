import { format } from 'node:util';
import { expect, vi } from 'vitest';

// What `expect` and `vi.stubEnv` look for in one of Vitest's workers.
globalThis.__vitest_worker__ ??= { config: {}, metaEnv: process.env };

/** The part of Vitest's interface that the suite uses. Its `expect` and `vi` are the real ones. */
export function createCollector() {
  const tests = [];
  const scopes = [];
  let finishers = [];

  const withCases = (declare) => {
    const cases = (spreads) => (rows) => (name, body) => {
      for (const row of rows) {
        const values = Array.isArray(row) ? row : [row];
        const title = /%[sdij]/.test(name) ? format(name, values[0]) : name;
        declare(title, () => (spreads ? body(...values) : body(row)));
      }
    };
    return Object.assign(declare, { each: cases(true), for: cases(false) });
  };
  const describe = withCases((name, body) => {
    scopes.push(name);
    body();
    scopes.pop();
  });
  const test = withCases((name, body) => {
    const run = async () => {
      finishers = [];
      try {
        await body();
      } finally {
        for (const finish of finishers.reverse()) await finish();
      }
    };
    tests.push({ id: String(tests.length), name: [...scopes, name].join(' '), run });
  });

  return {
    tests,
    vitest: { describe, test, expect, vi, onTestFinished: (finish) => finishers.push(finish) },
  };
}
