export { type BackupOptions, type BackupProgress, type BackupResult, backup } from './backup.js';
export type { ProcessOutput } from './process-output.js';
export { type ProcessOptions, type ProcessResult, runProcess } from './run-process.js';
