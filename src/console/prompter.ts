import { setImmediate as nextTurn } from 'node:timers/promises';
import { HoldfastError } from '../base/errors.js';
import type { Session } from './session.js';

/** How many typed lines, and how many questions, may wait. */
const WAITING_LIMIT = 10_000;

interface Prompt {
  readonly text: string;
  answer(line: string | undefined): void;
}

/**
 * Gives lines to the calls that want them.
 *
 * 1. `readLine` takes lines in the order that they came.
 * 2. On a terminal a question takes only a line that was begun after it was shown, so nothing is approved unseen.
 */
export class Prompter {
  #lines: string[] = [];
  #reading: Prompt | undefined;
  readonly #questions = new Set<Prompt>();
  #shown: Prompt | undefined;
  #isShowing = false;
  #hasInputEnded = false;

  constructor(
    private readonly session: Session,
    private readonly source: 'keyboard' | 'plain terminal' | 'pipe',
  ) {}

  get prompt(): string | undefined {
    return (this.#shown ?? this.#reading)?.text;
  }

  get linesWaiting(): number {
    return this.#lines.length;
  }

  readLine(text: string): Promise<string | undefined> {
    const { driver, display } = this.session;
    if (driver.state.isFinal) return Promise.resolve(undefined);
    driver.require('read');
    return new Promise((answer) => {
      this.#reading = { text, answer };
      driver.tell('read');
      if (this.source === 'plain terminal' && !this.#shown && this.#lines.length === 0) display.append(text);
      this.serveSoon();
    });
  }

  ask(text: string, signal: AbortSignal | undefined): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.session.state.isFinal) return resolve(undefined);
      if (this.#questions.size >= WAITING_LIMIT) {
        throw new HoldfastError('LIMIT_EXCEEDED', `At most ${WAITING_LIMIT} questions may wait.`);
      }
      const withdraw = () => {
        reject(signal?.reason);
        question.answer(undefined);
      };
      const question: Prompt = {
        text,
        answer: (line) => {
          signal?.removeEventListener('abort', withdraw);
          this.#remove(question);
          resolve(line);
        },
      };
      signal?.addEventListener('abort', withdraw);
      this.#questions.add(question);
      this.serveSoon();
    });
  }

  take(line: string): void {
    if (this.#shown && this.source !== 'pipe') this.#give(this.#shown, line);
    else if (this.source === 'keyboard' && this.#lines.length >= WAITING_LIMIT) {
      this.session.display.print(`That line was left out: at most ${WAITING_LIMIT} may wait.`, 'error');
    } else {
      this.#lines.push(line);
      this.#serve();
    }
  }

  inputEnded(): void {
    this.#hasInputEnded = true;
    this.serveSoon();
  }

  dropTypedAhead(): void {
    if (this.source !== 'pipe') this.#lines = [];
  }

  /** It waits, so that a question whose work is cancelled with it rejects through its own signal. */
  dismissQuestion(): void {
    const shown = this.#shown;
    queueMicrotask(() => shown?.answer(undefined));
  }

  close(): void {
    for (const prompt of [this.#reading, ...this.#questions]) prompt?.answer(undefined);
    this.#reading = undefined;
  }

  serveSoon(): void {
    queueMicrotask(() => this.#serve());
  }

  #serve(): void {
    const { driver, reader, state } = this.session;
    if (state.is.paused || state.isFinal) return;
    if (this.#questions.size > 0 && !this.#shown) void this.#showNext();
    const prompt = this.#questions.size > 0 ? this.#shown : state.is.reading && this.#reading;
    if (!prompt) return;
    const isQuestion = prompt === this.#shown;
    const line = isQuestion && this.source !== 'pipe' ? undefined : this.#lines.shift();
    if (line !== undefined) this.#give(prompt, line);
    else if (!this.#hasInputEnded) reader.want();
    else if (isQuestion) prompt.answer(undefined);
    else driver.tell('quit');
  }

  #give(prompt: Prompt, line: string): void {
    const { display, driver } = this.session;
    if (this.source === 'keyboard') display.print(prompt.text + line);
    if (this.source === 'plain terminal') display.transcript.lineWasEnded();
    if (prompt === this.#reading) {
      this.#reading = undefined;
      driver.tell('submit');
    }
    prompt.answer(line);
  }

  async #showNext(): Promise<void> {
    if (this.#isShowing) return;
    this.#isShowing = true;
    if (this.source !== 'pipe') await this.#readWhatWasTyped();
    this.#isShowing = false;
    const { display, driver, state } = this.session;
    const [question] = this.#questions;
    if (question && !state.is.paused) {
      this.#shown = question;
      display.transcript.endLine();
      driver.tell('ask');
      if (this.source === 'plain terminal') display.append(question.text);
      if (this.source === 'pipe') display.print(question.text.trimEnd());
    }
    this.serveSoon();
  }

  /** Keys wait in the system while the event loop is busy. Two turns have a poll for input between them. */
  async #readWhatWasTyped(): Promise<void> {
    const { session } = this;
    for (let known = -1; known < this.#lines.length && !session.state.is.paused && !session.state.isFinal; ) {
      known = this.#lines.length;
      session.reader.want();
      await nextTurn();
      await nextTurn();
    }
  }

  #remove(question: Prompt): void {
    this.#questions.delete(question);
    this.serveSoon();
    if (question !== this.#shown) return;
    this.#shown = undefined;
    const { display, driver } = this.session;
    driver.offer('answered');
    if (this.source !== 'plain terminal') return;
    display.transcript.endLine();
    if (this.#reading && !driver.state.isFinal) display.append(this.#reading.text);
  }
}
