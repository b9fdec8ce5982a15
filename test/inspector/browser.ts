import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../support/chromium.js';
import { served } from './served.js';

/** One Chromium for a suite. A test fails if its page throws, breaks its security policy or asks another origin. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async function open(url, options = {}) {
    const page = await browser.newPage({
      viewport: { width: 1280, height: 800 },
      reducedMotion: 'reduce',
      ...options,
    });
    const faults = [];
    const { origin } = new URL(url);
    page.setDefaultTimeout(30_000);
    page.on('pageerror', (error) => faults.push(error.message));
    page.on(
      'console',
      (message) => message.text().includes('Security Policy') && faults.push(message.text()),
    );
    page.on('request', (request) => new URL(request.url()).origin !== origin && faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);

    const region = (name) => page.getByRole('region', { name, exact: true });
    /** The pointer comes from elsewhere, as a hand does that has taken aim. */
    const click = async (target) => {
      await page.mouse.move(0, 0);
      await target.click();
    };
    return {
      page,
      region,
      click,
      press: (name, within = page) => click(within.getByRole('button', { name, exact: true })),
      follow: (name, within = page) => click(within.getByRole('link', { name }).first()),
      /** The pointer stays where it is between the clicks, and the page has `between` to change under it. */
      async clickTwice(target, between) {
        await click(target);
        await between();
        await page.mouse.down();
        await page.mouse.up();
      },
      /** Resolves with the question that the page asks next. */
      answer: (isYes) =>
        page.waitForEvent('dialog').then(async (dialog) => {
          await (isYes ? dialog.accept() : dialog.dismiss());
          return dialog.message();
        }),
      go: (address) =>
        page.evaluate((hash) => Object.assign(location, { hash }) && undefined, `#/${address}`),
      sees: (name, text) => region(name).filter({ hasText: text }).waitFor(),
      headline: (name) => region('State').getByRole('heading', { name, exact: true }).waitFor(),
      lit: (state) => page.locator(`.active[data-state="${state}"]`).waitFor({ state: 'attached' }),
    };
  };
}

/** `shown` starts an app with an inspector, and opens its page. */
export function useInspector() {
  const open = useBrowser();
  async function shown(options, supervisorOptions, pageOptions) {
    const system = await served(options, supervisorOptions);
    return { ...system, ...(await open(system.inspector.url, pageOptions)) };
  }
  return { open, shown };
}

/** The method and path of each request from now on that could change something. */
export function commandsOf(page) {
  const sent = [];
  page.on('request', (request) => {
    if (request.method() !== 'GET') sent.push(`${request.method()} ${new URL(request.url()).pathname}`);
  });
  return sent;
}

/** Runs in the browser: the controls that are too small for a finger, and whether the page scrolls sideways. */
export function touchFaults() {
  const small = [...document.querySelectorAll('button, a[href], input, select')].filter((control) => {
    const { width, height } = control.getBoundingClientRect();
    return width > 0 && Math.min(width, height) < 43.99;
  });
  const wide = [document.documentElement, ...document.querySelectorAll('main, main section')].filter(
    ({ scrollWidth, clientWidth }) => scrollWidth > clientWidth,
  );
  return [...small, ...wide].map(({ outerHTML }) => outerHTML.slice(0, 120));
}
