import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeApi, REPORT } from '../../scripts/api-report.mjs';

const { report, undocumented } = describeApi();

test('the public API is the one in the report. After a change that you mean, run `npm run api`', () => {
  expect(report).toBe(readFileSync(REPORT, 'utf8'));
});

test('every export has a doc comment, and no public type has `any` in it', () => {
  expect(undocumented).toEqual([]);
  expect(report.split('\n').filter((line) => /\bany\b(?![<(])/.test(line))).toEqual([]);
});
