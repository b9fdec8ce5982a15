import { HoldfastError, messageOf } from '../base/errors.js';
import type { WireError } from '../inspector/protocol.js';

export const EXIT = { ok: 0, failed: 1, usage: 2, unreachable: 3, unconfirmed: 4, unknownName: 5 } as const;
/** `exec` passes on its command's exit code, so its own are where `timeout` and `env` have theirs. */
export const EXEC_EXIT = {
  holdLost: 123,
  unconfirmed: 124,
  failed: 125,
  cannotRun: 126,
  notFound: 127,
} as const;

const EXIT_BY_CODE = new Map<string, number>([
  ['INVALID_OPTION', EXIT.usage],
  ['UNSUPPORTED', EXIT.usage],
  ['UNREACHABLE', EXIT.unreachable],
  ['UNAUTHORIZED', EXIT.unreachable],
  ['FORBIDDEN', EXIT.unreachable],
  ['CLOSED', EXIT.unreachable],
  ['STORE_FAILED', EXIT.unreachable],
  ['PAUSE_TIMEOUT', EXIT.unconfirmed],
  ['HOLD_RELEASED', EXIT.unconfirmed],
  ['TIMEOUT', EXIT.unconfirmed],
  ['UNKNOWN_TASK', EXIT.unknownName],
  ['UNKNOWN_WORKER', EXIT.unknownName],
  ['UNKNOWN_RUN', EXIT.unknownName],
  ['UNKNOWN_NODE', EXIT.unknownName],
]);
const EXEC_EXIT_BY_CODE = new Map<string, number>([
  ['HOLD_LOST', EXEC_EXIT.holdLost],
  ['PAUSE_TIMEOUT', EXEC_EXIT.unconfirmed],
  ['CANNOT_RUN', EXEC_EXIT.cannotRun],
  ['COMMAND_NOT_FOUND', EXEC_EXIT.notFound],
]);

/** Why the command failed, as `--json` prints it. Its codes are the library's, the inspector's and its own. */
export class Failure extends Error {
  constructor(readonly wire: WireError) {
    super(wire.message);
  }
}

export const failure = (code: string, message: string) => new Failure({ code, message });

export function wireOf(error: unknown): WireError {
  if (error instanceof Failure) return error.wire;
  if (!(error instanceof HoldfastError)) return { code: 'FAILED', message: messageOf(error) };
  const { code, message, blockers, known } = error;
  return { code, message, blockers, known };
}

export function exitCodeFor({ code }: WireError, isExec: boolean): number {
  return isExec ? (EXEC_EXIT_BY_CODE.get(code) ?? EXEC_EXIT.failed) : (EXIT_BY_CODE.get(code) ?? EXIT.failed);
}
