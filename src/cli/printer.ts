import type { Blocker } from '../base/vocabulary.js';
import type { Row } from '../console/screen.js';
import { hasColour, oneLine, paint } from '../console/text.js';
import { describeBlocker } from '../console/wording.js';
import type { WireError } from '../inspector/protocol.js';
import { blockerRows } from './report.js';
import { systemTime } from './target.js';

const NEWS_EVERY_MS = 1000;
const MOST_NAMED = 5;

/** Results go to standard output, as lines or as JSON. What is only for people goes to standard error. */
export class Printer {
  #news = { text: '', at: -Infinity };

  /** Under `exec`, standard output belongs to the command. */
  constructor(
    readonly isJson: boolean,
    private readonly results: NodeJS.WriteStream = process.stdout,
  ) {}

  result(json: unknown, rows: readonly Row[]): void {
    if (this.isJson) this.results.write(`${toJson(json)}\n`);
    else write(this.results, rows);
  }

  failure(error: WireError): void {
    if (this.isJson) this.result({ error }, []);
    else
      write(process.stderr, [
        { text: `holdfast: ${error.message}`, tone: 'error' },
        ...blockerRows(error.blockers ?? []),
      ]);
  }

  readonly onWaiting = (blockers: readonly Blocker[], count: number): void => {
    const names = blockers.slice(0, MOST_NAMED).map(describeBlocker).sort().join(', ');
    const text = `Waiting for ${names}${count > MOST_NAMED ? ` and ${count - MOST_NAMED} more` : ''}`;
    if (this.isJson || text === this.#news.text || systemTime() - this.#news.at < NEWS_EVERY_MS) return;
    this.#news = { text, at: systemTime() };
    write(process.stderr, [{ text, tone: 'dim' }]);
  };
}

function write(stream: NodeJS.WriteStream, rows: readonly Row[]): void {
  const lines = rows.map(({ text, tone }) => paint(oneLine(text), hasColour(stream) ? tone : undefined));
  if (lines.length > 0) stream.write(`${lines.join('\n')}\n`);
}

/** JSON escapes the first set of controls, but a terminal obeys the second too. */
function toJson(value: unknown): string {
  return JSON.stringify(value).replace(/[\x7f-\x9f]/g, (each) => `\\u00${each.charCodeAt(0).toString(16)}`);
}
