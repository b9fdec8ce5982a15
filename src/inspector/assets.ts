import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { begin, Rejection } from './http.js';

/** The same folder whether this file runs from `dist`, or from `src` in a clone. */
const FOLDER = '../../dist/inspector/page/';

/** The page's files by route. They hold nothing of the app's. */
export const ASSETS = new Map([
  ['', { file: 'index.html', type: 'text/html' }],
  ['main.js', { file: 'main.js', type: 'text/javascript' }],
  ['main.css', { file: 'main.css', type: 'text/css' }],
  ['icon.svg', { file: 'icon.svg', type: 'image/svg+xml' }],
  ['charts.json', { file: 'charts.json', type: 'application/json' }],
]);

export async function sendAsset(
  response: ServerResponse,
  asset: { file: string; type: string },
): Promise<void> {
  const content = await readFile(new URL(FOLDER + asset.file, import.meta.url)).catch(() => {
    const remedy = 'In a clone, run: npm run build. In a bundled app, leave holdfast out of the bundle.';
    throw new Rejection('MISSING_PAGE', `The inspector's page is missing. ${remedy}`);
  });
  begin(response, 200, asset.type);
  response.end(content);
}
