import { onTestFinished } from 'vitest';
import { LIMITS } from '../../src/base/limits.js';

/** Until the test ends. */
export function lower(limit: keyof typeof LIMITS, to: number): void {
  const real = LIMITS[limit];
  Object.assign(LIMITS, { [limit]: to });
  onTestFinished(() => void Object.assign(LIMITS, { [limit]: real }));
}
