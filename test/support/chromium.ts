import { chromium } from 'playwright-core';
import { findProgram } from '../../scripts/programs.mjs';

const DISABLED_FEATURES = [
  // Each starts a renderer of its own for every window, headless or not.
  'WebUIOmniboxPopup',
  'WebUIOmniboxAimPopup',
  'SpareRendererForSitePerProcess',
  // Chromium heeds only the last list, so these repeat Playwright's.
  'AimEnabled',
  'AvoidCorsURLLoaderRestartOnRedirect',
  'AvoidUnnecessaryBeforeUnloadCheckSync',
  'DestroyProfileOnBrowserClose',
  'HttpsFirstBalancedModeAutoEnable',
  'HttpsUpgrades',
  'LensOverlay',
  'MediaRouter',
  'NetworkTimeServiceQuerying',
  'OptimizationHints',
  'PaintHolding',
  'PreconnectToSearch',
  'ThirdPartyStoragePartitioning',
];

export function launchChromium(...args: string[]) {
  return chromium.launch({
    executablePath: findProgram('chromium'),
    args: ['--disable-gpu', `--disable-features=${DISABLED_FEATURES}`, ...args],
  });
}
