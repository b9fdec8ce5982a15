import type { Screen } from './screen.js';
import { neutralise, wrap } from './text.js';
import type { Tone } from './types.js';

/** How many characters a paused console keeps. Past it, the oldest are dropped. */
const KEPT_LIMIT = 1_000_000;

/** What has been printed and streamed, on its way to the screen. */
export class Transcript {
  /** The unfinished last line of streamed text. It is part of the frame, so that a print never splits it. */
  tail = '';
  /** Streamed text was written straight out, and has not ended its line. */
  #isMidLine = false;
  #kept: string | undefined;
  #dropped = 0;

  constructor(
    private readonly screen: Screen,
    private hasFrame: boolean,
  ) {}

  print(text: string, tone?: Tone): void {
    const lines = neutralise(text).split('\n');
    const painted = lines.map((line) => this.screen.paint(line, tone)).join('\n');
    this.#put(`${this.#isMidLine ? '\n' : ''}${painted}\n`);
  }

  append(text: string): void {
    const safe = neutralise(text);
    if (!this.hasFrame) {
      this.#put(safe);
      return;
    }
    const all = this.tail + safe;
    const end = all.lastIndexOf('\n') + 1;
    this.#put(all.slice(0, end));
    this.tail = all.slice(end);
    const { columns, height } = this.screen;
    if (this.tail.length < columns / 8) return;
    const rows = wrap(this.tail, columns);
    if (rows.length <= Math.max(1, height / 2)) return;
    this.tail = rows.pop() ?? '';
    this.#put(`${rows.join('\n')}\n`);
  }

  endLine(): void {
    if (this.tail !== '' || this.#isMidLine) this.#put(`${this.tail}\n`);
    this.tail = '';
  }

  /** The terminal echoed the newline of a typed line by itself. */
  lineWasEnded(): void {
    this.#isMidLine = false;
  }

  keep(): void {
    this.#kept ??= '';
  }

  flush(): void {
    if (this.#kept === undefined) return;
    this.#trim();
    const note =
      this.#dropped > 0 ? `[${this.#dropped} characters were dropped while the console was paused]\n` : '';
    this.screen.write(this.screen.paint(note, 'dim') + this.#kept);
    this.#kept = undefined;
    this.#dropped = 0;
  }

  /** From now on there is no frame, and everything is written straight out. */
  close(): void {
    this.flush();
    this.hasFrame = false;
    this.#put(this.tail);
    this.tail = '';
  }

  #put(text: string): void {
    if (text === '') return;
    this.#isMidLine = !text.endsWith('\n');
    if (this.#kept === undefined) this.screen.write(text);
    else {
      this.#kept += text;
      // Trimming copies the text, so it waits until there is as much again.
      if (this.#kept.length > 2 * KEPT_LIMIT) this.#trim();
    }
  }

  #trim(): void {
    const kept = this.#kept ?? '';
    const excess = kept.length - KEPT_LIMIT;
    if (excess <= 0) return;
    const nextLine = kept.indexOf('\n', excess - 1) + 1;
    const cut = nextLine > 0 && nextLine < kept.length ? nextLine : excess;
    this.#dropped += cut;
    this.#kept = kept.slice(cut);
  }
}
