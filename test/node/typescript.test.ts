import { expect, it } from 'vitest';
import { execute, tsc } from '../support/commands.js';
import { fixture } from './support.js';

it('types cross threads, and a wrong name or input does not compile', async () => {
  expect(await tsc('-p', 'test/node/types')).toMatchObject({ code: 0, stdout: '' });
});

it("an app under tsx may write a thread's module in TypeScript", async () => {
  const { stdout } = await execute(process.execPath, ['--import', 'tsx', fixture('typed-app.ts')]);
  expect(stdout).toBe('42');
});
