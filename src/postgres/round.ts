import { STATE_PATH } from '../base/records.js';
import { CURSOR_KEY } from '../jobs/cursor.js';
import {
  disabledKey,
  type Enqueue,
  type FleetChange,
  type FleetHost,
  LAST_TICK,
  type Receipt,
  type RecordChange,
  type RunState,
} from '../runtime/extension.js';
import type { Family, Leased, Member } from './leased.js';
import { addedRow, type Head, messageRow, needText, stepRow, type VerdictRow, verdictOf } from './rows.js';
import { brief } from './wire.js';

export type Change = Exclude<RecordChange, { type: `hold.${string}` | 'value.delete' }> | FleetChange;
type RunChange = Exclude<Extract<Change, { id: string }>, { type: 'family.release' }>;

/** Past these, the rest waits for the next round. Each name takes a lock, and the server has a few thousand. */
const MOST_CHARACTERS = 8_000_000;
const MOST_CHANGES = 10_000;
const MOST_NAMED = 200;
/** States that say nothing of a run whose node has let it go. */
const AT_REST: readonly RunState[] = ['queued', 'delayed', 'retrying'];

/** Whether a crash may come between two changes of one family. A child's start and end lead what its parent records of them. */
function mayPart(last: Change, next: Change): boolean {
  const isResult = (change: Change) =>
    change.type === 'run.step' && change.status === 'completed' && change.path !== STATE_PATH;
  return next.type === 'run.add' || (isResult(last) && (isResult(next) || next.type === 'run.settle'));
}

/** Folds changes into one request: each run's row is written once, and each table with one statement. */
export class Round {
  readonly #lists: Record<string, unknown[]> = {};
  /** The families that the store is to check as this lease's. */
  readonly #roots = new Set<string>();
  /** Rows that this round makes, so that nothing can be addressed to them before the next. */
  readonly #added = new Set<string>();
  readonly #heads = new Map<
    Member,
    Partial<Record<'suspension' | 'cancel' | 'outcome' | 'state_need', unknown>>
  >();
  readonly #steps = new Map<Member, Map<string, ReturnType<typeof stepRow>>>();
  readonly #values = new Map<string, unknown>();
  readonly #wakes: Record<string, unknown> = Object.create(null);
  readonly #unnamed: Enqueue[] = [];
  readonly #named: Enqueue[] = [];
  readonly #posts: ((receipt: Receipt) => void)[] = [];
  #characters = 0;
  #count = 0;
  #last: { readonly change: Change; readonly family: Family | undefined } | undefined;
  /** Its own changes may bring this node mail. */
  bringsMail = false;

  constructor(
    private readonly host: FleetHost,
    private readonly leased: Leased,
    private readonly leads: (worker: string) => boolean,
  ) {}

  /** Returns `false` if the change must wait for the next round. What belongs together is one family's. */
  take(change: Change): boolean {
    const family = this.#familyOf(change);
    const isFull =
      this.#characters > MOST_CHARACTERS || this.#count > MOST_CHANGES || this.#named.length >= MOST_NAMED;
    const addressee =
      change.type === 'mail.post'
        ? change.mail.runId
        : change.type === 'run.watch'
          ? change.runId
          : family?.id;
    const mayBeParted =
      family === undefined || family !== this.#last?.family || mayPart(this.#last.change, change);
    if (
      this.#count > 0 &&
      ((isFull && mayBeParted) || (addressee !== undefined && this.#added.has(addressee)))
    )
      return false;
    this.#count++;
    this.#last = { change, family };
    if (family) this.#roots.add(brief(family.id));
    this.#fold(change, family);
    return true;
  }

  toRequest(): object {
    for (const [member, steps] of this.#steps) {
      for (const step of steps.values()) {
        const isSpent =
          member.head.status === 'completed' && step.status !== 'failed' && step.path !== STATE_PATH;
        this.#list('steps', isSpent ? { ...step, value: undefined } : step);
      }
    }
    const heads = Array.from(this.#heads, ([{ id, head }, values]) => [brief(id), { ...head, ...values }]);
    for (const [key, value] of this.#values) {
      this.#list('values', { key, value });
      if (key.startsWith(LAST_TICK)) this.#list('rising', key);
    }
    const areValuesNews = [...this.#values.keys()].some((key) => key.startsWith(disabledKey('')));
    return {
      ...this.#lists,
      ...(heads.length > 0 && { heads: Object.fromEntries(heads) }),
      roots: [...this.#roots],
      areValuesNews,
      wakes: this.#wakes,
    };
  }

  answer({ named = [], posts = [] }: { named?: VerdictRow[]; posts?: Receipt[] }): void {
    for (const change of this.#unnamed) change.answer({ is: 'added' });
    for (const [at, row] of named.entries()) this.#named[at]?.answer(verdictOf(row));
    for (const [at, receipt] of posts.entries()) this.#posts[at]?.(receipt);
  }

  #familyOf(change: Change): Family | undefined {
    const { families, members } = this.leased;
    if (change.type === 'family.release') return families.get(change.id);
    if (change.type === 'run.add')
      return change.run.rootId === undefined ? undefined : families.get(change.run.rootId);
    return 'id' in change ? members.get(change.id)?.family : undefined;
  }

  #fold(change: Change, family: Family | undefined): void {
    switch (change.type) {
      case 'run.add':
        if (change.run.rootId === undefined) this.#added.add(change.run.id);
        else if (!family) return;
        this.leased.add(change.run, family ?? this.leased.open(change.run.id));
        return void this.#list(family ? 'children' : 'added', addedRow(change), change.run.input);
      case 'run.enqueue': {
        const isNamed = change.isNamed || change.run.key !== undefined || change.retryOf !== undefined;
        this.#added.add(change.run.id);
        (isNamed ? this.#named : this.#unnamed).push(change);
        return void this.#list(isNamed ? 'named' : 'added', addedRow(change), change.run.input);
      }
      case 'family.release':
        if (family) this.#release(family, change);
        return;
      case 'mail.post': {
        const { kind, runId, id, sentAt, value } = change.mail;
        this.#posts.push(change.answer);
        this.#address(runId);
        return void this.#list('posts', { kind, run: brief(runId), id, sent_at: sentAt, value }, value);
      }
      case 'run.watch':
        this.#address(change.runId);
        return void this.#list('watched', { id: brief(change.runId), may_be_missing: change.mayBeMissing });
      case 'worker.wake':
        this.#wakes[change.name] = change.payload;
        this.bringsMail = true;
        return;
      case 'value.put':
        // A drain that has moved to another node is further on there.
        if (!change.key.startsWith(CURSOR_KEY) || this.leads(change.key.slice(CURSOR_KEY.length)))
          this.#values.set(change.key, change.value);
        return;
      case 'fleet.look':
        return;
      default:
        if (family) this.#change(this.leased.members.get(change.id) as Member, change);
    }
  }

  #change(member: Member, change: RunChange): void {
    const { head } = member;
    const run = brief(member.id);
    const wake = () =>
      head.status === 'suspended' && this.#set(member, { status: 'awake', wake_at: undefined });
    switch (change.type) {
      case 'run.move':
        if (this.host.stateOf(member.id) !== head.state) this.#set(member, {});
        return;
      case 'run.due':
        return void this.#set(member, { due_at: change.dueAt });
      case 'run.migrate':
        return void this.#set(member, {}, { state_need: needText(change.need) });
      case 'run.message':
        return void this.#list('messages', messageRow(run, change.message), change.message.value);
      case 'mail.delete':
        return void this.#list('delivered', change.seq);
      case 'run.progress': {
        const { chunk, dropUpTo } = change;
        const text = JSON.stringify(chunk);
        return void this.#list(
          'progress',
          { run, number: chunk.number, size: chunk.size, chunk: text, drop_up_to: dropUpTo },
          text,
        );
      }
      case 'run.suspend':
        return void this.#set(
          member,
          { status: 'suspended', is_executing: false, crashes: 0, wake_at: change.wakeAt },
          { suspension: change.suspension },
        );
      case 'run.settle':
        return void this.#settle(member, change);
      case 'run.begin':
        wake();
        return void this.#set(member, {
          is_executing: true,
          due_at: undefined,
          started_at: head.started_at ?? this.host.startOf(member.id),
        });
      case 'run.step':
        wake();
        if (head.crashes > 0 && change.status === 'completed') this.#set(member, { crashes: 0 });
        return void this.#step(member, change);
      case 'run.rest': {
        const { attempt, dueAt } = change;
        wake();
        return void this.#set(member, {
          is_executing: false,
          crashes: attempt === head.attempt ? head.crashes : 0,
          attempt,
          due_at: dueAt,
        });
      }
      case 'run.withhold':
        wake();
        return void this.#set(member, { is_executing: false }, { outcome: change.outcome });
      case 'run.cancel':
        wake();
        return void this.#set(member, {}, { cancel: change.outcome });
    }
  }

  #step(member: Member, change: Extract<Change, { type: 'run.step' }>): void {
    const run = brief(member.id);
    const steps = this.#steps.get(member) ?? new Map();
    this.#steps.set(member, steps);
    if (change.received !== undefined) this.#list('received', { run, number: change.received });
    for (const path of change.dropped ?? []) {
      steps.delete(path);
      this.#list('dropped', { run, path });
    }
    steps.delete(change.path);
    steps.set(change.path, stepRow(run, change));
    if (typeof change.value === 'string') this.#characters += change.value.length;
  }

  #settle(member: Member, { status, outcome }: Extract<Change, { type: 'run.settle' }>): void {
    if (status === 'interrupted') return;
    const { family } = member;
    const ended = {
      is_executing: false,
      due_at: undefined,
      wake_at: undefined,
      settled_at: this.host.time.now(),
    };
    this.#set(member, { ...ended, status }, { outcome });
    member.head.state = status;
    if (typeof outcome === 'string') this.#characters += outcome.length;
    if (status === 'completed') this.#list('completed', brief(member.id));
    if (member.id !== family.id) this.#list('settledChildren', brief(member.id));
    this.leased.settle(member);
    // A cancel is stored before its handler has unwound, so that family ends only with its release.
    if (family.members.size > 0 || member.id !== family.id || status === 'cancelled') return;
    this.leased.close(family);
    this.#list('ended', brief(family.id));
  }

  #release(
    family: Family,
    { blocker, width, notBefore, isStranded }: Extract<Change, { type: 'family.release' }>,
  ): void {
    for (const member of family.members) {
      const { status, state, due_at } = member.head;
      if (status === 'awake' && AT_REST.includes(state)) continue;
      const resting = status === 'suspended' ? 'waiting' : due_at === undefined ? 'queued' : 'retrying';
      if (resting !== state) this.#set(member, {});
      member.head.state = resting;
    }
    this.leased.close(family);
    if (isStranded) this.#list('stranded', brief(family.id));
    this.#list('released', {
      root: brief(family.id),
      blocker: blocker && brief(blocker),
      width,
      not_before: notBefore,
      is_stranded: isStranded,
    });
  }

  #set(member: Member, columns: Partial<Head>, values?: object): void {
    const state = this.host.stateOf(member.id);
    Object.assign(member.head, columns, state && state !== 'accepting' && { state });
    this.#heads.set(member, { ...this.#heads.get(member), ...values });
  }

  #address(runId: string): void {
    this.#list('addressed', brief(runId));
    this.bringsMail = true;
  }

  #list(name: string, item: unknown, value?: unknown): void {
    this.#lists[name] ??= [];
    this.#lists[name].push(item);
    if (typeof value === 'string') this.#characters += value.length;
  }
}
