export { createConsole } from './console.js';
export { handleSignals, type SignalOptions } from './signals.js';
export type {
  Console,
  ConsoleOptions,
  ConsoleState,
  Foreground,
  Progress,
  RunOptions,
  RunResult,
  Tone,
} from './types.js';
