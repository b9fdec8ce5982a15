import { LINE_LIMIT } from './line-editor.js';
import type { Reader, ReaderEvents } from './reader.js';
import type { Input } from './types.js';

/** Lines from a pipe, a file, or a terminal that cannot be drawn on. It reads only while a line is wanted. */
export class LinePipe implements Reader {
  readonly draft = { before: '', after: '' };
  /** It drops a leading byte order mark. */
  readonly #decoder = new TextDecoder();
  #unfinished = '';

  constructor(
    private readonly input: Input,
    readonly history: readonly string[],
    private readonly events: ReaderEvents,
  ) {}

  attach(): void {
    this.input.pause().on('data', this.#onData).on('end', this.#onEnd).on('error', this.#onEnd);
  }

  detach(): void {
    this.input.pause().off('data', this.#onData).off('end', this.#onEnd).off('error', this.#onEnd);
  }

  clearDraft(): void {}

  setAnswering(): void {}

  want(): void {
    if (this.input.readable) this.input.resume();
    else this.#onEnd();
  }

  readonly #onData = (chunk: Buffer | string) => {
    const text = typeof chunk === 'string' ? chunk : this.#decoder.decode(chunk, { stream: true });
    const lines = (this.#unfinished + text).split('\n');
    this.#unfinished = (lines.pop() ?? '').slice(0, LINE_LIMIT + 2);
    if (lines.length > 0) this.input.pause();
    for (const line of lines) this.#give(line);
  };

  readonly #onEnd = () => {
    const last = this.#unfinished + this.#decoder.decode();
    this.#unfinished = '';
    if (last !== '') this.#give(last);
    this.events.ended();
  };

  #give(text: string): void {
    const line = text.replace(/\r$/, '');
    if (line.length <= LINE_LIMIT) this.events.line(line);
    else this.events.refused(`A line was skipped: it has more than ${LINE_LIMIT} characters.`);
  }
}
