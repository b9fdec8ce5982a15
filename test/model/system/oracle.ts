import { AsyncLocalStorage } from 'node:async_hooks';
import type { Context, HoldfastError, Outcome, WorkerContext } from 'holdfast';
import type { Model } from './model.js';
import { Attempt, type Call, covers, type Ending, type Job, Line, MS } from './records.js';
import { mayBeSuspended, noteWoken } from './suspension.js';

/* The checks made at the moment that user code does something. */

/** Each run and step is called with its own label here, and every other command with something else. */
export const caller = new AsyncLocalStorage<string>();

function checkContext(model: Model, { attempt: { job }, path, label }: Line): void {
  const seen = caller.getStore();
  const hasContext = path !== '' || (job.kind === 'run' && job.hasContext);
  const isRight = seen === undefined ? hasContext !== true : seen === label && hasContext;
  model.require(isRight, 'G14', `${label} has the context of ${seen ?? 'nobody'}`);
}

export function codeOf(signal: AbortSignal): string | undefined {
  return signal.aborted ? (signal.reason as HoldfastError).code : undefined;
}

function checkMayBegin(model: Model, job: Job, what: string, isStep: boolean): void {
  const holds = isStep ? model.parkingHolds(job) : model.holdsOver(job);
  const bar = holds.find((hold) => isStep || model.bars(hold, job));
  model.require(!bar, bar?.followsRelease ? 'G5' : 'G1', `${what} began under the hold of ${bar?.owner}`);
  const isVotedDown = model.delegates.pause === 'forbid' || model.delegates.pause === 'throw';
  model.require(!isVotedDown, 'G1', `${what} began against a pause delegate`);
  model.require(!job.isCancelled || (job.mayBeCancelled && !isStep), 'G8', `${what} began after its cancel`);
  model.require(model.phase !== 'created', 'G1', `${what} began before start()`);
  model.require(model.phase !== 'stopped', 'G11', `${what} began after shutdown had ended`);
  if (holds.length > 0) model.reached('a child begins under drain');
}

export function attemptBegan(model: Model, job: Job, ctx: Context): Line {
  const { label } = job;
  model.log(`  ${label} begins`);
  if (job.isInDoubt) {
    Object.assign(job, { isInDoubt: false, result: undefined, isCancelled: false, mustEndCancelled: false });
    Object.assign(job, { failures: ctx.attempt - 1, notBefore: 0, unwoundIn: Infinity, withheldBy: [] });
  }
  model.require(!job.attempt, 'G7', `${label} began while its last attempt had not unwound`);
  model.require(!job.outcome, 'G7', `${label} began after it had settled`);
  checkMayBegin(model, job, label, false);
  const isOpen =
    !model.isClosed || model.closedLateIn === model.round || (model.restarts > 0 && model.hadOutage);
  model.require(isOpen || job.parent, 'G11', `${label} began during shutdown`);
  if (job.kind === 'worker') cycleBegan(model, job, ctx as WorkerContext);
  else {
    model.require(!job.result, 'G6', `${label} ran again, though it had its result`);
    const expected = job.failures + 1;
    model.require(ctx.attempt === expected, 'G6', `${label} is at attempt ${ctx.attempt}, not ${expected}`);
    model.require(model.now >= job.notBefore, 'G1', `${label} began before it was due`);
  }
  if (job.unloaded?.wasUnloaded)
    model.reached(job.isCancelled ? 'an unloaded run wakes to unwind' : 'an unloaded run wakes');
  job.attempt = Object.assign(new Attempt(job, ctx.signal), job.spent);
  Object.assign(job, { hasBegun: true, isSuspended: false, unloaded: undefined, spent: undefined });
  return open(new Line(job.attempt, ctx, ''));
}

function cycleBegan(model: Model, worker: Job, { payload, attempt }: WorkerContext): void {
  const { label, owesCycle } = worker;
  model.require(worker.power === 'on', 'G1', `${label} began a cycle while ${worker.power}`);
  model.require(
    label === 'ticking' || owesCycle !== 'no',
    'G7',
    `${label} began a cycle that nothing asked for`,
  );
  // A listener's wake may come between the start of a cycle and its first line, and is then owed the next one.
  if (worker.wokenByCallbackIn === model.round && payload !== worker.payload) return;
  if (owesCycle === 'yes' && worker.payload !== undefined)
    model.require(payload === worker.payload, 'G10', `${label} did not get the payload of its latest wake`);
  if (attempt > 1) model.reached('a worker restarts');
  Object.assign(worker, { owesCycle: 'no', payload: undefined });
}

export function stepBegan(model: Model, parent: Line, ctx: Context, path: string): Line {
  const line = new Line(parent.attempt, ctx, path);
  const { job } = line.attempt;
  model.log(`  ${line.label} begins`);
  model.require(!parent.ctx.signal.aborted, 'G8', `${line.label} began after its signal had fired`);
  model.require(job.attempt === line.attempt, 'G7', `${line.label} began after its attempt had ended`);
  checkMayBegin(model, job, line.label, true);
  const { isSure, failedIn } = job.steps.get(path) ?? {};
  model.require(!isSure || failedIn !== undefined, 'G6', `the finished step ${line.label} ran again`);
  model.require(!isSure || failedIn !== ctx.attempt, 'G13', `the failed step ${line.label} ran again`);
  if (job.lineage.every(({ kind }) => kind === 'run')) {
    model.require((model.stepIds.get(line.label) ?? ctx.id) === ctx.id, 'G13', `${line.label} has a new id`);
    model.stepIds.set(line.label, ctx.id);
  }
  job.steps.delete(path);
  return open(line);
}

function open(line: Line): Line {
  line.attempt.lines.add(line);
  return line;
}

/** User code of this line is running now. */
export function ran(model: Model, line: Line): void {
  const { attempt, label } = line;
  const { job } = attempt;
  attempt.ranAt = model.now;
  job.mayStaySuspended = false;
  checkContext(model, line);
  model.require(job.attempt === attempt, 'G15', `${label} ran after its execution had been dropped`);
  if (model.phase === 'stopped') {
    model.require(!model.isSealed(job), 'G9', `${label} ran during a backup that outlasted shutdown`);
    return;
  }
  model.require(!model.isSealed(job), 'G9', `${label} ran during a backup`);
  if (attempt.isUnwinding) return;
  const still = model.holdsOver(job).find((hold) => hold.isConfirmed);
  model.require(!still, 'G3', `${label} ran under the confirmed hold of ${still?.owner}`);
  if (job.kind === 'worker') return;
  const executing = model.attempts.filter(
    (each) => each.job.kind === 'run' && each.isBusy && !each.isUnwinding,
  );
  const ofTask = executing.filter((each) => each.job.name === job.name);
  const isWithin = executing.length <= (model.scenario.concurrency ?? Infinity);
  model.require(isWithin && ofTask.length <= job.limits.concurrency, 'G7', `${label} ran without a slot`);
}

export function callReturned(model: Model, line: Line, call: Call): void {
  const [hold] = model.parkingHolds(line.attempt.job);
  const message = `${line.label} got past its ${call.kind} under the hold of ${hold?.owner}`;
  model.require(!hold || call.wasFree, hold?.followsRelease ? 'G5' : 'G1', message);
  model.require(!line.attempt.job.isSuspended, 'G15', `${line.label} woke from its ${call.kind} too soon`);
  if (call.wait) return;
  const isKept = call.kind === 'backup' && line.attempt.job.hasBackedUp;
  model.require(call.isReady() || isKept, 'G7', `the ${call.kind} of ${line.label} returned early`);
}

export function signalFired(model: Model, line: Line): void {
  const { attempt, label } = line;
  const { job } = attempt;
  const code = codeOf(line.ctx.signal);
  model.log(`  ${label} is signalled: ${code}`);
  model.require(!model.isSealed(job), 'G9', `the abort listener of ${label} ran during a backup`);
  checkContext(model, line);
  if (line.path !== '') return;
  // A release may have woken it in this very microtask.
  noteWoken(model);
  const isExcused = job.attempt === attempt && (!job.isSuspended || code === 'CANCELLED');
  model.require(isExcused, 'G15', `${label} got ${code} while it was suspended`);
  job.isSuspended = false;
  if (code === 'TIMEOUT') {
    model.reached('a deadline fires');
    const message = `${label} timed out after at most ${attempt.mostMs} ms of its own time`;
    model.require(attempt.mostMs >= job.limits.timeoutMs, 'G6', message);
    const wasHeld = model.parkingHolds(job).some((hold) => model.parkingAtRest.includes(hold));
    model.require(!wasHeld, 'G6', `${label} timed out under a hold`);
  } else if (code === 'ABORTED') {
    const modes = model.possibleHolds(job).map((hold) => hold.mode);
    if (modes.includes('abort')) return;
    const isLate = job.kind === 'run' && attempt.mostMs >= job.limits.timeoutMs;
    const isParked = modes.includes('park') || model.isStoreBehind;
    model.require(isLate && isParked, 'G6', `${label} was aborted with no abort hold over it`);
    model.reached('a deadline passes under a park hold');
  } else if (code === 'INTERRUPTED')
    model.require(model.isClosed, 'G11', `${label} was interrupted for nothing`);
  else
    model.require(
      job.isCancelled || job.mayBeCancelled || job.parent || job.kind === 'worker',
      'G8',
      `${label} got ${code}`,
    );
}

export function lineEnded(model: Model, line: Line, ending: Ending): void {
  const { attempt, path } = line;
  const { job } = attempt;
  const code = codeOf(line.ctx.signal);
  model.log(`  ${line.label} ${ending.status === 'completed' ? 'returns' : 'throws'}`);
  attempt.lines.delete(line);
  job.changedIn = model.round;
  if (code && ending.status === 'completed') model.reached('a handler returns after its signal');
  if (line.calls.size > 0) model.reached('a handler ends with steps open');
  model.mayHaveStrays ||= line.calls.size > 0 && ending.status === 'completed';
  if (path === '') {
    attempt.hasReturned = true;
    // Its end cancels its descendants, and one whose deadline has fired gets no second signal.
    for (const below of model.attempts)
      if (below.job !== job && below.job.lineage.includes(job) && codeOf(below.signal) === 'TIMEOUT')
        below.job.mayEndCancelled = true;
    if (job.kind === 'worker') cycleEnded(model, job, code, ending);
    else if (!code) handlerEnded(model, job, ending);
    else if (code === 'TIMEOUT')
      handlerEnded(model, job, { status: 'failed', error: line.ctx.signal.reason });
  } else if (!code && job.kind === 'run') {
    const end =
      ending.status === 'completed'
        ? { value: String(ending.value) }
        : { value: (ending.error as Error).message, failedIn: line.ctx.attempt };
    job.steps.set(path, { ...end, round: model.round, isSure: true });
  }
  closeIfUnwound(model, attempt);
}

export function closeIfUnwound(model: Model, attempt: Attempt): void {
  const { job } = attempt;
  if (attempt.lines.size > 0 || attempt.bodies > 0) return;
  job.attempt = undefined;
  job.changedIn = model.round;
  if (job.kind === 'worker') job.notBefore = job.failures > 0 ? model.now + MS.retry * 4 : 0;
  else if (job.result) {
    job.unwoundIn = model.round;
    job.withheldBy = model.parkingHolds(job);
    if (job.withheldBy.length > 0) model.reached('an outcome is withheld');
  } else if (job.notBefore === Infinity) job.notBefore = model.now + MS.retry;
}

function handlerEnded(model: Model, run: Job, ending: Ending): void {
  if (model.phase === 'stopped') return;
  if (ending.status === 'completed' || ++run.failures >= run.limits.attempts) run.result = ending;
  else run.notBefore = Infinity;
}

function cycleEnded(model: Model, worker: Job, code: string | undefined, ending: Ending): void {
  const hasFailed = !code && ending.status === 'failed';
  if (hasFailed) worker.failures++;
  if (hasFailed && !model.isClosed && worker.attempt?.lines.size === 0 && worker.attempt.bodies === 0)
    model.unreported.add(ending.error);
  // A cycle that did not reach its end is owed again, unless it was cancelled.
  if ((code || hasFailed) && worker.owesCycle === 'no') worker.owesCycle = 'perhaps';
}

export function settled(model: Model, run: Job, outcome: Outcome): void {
  const { label, result } = run;
  model.log(`  ${label} settles: ${outcome.status}`);
  model.require(!run.outcome, 'G7', `${label} settled twice`);
  if (outcome.status === 'interrupted' && run.attempt?.onlyWaits) {
    model.reached('shutdown leaves a run at its wait');
    Object.assign(run, { unloaded: run.attempt, attempt: undefined });
  }
  Object.assign(run, { outcome, isSuspended: false });
  if (model.isStoreBehind) run.changedIn = model.round;
  const isOutOfTime = model.now >= model.stopBy;
  model.require(!run.attempt || isOutOfTime, 'G8', `${label} settled before it had unwound`);
  const isForced = model.isClosed || run.isCancelled || run.parent !== undefined;
  const holder = run.withheldBy.find((hold) => hold.isCertain && model.holds.includes(hold));
  model.require(isForced || run.isInDoubt || !holder, 'G3', `${label} was delivered under ${holder?.owner}`);
  if (outcome.status === 'interrupted')
    model.require(model.isClosed, 'G11', `${label} was interrupted for nothing`);
  else {
    const child = model.unsettled.find((each) => each.parent === run);
    model.require(!child || isOutOfTime || run.isInDoubt, 'G7', `${label} settled before ${child?.label}`);
    for (const hold of model.owned)
      if (hold.scope && 'run' in hold.scope && hold.scope.run === run.id) model.end(hold);
  }
  if (run.isInDoubt) return;
  const wasOvertaken = run.cancelledLateIn === model.round && model.closedLateIn === model.round;
  const isPutOff = run.mayBeCancelled && outcome.status === 'interrupted';
  if (run.mustEndCancelled && !isOutOfTime && !wasOvertaken && !isPutOff)
    model.require(outcome.status === 'cancelled', 'G8', `${label} was cancelled, and ${outcome.status}`);
  if (outcome.status === 'cancelled')
    model.require(
      run.isCancelled || run.mayBeCancelled || run.parent,
      'G8',
      `${label} ended cancelled, and nobody cancelled it`,
    );
  if (outcome.status === 'completed' || outcome.status === 'failed' || run.unwoundIn < model.round) {
    const isOwn = result !== undefined && textOf(result) === textOf(outcome);
    const isOutweighed = run.mustEndCancelled || (run.mayEndCancelled && outcome.status === 'cancelled');
    model.require(isOwn || isOutweighed, 'G6', `${label} gave ${textOf(outcome)}, not its result`);
  }
}

function textOf(outcome: Outcome): string {
  if (outcome.status === 'completed') return `the value ${outcome.value}`;
  return outcome.status === 'failed' ? `the error "${(outcome.error as Error).message}"` : outcome.status;
}

/** What keeps a hold from being confirmed. */
export function restless(
  model: Model,
  hold: Parameters<typeof covers>[0] & { mode: 'drain' | 'park' | 'abort' },
) {
  const isStill = (attempt: Attempt) => attempt.isStillUnder(hold.mode) || mayBeSuspended(model, attempt.job);
  return model.attempts.filter((attempt) => covers(hold, attempt.job) && !isStill(attempt));
}
