import { type ChildProcess, fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { exitCodeOf } from '../console/exit-code.js';
import { failure } from './failure.js';
import type { FromGuard, ToGuard } from './guard.js';
import type { Lease } from './target.js';

const VOUCH_EVERY_MS = 100;
/** A guard that is killed leaves a shell that kills the command. The hold stands a little longer, for that. */
const REAPING_MS = 500;
const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** A command that runs only while a hold stands. Its guard starts before the pause, so that the pause is short. */
export class GuardedCommand {
  readonly ready: Promise<unknown>;
  readonly #guard: ChildProcess;
  readonly #ending: Promise<FromGuard | undefined>;

  constructor(private readonly command: readonly string[]) {
    // In a session of its own, it is spared when the whole process group is killed or stopped.
    const guard = fork(new URL('./guard.js', import.meta.url), { detached: process.platform !== 'win32' });
    this.#guard = guard;
    this.#ending = new Promise((resolve) => {
      guard.on('message', (message: FromGuard) => message.type !== 'ready' && resolve(message));
      guard.on('error', () => resolve(undefined)).on('close', () => resolve(undefined));
    });
    this.ready = Promise.race([new Promise((resolve) => guard.once('message', resolve)), this.#ending]);
  }

  /** Resolves with the exit code, once the command has ended. */
  async run({ signal, goodUntil }: Lease): Promise<number> {
    let wasInterrupted = false;
    const onSignal = (name: NodeJS.Signals) => {
      wasInterrupted ||= name === 'SIGINT';
      this.#tell({ type: 'signal', signal: name });
    };
    // Stopping would only lose the hold.
    const onCtrlZ = () => {};
    for (const name of PASSED_ON) process.on(name, onSignal);
    process.on('SIGTSTP', onCtrlZ);
    signal.addEventListener('abort', () => this.#tell({ type: 'lost' }));
    this.#tell({ type: 'run', command: this.command, goodUntil: goodUntil() });
    const vouching = setInterval(() => this.#tell({ type: 'vouch', goodUntil: goodUntil() }), VOUCH_EVERY_MS);

    const ending = await this.#ending;
    clearInterval(vouching);
    for (const name of PASSED_ON) process.off(name, onSignal);
    process.off('SIGTSTP', onCtrlZ);
    switch (ending?.type) {
      case 'exited':
        // A shell stops its script after Ctrl-C only if what it ran died of the signal.
        if (wasInterrupted && ending.signal === 'SIGINT')
          process.once('exit', () => process.kill(process.pid, 'SIGINT'));
        return ending.code ?? exitCodeOf(ending.signal ?? 'SIGKILL');
      case 'lapsed': {
        const why = signal.aborted ? signal.reason.message : 'The hold could not be renewed in time.';
        throw failure('HOLD_LOST', `${why} The command was ended.`);
      }
      case 'unstartable':
        throw ending.code === 'ENOENT'
          ? failure('COMMAND_NOT_FOUND', `${this.command[0]}: command not found.`)
          : failure('CANNOT_RUN', `${this.command[0]} cannot be run: ${ending.message}.`);
      default:
        await sleep(REAPING_MS);
        throw failure('FAILED', 'The process that guards the command was killed, and the command with it.');
    }
  }

  close(): void {
    if (this.#guard.connected) this.#guard.disconnect();
  }

  #tell(message: ToGuard): void {
    this.#guard.send(message, () => {});
  }
}
