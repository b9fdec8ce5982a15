import type { AnySupervisor, HoldfastError } from 'holdfast';
import { App } from './app.js';
import type { Fleet } from './fleet.js';
import type { Library } from './library.js';
import { Line } from './network.js';
import { Process } from './process.js';

const SHUTDOWN = { graceMs: 300, abortMs: 300 };
/** Beside those, the time that it gives a store that does not answer. */
const CLOSING_MS = 5000;
/** A node that has given up on its store still tries to take its leave, for so long. */
const LEAVING_MS = 2000;
/** The pauses between tries are not cancelled, and none is longer. */
const LINGER_MS = 110;

/** One life of a node: a real supervisor on a real `postgresStore`, in a simulated process. */
export class Node {
  readonly label: string;
  readonly process: Process;
  readonly line: Line;
  readonly library: Library;
  readonly supervisor: AnySupervisor;
  phase: 'starting' | 'up' | 'stopping' | 'stopped' = 'starting';
  /** Calls that it has yet to answer. */
  readonly calls = new Set<{ readonly what: string }>();

  constructor(
    private readonly fleet: Fleet,
    readonly name: string,
  ) {
    const { world, network, terms, server } = fleet;
    const random = fleet.random.fork();
    this.label = `${name}${fleet.nodes.filter((node) => node.name === name).length + 1}`;
    this.process = new Process(world, random, this.label);
    this.process.skewMs = random.int(-terms.skewMs, terms.skewMs);
    this.line = Object.assign(new Line(this.process), {
      isDeaf: random.chance(0.15),
      mishaps: fleet.mishaps,
      coldMs: random.int(0, terms.coldMs),
    });
    const packages = { pg: network.driverFor(this.line), nanoid: { nanoid: this.process.nanoid } };
    this.library = fleet.load(this.process.globals(), packages);
    const store = this.library.postgresStore({
      url: 'postgres://simulated/fleet',
      schema: server.schema,
      nodeName: name,
      leaseMs: terms.leaseMs,
      execute: name !== 'web',
    });
    this.supervisor = this.library.createSupervisor({ ...new App(fleet, this).options(), store });
    this.supervisor.on('error', ({ error }) => this.failed('reports', error));
    this.supervisor.on('run.settled', ({ runId, outcome }) => {
      if (outcome.status === 'interrupted') return;
      world.require(fleet.oracle.saw(`the end of ${runId}`, 0), 'G7', `${runId} has settled a second time`);
      fleet.settled(runId, outcome);
    });
    this.process.onTurn = () => this.isUp && this.readClock();
    this.process.turn(0, () => this.#start());
  }

  get isUp(): boolean {
    return this.phase === 'up' && this.process.state !== 'dead';
  }

  /** Its one look inside: how well it follows the server's clock. */
  readClock(): number {
    const { oracle, world } = this.fleet;
    const errorMs = Math.abs(this.library.coreOf(this.supervisor).time.now() - world.now);
    oracle.clockErrorMs = Math.max(oracle.clockErrorMs, errorMs);
    return errorMs;
  }

  /** Makes a call in its next turn. The call may fail for want of the store, or with these codes. */
  call(what: string, make: (supervisor: AnySupervisor) => Promise<unknown>, codes: string[] = []): void {
    const call = { what };
    this.process.turn(0, () => {
      if (!this.isUp) return;
      this.fleet.world.log(`${this.label}: ${what}`);
      this.calls.add(call);
      make(this.supervisor)
        .catch((error) => this.failed(`fails to ${what}`, error, codes))
        .finally(() => this.calls.delete(call));
    });
  }

  failed(what: string, error: unknown, codes: string[] = []): void {
    const { world } = this.fleet;
    const { code, message, stack } = error as HoldfastError;
    const isClosing = this.phase !== 'up' && ['REFUSED', 'INVALID_STATE', 'INTERRUPTED'].includes(code);
    world.log(`${this.label} ${what}: ${code} ${message}`);
    world.require(
      isClosing || code === 'STORE_FAILED' || codes.includes(code),
      'G12',
      `${this.label} ${what}: ${stack}`,
    );
  }

  shutDown(then: () => void): void {
    const { world } = this.fleet;
    const { process } = this;
    process.turn(0, async () => {
      const { freezes } = process;
      world.log(`${this.label}: shut down`);
      this.phase = 'stopping';
      process.turn(SHUTDOWN.graceMs + SHUTDOWN.abortMs + CLOSING_MS, () =>
        world.require(
          this.phase === 'stopped' || process.freezes > freezes,
          'G11',
          `${this.label} does not shut down`,
        ),
      );
      const { stuck } = await this.supervisor.shutdown(SHUTDOWN);
      this.phase = 'stopped';
      world.log(`${this.label} has shut down`);
      process.turn(stuck.some(({ kind }) => kind === 'store') ? LEAVING_MS + LINGER_MS : LINGER_MS, () => {
        const left = [...process.timers.values(), ...Array.from(this.line.listeners, () => 'a connection')];
        world.require(
          left.length === 0 || process.freezes > freezes,
          'G11',
          `${this.label} has left ${left}`,
        );
        then();
      });
    });
  }

  async #start(): Promise<void> {
    try {
      await this.supervisor.start();
      if (this.phase === 'starting') this.phase = 'up';
      this.fleet.world.log(`${this.label} is up`);
      if (this.isUp) this.fleet.oracle.cameUp(this);
    } catch (error) {
      this.failed('fails to start', error);
      this.process.turn(200, () => this.phase === 'starting' && this.#start());
    }
  }
}
