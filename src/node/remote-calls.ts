import { HoldfastError, messageOf } from '../base/errors.js';
import type { Method, ToSupervisor } from './port-protocol.js';

const MOST_PENDING_CALLS = 2_000_000;

/** The calls of a connection that have no answer yet. */
export class RemoteCalls {
  lastId = 0;
  #pending: Map<number, { resolve(value: never): void; reject(error: unknown): void }> | undefined =
    new Map();

  constructor(private readonly post: (message: ToSupervisor) => void) {}

  async make<Answer>(method: Method, ...args: unknown[]): Promise<Answer> {
    const id = ++this.lastId;
    if ((this.#pending?.size ?? 0) >= MOST_PENDING_CALLS) {
      throw new HoldfastError('LIMIT_EXCEEDED', `A thread may await at most ${MOST_PENDING_CALLS} answers.`);
    }
    try {
      if (this.#pending) this.post({ type: 'call', id, method, args });
    } catch (cause) {
      const message = `The arguments of ${method} cannot leave this thread: ${messageOf(cause)}`;
      throw new HoldfastError('INVALID_INPUT', message, { cause });
    }
    return this.expect(id);
  }

  expect<Answer>(id: number): Promise<Answer> {
    const pending = this.#pending;
    if (!pending) return Promise.reject(closedError());
    return new Promise((resolve, reject) => pending.set(id, { resolve, reject }));
  }

  take(id: number) {
    const call = this.#pending?.get(id);
    this.#pending?.delete(id);
    return call;
  }

  /** Calls arrive in order, so the one that could not be read is the first that waits after the last that could. */
  refuseNext(afterId: number, problem: string): void {
    const id = [...(this.#pending?.keys() ?? [])].find((each) => each > afterId);
    const message = `The supervisor's thread could not read what this one sent: ${problem}`;
    if (id) this.take(id)?.reject(new HoldfastError('INVALID_INPUT', message));
  }

  close(): void {
    for (const { reject } of this.#pending?.values() ?? []) reject(closedError());
    this.#pending = undefined;
  }
}

const closedError = () => new HoldfastError('INVALID_STATE', 'The connection to the supervisor is closed.');
