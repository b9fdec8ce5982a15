import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chromium } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { findProgram, lacksProgram } from '../../scripts/programs.mjs';
import { tempFolder } from '../support/temp-folder.js';

describe.skipIf(lacksProgram('chromium'))('the board, started as a person would', () => {
  test('stages, runs, freezes and stops a card from its page, and ends on Ctrl-C', async () => {
    const command = [process.execPath, '-e', 'console.log("checking"); setInterval(() => {}, 1000)'];
    const options = ['--port', '0', '--data', tempFolder(), '--', ...command];
    const board = spawn(process.execPath, ['--import', 'tsx', 'examples/board/main.ts', ...options], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exited = once(board, 'exit');
    onTestFinished(() => board.kill() && exited);
    const [url] = /http:\S+\d/.exec(String(await once(board.stdout, 'data')));
    const browser = await chromium.launch({ executablePath: findProgram('chromium') });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    await page.goto(url);

    const title = '<i>Zoë</i>';
    const card = page.getByRole('article').filter({ hasText: title });
    const press = (name, within = page) => within.getByRole('button', { name }).click();
    await press('Emergency stop');
    await page.getByLabel('Title').fill(title);
    await press('Add');
    await press('Run', card);
    await page.getByText('Refused: paused by emergency stop.').waitFor();
    await card.getByLabel('Lane').selectOption('Doing');
    await card.getByText('staged').waitFor();
    await press('Emergency stop: confirmed');
    await card.getByText('running · checking').waitFor();
    await press('Pause', card);
    await card.getByText('paused · checking').waitFor();

    board.kill('SIGINT');
    expect(await exited).toEqual([0, null]);
    await page.getByText('not connected').waitFor();
  });
});
