import { expect, test } from 'vitest';
import { tsc } from '../support/commands.js';

test('outputs are inferred, and a wrong task name, input or event does not compile', async () => {
  expect(await tsc('-p', 'test/types')).toMatchObject({ code: 0, stdout: '' });
});
