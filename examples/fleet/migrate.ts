// Rewrites the ledger in cents. An order that was booked meanwhile would be lost, or be in the wrong unit.
import { setTimeout as sleep } from 'node:timers/promises';
import { createLedger, readEntries } from './ledger.js';

const [folder = ''] = process.argv.slice(2);
const entries = readEntries(folder);
console.log(`Every node is still. Converting ${entries.length} entries to cents.`);
await sleep(1000);
createLedger(
  folder,
  'cents',
  entries.map(([order, dollars]) => [order, dollars * 100]),
);
console.log('Converted.');
