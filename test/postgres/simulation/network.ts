import { createHash } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { Ledger } from './ledger.js';
import type { Process } from './process.js';
import type { Server } from './server.js';
import type { Random, World } from './world.js';

/** Reads wait for a minute, which would be most of a scenario. */
const LONGEST_SILENCE_MS = 5000;
const MISHAPS = [
  'a statement is refused',
  'a statement is slow',
  'a statement arrives after its failure',
  'an answer is slow',
  'an answer is lost',
  'an answer is lost in silence',
] as const;

const nameOf = (text: string, values: string[]) =>
  text.startsWith('CALL') ? values[1] : /\.(\w+)\(\$1/.exec(text)?.[1];

/** The state of one process's way to the server. */
export class Line {
  /** Until then nothing passes, and nothing says so. */
  cutUntil = 0;
  /** The share of statements that meet a mishap, and of hints that are lost. */
  mishaps = 0;
  /** As behind PgBouncer. */
  isDeaf = false;
  /** Added to its first round for runs. */
  coldMs = 0;
  readonly listeners = new Set<EventEmitter>();

  constructor(readonly process: Process) {}
}

/** Stands in for the package `pg`, and decides what becomes of each statement, answer and hint. */
export class Network {
  readonly lines: Line[] = [];

  constructor(
    private readonly world: World,
    private readonly random: Random,
    private readonly server: Server,
    private readonly ledger: Ledger,
    private readonly terms: { readonly leaseMs: number; readonly latencyMs: number },
  ) {}

  driverFor(line: Line): object {
    const send = this.#send.bind(this, line);
    this.lines.push(line);
    class Connection extends EventEmitter {
      readonly connection = { stream: { destroy: () => this.end() } };
      #isEnded = false;

      constructor(private readonly config: { query_timeout: number }) {
        super();
      }

      async connect() {}

      async query(text: string, values: string[]) {
        if (this.#isEnded) throw new Error('The connection has ended');
        if (!text.startsWith('LISTEN')) return send(text, values, this.config.query_timeout);
        line.listeners.add(this);
      }

      async end() {
        if (!this.#isEnded) line.process.turn(0, () => this.emit('end'));
        this.#isEnded = true;
        line.listeners.delete(this);
      }
    }
    return { Pool: Connection, Client: Connection };
  }

  #send(line: Line, text: string, values: string[], timeoutMs: number): Promise<unknown> {
    const { world, random } = this;
    const { process } = line;
    const mishap = random.chance(line.mishaps) ? random.pick(MISHAPS) : undefined;
    const longMs = () => random.int(0, this.terms.leaseMs * random.pick([0.25, 0.5, 1.5]));
    const coldMs = nameOf(text, values) === 'exchange' ? line.coldMs : 0;
    line.coldMs -= coldMs;
    if (mishap) world.reached(mishap);
    return new Promise((resolve, reject) => {
      const reset = () => process.turn(this.#delayOn(line), () => reject(new Error('read ECONNRESET')));
      process.turn(Math.min(timeoutMs, LONGEST_SILENCE_MS), () => reject(new Error('Query read timeout')));
      if (mishap === 'a statement is refused' || mishap === 'a statement arrives after its failure') reset();
      if (mishap === 'a statement is refused' || (line.cutUntil > world.now && random.chance(0.5))) return;
      world.after(
        this.#delayOn(line) + coldMs + (mishap?.startsWith('a statement') ? longMs() : 0),
        async () => {
          const rows = await this.#execute(process, text, values, mishap);
          if (mishap === 'an answer is lost') reset();
          else if (mishap === undefined || mishap.endsWith('slow'))
            process.turn(this.#delayOn(line) + (mishap === 'an answer is slow' ? longMs() : 0), () =>
              resolve({ rows }),
            );
        },
      );
    });
  }

  async #execute(sender: Process, text: string, values: string[], mishap: string | undefined) {
    const { world } = this;
    if (text.includes('pg_notify')) return this.#hint(values[1]) ?? [];
    const name = nameOf(text, values);
    try {
      const { rows, hints, changes } = await this.server.execute(world.now, text, values);
      const exchanged = name ? `${values.at(-1)} ${rows[0].answer}` : '';
      const digest = createHash('md5').update(exchanged).digest('hex').slice(0, 8);
      world.log(
        `  ${sender.label} ${name ?? 'probe'} ${process.env.FLEET_WIRE ? exchanged : digest} ${mishap ?? ''}`,
      );
      world.reached('statements');
      this.ledger.record(sender, changes);
      for (const hint of hints) this.#hint(hint);
      return rows;
    } catch (error) {
      world.require(false, 'G12', `the server refused ${name} of ${sender.label}: ${error}`);
    }
  }

  #hint(payload: string): void {
    for (const line of this.lines) {
      if (line.isDeaf || line.process.state === 'dead' || this.random.chance(line.mishaps)) continue;
      for (const listener of line.listeners)
        line.process.turn(
          this.#delayOn(line),
          () => line.listeners.has(listener) && listener.emit('notification', { payload }),
        );
    }
  }

  #delayOn({ cutUntil }: Line): number {
    return Math.max(0, cutUntil - this.world.now) + this.random.int(1, this.terms.latencyMs);
  }
}
