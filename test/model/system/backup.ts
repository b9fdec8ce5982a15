import type { HoldfastError, HoldMode, Scope } from 'holdfast';
import type { App } from './app.js';
import { closeIfUnwound, restless } from './oracle.js';
import { type Line, type ModelHold, MS } from './records.js';

/** Calls `whilePaused`, on the supervisor or on a line's context, with a body that runs until a command ends it. */
export function backUp(
  app: App,
  { mode, scope }: { mode: HoldMode; scope?: Scope | undefined },
  caller?: Line,
  onBodyEnd?: () => void,
): Promise<unknown> {
  const { model } = app;
  const attempt = caller?.attempt;
  const reason = `backup ${model.serial()}${caller ? ` of ${caller.label}` : ''}`;
  const hold: ModelHold = {
    kind: 'backup',
    owner: reason,
    reason,
    mode,
    scope,
    except: attempt?.job,
    isCertain: !caller && !model.isClosed,
    expiresAt: caller ? undefined : model.now + MS.patience,
  };
  let hasBegun = false;
  if (model.runningBackup) model.reached('a backup waits for another');
  model.holds.push(hold);

  const body = () =>
    new Promise<void>((resolve, reject) => {
      if (app.isDead) return;
      model.log(`  ${reason} begins`);
      hasBegun = true;
      checkIsAlone(app, hold);
      Object.assign(hold, { isCertain: true, expiresAt: undefined });
      if (attempt) attempt.bodies++;
      hold.endBody = (throws) => {
        hold.endBody = undefined;
        model.end(hold);
        onBodyEnd?.();
        if (attempt && !throws) attempt.job.hasBackedUp = true;
        if (attempt && --attempt.bodies === 0) closeIfUnwound(model, attempt);
        if (throws) reject(new Error('the copy failed'));
        else resolve();
      };
    });

  const options = { reason, mode, scope, timeoutMs: MS.patience };
  const promise = (caller?.ctx ?? app.supervisor).whilePaused(options, body);
  const finish = (error?: HoldfastError) => {
    if (app.isDead) return;
    model.require(!hold.endBody, 'G9', `${reason} was answered while its body ran`);
    model.end(hold);
    if (error?.code !== 'PAUSE_TIMEOUT') return;
    model.reached('a backup times out');
    model.require(!hasBegun, 'G9', `${reason} timed out, and its body ran`);
  };
  promise.then(() => finish(), finish);
  return promise;
}

function checkIsAlone({ model }: App, hold: ModelHold): void {
  const { reason, except, scope } = hold;
  const [attempt] = restless(model, hold);
  model.require(model.holds.includes(hold), 'G9', `${reason} began after its call had been answered`);
  model.require(!model.runningBackup, 'G9', `${reason} began during another`);
  model.require(!attempt, 'G9', `${reason} began while ${attempt?.job.label} was not still`);
  model.require(scope || model.tokens.length === 0, 'G9', `${reason} began with a token out`);
  if (!except) return;
  model.reached('a handler runs a backup');
  model.require(
    model.holdsOver(except).length === 0,
    'G1',
    `${reason} began while a hold covered its caller`,
  );
}
