import { pauseStore, readStoreStatus, resumeStore } from '../sqlite/offline.js';
import { failure, wireOf } from './failure.js';
import type { Target } from './target.js';

function suggestUrl(error: unknown): never {
  const { code, message } = wireOf(error);
  throw code === 'STORE_LOCKED' ? failure(code, `${message} While the app is up, use --url.`) : error;
}

/** A SQLite store's file. It can be changed only while its app is down, when a hold is confirmed at once. */
export function storeTarget(path: string): Target {
  return {
    flag: '--store',
    status: () => readStoreStatus(path),
    pause: (options) => pauseStore(path, options).catch(suggestUrl),
    async resume(owner, scope) {
      const released = await resumeStore(path, owner, scope).catch(suggestUrl);
      return { released, holds: (await readStoreStatus(path)).holds };
    },
  };
}
