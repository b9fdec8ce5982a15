import type { ServerResponse } from 'node:http';
import { HoldfastError } from '../base/errors.js';
import type { Blocker } from '../base/vocabulary.js';
import { begin } from './http.js';
import type { ExecLine, PauseLine } from './protocol.js';

const MOST_STREAMS = 1000;
const MOST_BLOCKERS = 100;
const REPORT_EVERY_MS = 250;

type Line = PauseLine | ExecLine;

/** An answer that comes a line at a time. */
export class LineStream {
  #reporting: NodeJS.Timeout | undefined;

  constructor(private readonly response: ServerResponse) {
    response.on('close', () => this.stopReporting());
  }

  send(line: Line): void {
    const { response } = this;
    if (response.writableEnded || response.destroyed) return;
    if (!response.headersSent) {
      // Keeps a proxy or a compressing middleware from holding lines back.
      response.setHeader('x-accel-buffering', 'no');
      response.setHeader('content-encoding', 'identity');
      begin(response, 200, 'application/x-ndjson');
    }
    response.write(`${JSON.stringify(line)}\n`);
  }

  /** A client that is not reading is skipped, so nothing piles up for it. */
  reportBlockers(blockersNow: () => Blocker[]): void {
    const report = () => {
      if (this.response.writableNeedDrain) return;
      const blockers = blockersNow();
      if (blockers.length === 0) return;
      this.send({ type: 'waiting', blockers: longestBusy(blockers), blockerCount: blockers.length });
    };
    if (!this.response.destroyed) this.#reporting = setInterval(report, REPORT_EVERY_MS).unref();
  }

  stopReporting(): void {
    clearInterval(this.#reporting);
  }

  end(last: Line): void {
    this.stopReporting();
    this.send(last);
    this.response.end();
  }
}

/** The answers that are still open. */
export class Streams {
  readonly #open = new Set<LineStream>();

  open(response: ServerResponse): LineStream {
    if (this.#open.size >= MOST_STREAMS) {
      throw new HoldfastError('LIMIT_EXCEEDED', `At most ${MOST_STREAMS} clients may wait at once.`);
    }
    const stream = new LineStream(response);
    if (!response.destroyed) this.#open.add(stream);
    response.on('close', () => this.#open.delete(stream));
    return stream;
  }

  close(): void {
    const error = { code: 'CLOSED', message: 'The inspector closed before it had the answer.' };
    for (const stream of this.#open) stream.end({ type: 'error', error });
  }
}

export function longestBusy(blockers: readonly Blocker[]): Blocker[] {
  return blockers.toSorted((a, b) => b.busyMs - a.busyMs).slice(0, MOST_BLOCKERS);
}
