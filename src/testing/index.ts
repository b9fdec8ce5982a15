export { checkPauseInvariants, type PauseCheckReport } from './check.js';
export type { PauseCheckOptions } from './check-options.js';
export { createTestClock, type TestClock } from './clock.js';
