import { hasColour, paint, widthOf, wrap } from './text.js';
import type { Output, Tone } from './types.js';

const HIDE_CURSOR = '\x1b[?25l';
const SHOW_CURSOR = '\x1b[?25h';

export interface Row {
  readonly text: string;
  readonly tone?: Tone;
}

/** Rows that are redrawn in place. With a prompt, which comes last, the cursor is between its two halves. */
export interface Frame {
  readonly rows: readonly Row[];
  readonly prompt?: { readonly before: string; readonly after: string };
}

/** A terminal: text that scrolls away, and under it one frame. It takes only neutralised text. */
export class Screen {
  readonly hasColour: boolean;
  /** What the frame has up to the cursor, to find its top again at any width. */
  #aboveCursor: readonly string[] | undefined;
  #drawn = '';
  #isGone = false;

  constructor(
    private readonly output: Output,
    private readonly onGone: () => void,
  ) {
    this.hasColour = hasColour(output);
  }

  get columns(): number {
    return this.output.columns || 80;
  }

  get height(): number {
    return this.output.rows || 24;
  }

  paint(text: string, tone: Tone | undefined): string {
    return this.hasColour ? paint(text, tone) : text;
  }

  /** Erases the frame, and writes in its place. */
  write(text: string): void {
    this.send(this.#erasure() + text);
  }

  draw({ rows, prompt }: Frame): void {
    const { columns, height } = this;
    const room = columns * height;
    const before = prompt?.before.slice(-room) ?? '';
    const upToCursor = wrap(before, columns);
    const promptRows = wrap(before + (prompt?.after.slice(0, room) ?? ''), columns);
    if (widthOf(upToCursor.at(-1) ?? '') >= columns) upToCursor.push('');
    if (promptRows.length < upToCursor.length) promptRows.push('');

    const all: Row[] = [...rows, ...promptRows.map((text) => ({ text }))];
    const cursorRow = rows.length + upToCursor.length - 1;
    // A row that has scrolled off the top can never be erased.
    const top = Math.min(cursorRow, Math.max(0, all.length - height));
    const shown = all.slice(top, top + height);
    const beforeCursor = upToCursor.at(-1) ?? '';
    const drawn =
      shown.map(({ text, tone }) => this.paint(text, tone)).join('\r\n') +
      `\r${move(top + shown.length - 1 - cursorRow, 'A')}${move(widthOf(beforeCursor), 'C')}`;
    if (drawn === this.#drawn) return;
    this.send(HIDE_CURSOR + this.#erasure() + drawn + SHOW_CURSOR);
    this.#drawn = drawn;
    this.#aboveCursor = [...all.slice(top, cursorRow).map(({ text }) => text), beforeCursor];
  }

  /** For when something else has written, so that the frame is no longer where it was. */
  forgetFrame(): void {
    this.#aboveCursor = undefined;
    this.#drawn = '';
  }

  /** Writes as it is. A closed pipe or terminal is reported once, instead of being thrown. */
  send(text: string): void {
    if (text === '' || this.#isGone) return;
    this.output.write(text, (error) => {
      if (!error || this.#isGone) return;
      this.#isGone = true;
      this.output.on('error', () => {});
      this.onGone();
    });
  }

  /** A terminal that has become narrower has wrapped the frame's rows again. */
  #erasure(): string {
    const above = this.#aboveCursor;
    if (!above) return '';
    this.forgetFrame();
    const up = wrap(above.join('\n'), this.columns).length - 1;
    // Erasing down from the very first cell would make some terminals copy the screen into their scrollback.
    return `\r${move(up, 'A')}\x1b[K\x1b[C\x1b[J\r`;
  }
}

function move(count: number, direction: 'A' | 'C'): string {
  return count > 0 ? `\x1b[${count}${direction}` : '';
}
