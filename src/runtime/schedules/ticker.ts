import { isFromShutdown } from '../../actors/execution/abort-reason.js';
import type { Run } from '../../actors/run.js';
import { HoldfastError } from '../../base/errors.js';
import type { RefusalReason } from '../../base/vocabulary.js';
import type { ScheduleStatus } from '../api/schedules.js';
import type { ScheduleConfig } from '../config/schedule.js';
import type { Dispatch } from '../dispatch/dispatch.js';
import type { Dispatcher, DispatchParts } from '../dispatch/dispatcher.js';
import { LAST_TICK, type TickLog } from './tick-log.js';

export interface TickerParts extends DispatchParts {
  readonly dispatcher: Dispatcher;
}

/** A timer that is later than this has slept with its machine, and that counts as being down. */
const LATEST_MS = 120_000;
const TRY_AGAIN_MS = 1000;
const MOST_CAUGHT_UP = 10_000;

/**
 * Dispatches one schedule's ticks, in order, through the same door as any dispatch (G1).
 *
 * 1. A tick's id is made from its time, so one that a crash repeats joins its run.
 * 2. Its time is saved before that run can end, so one whose run is pruned is not repeated.
 * 3. Under `overlap: 'skip'` its runs share a key, so a tick joins the one that is unsettled.
 */
export class Ticker {
  /** Ticks up to here are dealt with. */
  #last = -Infinity;
  /** Ticks up to here came while it was down or held. */
  #missedUntil = -Infinity;
  /** The `#missedUntil` for which the missed ticks have been counted. */
  #countedUntil = -Infinity;
  /** Its runs' tags, as far as they are known. */
  #tags: readonly string[] = [];
  #stopWaiting: (() => void) | undefined;

  constructor(
    private readonly parts: TickerParts,
    private readonly log: TickLog | undefined,
    private readonly config: ScheduleConfig,
  ) {
    try {
      this.#tags = parts.config.tasks.get(config.task)?.tagsOf(config.input) ?? [];
    } catch {
      // They may need the schema's output. The first dispatch finds them, or reports what is wrong.
    }
  }

  async run(): Promise<void> {
    const { time, calendar, supervisor, events } = this.parts;
    const stored = this.log?.lastOf(this.config.name);
    if (stored === undefined) this.#save(time.now());
    else this.#last = stored;
    this.#missedUntil = time.now();
    // The start is still in its batch.
    await undefined;
    while (!supervisor.state.is.closed) {
      const due = this.config.ticks.after(this.#last);
      if (due > time.now()) {
        await this.#until((done) => calendar.at(due, done));
        if (time.now() - due > LATEST_MS) this.#missedUntil = time.now();
      } else if (this.#isHeld) await this.#missUntil((done) => events.on('hold.released', done));
      else await this.#dealWith(due);
    }
  }

  stop(): void {
    this.#stopWaiting?.();
  }

  /** Without a `tick`, one by hand. */
  dispatchOf(tick?: number): Pick<Dispatch, 'task' | 'input' | 'options'> {
    const { name, task, input, overlap } = this.config;
    const options = {
      id: tick === undefined ? tick : `${name}@${new Date(tick).toISOString()}`,
      key: overlap === 'skip' ? `schedule:${name}` : undefined,
      meta: { schedule: name, tick: tick ?? this.parts.time.now() },
    };
    return { task, input, options };
  }

  status(): ScheduleStatus {
    const { task, ticks } = this.config;
    return { task, nextAt: ticks.after(Math.max(this.#last, this.parts.time.now())), held: this.#isHeld };
  }

  get #isHeld(): boolean {
    return this.parts.holdIndex.over({ kind: 'run', name: this.config.task, tags: this.#tags }).length > 0;
  }

  async #dealWith(due: number): Promise<void> {
    const { catchUp, ticks } = this.config;
    const isMissed = due <= this.#missedUntil;
    if (isMissed && catchUp === 'none') return this.#skipMissed();
    if (isMissed && catchUp === 'all' && this.#countedUntil !== this.#missedUntil)
      return this.#dropOldest(due);
    const tick = isMissed && catchUp === 'latest' ? Math.max(due, ticks.latest(this.#missedUntil)) : due;
    const answer = await this.#dispatch(tick);
    if (answer === 'later' || answer === 'queue-full')
      await this.#missUntil((done) => this.parts.time.after(TRY_AGAIN_MS, done, 'background'));
    else if (answer === 'paused') this.#missedUntil = this.parts.time.now();
    else if (typeof answer === 'object') await this.#untilSettled(answer);
  }

  /** In a fleet, a node that was up may be about to dispatch one of them, and would find it dealt with. */
  #skipMissed(): void {
    if (this.parts.fleet) this.#last = this.#missedUntil;
    else this.#save(this.#missedUntil);
  }

  /** A tick that comes under a hold meanwhile is missed like any other. */
  async #untilSettled(run: Run): Promise<void> {
    const { time, calendar } = this.parts;
    let cancel: (() => void) | undefined;
    const watch = () => {
      cancel = calendar.at(this.config.ticks.after(time.now()), () => {
        if (this.#isHeld) this.#missedUntil = time.now();
        watch();
      });
    };
    await this.#until((done) => {
      watch();
      run.onSettled(done);
      return () => cancel?.();
    });
  }

  /** Counting them can take most of a second, which a lease must not wait for. */
  async #dropOldest(due: number): Promise<void> {
    const { pacer, supervisor, events } = this.parts;
    const { ticks, name } = this.config;
    this.#countedUntil = this.#missedUntil;
    let oldest = this.#missedUntil + 1;
    for (let count = 0; count < MOST_CAUGHT_UP; count++) {
      if (pacer.isDue()) await new Promise<void>((resolve) => pacer.next(resolve));
      oldest = ticks.latest(oldest - 1);
      if (oldest <= due || supervisor.state.is.closed) return;
    }
    this.#last = oldest - 1;
    const message = `The schedule "${name}" missed more than ${MOST_CAUGHT_UP} ticks. The earlier ones are dropped.`;
    events.report(new HoldfastError('LIMIT_EXCEEDED', message), 'run', name);
  }

  /** Resolves to `done`, to why the tick must be tried again, or to a run that it must wait for. */
  #dispatch(tick: number): Promise<'done' | 'later' | RefusalReason | Run> {
    const { dispatcher, events } = this.parts;
    const dispatch = this.dispatchOf(tick);
    // Missed ticks all come at once, and to skip those that overlap would leave only the first.
    const takesTurns = this.config.catchUp === 'all' && tick <= this.#missedUntil;
    return new Promise((resolve) => {
      const done = () => {
        this.#save(tick);
        resolve('done');
      };
      dispatcher.dispatch({
        ...dispatch,
        tick: { key: LAST_TICK + this.config.name, at: tick },
        accept: (run) => {
          this.#tags = run.tags;
          if (takesTurns && run.id !== dispatch.options?.id) resolve(run);
          else done();
        },
        refuse: ({ reason }, tags) => {
          this.#tags = tags;
          if (reason === 'vetoed') done();
          else resolve(reason === 'paused' && !this.#isHeld ? 'later' : reason);
        },
        fail: (error) => {
          const isPassing = error instanceof HoldfastError && error.code.startsWith('STORE_');
          if (isPassing || isFromShutdown(error)) return resolve('later');
          events.report(error, 'run', this.config.name);
          done();
        },
      });
    });
  }

  #save(last: number): void {
    this.#last = last;
    this.log?.save(this.config.name, last);
  }

  async #missUntil(listen: (done: () => void) => (() => void) | undefined): Promise<void> {
    await this.#until(listen);
    this.#missedUntil = this.parts.time.now();
  }

  async #until(listen: (done: () => void) => (() => void) | undefined): Promise<void> {
    if (this.parts.supervisor.state.is.closed) return;
    await new Promise<void>((resolve) => {
      this.#stopWaiting = listen(() => resolve());
    });
    this.stop();
  }
}
