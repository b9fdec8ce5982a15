import { Activity } from '../../actors/activity.js';
import { Run } from '../../actors/run.js';
import { Worker } from '../../actors/worker.js';
import type { FleetHost } from '../api/fleet.js';
import type { RunState } from '../api/status.js';
import type { SharedHolds } from '../cluster/shared-holds.js';
import type { DispatchParts } from '../dispatch/dispatcher.js';
import type { Messages } from '../dispatch/messages.js';
import { FleetLimits } from '../limits/fleet-limits.js';
import { FleetKeeper } from '../storage/fleet-keeper.js';
import { Census } from './census.js';
import { Enqueuer } from './enqueuer.js';
import { FleetCalls } from './fleet-calls.js';
import { Leases } from './leases.js';
import { Losses } from './losses.js';
import type { FleetParts } from './parts.js';
import { Placement } from './placement.js';
import { RemoteRuns } from './remote-runs.js';
import { Singletons } from './singletons.js';

type NodeParts = { readonly messages: Messages; readonly sharedHolds: SharedHolds };

/** `undefined` unless the store is a fleet's. */
export function fleetNodeOf(parts: DispatchParts & NodeParts): FleetNode | undefined {
  const { fleet, writes, keeper, limits } = parts;
  const isFleet = fleet && writes && keeper instanceof FleetKeeper && limits instanceof FleetLimits;
  return isFleet ? new FleetNode({ ...parts, fleet, writes, keeper, limits }) : undefined;
}

/** One supervisor's part in a fleet. It joins the pieces of this room to each other, and to the store. */
export class FleetNode {
  readonly remote: RemoteRuns;
  readonly census: Census;
  readonly leases: Leases;
  readonly losses: Losses;
  readonly enqueuer: Enqueuer;
  readonly calls: FleetCalls;
  readonly placement: Placement;
  readonly #singletons: Singletons;
  #wantsMail = true;
  #round: Promise<void> | undefined;

  constructor(private readonly parts: FleetParts & NodeParts) {
    this.remote = new RemoteRuns(parts);
    this.census = new Census(parts);
    this.losses = new Losses(parts);
    this.leases = new Leases(parts, this.remote, this.census, this.losses, () => this.placement.lookAgain());
    this.placement = new Placement(parts, this.leases, () => void this.needRound());
    this.enqueuer = new Enqueuer(parts, this.placement, this.remote, this.census);
    this.calls = new FleetCalls(parts, this.remote, this.enqueuer);
    this.#singletons = new Singletons(parts, this.losses);
    parts.finder.mayLag = (run) =>
      run.recorder === parts.keeper && (!this.leases.has(run) || run.state.name === 'settling');
    parts.fleet.attach(this.#host());
    this.#listen();
  }

  placeWorkers(): void {
    this.#singletons.start();
  }

  /** At start. Another node may be able to go on from a state that this one cannot. */
  async reportStranded(): Promise<void> {
    if (!this.parts.fleet.executes) return void (await this.census.count());
    await this.census.reportUnserved();
    if (this.placement.isAlone) await this.census.reportMisfits();
  }

  /** Resolves once a round that began after this call is over. */
  needRound(): Promise<void> {
    const { writes } = this.parts;
    this.#round ??= writes.isClosed ? Promise.resolve() : writes.write({ type: 'fleet.look' }).committed;
    return this.#round;
  }

  readMail(): Promise<void> {
    this.#wantsMail = true;
    return this.needRound();
  }

  /** For a run that no machine drives here. Returns whether there may be one to cancel. */
  cancel(run: Run, reason: unknown): boolean {
    const { registry, keeper } = this.parts;
    const here = registry.runs.get(run.id);
    // A run that ended here and is not decided has lost its lease, and goes on elsewhere.
    const hasSettled = run.isDetached && run.state.isFinal && run.state.name !== 'interrupted';
    if (run.recorder !== keeper || run.isDecided || hasSettled) return false;
    if (here && here !== run) {
      this.leases.stopAsked(here, reason);
      here.cancel(reason);
    } else this.mailCancel(run.id, reason, run.name);
    return true;
  }

  /** For a caller that has no promise to hear of a failure through. */
  mailCancel(runId: string, reason: unknown, task?: string): void {
    this.remote.cancel(runId, reason).catch((error) => this.parts.events.report(error, 'store', task));
  }

  /** The holds have changed, or the supervisor's state. */
  gateMoved(): void {
    if (this.parts.supervisor.state.is.closed) this.placement.stop();
    if (this.parts.supervisor.state.isFinal) this.remote.stop();
    if (!this.parts.supervisor.state.is.working) return;
    this.losses.review();
    this.placement.lookAgain();
    this.placement.reviewSoon();
    this.parts.limits.askAgain();
  }

  #listen(): void {
    const { watchers, events, writes, keeper, sharedHolds } = this.parts;
    // Also for a run that is here, so that the call resolves only when the store has the cancel.
    sharedHolds.cancellers.add((id, reason) => this.remote.cancel(id, reason));
    watchers.add((run, from) => {
      const isStored = run instanceof Run && run.recorder === keeper;
      if (run instanceof Activity) this.losses.moved(run);
      if (run instanceof Worker) this.#singletons.moved(run, from);
      if (!isStored) return;
      const { is, name, isFinal } = run.state;
      this.placement.moved(run, from.is.executing === true);
      // A message that came before its time-out must win.
      if (from.is.suspended && is.ready && !is.open) this.#wantsMail = true;
      const isImplied = isFinal || name === from.name || name === 'settling' || from.name === 'accepting';
      if (!isImplied) writes.write({ type: 'run.move', id: run.id });
    });
    events.on('hold.taken', ({ hold: { scope } }) => {
      // A hold may name a run that is yet to be dispatched.
      if (scope && 'run' in scope) this.remote.watch(scope.run, true);
    });
  }

  #host(): FleetHost {
    const { time, writes, registry, limits, gate, supervisor, batch } = this.parts;
    const { placement, leases, remote } = this;
    return {
      time,
      needs: () => placement.needs(),
      pending: () => writes.pending(),
      stateOf: (id) => registry.runs.get(id)?.state.name as RunState | undefined,
      isInUse: (id) => registry.runs.has(id) || leases.hasAnyOf(id),
      startOf: (id) => registry.runs.get(id)?.startedAt ?? time.now(),
      hint: (about) => {
        if (!supervisor.state.is.working && about !== 'poll') return;
        if (about === 'work' || about === 'poll') placement.lookAgain();
        if (about === 'poll' && !placement.isAlone) limits.offerUnused();
        if (about === 'permits' || about === 'poll') limits.askAgain();
        if (about === 'mail' || about === 'poll') void this.readMail();
        if (about === 'poll') this.census.countIfDue();
      },
      wishes: (mayBringMail) => {
        const singletons = this.#wantsMail || mayBringMail ? this.#singletons.wanted() : undefined;
        this.#wantsMail = false;
        this.#round = undefined;
        const permits = limits.request(gate.queue.freeSlots() <= 0);
        return { permits, claim: placement.request(mayBringMail), singletons };
      },
      adopt: (records, earlier) => leases.adopt(records, earlier),
      hear: (news) =>
        batch.whole(() => {
          placement.isAlone = news.isAlone;
          leases.deliver(news.mail);
          remote.hear(news.notices);
          this.#singletons.hear(news);
          if (news.claim) placement.hear(news.claim);
          placement.reviewSoon();
        }),
      lapse: () => {
        this.#round = undefined;
        this.#wantsMail = true;
        leases.lapse();
        limits.lapse();
        this.#singletons.lapse();
        this.losses.review();
      },
    };
  }
}
