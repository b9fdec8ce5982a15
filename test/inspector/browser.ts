import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { findProgram } from '../../scripts/programs.mjs';

/** One Chromium for a suite. A test fails if its page throws, breaks its security policy or asks another origin. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-gpu'] });
  });
  afterAll(() => browser?.close());

  return async function open(url, options = {}) {
    const page = await browser.newPage({
      viewport: { width: 1400, height: 900 },
      reducedMotion: 'reduce',
      ...options,
    });
    const faults = [];
    const { origin } = new URL(url);
    page.setDefaultTimeout(60_000);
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
    return {
      page,
      region,
      press: (name) => page.getByRole('button', { name, exact: true }).click(),
      sees: (name, text) => region(name).filter({ hasText: text }).waitFor(),
      headline: (name) => region('State').getByRole('heading', { name, exact: true }).waitFor(),
      lit: (state) => page.locator(`.active[data-state="${state}"]`).waitFor({ state: 'attached' }),
    };
  };
}
