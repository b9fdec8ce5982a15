export { createConsole } from './console.js';
export { handleSignals, type SignalOptions } from './signals.js';
export type { Console, ConsoleOptions, ConsoleState, Foreground, Progress, Tone } from './types.js';
