import { createInterface, type Interface, type Key } from 'node:readline';
import { PassThrough } from 'node:stream';
import { graphemes } from './text.js';

/** The most characters in one line of input. */
export const LINE_LIMIT = 1_000_000;
const HISTORY_LIMIT = 1000;
/** Readline ends its line at a newline, so inside a draft a Unicode noncharacter stands for one. */
const NEWLINE = '\ufdd0';

const encode = (text: string) => text.replace(/\r\n|[\r\n\u2028\u2029]/g, NEWLINE);
const decode = (text: string) => text.replaceAll(NEWLINE, '\n');

/** The draft and its history. Node's readline does the editing, with no terminal of its own to draw on. */
export class LineEditor {
  #newestFirst: string[];
  #readline: Interface;

  constructor(
    history: readonly string[],
    private readonly onLine: (line: string) => void,
  ) {
    this.#newestFirst = history.slice(-HISTORY_LIMIT).map(encode).reverse();
    this.#readline = this.#open();
  }

  get history(): string[] {
    return this.#newestFirst.map(decode).reverse();
  }

  get isEmpty(): boolean {
    return this.#readline.line === '';
  }

  get halves(): { before: string; after: string } {
    const { line, cursor } = this.#readline;
    return { before: decode(line.slice(0, cursor)), after: decode(line.slice(cursor)) };
  }

  hasRoomFor(text: string): boolean {
    return this.#readline.line.length + text.length <= LINE_LIMIT;
  }

  insert(text: string): void {
    if (text !== '') this.#readline.write(encode(text));
  }

  press(text: string | undefined, key: Key): void {
    if (key.meta && key.name === 'return') this.insert('\n');
    else
      for (let left = this.#codePointsCrossedBy(key); left > 0; left--) this.#readline.write(text ?? '', key);
  }

  /** A new readline also forgets its place in the history. */
  clear(): void {
    this.#readline.close();
    this.#readline = this.#open();
  }

  /** Readline steps by code point, but an accented letter or an emoji may be several. */
  #codePointsCrossedBy({ name, ctrl, meta }: Key): number {
    if (ctrl || meta) return 1;
    const { line, cursor } = this.#readline;
    let crossed: string | undefined;
    if (name === 'left' || name === 'backspace')
      crossed = [...graphemes(line.slice(Math.max(0, cursor - 64), cursor))].at(-1);
    if (name === 'right' || name === 'delete') [crossed] = graphemes(line.slice(cursor, cursor + 64));
    return crossed ? [...crossed].length : 1;
  }

  #open(): Interface {
    const history = this.#newestFirst;
    return createInterface({ input: new PassThrough(), terminal: true, history, historySize: HISTORY_LIMIT })
      .on('line', (line) => this.onLine(decode(line)))
      .on('history', (lines) => {
        this.#newestFirst = lines;
      });
  }
}
