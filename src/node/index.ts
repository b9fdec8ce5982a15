export { type BackupOptions, type BackupProgress, type BackupResult, backup } from './backup.js';
export { connectSupervisor } from './connect.js';
export { openSupervisorPort, type SupervisorPortOptions } from './open-port.js';
export type { ProcessOutput } from './process-output.js';
export type { RemoteRun, RemoteSupervisor } from './remote-types.js';
export { type ProcessOptions, type ProcessResult, runProcess } from './run-process.js';
export type { ThreadContext } from './thread-context.js';
export type { ThreadPoolOptions } from './thread-pool.js';
export {
  configureThreads,
  runOnThread,
  type ThreadHandler,
  type ThreadOptions,
  threadTask,
  threadWork,
} from './threads.js';
