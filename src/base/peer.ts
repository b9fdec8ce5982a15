import { HoldfastError } from './errors.js';

/** Loads an optional peer dependency, and says what to install if it is missing. */
export async function loadPeer<Module>(name: string, neededBy: string, load: () => Module | Promise<Module>) {
  try {
    return await load();
  } catch (cause) {
    const code = (cause as { code?: unknown } | undefined)?.code;
    if (code !== 'ERR_MODULE_NOT_FOUND' && code !== 'MODULE_NOT_FOUND') throw cause;
    const message = `${neededBy} needs the package ${name}. Install it with: npm install ${name}`;
    throw new HoldfastError('MISSING_PACKAGE', message, { cause });
  }
}
