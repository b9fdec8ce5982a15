// A ledger in two plain files, with no locking at all: only the pause keeps a migration and the workers apart.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export type Unit = 'dollars' | 'cents';
type Entry = readonly [order: number, amount: number];

export const priceOf = (order: number, unit: Unit) => (1 + (order % 40)) * (unit === 'cents' ? 100 : 1);

export const readUnit = (folder: string) => readFileSync(join(folder, 'unit'), 'utf8') as Unit;

export function readEntries(folder: string): Entry[] {
  const lines = readFileSync(join(folder, 'ledger'), 'utf8').split('\n').slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}

export function append(folder: string, entry: Entry): void {
  appendFileSync(join(folder, 'ledger'), `${JSON.stringify(entry)}\n`);
}

export function createLedger(folder: string, unit: Unit = 'dollars', entries: readonly Entry[] = []): void {
  writeFileSync(join(folder, 'unit'), unit);
  writeFileSync(join(folder, 'ledger'), '');
  for (const entry of entries) append(folder, entry);
}

export function audit(folder: string): { booked: number; wrong: number } {
  const [entries, unit] = [readEntries(folder), readUnit(folder)];
  const wrong = entries.filter(([order, amount]) => amount !== priceOf(order, unit));
  return { booked: new Set(entries.map(([order]) => order)).size, wrong: wrong.length };
}
