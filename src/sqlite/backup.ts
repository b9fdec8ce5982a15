import { existsSync } from 'node:fs';
import { mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Database } from 'better-sqlite3';
import { nanoid } from 'nanoid';
import { HoldfastError, messageOf } from '../base/errors.js';
import { realPathOf } from './connection.js';

/** Copies a live database a few pages at a time. The copy gets its name only when it is whole and on the disk. */
export async function backUp(db: Database, destination: string): Promise<void> {
  const partial = `${destination}.${nanoid(8)}.partial`;
  try {
    await mkdir(dirname(destination), { recursive: true });
    checkReplaceable(db.name, realPathOf(destination));
    await db.backup(partial);
    await flush(partial, 'r+');
    await rename(partial, destination);
    // Windows cannot flush a folder.
    if (process.platform !== 'win32') await flush(dirname(destination), 'r');
  } catch (cause) {
    await Promise.allSettled([rm(partial), rm(`${partial}-journal`)]);
    const message = `Could not back up the store to ${destination}: ${messageOf(cause)}`;
    throw new HoldfastError('BACKUP_FAILED', message, { path: destination, cause });
  }
}

function checkReplaceable(store: string, destination: string): void {
  if (['', '-wal', '-shm', '-lock'].some((ending) => destination === store + ending)) {
    throw new Error("that is one of the store's own files.");
  }
  // SQLite would apply that log to the copy.
  if (existsSync(`${destination}-wal`)) throw new Error('a database there is open, or was not closed.');
}

async function flush(path: string, flags: string): Promise<void> {
  const handle = await open(path, flags);
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}
