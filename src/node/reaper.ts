import { type ChildProcess, spawn } from 'node:child_process';

/**
 * Ends process trees when the app ends. An `exit` listener does it where JavaScript still runs. For a fatal signal,
 * `kill -9` or a crash, a small shell reads the list of groups from a pipe, and kills them when the pipe closes.
 * So no signal handler is installed, and the app's own handling of signals is left as it is.
 */
const WATCHDOG = `
trap '' HUP INT TERM
while read -r line; do ids=$line; done
[ -n "$ids" ] || exit 0
for id in $ids; do kill -s KILL -- "-$id"; done
for file in /proc/[0-9]*/stat; do
  read -r stat < "$file" || continue
  set -- \${stat##*) }
  case " $ids " in *" $4 "*) kill -s KILL -- "-$3";; esac
done`;

interface Reapable {
  readonly groups: ReadonlySet<number>;
  killNow(): void;
}

const trees = new Set<Reapable>();
let watchdog: ChildProcess | undefined;

function killAll(): void {
  for (const tree of [...trees]) tree.killNow();
}

function startWatchdog(): ChildProcess {
  const shell = spawn('/bin/sh', ['-c', WATCHDOG, 'holdfast-watchdog'], {
    cwd: '/',
    env: {},
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // Where there is no shell, the `exit` listener is all there is.
  shell.on('error', () => {});
  shell.stdin?.on('error', () => {});
  shell.on('exit', (_code, signal) => {
    if (watchdog !== shell) return;
    watchdog = undefined;
    if (signal) updateReaper();
  });
  shell.unref();
  return shell;
}

/** Call it whenever a tree's groups change. */
export function updateReaper(): void {
  if (trees.size > 0) watchdog ??= startWatchdog();
  watchdog?.stdin?.write(`${[...trees].flatMap((tree) => [...tree.groups]).join(' ')}\n`);
  if (trees.size > 0) return;
  watchdog?.stdin?.end();
  watchdog = undefined;
}

export function reapAtExit(tree: Reapable): void {
  if (trees.size === 0) process.on('exit', killAll);
  trees.add(tree);
  updateReaper();
}

export function spareAtExit(tree: Reapable): void {
  if (!trees.delete(tree)) return;
  if (trees.size === 0) process.off('exit', killAll);
  updateReaper();
}
