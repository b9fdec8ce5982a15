export { createTestClock, type TestClock } from './clock.js';
