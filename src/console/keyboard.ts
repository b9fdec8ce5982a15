import { createInterface, emitKeypressEvents, type Key } from 'node:readline';
import { PassThrough } from 'node:stream';
import { LINE_LIMIT, LineEditor } from './line-editor.js';
import type { Reader, ReaderEvents } from './reader.js';
import type { Screen } from './screen.js';
import type { Input } from './types.js';

const PASTE = { on: '\x1b[?2004h', off: '\x1b[?2004l', start: '\x1b[200~', end: '\x1b[201~' };
/** A paste whose end never comes must not swallow Ctrl-C for ever. */
const PASTE_SILENCE_MS = 2000;
/** How long a lone Esc waits to see whether it begins a sequence. Node's default is a noticeable 500. */
const ESCAPE_MS = 50;

/** A terminal's keys, in raw mode. */
export class Keyboard implements Reader {
  readonly #main: LineEditor;
  #editor: LineEditor;
  /** Keys are decoded on a stream of our own, so that nothing stays on the real one after `detach`. */
  readonly #keys = new PassThrough();
  #paste: { text: string; at: number } | undefined;

  constructor(
    private readonly input: Input,
    private readonly screen: Screen,
    history: readonly string[],
    private readonly events: ReaderEvents & { suspend(): void },
  ) {
    this.#main = new LineEditor(history, events.line);
    this.#editor = this.#main;
    emitKeypressEvents(
      this.#keys,
      createInterface({ input: new PassThrough(), escapeCodeTimeout: ESCAPE_MS }),
    );
    this.#keys.on('keypress', (text: string | undefined, key: Key) => this.#press(text, key));
  }

  get draft(): Reader['draft'] {
    return this.#editor.halves;
  }

  get history(): readonly string[] {
    return this.#main.history;
  }

  attach(): void {
    this.input.on('data', this.#onData).on('end', this.#onGone).on('error', this.#onGone);
    this.input.setRawMode?.(true);
    this.input.resume();
    this.screen.send(PASTE.on);
  }

  detach(): void {
    this.screen.send(PASTE.off);
    this.input.pause();
    this.input.setRawMode?.(false);
    this.input.off('data', this.#onData).off('end', this.#onGone).off('error', this.#onGone);
  }

  clearDraft(): void {
    this.#editor.clear();
  }

  setAnswering(isAnswering: boolean): void {
    this.#editor = isAnswering ? new LineEditor([], this.events.line) : this.#main;
  }

  want(): void {}

  readonly #onData = (chunk: Buffer | string) => {
    if (this.#paste && performance.now() - this.#paste.at > PASTE_SILENCE_MS) this.#endPaste();
    this.#keys.write(chunk);
    if (this.#paste) this.#paste.at = performance.now();
  };

  readonly #onGone = () => this.events.key('quit');

  #press(text: string | undefined, key: Key): void {
    const { events } = this;
    const control = key.ctrl ? key.name : undefined;
    if (key.sequence === PASTE.end) this.#endPaste();
    else if (this.#paste) this.#paste.text += this.#paste.text.length > LINE_LIMIT ? '' : key.sequence;
    else if (key.sequence === PASTE.start) this.#paste = { text: '', at: performance.now() };
    else if (control === 'c') events.key('interrupt');
    else if (control === 'd' && this.#editor.isEmpty) events.key('quit');
    else if (control === 'z') events.suspend();
    else if (key.name === 'escape') events.key('skip');
    else {
      if (control === 'l') this.screen.write('\x1b[H\x1b[2J');
      else if (text === undefined || text < ' ' || text === '\x7f' || this.#fits(text))
        this.#editor.press(text, key);
      events.key('typed');
    }
  }

  #endPaste(): void {
    const text = this.#paste?.text ?? '';
    this.#paste = undefined;
    if (this.#fits(text)) this.#editor.insert(text);
    this.events.key('typed');
  }

  #fits(text: string): boolean {
    if (this.#editor.hasRoomFor(text)) return true;
    this.events.refused(`That was left out: a line may have at most ${LINE_LIMIT} characters.`);
    return false;
  }
}
