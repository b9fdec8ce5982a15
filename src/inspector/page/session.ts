import type { HoldMode, Scope } from '../../base/vocabulary.js';
import type { WireError } from '../protocol.js';
import type { Entry, View } from '../view-types.js';
import { History } from './history.js';

export const SUPERVISOR = 'supervisor:supervisor';
const ANSWER_WITHIN_MS = 10_000;
const RETRY_AFTER_MS = 1000;
/** How late a view may be before the page stops vouching for it. */
const GRACE_MS = 2000;

const token = new URLSearchParams(location.search).get('token');

/** What the operator has chosen or typed. */
export interface Choices {
  actor: string;
  /** The log entry whose moment the chart shows. */
  entry: Entry | undefined;
  /** The log as it was when the pointer entered it or an entry was chosen, so that rows hold still. */
  frozenLog: readonly Entry[] | undefined;
  find: string;
  mostRuns: number;
  filter: string;
  mode: HoldMode;
  owner: string;
  reason: string;
  span: '30 s' | '5 min' | '1 h';
  /** Why the latest control failed. */
  failure: string;
}

/** The page's link to the app, and all of its state. */
export class Session {
  readonly history = new History();
  readonly choices: Choices = {
    actor: SUPERVISOR,
    entry: undefined,
    frozenLog: undefined,
    find: '',
    mostRuns: 100,
    filter: '',
    mode: 'park',
    owner: '',
    reason: '',
    span: '30 s',
    failure: '',
  };
  view: View | undefined;
  /** Why the latest request for a view failed. */
  trouble = '';
  #heardAt = performance.now();
  #isImpatient = false;
  #wake = () => {};

  constructor(readonly redraw: () => void) {}

  get silentMs(): number {
    return performance.now() - this.#heardAt;
  }

  get isStale(): boolean {
    return this.trouble !== '' || this.silentMs > (this.view?.askAgainInMs ?? 0) + GRACE_MS;
  }

  get owner(): string {
    return this.choices.owner.trim() || 'operator';
  }

  choose(changes: Partial<Choices>): void {
    Object.assign(this.choices, changes);
    if (['actor', 'find', 'mostRuns'].some((key) => key in changes)) this.refresh();
    this.redraw();
  }

  showLive(actor = this.choices.actor): void {
    this.choose({ actor, entry: undefined, frozenLog: undefined });
  }

  pause(scope?: Scope): void {
    const { mode, reason } = this.choices;
    this.command('pause', {
      owner: this.owner,
      reason: reason.trim() || undefined,
      mode,
      scope,
      wait: false,
    });
  }

  command(route: string, body: object): void {
    void request(`api/${route}`, { method: 'POST', body: JSON.stringify(body) })
      .then(
        () => this.choose({ failure: '' }),
        (error: Error) => this.choose({ failure: `The ${route} request failed. ${error.message}` }),
      )
      .finally(() => this.refresh());
  }

  refresh(): void {
    this.#isImpatient = true;
    this.#wake();
  }

  /** Asks for one view after another, for as long as the page is open. */
  async follow(): Promise<never> {
    for (;;) {
      this.#isImpatient = false;
      const restMs = await this.#ask();
      this.redraw();
      await new Promise<void>((wake) => {
        this.#wake = wake;
        setTimeout(wake, this.#isImpatient ? 0 : restMs);
      });
    }
  }

  async #ask(): Promise<number> {
    const { actor: chosen, find, mostRuns } = this.choices;
    const { instance, cursor } = this.history;
    const query = new URLSearchParams({ instance, after: `${cursor}`, chosen, find, runs: `${mostRuns}` });
    try {
      const view: View = JSON.parse(await request(`api/view?${query}`));
      this.history.add(view);
      this.view = view;
      this.trouble = '';
      this.#heardAt = performance.now();
      return view.askAgainInMs;
    } catch (error) {
      this.trouble = (error as Error).message;
      return RETRY_AFTER_MS;
    }
  }
}

async function request(route: string, options: RequestInit = {}): Promise<string> {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const response = await fetch(route, {
    ...options,
    headers,
    signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
  }).catch(() => {
    throw new Error('The app does not answer.');
  });
  if (response.ok) return response.text();
  const answer: { error?: WireError } = await response.json().catch(() => ({}));
  throw new Error(answer.error?.message ?? `The server answered ${response.status}.`);
}
