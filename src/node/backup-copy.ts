import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { link, lstat, open, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { nanoid } from 'nanoid';
import { alreadyExists, type BackupPaths, find } from './backup-checks.js';

/** How far a backup is. Each stage goes from 0 to `totalBytes`. */
export interface BackupProgress {
  readonly stage: 'copy' | 'verify';
  readonly bytes: number;
  readonly totalBytes: number;
}

/** A backup that is verified, synced and in place. */
export interface BackupResult {
  /** Absolute. */
  readonly path: string;
  readonly bytes: number;
  /** In hexadecimal. */
  readonly sha256: string;
}

const CHUNK_BYTES = 1024 * 1024;

/** Copies, syncs and compares under a temporary name, then renames. `onProgress` ends it by throwing. */
export async function copyVerified(
  paths: BackupPaths,
  onProgress: (progress: BackupProgress) => void,
): Promise<BackupResult> {
  const { source, destination } = paths;
  const folder = dirname(destination);
  const temporary = join(folder, `.holdfast-${nanoid()}.partial`);
  const { size: totalBytes, mode } = await stat(source);
  const chunksOf = async function* (path: string, stage?: BackupProgress['stage']) {
    let bytes = 0;
    if (stage) onProgress({ stage, bytes, totalBytes });
    for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES })) {
      yield chunk as Buffer;
      bytes += chunk.length;
      if (stage) onProgress({ stage, bytes, totalBytes });
    }
  };

  try {
    // The copy of a private file is private from its first byte.
    const file = await open(temporary, 'wx', (mode & 0o777) | 0o400);
    try {
      for await (const chunk of chunksOf(source, 'copy')) await file.writeFile(chunk);
      await file.sync();
    } finally {
      await file.close();
    }
    // The source is read again, so that a writer which the pause does not cover is noticed too.
    const copy = await measure(chunksOf(temporary, 'verify'));
    const original = await measure(chunksOf(source));
    if (copy.sha256 !== original.sha256)
      throw new Error(`The copy's checksum differs from that of ${source}. Is something else writing to it?`);
    onProgress({ stage: 'verify', bytes: copy.bytes, totalBytes });
    await publish(temporary, paths);
    await syncFolder(folder);
    return { path: destination, ...copy };
  } finally {
    await rm(temporary, { force: true }).catch(() => {});
  }
}

async function measure(chunks: AsyncIterable<Buffer>): Promise<Omit<BackupResult, 'path'>> {
  const hash = createHash('sha256');
  let bytes = 0;
  for await (const chunk of chunks) {
    hash.update(chunk);
    bytes += chunk.length;
  }
  return { bytes, sha256: hash.digest('hex') };
}

async function publish(temporary: string, { destination, overwrite }: BackupPaths): Promise<void> {
  if (overwrite) return rename(temporary, destination);
  try {
    // Unlike a rename, a link fails if the name has been taken since it was checked.
    await link(temporary, destination);
  } catch {
    if (await find(destination, lstat)) throw alreadyExists(destination);
    // FAT and some network file systems have no links.
    await rename(temporary, destination);
  }
}

/** Makes the new name survive a power cut. Windows and some network file systems cannot sync a folder. */
async function syncFolder(path: string): Promise<void> {
  try {
    const folder = await open(path, 'r');
    await folder.sync().finally(() => folder.close());
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (!['EISDIR', 'EPERM', 'EACCES', 'EINVAL', 'ENOTSUP'].includes(code)) throw error;
  }
}
