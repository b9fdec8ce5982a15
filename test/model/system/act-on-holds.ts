import type { HoldfastError, HoldMode, Scope } from 'holdfast';
import type { App } from './app.js';
import type { Aim, Command } from './commands.js';
import { isSameHold } from './model.js';
import { restless } from './oracle.js';
import { covers, type ModelHold } from './records.js';

export type Of<Name extends Command['do']> = Command & { do: Name };

export function pick<Item>(items: readonly Item[], index: number): Item | undefined {
  return items[index % items.length];
}

/** An event sent in mid-transition waits its turn, so the model would not know from when it counts. */
export function isMidTransition({ from }: Pick<Command, 'from'>): boolean {
  return from === 'inspector' || from === 'subscriber';
}

export function scopeOf({ model }: App, aim: Aim | undefined): Scope | undefined {
  if (!aim || !('run' in aim)) return aim && { ...aim };
  const run = pick(model.unsettled, aim.run);
  return run && { run: run.id };
}

function handleOf({ supervisor }: App, scope: Scope | undefined) {
  if (scope && 'run' in scope) return supervisor.getRun(scope.run);
  return scope && 'worker' in scope ? supervisor.worker(scope.worker) : undefined;
}

/** An XState actor that has ended takes no events. */
function takesEvents(app: App, scope: Scope | undefined, command: Pick<Command, 'from'>): boolean {
  const { actor } = handleOf(app, scope) ?? app.supervisor;
  return !isMidTransition(command) && actor.getSnapshot().status === 'active';
}

export function pause(
  app: App,
  command: Omit<Of<'pause'>, 'do'>,
  scope = scopeOf(app, command.aim),
): ModelHold {
  const { model, supervisor } = app;
  const { owner, mode, expiresInMs, from } = command;
  const via = command.via === 'event' && !takesEvents(app, scope, command) ? 'call' : command.via;
  const hold = model.takeOwned(owner, scope, mode, expiresInMs);
  hold.isFromWorkerListener ||= from === 'worker.changed';
  const handle = via === 'call' || !via ? undefined : handleOf(app, scope);
  const options = { owner, mode, expiresInMs };
  if (from === 'handler') model.reached('pause from a handler');
  else if (from)
    model.reached(isMidTransition(command) ? 'pause in mid-transition' : 'pause from a listener');
  if (mode === 'abort' && model.attempts.some(({ job }) => model.isSealed(job) && covers(hold, job)))
    model.reached('abort during a backup');
  if (via !== 'event') {
    Object.assign(hold, handle ? handle.pause(options) : supervisor.pause({ ...options, scope }));
    awaitConfirmation(app, hold, Infinity);
  } else if (handle) handle.actor.send({ type: 'pause', ...options });
  else supervisor.actor.send({ type: 'pause', ...options, scope });
  return hold;
}

export function awaitConfirmation(app: App, hold: ModelHold, timeoutMs: number): void {
  const { model } = app;
  const { mode } = hold;
  const stands = () => !app.isDead && model.holds.includes(hold);
  const confirmed = () => {
    if (!stands() || hold.mode !== mode) return;
    model.log(`  the hold of ${hold.owner} is confirmed`);
    hold.isConfirmed = true;
    // A cancel may have come since the promise was resolved. `checkClaims` judges those.
    const moving = restless(model, hold).find(
      (attempt) => !attempt.signal.aborted && (attempt.isBusy || model.now < model.stopBy),
    );
    model.require(
      !moving,
      'G3',
      `the hold of ${hold.owner} was confirmed while ${moving?.job.label} was not still`,
    );
    model.require(hold.scope || model.tokens.length === 0, 'G3', 'a hold was confirmed with a token out');
    for (const { job, lines } of model.attempts) {
      if (covers(hold, job)) model.reached('a hold is confirmed over a parked attempt');
      if (covers(hold, job) && lines.size > 2) model.reached('a hold is confirmed over parallel steps');
    }
  };
  const failed = ({ code, blockers = [] }: HoldfastError) => {
    if (code === 'HOLD_RELEASED') {
      model.reached('release before confirmation');
      model.require(!stands(), 'G4', `the hold of ${hold.owner} was called released, and nobody released it`);
    } else if (code === 'PAUSE_TIMEOUT' && stands()) {
      model.reached('a confirmation times out');
      const unnamed = restless(model, hold).find(({ job }) => !blockers.some(({ id }) => id === job.id));
      const isNamed = !unnamed || unnamed.signal.aborted || model.isClosed;
      model.require(isNamed && blockers.length > 0, 'G3', `a time-out did not name ${unnamed?.job.label}`);
    }
  };
  hold.confirmed?.({ timeoutMs }).then(confirmed, failed);
}

export function release(app: App, hold: ModelHold, command: Pick<Of<'release'>, 'via' | 'from'>): void {
  const { supervisor, model } = app;
  const { owner, scope } = hold;
  model.end(hold);
  if (command.via === 'event' && takesEvents(app, scope, command)) {
    const handle = handleOf(app, scope);
    if (handle) handle.actor.send({ type: 'resume', owner });
    else supervisor.actor.send({ type: 'resume', owner, scope });
  } else {
    const released =
      command.via === 'handle' && hold.release ? hold.release() : supervisor.resume(owner, scope);
    released.catch(() =>
      model.require(app.isDead || model.hadOutage || model.isClosed, 'G4', 'a release failed'),
    );
  }
}

export function swap(app: App, old: ModelHold, mode: HoldMode, from: Command['from']): void {
  const { model } = app;
  const isParked = ({ job, isBusy }) => covers(old, job) && old.mode === 'park' && !isBusy;
  if (model.attempts.some(isParked)) model.reached('release and pause in one tick, over a parked attempt');
  release(app, old, { from });
  // A listener may have cancelled the run, and a hold on one that has settled ends at once.
  const { scope } = old;
  if (scope && 'run' in scope && !model.unsettled.some(({ id }) => id === scope.run)) return;
  pause(app, { owner: old.owner, mode, from }, scope).followsRelease = true;
}

/** Resumes whose owner or scope is not this hold's. */
export function resumeOther({ model, supervisor }: App, { owner, scope }: ModelHold): void {
  const others = [
    { owner: 'stranger', scope },
    { owner: 'whilePaused', scope: undefined },
    { owner: 'delegate', scope: undefined },
    { owner, scope: scope ? undefined : { tag: 'x' } },
  ];
  for (const other of others) {
    if (!model.owned.some((hold) => isSameHold(hold, other)))
      supervisor.resume(other.owner, other.scope).catch(() => {});
  }
}

export function setDelegate(app: App, { type, answer }: Pick<Of<'delegate'>, 'type' | 'answer'>): void {
  const { model, supervisor, removeDelegate } = app;
  const vote = () => model.holds.find((hold) => hold.kind === 'vote');
  const endVote = () => {
    const hold = vote();
    if (hold) model.end(hold);
  };
  const askPause = () => {
    if (app.isDead) return true;
    const now = model.delegates.pause;
    if (now === 'allow') endVote();
    else if (!vote())
      model.holds.push({ kind: 'vote', owner: 'delegate', mode: 'park', scope: undefined, isCertain: true });
    if (now !== 'throw') return now === 'forbid';
    model.reached('a pause delegate throws');
    throw new Error('the delegate failed');
  };
  const askDispatch = () => {
    if (model.delegates.dispatch === 'throw') throw new Error('the delegate failed');
    return model.delegates.dispatch !== 'forbid';
  };
  model.delegates[type] = answer;
  if (answer === 'remove') {
    if (type === 'pause') endVote();
    removeDelegate[type]?.();
    delete removeDelegate[type];
  } else if (type === 'pause') removeDelegate.pause ??= supervisor.control(type, askPause);
  else removeDelegate.dispatch ??= supervisor.control(type, askDispatch);
}
