import { MessageChannel, receiveMessageOnPort, type Transferable } from 'node:worker_threads';
import type { CancelTimer } from '../base/clock.js';
import { HoldfastError, messageOf } from '../base/errors.js';
import { coreAround, type Fiber, FiberContext } from '../runtime/extension.js';
import { ExternalWork } from './external-work.js';
import { ThreadFlags } from './thread-flags.js';
import { type Lease, ThreadPool } from './thread-pool.js';
import {
  CLAIM,
  type JobEnding,
  type JobMessage,
  MOST_UNREAD_PROGRESS,
  ORDER,
  type ThreadJob,
  WORD,
} from './thread-protocol.js';
import { packThrown, unpackThrown } from './thrown.js';

interface ThreadRequest extends Pick<ThreadJob, 'url' | 'exportName' | 'input' | 'id' | 'attempt'> {
  readonly transfer: readonly Transferable[];
  readonly killGraceMs: number;
}

/** The life of one job on a thread, on a fiber of its own. */
export async function superviseThread(fiber: Fiber, request: ThreadRequest): Promise<unknown> {
  let job: RunningJob | undefined;
  const work = new ExternalWork(fiber, {
    changed: () => job?.giveOrders(),
    abandoned: () => job?.terminate(),
  });
  let lease: Lease | undefined;
  try {
    lease = await ThreadPool.of(coreAround(fiber)).lease(work);
    if (!lease || work.isStopped) return undefined;
    job = new RunningJob(work, lease, request);
    return await job.run();
  } finally {
    job = undefined;
    work.close();
    lease?.release();
  }
}

/** The main thread's side of the protocol. */
class RunningJob {
  readonly #words = new Int32Array(new SharedArrayBuffer(4 * Object.keys(WORD).length));
  readonly #channel = new MessageChannel();
  readonly #kill = new AbortController();
  readonly #flags: ThreadFlags;
  #isParked = false;
  #isOver = false;
  #isPortOpen = true;
  #ending: JobEnding | undefined;
  #unreadable: unknown;
  #cancelKill: CancelTimer | undefined;

  constructor(
    private readonly work: ExternalWork,
    private readonly lease: Lease,
    private readonly request: ThreadRequest,
  ) {
    this.#flags = ThreadFlags.of(coreAround(work.fiber));
    this.#channel.port1.on('message', (message) => this.#hear(message));
    this.#channel.port1.on('messageerror', (error) => this.#missed(error));
  }

  async run(): Promise<unknown> {
    this.giveOrders();
    const crashed = this.#execute();
    while (!this.#isOver) {
      if (this.#isParked && !this.work.isStopped) {
        await this.work.park();
        this.#isParked = false;
        if (!this.work.isAbandoned) this.#letPass();
      } else await this.work.next();
    }
    const crash = await crashed;
    const { url, id } = this.request;
    if (!this.#ending) throw crash ?? crashOf(url, 'its result could not be read', true);
    if (this.#unreadable) {
      const message = `A progress value from ${url} could not be read: ${messageOf(this.#unreadable)}`;
      const error = new HoldfastError('THREAD_FAILED', message, { path: url });
      coreAround(this.work.fiber).events.report(error, 'thread', id);
    }
    if (this.#ending.type === 'failed') throw unpackThrown(this.#ending.error);
    return this.#ending.value;
  }

  giveOrders(): void {
    const { fiber, isFlowing, isStopped, isAbandoned } = this.work;
    const order = isStopped ? ORDER.STOP : isFlowing ? ORDER.GO : ORDER.PARK;
    this.lease.setExecuting(!this.#isParked || order !== ORDER.PARK);
    if (isAbandoned || this.#isOver || order === Atomics.load(this.#words, WORD.ORDER)) return;
    if (isStopped) {
      this.#channel.port1.postMessage(packThrown(fiber.stop?.error));
      this.#cancelKill = coreAround(fiber).time.after(this.request.killGraceMs, () => this.terminate());
    }
    Atomics.store(this.#words, WORD.ORDER, order);
    this.#flags.ring();
    if (isStopped) this.#letPass();
  }

  /** No `finally` block of the thread runs, so this is safe even under a `whilePaused` body (G9). */
  terminate(): void {
    this.#cancelKill?.();
    this.#kill.abort();
  }

  #letPass(): void {
    Atomics.add(this.#words, WORD.PASSES, 1);
    Atomics.notify(this.#words, WORD.PASSES);
  }

  #hear(message: JobMessage): void {
    if (message.type === 'parked') {
      this.#isParked = true;
      if (!this.#isOver) this.giveOrders();
      this.work.nudge();
    } else if (message.type === 'progress') {
      this.#countAsRead();
      new FiberContext(this.work.fiber).progress(message.value);
    } else this.#ending = message;
  }

  /** A thread has the larger stack, so it can send a value that is nested too deeply to be read here. */
  #missed(error: unknown): void {
    this.#unreadable = error;
    this.#countAsRead();
  }

  #countAsRead(): void {
    const unread = Atomics.sub(this.#words, WORD.UNREAD_PROGRESS, 1);
    if (unread === MOST_UNREAD_PROGRESS / 2) Atomics.notify(this.#words, WORD.UNREAD_PROGRESS);
  }

  /** A closed port has delivered everything, and reading from it in the turn of its `close` event crashes Node. */
  #hearTheRest(): void {
    while (this.#isPortOpen) {
      try {
        const left = receiveMessageOnPort(this.#channel.port1);
        if (!left) return;
        this.#hear(left.message);
      } catch (error) {
        this.#missed(error);
      }
    }
  }

  /** Resolves once the job can run no more code, to the error that stands if it reported no ending. */
  async #execute(): Promise<unknown> {
    const { port1, port2: port } = this.#channel;
    const { transfer, killGraceMs: _, ...terms } = this.request;
    const job = { ...terms, words: this.#words, flagWords: this.#flags.words, port };
    const threadEnded = new Promise<void>((resolve) => {
      port1.once('close', () => {
        this.#isPortOpen = false;
        resolve();
      });
    });
    let crash: unknown;
    try {
      await this.lease.run(job, transfer, this.#kill);
    } catch (error) {
      const hasBegun =
        Atomics.compareExchange(this.#words, WORD.CLAIM, CLAIM.OPEN, CLAIM.DROPPED) === CLAIM.BEGUN;
      crash = crashOf(terms.url, this.#kill.signal.reason ?? error, hasBegun);
      // Terminating only asks. A thread inside native code goes on until that returns, and then its port closes (G7).
      if (hasBegun) await threadEnded;
    }
    this.#hearTheRest();
    port1.close();
    this.#cancelKill?.();
    this.#isOver = true;
    this.work.nudge();
    return crash;
  }
}

function crashOf(url: string, cause: unknown, hasBegun: boolean): HoldfastError {
  const { name, code } = (cause ?? {}) as { name?: unknown; code?: unknown };
  if (!hasBegun && (name === 'DataCloneError' || String(code).includes('TRANSFER'))) {
    return new HoldfastError('INVALID_INPUT', `The input cannot be sent to a thread: ${messageOf(cause)}`, {
      cause,
    });
  }
  const message = `The thread for ${url} ${hasBegun ? 'crashed' : 'could not start'}: ${messageOf(cause)}`;
  return new HoldfastError('THREAD_FAILED', message, { path: url, cause });
}
