import type { BigIntStats } from 'node:fs';
import { access, constants, lstat, mkdir, open, realpath, stat, statfs } from 'node:fs/promises';
import { dirname } from 'node:path';

export interface BackupPaths {
  readonly source: string;
  readonly destination: string;
  readonly overwrite: boolean;
}

/**
 * What can be known before anything is paused. It never opens the source: closing any descriptor of a file
 * drops the POSIX locks that this process has on it, and SQLite relies on those.
 */
export async function checkPaths({ source, destination, overwrite }: BackupPaths): Promise<void> {
  const original = await find(source);
  if (!original) throw new Error(`The source ${source} does not exist.`);
  if (!original.isFile()) throw new Error(`The source ${source} is not a file.`);
  await access(source, constants.R_OK);

  const existing = await find(destination);
  if (existing?.ino === original.ino && existing.dev === original.dev)
    throw new Error(`The destination ${destination} is the source itself.`);
  if (existing && !existing.isFile())
    throw new Error(`The destination ${destination} is not a file. Give the backup's own file name.`);
  if (!overwrite && (await find(destination, lstat))) throw alreadyExists(destination);
  if ((await logBytesOf(destination)) > 0n || (await hasLiveJournal(destination)))
    throw new Error(`An SQLite log lies beside ${destination}, and would be applied to the backup.`);

  const folder = dirname(destination);
  await mkdir(folder, { recursive: true });
  await access(folder, constants.W_OK);
  // Closing an SQLite database moves its log into the file.
  const needed = original.size + (await logBytesOf(await realpath(source)));
  const { bavail, bsize, blocks } = await statfs(folder, { bigint: true });
  // Some network file systems report no size at all.
  if (blocks > 0n && bavail * bsize < needed)
    throw new Error(`It needs ${needed} bytes, and ${folder} has ${bavail * bsize} free.`);
}

/** A copy of an SQLite file without its log would lack commits or have half of one, and still pass every checksum. */
export async function checkClosed(source: string): Promise<void> {
  const path = await realpath(source);
  if ((await logBytesOf(path)) > 0n || (await hasLiveJournal(path)))
    throw new Error(`${source} still has changes in its SQLite log. Close every connection to it.`);
}

export function alreadyExists(destination: string): Error {
  return new Error(`The destination ${destination} already exists.`);
}

export async function find(path: string, look = stat): Promise<BigIntStats | undefined> {
  try {
    return await look(path, { bigint: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

async function logBytesOf(path: string): Promise<bigint> {
  const log = await find(`${path}-wal`).catch(() => undefined);
  return log?.size ?? 0n;
}

/** SQLite's own test: a rollback journal begins with a byte other than 0 while the file may be half written. */
async function hasLiveJournal(path: string): Promise<boolean> {
  const journal = `${path}-journal`;
  if (!(await find(journal).catch(() => undefined))?.isFile()) return false;
  const file = await open(journal, 'r');
  const { buffer } = await file.read(Buffer.alloc(1), 0, 1, 0).finally(() => file.close());
  return buffer[0] !== 0;
}
