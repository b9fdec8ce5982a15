import type { ActivityState } from '../../actors/activity.js';
import { activityOf } from '../../actors/activity.js';
import type { RunHost } from '../../actors/run.js';
import { Worker } from '../../actors/worker.js';
import { judgeFailure } from '../dispatch/failures.js';
import { limitOver } from '../limits/limits.js';
import type { RunParts } from '../runs/runs.js';
import { requireFeature } from '../runs/support.js';
import type { Gate, GateParts } from '../scheduler/gate.js';
import { WhilePausedCall } from '../while-paused/while-paused-call.js';
import { requestOfActivity } from './actor-requests.js';
import { announcements } from './announcements.js';
import type { Parts } from './parts.js';
import { checkWhilePaused } from './pause-calls.js';

/** What runs and workers are given of their supervisor. `above` has the parts that are made after it. */
export function hostOf(
  below: RunParts & GateParts & { readonly gate: Gate },
  above: () => Parts,
  workerMoved: (worker: Worker, from: ActivityState) => void,
): RunHost {
  const { config, time, calendar, batch, pacer, supervisor, registry, outcomes, watchers, progress, fleet } =
    below;
  const { holdIndex, covered, confirmations, pauseDelegates, stepHolds, limits, gate } = below;
  return {
    ...announcements(below, progress),
    time,
    calendar,
    batch,
    pacer,
    holdIndex,
    pauseDelegates,
    outcomes,
    limits,
    steps: {
      nextOrder: () => above().runs.nextOrder(),
      strengthOver: (step) => stepHolds.strengthOver(step),
      barrierOf: (step) => stepHolds.barrierOf(step),
      seals: (step) => stepHolds.seals(step),
      isLimited: (step) => limits.fullFor(step) !== undefined,
      countStart: (step) => limits.countStart(step),
      moved(step, from) {
        stepHolds.moved(step, from);
        gate.steps.moved(step, from);
      },
      joined: (step) => gate.joined(step),
    },
    remembering: registry.remembering,
    rootActor: supervisor.actor,
    unloadAfterMs: config.unloadAfterMs,
    interceptors: new Set(),
    get isStopping() {
      return supervisor.state.is.closed === true;
    },
    // Hot, and its order matters.
    moved(activity, from, event) {
      registry.moved(activity, from);
      covered.moved(activity);
      gate.moved(activity, from);
      if (holdIndex.all.size > 0) confirmations.moved(activity, from);
      if (!gate.steps.isEmpty) gate.steps.ownerMoved(activity, from);
      if (watchers.size > 0) for (const watcher of watchers) watcher(activity, from, event);
      if (activity instanceof Worker) workerMoved(activity, from);
    },
    request: (activity, event) => requestOfActivity(above(), activity, event),
    runBegan(run) {
      registry.began(run);
      progress.began(run, '');
    },
    attemptFailed: (run, error) =>
      judgeFailure(
        below,
        run,
        config.tasks.get(run.name)?.retry,
        run.attempt,
        error,
        !run.isRetriedElsewhere,
      ),
    stepFailed: (fiber, retry, error) => judgeFailure(below, activityOf(fiber), retry, fiber.attempt, error),
    require: (wait, keptBy) => requireFeature(below, wait, keptBy),
    nameOf: (task) => config.nameOf(task),
    limitOver: (run) => limitOver(run) ?? gate.steps.limitOver(run),
    cancelStored: (run, reason) => (above().node ?? above().cancels).cancel(run, reason),
    cancelAsked: (run) => above().node?.leases.stopAsked(run, run.cancelReason),
    spares: (run) => above().node?.losses.spares(run) === true,
    readMail: fleet && (async () => above().node?.readMail()),
    unloaded: (run) => batch.later(() => above().unloader.unloaded(run)),
    settled: (run, outcome) => above().runs.settled(run, outcome),
    startChild: (request) => above().dispatcher.startChild(request),
    async whilePaused(caller, terms, body) {
      checkWhilePaused(above(), terms, body);
      return new WhilePausedCall(above(), caller, terms, body).run();
    },
  };
}
