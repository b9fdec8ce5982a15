import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../support/temp-folder.js';
import { serveModel } from './model.js';

test('the agent CLI asks about parallel tool calls one at a time, and runs only what is allowed', async () => {
  const { baseURL } = await serveModel([
    ['add_note', { text: 'Café' }],
    ['add_note', { text: 'Tea' }],
  ]);
  const cwd = tempFolder();
  const tsx = createRequire(import.meta.url).resolve('tsx');
  const env = {
    ...process.env,
    OPENAI_BASE_URL: baseURL,
    OPENAI_API_KEY: 'none',
    TSX_TSCONFIG_PATH: resolve('tsconfig.json'),
  };
  const cli = spawn(process.execPath, ['--import', tsx, resolve('examples/recipes/agent-cli.ts')], {
    cwd,
    env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void cli.kill());
  cli.stdin.end('take notes\ny\nn\n');
  const [output, [code]] = await Promise.all([text(cli.stdout), once(cli, 'exit')]);
  expect(output).toMatch(
    /Let me look\..*Allow add_note.*Café.*Allow add_note.*Tea.*Done: added; The user said no\./s,
  );
  expect([code, readFileSync(join(cwd, 'notes.txt'), 'utf8')]).toEqual([0, 'Café\n']);
});
