export type { ProcessOutput } from './process-output.js';
export { type ProcessOptions, type ProcessResult, runProcess } from './run-process.js';
