import type { ActivityState } from '../../actors/activity.js';
import type { RunHost } from '../../actors/run.js';
import { SupervisorDriver } from '../../actors/supervisor.js';
import { Worker } from '../../actors/worker.js';
import { Batch } from '../../base/batch.js';
import { Calendar } from '../../base/calendar.js';
import { Time } from '../../base/clock.js';
import { Pacer } from '../../base/pacer.js';
import type { SupervisorOptions } from '../api/definitions.js';
import type { SupervisorState, WorkerState } from '../api/status.js';
import { SharedHolds } from '../cluster/shared-holds.js';
import { Config } from '../config/config.js';
import { Dispatcher } from '../dispatch/dispatcher.js';
import { Messages } from '../dispatch/messages.js';
import { type FleetNode, fleetNodeOf } from '../fleet/node.js';
import { Confirmations } from '../holds/confirmations.js';
import { Covered } from '../holds/covered.js';
import { HoldIndex } from '../holds/hold-index.js';
import { Holds } from '../holds/holds.js';
import { PauseDelegates } from '../holds/pause-delegates.js';
import { StepHolds } from '../holds/step-holds.js';
import { FleetLimits } from '../limits/fleet-limits.js';
import { Limits } from '../limits/limits.js';
import { ValueStartLog } from '../limits/start-log.js';
import { Cancels } from '../runs/cancels.js';
import { Finder } from '../runs/finder.js';
import { Runs } from '../runs/runs.js';
import { Unloader } from '../runs/unloader.js';
import { Gate } from '../scheduler/gate.js';
import { ReadyQueue } from '../scheduler/ready-queue.js';
import { Schedules } from '../schedules/schedules.js';
import { tickLogIn } from '../schedules/tick-log.js';
import { Events } from '../state/events.js';
import { Outcomes } from '../state/outcomes.js';
import type { Watcher } from '../state/parts.js';
import { Registry } from '../state/registry.js';
import { Subscriptions } from '../state/subscriptions.js';
import { Tokens } from '../state/tokens.js';
import { type StorageParts, storageOf } from '../storage/parts.js';
import { ExclusiveQueue } from '../while-paused/exclusive-queue.js';
import { requestOfSupervisor } from './actor-requests.js';
import { hostOf } from './host.js';
import { KeepAlive } from './keep-alive.js';
import { Lifecycle } from './lifecycle.js';
import type { Parts } from './parts.js';
import { Waiters } from './waiters.js';

/**
 * Builds a supervisor's parts, from the bottom up. Each is given only those before it, so every call upward is
 * a listener here or in `host.ts`. It decides nothing.
 */
export function assemble(options: SupervisorOptions): Parts & { readonly host: RunHost } {
  const config = new Config(options);
  const { store, clock, inspect } = options;
  const time = new Time(clock);
  const calendar = new Calendar(time);
  const pacer = new Pacer(clock !== undefined);
  const batch: Batch = new Batch((error) => events.report(error, 'actor'));
  const events = new Events(batch, time);
  const registry = new Registry(config);
  const outcomes = new Outcomes(batch);
  const watchers = new Set<Watcher>();
  const holdIndex = new HoldIndex();
  const keepAlive = new KeepAlive();
  const waiters = new Waiters(time, syncKeepAlive);
  let intervalWorkersOn = 0;

  const supervisor: SupervisorDriver = new SupervisorDriver(
    {
      batch,
      holdIndex,
      enter: (phase) => lifecycle[phase](),
      request: (event) => requestOfSupervisor(parts, event),
      moved(from, event) {
        const state = supervisor.state.name as SupervisorState;
        for (const watcher of watchers) watcher(supervisor, from, event);
        if (state !== from.name) events.emit('state.changed', { state });
        if (supervisor.state.is.closed) progress.wakeAll();
        node?.gateMoved();
        syncKeepAlive();
      },
    },
    inspect,
  );
  const subscriptions = new Subscriptions({ time, batch, pacer, events, supervisor });
  const tokens = new Tokens(time, subscriptions.changed, () =>
    batch.run(() => {
      confirmations.tokenReleased();
      workEnded();
    }),
  );
  const state = {
    config,
    time,
    calendar,
    batch,
    pacer,
    supervisor,
    events,
    registry,
    tokens,
    outcomes,
    watchers,
    subscriptions,
  };

  const storage: StorageParts = storageOf(state, store, {
    committed() {
      sharedHolds.committed();
      confirmations.committed();
    },
    failing(error) {
      const hold = holds.takePrivate('vote', { owner: 'store', reason: error.message });
      return () => holds.forget(hold);
    },
  });
  const { keeper, fleet, progress } = storage;
  const stored = { ...state, ...storage, holdIndex, covered: new Covered(registry, holdIndex) };

  const confirmations: Confirmations = new Confirmations(stored, {
    aheadOf: (hold) => exclusiveQueue.aheadOf(hold),
    disturbed: (hold, remote) => sharedHolds.loseIfDisturbed(hold, remote),
  });
  const holds: Holds = new Holds(
    { ...stored, confirmations },
    {
      enforced(hold) {
        stepHolds.enforced(hold);
        limits.dropReservations();
        node?.gateMoved();
        exclusiveQueue.review();
      },
      lifted(hold) {
        gate.released(hold);
        node?.gateMoved();
        exclusiveQueue.review();
        if (hold.isGlobal) unloader.checkAlarms();
      },
    },
  );
  const pauseDelegates = new PauseDelegates({ ...stored, confirmations, holds });
  const stepHolds: StepHolds = new StepHolds({ ...stored, confirmations });
  const fleetLimits: FleetLimits | undefined =
    fleet &&
    new FleetLimits(state, {
      changed: () => gate.schedule(),
      needsRound: () => void node?.needRound(),
      unblock: (queued) => gate.unblock(queued),
      storeDue: ({ id }, dueAt) => void stored.writes?.write({ type: 'run.due', id, dueAt }),
    });
  const limits: Limits =
    fleetLimits ?? new Limits(state, keeper && new ValueStartLog(stored), () => gate.schedule());
  const held = { ...stored, confirmations, holds, pauseDelegates, stepHolds, limits };
  const exclusiveQueue: ExclusiveQueue = new ExclusiveQueue(held, {
    isListed: (hold) => sharedHolds.isListed(hold),
    bodyEnded: () => lifecycle.checkDrained(),
  });
  const sharedHolds: SharedHolds = new SharedHolds({ ...held, exclusiveQueue }, (id, reason) =>
    cancels.byId(id, reason),
  );
  const gate: Gate = new Gate(
    held,
    new ReadyQueue(config.concurrency, config.tasks.values(), fleet !== undefined),
  );

  const host: RunHost = hostOf({ ...held, gate }, () => parts, workerMoved);
  const runs: Runs = new Runs(held, host, {
    added(run) {
      node?.leases.added(run);
      syncKeepAlive();
    },
    show: (run) => inspect && run.showActor(),
    ended: (run) => node?.leases.ended(run) ?? false,
    removed: workEnded,
  });
  const unloader: Unloader = new Unloader(
    { ...held, runs },
    fleet && ((family) => node?.leases.release(family)),
  );
  const finder = new Finder({ ...held, runs, unloader });
  const dispatching = { ...held, exclusiveQueue, gate, runs, unloader, finder };
  const cancels: Cancels = new Cancels(dispatching);
  const messages: Messages = new Messages(
    dispatching,
    () => lifecycle.checkDrained(),
    fleet && (() => (node as FleetNode).calls),
  );
  for (const definition of config.workers.values())
    registry.workers.set(definition.name, new Worker(host, definition));
  const node: FleetNode | undefined = fleetNodeOf({ ...dispatching, messages, sharedHolds });
  const dispatcher: Dispatcher = new Dispatcher(
    dispatching,
    node && ((...root) => node.enqueuer.take(...root)),
    node && ((twin) => node.remote.joined(twin)),
  );
  const schedules: Schedules = new Schedules(
    { ...dispatching, dispatcher },
    keeper && tickLogIn(stored.values),
  );
  const lifecycle: Lifecycle = new Lifecycle({
    ...dispatching,
    schedules,
    sharedHolds,
    waiters,
    messages,
    node,
  });
  const parts: Parts & { readonly host: RunHost } = {
    ...dispatching,
    schedules,
    sharedHolds,
    waiters,
    dispatcher,
    messages,
    cancels,
    lifecycle,
    node,
    host,
  };

  for (const worker of registry.workers.values()) void worker.actor;
  node?.placeWorkers();
  return parts;

  function workerMoved(worker: Worker, from: ActivityState): void {
    const state = worker.state.name as WorkerState;
    if (state !== from.name) events.emit('worker.changed', { worker: worker.name, state });
    if (worker.hasInterval) intervalWorkersOn += Number(!worker.state.is.off) - Number(!from.is.off);
    workEnded();
  }

  /** Judged after listeners have run, since one of them may dispatch more. */
  function workEnded(): void {
    batch.later(() => {
      waiters.check();
      syncKeepAlive();
      lifecycle.checkDrained();
    });
  }

  function syncKeepAlive(): void {
    const hasWork = registry.unsettled > 0 || intervalWorkersOn + schedules.size > 0 || waiters.size > 0;
    // A node of a fleet may be given work at any time.
    keepAlive.set((hasWork || fleet !== undefined) && supervisor.state.is.working === true);
  }
}
