import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { launchChromium } from '../support/chromium.js';
import { root } from '../support/commands.js';

const app = `
  import { createSupervisor } from './dist/index.js';
  globalThis.seen = (async () => {
    let steps = 0;
    const count = async (_, ctx) => {
      for (; steps < 5; steps++) await ctx.sleep(1);
      return steps;
    };
    const supervisor = createSupervisor({ tasks: { count } });
    await supervisor.start();
    const { run } = await supervisor.dispatch('count');
    await supervisor.pause().confirmed({ timeoutMs: Infinity });
    const whilePaused = [supervisor.status().state, run.status().state, (await supervisor.dispatch('count')).reason];
    await supervisor.resume();
    return [...whilePaused, await run.settled, await supervisor.shutdown()];
  })();`;

test.skipIf(lacksProgram('chromium'))('the core runs bundled in Chromium', async () => {
  const { outputFiles } = await build({
    stdin: { contents: app, resolveDir: root },
    bundle: true,
    platform: 'browser',
    write: false,
  });
  const browser = await launchChromium('--host-resolver-rules=MAP * ~NOTFOUND');
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.addScriptTag({ content: outputFiles[0].text });
  expect(await page.evaluate('seen')).toEqual([
    'paused',
    'paused',
    'paused',
    { status: 'completed', value: 5 },
    { stuck: [] },
  ]);
});
