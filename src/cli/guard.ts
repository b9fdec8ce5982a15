/*
 * A process of its own, between `holdfast exec` and its command. It ends the command when it is no longer told that
 * the hold stands, so the command does not outlive the hold even if `holdfast` is killed or frozen.
 */
import { messageOf } from '../base/errors.js';
import { ProcessTree } from '../node/process-tree.js';
import { spareAtExit } from '../node/reaper.js';
import { systemTime } from './target.js';

export type ToGuard =
  | { readonly type: 'run'; readonly command: readonly string[]; readonly goodUntil: number }
  | { readonly type: 'vouch'; readonly goodUntil: number }
  | { readonly type: 'signal'; readonly signal: NodeJS.Signals }
  | { readonly type: 'lost' };

export type FromGuard =
  | { readonly type: 'ready' }
  | { readonly type: 'exited'; readonly code: number | null; readonly signal: NodeJS.Signals | null }
  | { readonly type: 'unstartable'; readonly code: string | undefined; readonly message: string }
  | { readonly type: 'lapsed' };

/** From SIGTERM to SIGKILL. The hold may be ending, so it is short. */
const LOST_GRACE_MS = 250;
/** From a signal that was passed on to SIGKILL. The hold stands meanwhile. */
const SIGNAL_GRACE_MS = 3000;

let tree: ProcessTree | undefined;
let deadline: NodeJS.Timeout | undefined;
let hasLapsed = false;
let wasSignalled = false;

function finish(last: FromGuard): void {
  if (!process.connected) process.exit();
  process.send?.(last, () => process.exit());
}

function lapse(): void {
  if (hasLapsed) return;
  hasLapsed = true;
  setTimeout(() => tree?.killNow(), LOST_GRACE_MS);
  void Promise.resolve(tree?.end()).then(() => finish({ type: 'lapsed' }));
}

function vouch(goodUntil: number): void {
  clearTimeout(deadline);
  const leftMs = goodUntil - systemTime();
  if (leftMs > 0) deadline = setTimeout(lapse, leftMs);
  else lapse();
}

function run([command = '', ...args]: readonly string[]): void {
  const unstartable = (error: unknown) =>
    finish({ type: 'unstartable', code: (error as NodeJS.ErrnoException).code, message: messageOf(error) });
  try {
    const started = new ProcessTree(command, args, { stdio: 'inherit' });
    tree = started;
    started.child.on('error', unstartable).on('exit', async (code, signal) => {
      if (wasSignalled) await started.end();
      if (hasLapsed) return;
      // What a command that ended by itself left in the background is its own business, as under a shell.
      spareAtExit(started);
      finish({ type: 'exited', code, signal });
    });
  } catch (error) {
    unstartable(error);
  }
}

function passOn(signal: NodeJS.Signals): void {
  wasSignalled = true;
  setTimeout(() => tree?.killNow(), SIGNAL_GRACE_MS);
  if (process.platform === 'win32') void tree?.end();
  for (const group of tree?.groups ?? []) {
    try {
      process.kill(-group, signal);
    } catch {
      // It has ended already.
    }
  }
}

process.on('disconnect', lapse).on('message', (message: ToGuard) => {
  if (message.type === 'lost') lapse();
  else if (message.type === 'signal') passOn(message.signal);
  else vouch(message.goodUntil);
  if (message.type === 'run' && !hasLapsed) run(message.command);
});
process.send?.({ type: 'ready' } satisfies FromGuard, () => {});
if (!process.connected) lapse();
