import type { Blocker, HoldfastError, Refusal } from 'holdfast';
import { isMidTransition, type Of } from './act-on-holds.js';
import type { App } from './app.js';
import { isSameHold, type Model } from './model.js';
import { caller, codeOf, settled } from './oracle.js';
import { Job, MS, TASKS, type Ticket } from './records.js';

export function dispatch(app: App, command: Of<'dispatch'>): void {
  const { model, supervisor } = app;
  const { task, moves, from } = command;
  // An XState actor that has ended takes no events.
  const via = model.isClosed && supervisor.actor.getSnapshot().status !== 'active' ? 'call' : command.via;
  const label = `${task}${model.serial()}`;
  const { queue, delayMs, priority, tagged, keyed } = via === 'event' ? ({} as typeof command) : command;
  const tags = tagged ? ['y'] : [];
  const ticket: Ticket = { label, task, tags, moves, ...(delayMs && { dueAt: model.now + delayMs }) };
  const subject = new Job('run', '', task, label, [...TASKS[task].tags, ...tags]);
  const controller = new AbortController();
  const whenPaused = queue ? 'queue' : 'refuse';
  const options = { whenPaused, delayMs, priority, tags, key: keyed ? 'k' : undefined } as const;
  const { phase, delegates } = model;
  const isVetoed = delegates.dispatch === 'forbid' || delegates.dispatch === 'throw';
  const before = model.holdsOver(subject);
  if (from && from !== 'handler' && before.length > 0) model.reached('dispatch from a listener under a hold');

  let answer: Promise<Pick<Refusal, 'reason' | 'holds'> | undefined> | undefined;
  if (!via) app.signals.set(label, controller);
  model.calledFor.set(label, via === 'event' ? 'perhaps' : true);
  const call = <Value>(make: () => Value) => caller.run(label, make);
  if (via === 'event') call(() => supervisor.actor.send({ type: 'dispatch', task, input: ticket }));
  else if (via === 'run') {
    const refusalOf = (error: HoldfastError) =>
      error.code === 'REFUSED' && error.message.startsWith('The run') ? (error as never) : undefined;
    answer = call(() => supervisor.run(task, ticket, options)).then(() => undefined, refusalOf);
  } else {
    answer = call(() => supervisor.dispatch(task, ticket, { ...options, signal: controller.signal })).then(
      (result) => {
        if (result.accepted && !app.isDead && !keyed) app.identify(result.run.id);
        return result.accepted ? undefined : result;
      },
    );
  }

  // A listener may end a hold during the call, or before a callback's event or a call in mid-transition is judged.
  const isJudgedLater =
    isMidTransition(command) || (via === 'event' && from !== undefined && from !== 'handler');
  const bars = queue || isJudgedLater ? [] : before.filter((hold) => model.holds.includes(hold));
  // A shutdown in mid-transition waits for the listeners that are already due.
  const isClosing = from !== undefined && model.closedLateIn === model.round;
  const isOpen = phase === 'started' || phase === 'starting' || isClosing;
  const mustRefuse = bars.length > 0 || (isVetoed && !isClosing) || !isOpen;
  const refuse = () => model.refused.add(label);
  if (mustRefuse) refuse();
  const check = (refusal: Pick<Refusal, 'reason' | 'holds'> | undefined) => {
    if (app.isDead || (!refusal && via === 'run')) return;
    model.require(refusal || !mustRefuse, 'G2', `${label} had to be refused, and was accepted`);
    if (!refusal) return;
    refuse();
    const isJustified = {
      paused: !queue && (model.possibleHolds(subject).length > 0 || model.isStoreBehind),
      vetoed: isVetoed,
      'queue-full': model.scenario.maxQueued !== undefined,
      'not-started': phase === 'created' || phase === 'starting',
      'shutting-down': model.isClosed,
    }[refusal.reason];
    model.require(isJustified, 'G2', `${label} was refused as ${refusal.reason}, for nothing`);
    if (refusal.reason === 'queue-full') model.reached('the queue is full');
    const isNamed = (hold) =>
      refusal.holds.some((each) => isSameHold(each, hold) || each.reason === hold.owner);
    if (refusal.reason === 'paused')
      model.require(bars.every(isNamed), 'G2', `${label} was not told every hold`);
  };
  answer?.then(check, (error: HoldfastError) => {
    model.require(error.code === 'STORE_FAILED', 'G2', `the dispatch of ${label} failed: ${error.message}`);
    if (!app.isDead) refuse();
  });
}

export function retry(app: App, run: Job, { queue }: Of<'retry'>): void {
  const { model, supervisor } = app;
  const { id, label, name, tags } = run;
  const before = queue ? [] : model.holdsOver(new Job('run', '', name, label, tags));
  app.signals.delete(label);
  model.calledFor.set(label, true);
  caller
    .run(label, () => supervisor.retry(id, { whenPaused: queue ? 'queue' : 'refuse' }))
    .then(
      ({ accepted }) =>
        model.require(!accepted || bars.length === 0, 'G2', `${label} was retried under a hold`),
      ({ code, message }: HoldfastError) =>
        model.require(
          code === 'STORE_FAILED' || model.isClosed || app.isDead,
          'G2',
          `the retry of ${label} failed: ${message}`,
        ),
    );
  // The call asks the delegates, which may end a vote.
  const bars = before.filter((hold) => model.holds.includes(hold));
}

export function cancel(app: App, run: Job, command: Of<'cancel'>): void {
  const { model, supervisor } = app;
  const { via, from } = command;
  const handle = supervisor.getRun(run.id);
  const signal = app.signals.get(run.label);
  if (model.isSealed(run)) model.reached('cancel during a backup');
  if (run.withheldBy.length > 0) model.reached('cancel of a withheld outcome');
  // A listener can run after shutdown has decided the outcome, and before the model has heard of it.
  run.mustEndCancelled ||= !run.result && !run.isInDoubt && !(model.isClosed && (from || !run.attempt));
  run.mayEndCancelled ||= run.attempt !== undefined;
  if (isMidTransition(command)) run.cancelledLateIn = model.round;
  run.isCancelled = true;
  run.changedIn = model.round;
  for (const each of model.unsettled.filter(({ lineage }) => lineage.includes(run))) {
    // After a crash that lost its last change, its record may still be at a wait.
    each.mayBeCancelled ||= each.unloaded !== undefined || (each.isInDoubt && each.hasWaited);
    // One whose deadline has fired gets no second signal.
    each.mayEndCancelled ||= each.attempt !== undefined && codeOf(each.attempt.signal) === 'TIMEOUT';
    each.isSuspended = false;
  }
  model.noteFreeCalls();
  if (via === 'signal' && signal) signal.abort();
  else if (via === 'event') supervisor.actor.send({ type: 'cancel', runId: run.id });
  else if (via === 'handle') handle?.actor.send({ type: 'cancel' });
  else handle?.cancel();
}

export function callWorker({ model, supervisor }: App, { name, call, from }: Omit<Of<'worker'>, 'do'>): void {
  const worker = model.workers.get(name) as Job;
  const handle = supervisor.worker(name);
  if (call === 'wake') {
    if (worker.attempt) model.reached('wake during a cycle');
    if (model.holdsOver(worker).length > 0) model.reached('wake under a hold');
    Object.assign(worker, { owesCycle: 'yes', payload: model.serial() });
    if (from) worker.wokenByCallbackIn = model.round;
    handle.wake(worker.payload);
    return;
  }
  const isDisabled = worker.power === 'disabled';
  if (call === 'disable') worker.power = 'disabled';
  else if (call === 'enable' && isDisabled) worker.power = 'on';
  else if (call === 'stop' && !isDisabled) worker.power = 'stopped';
  else if (call === 'start' && !isDisabled) worker.power = 'on';
  if (call === 'disable' || call === 'enable') worker.changedIn = model.round;
  const mayHaveBegun = from || model.holdsOver(worker).some((hold) => hold.isFromWorkerListener);
  if (call === 'cancel' && mayHaveBegun && worker.owesCycle === 'yes') worker.owesCycle = 'perhaps';
  // A cycle that is stopped on its way out is owed again.
  if (worker.power !== 'on' && worker.hasBegun && worker.owesCycle === 'no') worker.owesCycle = 'perhaps';
  void Promise.resolve(handle[call]()).catch(() => {});
}

export function acquire({ model, supervisor }: App): void {
  const bars = () => model.holds.filter((hold) => hold.isCertain && !hold.scope);
  const answer = supervisor.acquire('request');
  if (answer.accepted) {
    model.require(bars().length === 0, 'G1', 'a token was given under a hold');
    model.tokens.push(answer.token);
  } else if (answer.reason === 'paused')
    model.require(answer.holds.length > 0, 'G2', 'a refusal named no hold');
}

export function shutDown(app: App, command: Pick<Of<'shutdown'>, 'via' | 'from'>): void {
  const { model, supervisor } = app;
  if (model.isClosed) return;
  // From a callback, an event takes effect when the runtime has finished its turn.
  const isEvent = command.via === 'event' && !command.from;
  if (model.runningBackup) model.reached('shutdown during a backup');
  if (model.owned.length > 0) model.reached('shutdown under a hold');
  for (const hold of model.holds) if (hold.kind === 'backup' && !hold.endBody) hold.isCertain = false;
  // No event tells of a run that is not in memory.
  for (const run of model.unsettled.filter((each) => each.unloaded))
    void supervisor
      .getRun(run.id)
      ?.settled.then((outcome) => app.isDead || run.outcome || settled(model, run, outcome));
  model.phase = 'stopping';
  if (command.from || model.restarts > 0) model.closedLateIn = model.round;
  model.stopBy = model.now + (isEvent ? 7000 : MS.grace + MS.abort);
  if (isEvent) supervisor.actor.send({ type: 'shutdown' });
  void supervisor.shutdown({ graceMs: MS.grace, abortMs: MS.abort }).then(({ stuck }) => {
    if (!app.isDead) stopped(model, stuck);
  });
}

function stopped(model: Model, stuck: readonly Blocker[]): void {
  model.log('  shutdown ends');
  model.phase = 'stopped';
  const [left] = model.unsettled;
  model.require(!left, 'G11', `shutdown ended with ${left?.label} unsettled`);
  const kinds = stuck.map(({ kind }) => kind);
  for (const { job, isBusy } of model.attempts)
    model.require(
      !isBusy || stuck.some(({ id }) => id === job.id),
      'G11',
      `${job.label} is stuck, and not named`,
    );
  model.require(model.tokens.length === 0 || kinds.includes('token'), 'G11', 'a stuck token is not named');
  model.require(!model.runningBackup || kinds.includes('whilePaused'), 'G11', 'a stuck backup is not named');
  if (stuck.length === 0) return;
  model.reached('shutdown leaves something stuck');
  if (kinds.includes('store')) model.isStoreBehind = true;
  else model.require(model.now >= model.stopBy, 'G11', 'shutdown gave up before its time was over');
}
