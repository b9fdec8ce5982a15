import { type IncomingMessage, request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { isRecord } from '../base/check.js';
import { LONGEST_TIMER_MS } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import type { WireError } from '../inspector/protocol.js';
import { Failure, failure } from './failure.js';

/** How long an app may take to answer, beyond the time that it was asked to wait. */
export const ANSWER_MS = 10_000;
/** The most characters in one answer. A status with a million blockers fits. */
const ANSWER_LIMIT = 256 * 1024 * 1024;

/** The inspector's HTTP API. No message shows the token. */
export class Api {
  readonly #base: URL;
  readonly #token: string;

  constructor(address: string) {
    if (!/^https?:\/\//.test(address) || !URL.canParse(address)) {
      throw failure('INVALID_OPTION', "The app's address must have the form http://HOST:PORT/?token=TOKEN.");
    }
    const { origin, pathname, searchParams } = new URL(address);
    this.#base = new URL(origin + pathname.replace(/\/?$/, '/'));
    this.#token = encodeURIComponent(searchParams.get('token') ?? '');
  }

  /** One JSON answer, which has at least the key `expected`. */
  async ask<Answer>(
    route: string,
    body?: object,
    { expected = '', withinMs = ANSWER_MS } = {},
  ): Promise<Answer> {
    for await (const answer of this.lines<Answer & object>(route, body, timeLimit(withinMs))) {
      if (expected === '' || expected in answer) return answer;
    }
    throw this.#notAnInspector();
  }

  /** An answer of JSON lines. The connection closes when the loop over them ends, or `signal` fires. */
  async *lines<Line>(route: string, body: object | undefined, signal: AbortSignal): AsyncGenerator<Line> {
    try {
      const response = await this.#send(route, body, signal);
      for await (const text of linesOf(response)) {
        const line = parse(text);
        if (!isRecord(line)) throw this.#notAnInspector();
        if (isWireError(line.error)) throw new Failure(line.error);
        if (response.statusCode !== 200) throw this.#notAnInspector();
        yield line as Line;
      }
    } catch (error) {
      if (error instanceof Failure) throw error;
      const why = signal.aborted ? 'it did not answer in time' : (error as NodeJS.ErrnoException).code;
      throw this.unreachable(
        why === 'ECONNREFUSED' ? 'nothing is listening there' : (why ?? messageOf(error)),
      );
    }
  }

  unreachable(why: string): Failure {
    return failure('UNREACHABLE', `Cannot reach the app at ${this.#base}: ${why}.`);
  }

  #notAnInspector(): Failure {
    return this.unreachable('what answers there is not a holdfast inspector');
  }

  #send(route: string, body: object | undefined, signal: AbortSignal): Promise<IncomingMessage> {
    const request = this.#base.protocol === 'https:' ? requestHttps : requestHttp;
    const headers = { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' };
    const options = { method: body ? 'POST' : 'GET', headers, signal, agent: false };
    return new Promise((resolve, reject) => {
      request(new URL(`api/${route}`, this.#base), options, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
  }
}

export function timeLimit(ms: number): AbortSignal {
  return AbortSignal.timeout(Math.min(ms, LONGEST_TIMER_MS));
}

async function* linesOf(response: IncomingMessage): AsyncGenerator<string> {
  let unfinished = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const lines = String(chunk).split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    if (unfinished.length > ANSWER_LIMIT) throw new Error('its answer is too large');
    yield* lines;
  }
  if (unfinished !== '') yield unfinished;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function isWireError(value: unknown): value is WireError {
  return isRecord(value) && typeof value.code === 'string' && typeof value.message === 'string';
}
