import type { HoldMode, Scope } from 'holdfast';
import type { Lease, Ledger } from './ledger.js';
import type { Node } from './node.js';
import { LIMITS, type Plan } from './plans.js';
import type { World } from './world.js';

export interface Pause {
  readonly owner: string;
  readonly taker: Node;
  readonly mode: HoldMode;
  readonly scope: Scope | undefined;
  /** The earliest that it may end: by its expiry, or because its release was asked for. */
  endsAt: number;
  isConfirmed?: boolean;
  isGone?: boolean;
}

export interface Body {
  readonly scope: Scope | undefined;
  /** A taker that is frozen or dead cannot be told that it has lost its turn. */
  isInForce(): boolean;
}

/** User code: a run's, or without a plan the singleton's. */
export interface Work {
  readonly node: Node;
  readonly plan?: Plan;
  readonly name: string;
  readonly tags?: readonly string[];
}

type Stay = Work & { readonly lease: Lease | undefined; readonly signal: AbortSignal };

const nameOf = ({ node, plan, name }: Work) => `${plan?.label ?? 'the singleton'} ${name} on ${node.label}`;

/** Watches what user code does on every node, in true time. */
export class Oracle {
  readonly pauses = new Map<string, Pause>();
  readonly bodies = new Set<Body>();
  /** The furthest that any node's date has been from the true one. */
  clockErrorMs = 0;
  readonly #stays = new Set<Stay>();
  readonly #seen = new Map<string, string>();
  /** The lease under which each step last finished. */
  readonly #finished = new Map<string, Lease | undefined>();
  readonly #starts = new Map<string, number>();

  constructor(
    private readonly world: World,
    private readonly ledger: Ledger,
    private readonly concurrency: number,
  ) {
    ledger.onHold = (owner, isStanding) => {
      const pause = this.pauses.get(owner);
      if (!pause) return;
      if (isStanding) world.require(!pause.isGone, 'G4', `the hold of ${owner} is back after its release`);
      else world.require(!this.stands(pause), 'G4', `the hold of ${owner} has ended by itself`);
    };
  }

  stands({ endsAt, scope }: Pause): boolean {
    const run = scope && 'run' in scope ? this.ledger.runs.get(scope.run) : undefined;
    return this.world.now < endsAt - 2 * this.clockErrorMs && !run?.settled_at;
  }

  confirmed(pause: Pause): void {
    if (!this.stands(pause)) return;
    this.world.log(`${pause.owner} is confirmed`);
    this.world.reached('a pause is confirmed');
    this.world.require(
      this.ledger.holds.has(pause.owner),
      'G3',
      `${pause.owner} is confirmed, and not stored`,
    );
    this.#requireStill(pause.scope, 'G3', `${pause.owner} is confirmed`);
    pause.isConfirmed = true;
  }

  /** Few starts have work ready at once, so a hold that a start drops would seldom show in what runs. */
  cameUp({ label, supervisor }: Node): void {
    const owners = supervisor.status().holds.map(({ owner }) => owner);
    for (const pause of this.pauses.values()) {
      if (!pause.isConfirmed || !this.stands(pause) || (pause.scope && 'node' in pause.scope)) continue;
      this.world.require(
        owners.includes(pause.owner),
        'G3',
        `${label} is up without the hold of ${pause.owner}`,
      );
    }
  }

  bodyBegan(body: Body): void {
    this.world.reached('a whilePaused body runs');
    this.world.require(![...this.bodies].some((other) => other.isInForce()), 'G9', 'two bodies run at once');
    this.#requireStill(body.scope, 'G9', 'a body begins');
    this.bodies.add(body);
  }

  ran(work: Work, what = ''): void {
    const { world } = this;
    world.log(`${nameOf(work)} ${what}`);
    for (const pause of this.pauses.values()) {
      if (pause.isConfirmed && this.stands(pause) && covers(pause.scope, work))
        world.require(false, 'G3', `${nameOf(work)} ran under the confirmed hold of ${pause.owner}`);
    }
    this.#requireNoBody(work);
  }

  /** A cancel, an `abort` hold and a shutdown may end a confirmation. The loss of a lease may not. */
  unwound(work: Work, code: string): void {
    if (code === 'INTERRUPTED' && work.node.phase === 'up') this.ran(work, 'for want of its lease');
    else this.#requireNoBody(work);
  }

  /** A handler, a step or a cycle has passed the gate. */
  began(work: Work): void {
    const { world, ledger } = this;
    const { node, plan } = work;
    this.ran(work, 'begins');
    const mayDrain = plan && (plan.root || work.name !== 'handler');
    for (const pause of this.pauses.values()) {
      if (pause.taker === node && this.stands(pause) && covers(pause.scope, work))
        world.require(pause.mode === 'drain' && mayDrain, 'G1', `${nameOf(work)} began under ${pause.owner}`);
    }
    const lease = this.#leaseFor(work);
    world.require(
      ledger.isLive(lease) && lease.holder === node.process,
      'G18',
      `${nameOf(work)} began with no lease`,
    );
  }

  attemptBegan(work: Work & { plan: Plan }, attempt: number): void {
    const { world } = this;
    const { id, label, root, tags, isRefused } = work.plan;
    this.began(work);
    world.require(!isRefused, 'G2', `${label} was refused, and began`);
    if (root || !tags.includes('api') || this.#starts.has(`${id} ${attempt}`)) return;
    this.#starts.set(`${id} ${attempt}`, world.now);
    const { count, perMs } = LIMITS.rate;
    const recent = [...this.#starts].filter(([, at]) => at > world.now - perMs);
    if (recent.length === count) world.reached('a rate is used up');
    world.require(recent.length <= count, 'G17', `one window has the starts ${recent.map(([name]) => name)}`);
  }

  /** A step or a cycle begins. Returns what to call at its end. */
  enter(work: Work, signal: AbortSignal): () => void {
    const { world, ledger } = this;
    const key = `${work.plan?.label} ${work.name}`;
    const stay = { ...work, signal, lease: this.#leaseFor(work) };
    this.began(work);
    if (work.plan) {
      const { cancel, settled_at } = ledger.runs.get(work.plan.id as string) ?? {};
      world.require(!signal.aborted && !cancel && !settled_at, 'G8', `${nameOf(work)} began after a cancel`);
      const isKept = this.#seen.has(key) || ledger.isLive(this.#finished.get(key));
      world.require(!isKept, 'G6', `${nameOf(work)} had finished, and began again`);
    }
    for (const other of this.#stays) {
      if (other.plan !== work.plan || other.name !== work.name) continue;
      const isExcused = other.node !== work.node && !ledger.isLive(other.lease);
      world.require(isExcused, 'G7', `${nameOf(work)} overlaps ${nameOf(other)}`);
      if (other.node.process.state !== 'dead') world.reached("a step overlaps a former owner's");
    }
    this.#stays.add(stay);
    this.#checkLimits(work.node);
    return () => {
      this.ran(work, signal.aborted ? 'is cut short' : 'ends');
      this.#stays.delete(stay);
      if (!signal.aborted) this.#finished.set(key, stay.lease);
    };
  }

  /** What a run has seen at one place, it sees in every execution. Returns whether this is the first. */
  saw(place: string, value: unknown, guarantee = 'G13'): boolean {
    const [first, now] = [this.#seen.get(place), JSON.stringify(value ?? null)];
    this.world.require((first ?? now) === now, guarantee, `${place} was ${first}, and is ${now}`);
    this.#seen.set(place, now);
    return first === undefined;
  }

  #requireNoBody(work: Work): void {
    for (const { scope, isInForce } of this.bodies)
      this.world.require(!isInForce() || !covers(scope, work), 'G9', `${nameOf(work)} ran during a body`);
  }

  #leaseFor({ node, plan }: Work): Lease | undefined {
    return plan ? this.ledger.leaseOn(plan.id as string) : this.ledger.leaseOf(node.process);
  }

  #requireStill(scope: Scope | undefined, guarantee: string, event: string): void {
    for (const stay of this.#stays) {
      if (stay.node.process.state !== 'dead' && covers(scope, stay))
        this.world.require(false, guarantee, `${event} during ${nameOf(stay)}`);
    }
  }

  /** Limits count the holders of leases. */
  #checkLimits(node: Node): void {
    const stays = [...this.#stays].filter(({ plan, lease }) => plan && this.ledger.isLive(lease));
    const check = (guarantee: string, name: string, most: number, counts: (stay: Stay) => unknown) => {
      const inside = new Set(stays.filter(counts).map(({ plan }) => plan?.label));
      if (inside.size === most && new Set(stays.filter(counts).map((stay) => stay.node)).size > 1)
        this.world.reached('a limit is full across nodes');
      this.world.require(inside.size <= most, guarantee, `${name} has ${[...inside].join(', ')} at once`);
    };
    for (const tag of ['tenant:a', 'tenant:b'])
      check('G17', tag, LIMITS.tenant, ({ plan }) => plan?.tags.includes(tag));
    check('G17', 'gpu', LIMITS.gpu, ({ tags }) => tags?.includes('gpu'));
    check('G17', 'solo', LIMITS.solo, ({ plan }) => plan?.task === 'solo');
    check('G7', node.label, this.concurrency, (stay) => stay.node === node && !stay.signal.aborted);
  }
}

function covers(scope: Scope | undefined, { node, plan, tags = [] }: Work): boolean {
  if (!scope) return true;
  if ('node' in scope) return scope.node === node.name;
  if ('tag' in scope) return [...tags, ...(plan?.tags ?? [])].includes(scope.tag);
  if ('run' in scope) return [plan?.id, plan?.root?.id].includes(scope.run);
  return 'task' in scope && plan?.task === scope.task;
}
