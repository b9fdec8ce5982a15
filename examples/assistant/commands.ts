// What a typed line does.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { type Hold, HoldfastError, type HoldInfo } from 'holdfast';
import type { Console } from 'holdfast/console';
import { backup } from 'holdfast/node';
import type { Assistant } from './assistant.js';
import { typedPath } from './folders.js';
import { describeIndex } from './note-index.js';

const WORKERS = ['indexer', 'summariser', 'conversation', 'keywords'] as const;
const MODES = ['drain', 'park', 'abort'] as const;
const ACTIONS = ['status', 'start', 'stop', 'on', 'off', 'pause', 'resume'] as const;
const HELP = `Type a question, or a command:
  /pause [drain|park|abort]  Stop all work: let it finish, stop it at a safe point (default), or cut it short
  /resume                    End your pause
  /status                    Show holds, workers and what is remembered
  /backup [path]             Copy the database while nothing runs
  /edit                      Write a question in $EDITOR
  /worker [name] [${ACTIONS.join('|')}]
                             Control a worker; off lasts over a restart, stop does not
  /help                      Show this
  /exit                      Leave, as Ctrl-D does
Ctrl-C cancels an answer, and Esc skips the jobs after it.`;

/** These must not wait behind an answer, which may itself be waiting for a /resume. */
export const isUrgent = (line: string) => /^\s*\/(pause|resume|status|worker|help|exit)\b/.test(line);

export function describeHold({ owner, reason, scope }: HoldInfo): string {
  return `${owner}${reason ? ` (${reason})` : ''}${scope ? ` on ${Object.entries(scope).flat().join(' ')}` : ''}`;
}

function oneOf<Name extends string>(kind: string, typed: string, names: readonly Name[]): Name {
  const name = names.find((each) => each === typed.toLowerCase());
  if (!name) throw new Error(`There is no ${kind} "${typed}". Use ${names.join(', ')}.`);
  return name;
}

export function createCommands({ supervisor, jobs, db, memory, data, writer }: Assistant, ui: Console) {
  async function ask(question: string): Promise<void> {
    const result = await ui.run('exchange', question, { label: 'thinking' });
    if (result.status === 'failed') throw result.error;
    if (result.status === 'refused') {
      const by = result.holds.length > 0 ? ` by ${result.holds.map(describeHold).join(', ')}` : '';
      ui.print(`Refused: ${result.reason}${by}.`, 'warning');
    } else ui.print(result.status === 'completed' ? '' : `The answer was ${result.status}.`, 'dim');
  }

  /** A hold is in force at once, but "paused" may be said only when it is confirmed. */
  async function confirm(hold: Hold, what: string): Promise<void> {
    await hold.confirmed().then(
      () => ui.print(`Paused ${what}.`, 'success'),
      (error) => {
        if (!(error instanceof HoldfastError && error.code === 'HOLD_RELEASED')) throw error;
      },
    );
  }

  function showWorker(name: (typeof WORKERS)[number]): void {
    const { state, cyclesCompleted, cyclesFailed, lastError } = supervisor.worker(name).status();
    const failures = cyclesFailed > 0 ? `, ${cyclesFailed} failed: ${lastError}` : '';
    ui.print(`  ${name.padEnd(13)}${state.padEnd(11)}cycles: ${cyclesCompleted}${failures}`);
  }

  const commands = {
    '/pause': (mode: string) =>
      confirm(supervisor.pause({ mode: oneOf('mode', mode || 'park', MODES) }), 'by operator'),
    async '/resume'() {
      await supervisor.resume();
      const holds = supervisor.status().holds.map(describeHold).join(', ');
      ui.print(holds ? `Resumed, but still held by ${holds}.` : 'Resumed.');
    },
    '/status'() {
      const { state, active, holds, blockers } = supervisor.status();
      ui.print(`State: ${state}, ${active} active`);
      for (const hold of holds)
        ui.print(
          `Held by ${describeHold(hold)}: ${hold.mode}, ${hold.confirmed ? 'confirmed' : 'requested'}`,
        );
      for (const { kind, name, step } of blockers)
        ui.print(`Waiting for ${kind} ${name}${step ? ` in ${step}` : ''}`);
      ui.print('Workers:');
      WORKERS.forEach(showWorker);
      ui.print(`Mode: ${writer.mode}\nData: ${data}`);
      if (!db.isOpen) return;
      ui.print(`Index: ${describeIndex(db)}`);
      if (memory.keywords.length > 0) ui.print(`Keywords: ${memory.keywords.join(', ')}`);
      if (jobs.failed().length > 0)
        ui.print(`Failed keyword jobs, kept for the next start: ${jobs.failed().length}`);
      if (memory.conversation) ui.print(`So far: ${memory.conversation}`);
    },
    async '/backup'(typed: string) {
      const place = typed ? typedPath(typed) : join(data, 'backups');
      const isFolder =
        !typed || /[/\\]$/.test(typed) || statSync(place, { throwIfNoEntry: false })?.isDirectory();
      const name = `assistant-${new Date().toISOString().replaceAll(':', '-')}.db`;
      const { path, bytes } = await ui.progress('backup', ({ report, signal }) =>
        backup(supervisor, {
          source: db.path,
          destination: isFolder ? join(place, name) : place,
          close: () => db.close(),
          reopen: () => db.open(),
          onProgress: ({ stage, bytes, totalBytes }) =>
            report({ done: bytes, total: totalBytes, label: stage }),
          signal,
          timeoutMs: 20_000,
        }),
      );
      ui.print(`Backed up ${bytes} bytes to ${path}`, 'success');
    },
    async '/edit'(draft: string) {
      const question = (await ui.edit(draft)).trim();
      ui.print(question || 'Nothing was written.', 'dim');
      if (question) await ask(question);
    },
    async '/worker'(typed: string) {
      if (typed === '' || typed === 'status') return WORKERS.forEach(showWorker);
      const [first = '', ...rest] = typed.split(/\s+/);
      const name = oneOf('worker', first, WORKERS);
      const worker = supervisor.worker(name);
      const actions = {
        status() {},
        start: worker.start,
        stop: worker.stop,
        on: () => worker.enable().then(worker.start),
        off: worker.disable,
        pause: () => confirm(worker.pause(), name),
        resume: () => supervisor.resume('operator', { worker: name }),
      };
      await actions[oneOf('action', rest.join(' ') || 'status', ACTIONS)]();
      showWorker(name);
    },
    '/help': () => ui.print(HELP),
    '/exit': () => ui.shutdown(),
  };

  return async function handle(line: string): Promise<void> {
    const [, name, rest = ''] = /^(\/[\w?-]*)(?:\s+(.*))?$/s.exec(line.trim()) ?? [];
    try {
      if (name)
        await commands[oneOf('command', name, Object.keys(commands) as (keyof typeof commands)[])](rest);
      else if (line.trim()) await ask(line.trim());
    } catch (error) {
      ui.print(error instanceof Error ? error.message : String(error), 'error');
    }
  };
}
