// What an open inspector page costs the app, and whether the page keeps up with 10,000 live runs.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { createSupervisor } from 'holdfast';
import { serveInspector } from 'holdfast/inspector';
import { findProgram } from '../scripts/programs.mjs';

const LIVE_RUNS = 10_000;
const SHORT_RUNS = 200_000;
const ROUNDS = 3;

/** The app is a process of its own, so that its CPU time has none of the browser driver's in it. */
async function app(isInspected) {
  const supervisor = createSupervisor({
    tasks: { short() {}, long: (_input, ctx) => ctx.sleep(3_600_000) },
  });
  const inspector = isInspected ? await serveInspector(supervisor) : undefined;
  await supervisor.start();
  for (let each = 0; each < LIVE_RUNS; each++) await supervisor.dispatch('long');

  async function microsecondsPerRun() {
    const before = process.cpuUsage();
    const lane = async () => {
      for (let each = 0; each < SHORT_RUNS / 16; each++) await supervisor.run('short');
    };
    await Promise.all(Array.from({ length: 16 }, lane));
    const { user, system } = process.cpuUsage(before);
    return (user + system) / SHORT_RUNS;
  }

  await microsecondsPerRun();
  process.on('message', async () => process.send(await microsecondsPerRun()));
  process.on('disconnect', () => process.exit());
  process.send({ url: inspector?.url });
}

async function startApp(mode) {
  const child = fork(fileURLToPath(import.meta.url), [mode]);
  const reply = async () => (await once(child, 'message'))[0];
  const measure = () => child.send('measure') && reply();
  return { ...(await reply()), measure, stop: () => child.disconnect() };
}

async function timed(work) {
  const began = performance.now();
  await work();
  return Math.round(performance.now() - began);
}

async function compare(executablePath) {
  const { chromium } = await import('playwright-core');
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] });
  const [bare, inspected] = [await startApp('bare'), await startApp('inspected')];
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  await page.goto(inspected.url);
  await page.getByRole('heading', { name: 'Running' }).waitFor();
  await page.locator('.chart').waitFor();
  let views = 0;
  page.on('response', () => views++);
  await page.evaluate(() => {
    window.longestTaskMs = 0;
    new PerformanceObserver((list) => {
      for (const { duration } of list.getEntries())
        window.longestTaskMs = Math.max(window.longestTaskMs, duration);
    }).observe({ type: 'longtask' });
  });

  const [without, withPage] = [[], []];
  let viewsUnderLoad = 0;
  for (let round = 0; round < ROUNDS; round++) {
    without.push(await bare.measure());
    views = 0;
    withPage.push(await inspected.measure());
    viewsUnderLoad += views;
  }
  const pauseMs = await timed(async () => {
    await page.locator('.primary').dispatchEvent('click');
    await page.locator('.verdict.still').waitFor();
  });
  const longestMs = Math.round(await page.evaluate(() => window.longestTaskMs));
  await browser.close();
  bare.stop();
  inspected.stop();

  const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
  const [alone, watched] = [median(without), median(withPage)];
  console.log(`Inspector, with ${LIVE_RUNS} live runs and a page open in Chromium`);
  console.log(`  CPU per run with no inspector: ${alone.toFixed(1)} µs`);
  console.log(
    `  CPU per run with the page:     ${watched.toFixed(1)} µs (${viewsUnderLoad} views served meanwhile)`,
  );
  console.log(`  ratio:                         ${(watched / alone).toFixed(2)} (target: at most 2)`);
  console.log(`  the page's longest task:       ${longestMs || 'under 50'} ms`);
  console.log(`  from Pause to "Paused" shown:  ${pauseMs} ms`);
}

const mode = process.argv[2];
if (mode === 'bare' || mode === 'inspected') await app(mode === 'inspected');
else if (findProgram('chromium')) await compare(findProgram('chromium'));
else console.log('Inspector: not measured, since Chromium is not installed.');
