import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { lacksProgram } from '../../scripts/programs.mjs';
import { launchChromium } from '../support/chromium.js';
import { root } from '../support/commands.js';

const app = `
  import { StrictMode, useSyncExternalStore } from 'react';
  import { createRoot } from 'react-dom/client';
  import { createSupervisor } from './src/index.ts';

  const upload = (_, ctx) => new Promise((finish) => Object.assign(globalThis, { finish, report: ctx.progress }));
  const supervisor = createSupervisor({ tasks: { upload } });

  function Run({ run }) {
    const { state, progress } = useSyncExternalStore(run.subscribe, run.status);
    return \`\${state} at \${progress?.done}\`;
  }

  function Panel({ run }) {
    const { runs, holds } = useSyncExternalStore(supervisor.subscribe, supervisor.status);
    const held = holds.map(({ scope, confirmed }) => \`\${scope.task} \${confirmed ? 'paused' : 'pausing'}\`);
    return <p>{runs.completed} done; {held.join() || 'no hold'}; <Run run={run} /></p>;
  }

  supervisor.start().then(() => supervisor.dispatch('upload')).then(({ run }) => {
    const mount = () => createRoot(document.body.appendChild(document.createElement('div')))
      .render(<StrictMode><Panel run={run} /></StrictMode>);
    Object.assign(globalThis, { supervisor, mount });
    mount();
  });`;

test.skipIf(lacksProgram('chromium'))(
  'React shows counts, scoped holds and progress as they change, with no warning',
  async () => {
    const { outputFiles } = await build({
      stdin: { contents: app, resolveDir: root, loader: 'jsx' },
      bundle: true,
      jsx: 'automatic',
      platform: 'browser',
      write: false,
    });
    const browser = await launchChromium('--host-resolver-rules=MAP * ~NOTFOUND');
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const warnings = [];
    page.on('pageerror', (error) => warnings.push(error));
    page.on(
      'console',
      (message) => ['error', 'warning'].includes(message.type()) && warnings.push(message.text()),
    );
    const shows = (...texts) =>
      expect.poll(() => page.locator('p').allTextContents(), { timeout: 30_000 }).toEqual(texts);
    await page.addScriptTag({ content: outputFiles[0].text });
    await shows('0 done; no hold; running at undefined');
    await page.evaluate('report(globalThis.counts = { done: 1 })');
    await shows('0 done; no hold; running at 1');
    await page.evaluate('counts.done++, report(counts)');
    await shows('0 done; no hold; running at 2');
    // A blocker's time grows while the second panel mounts.
    await page.evaluate("supervisor.pause({ scope: { task: 'upload' } }), mount()");
    await shows(...Array(2).fill('0 done; upload pausing; pausing at 2'));
    await page.evaluate('finish()');
    await shows(...Array(2).fill('0 done; upload paused; withheld at 2'));
    await page.evaluate("supervisor.resume('operator', { task: 'upload' })");
    await shows(...Array(2).fill('1 done; no hold; completed at 2'));
    expect(warnings).toEqual([]);
  },
);
