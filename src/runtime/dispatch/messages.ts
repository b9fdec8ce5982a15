import type { Letter } from '../../actors/execution/mailbox.js';
import type { Run } from '../../actors/run.js';
import { A, check, checkOptions, isRecord, show } from '../../base/check.js';
import { HoldfastError } from '../../base/errors.js';
import { checkLimit } from '../../base/limits.js';
import type { Message } from '../../base/vocabulary.js';
import type { SendOptions } from '../api/types.js';
import { validate } from '../config/schema.js';
import { statefulOf } from '../config/stateful.js';
import type { ContentParts } from '../runs/contents.js';
import { requireRecords, unknownRun } from '../runs/support.js';
import { refused } from '../state/refusal.js';

/** With this many waiting, a sender yields the event loop, or a loop of sends would keep its receiver from running. */
const BACKLOG = 1024;
const SEND_RULES = { id: A.name };

/** Carries messages to runs in a fleet, wherever they are. */
export interface Courier {
  /** The run, or its latest retry. */
  find(runId: string): Promise<Run>;
  post(run: Run, message: Message, id: string | undefined): Promise<void>;
}

/** Without `settledAs`, it is settling. */
export function notTaking(run: Run, settledAs: string | undefined): HoldfastError {
  const state = settledAs ? `has settled as ${settledAs}` : 'is settling';
  return new HoldfastError('INVALID_STATE', `${run.subject} ${state}, and takes no message.`, {
    runId: run.id,
  });
}

/** Accepts messages for runs. One that is accepted is in its run's record (G15). */
export class Messages {
  /** The latest send to each run that a schema is still checking, so that a later one cannot overtake it. */
  readonly #checking = new Map<string, Promise<unknown>>();
  #sending = 0;

  constructor(
    private readonly parts: ContentParts,
    private readonly sendsEnded: () => void,
    private readonly courier?: () => Courier,
  ) {}

  /** Whether a message has yet to reach the write queue. Shutdown's grace waits for that. */
  get isSending(): boolean {
    return this.#sending > 0;
  }

  async send(runId: string, message: { readonly type: string }, options?: SendOptions): Promise<void> {
    check('send(runId)', runId, A.name);
    checkOptions('send', options, SEND_RULES);
    checkLimit('characters in an id', options?.id?.length ?? 0);
    if (!isRecord(message) || !A.name.accepts(message.type)) {
      throw new HoldfastError(
        'INVALID_INPUT',
        `A message must be an object with a type, but got ${show(message)}.`,
      );
    }
    const known = this.courier && this.parts.registry.find(runId);
    if (this.courier && (!known || known.recorder === this.parts.keeper))
      return this.#sendBy(this.courier(), runId, message, options?.id);
    let run = this.#receiver(runId, options?.id);
    if (!run) return this.#earlier(runId, options?.id);
    const { id } = run;
    let valid = this.#validate(run, message);
    if (this.#checking.has(id) || valid instanceof Promise) {
      valid = await this.#inTurn(id, valid);
      run = this.#receiver(runId, options?.id);
      if (!run) return this.#earlier(runId, options?.id);
    }
    const waiting = this.#accept(run, valid as Message, options?.id);
    if (waiting) await waiting;
  }

  /**
   * For a message that a run's own code sends it, with nobody to hear of a refusal. It waits out a store's failure,
   * and stays in memory if it cannot be stored. Throws only if the mailbox is full.
   */
  post(runId: string, message: Message): void {
    const { keeper, unloader, batch, time } = this.parts;
    const run = unloader.load(runId);
    if (!run || run.isDecided || run.isCancelPending) return;
    const encoded = run.recorder === keeper ? keeper?.encodeIfStorable(message, 'message') : undefined;
    batch.whole(() => {
      const letter = run.openMailbox().add(message, undefined, time.now());
      if (encoded === undefined) run.mailboxChanged(message);
      else this.#store(run, letter, encoded, undefined)?.catch(() => {});
    });
  }

  /** For a message that a fleet's store has accepted. */
  deliver(run: Run, encoded: unknown, id: string | undefined, sentAt: number): void {
    const letter = run.openMailbox().addAccepted(this.parts.keeper?.decode(encoded) as Message, id, sentAt);
    this.#store(run, letter, encoded, undefined)?.catch(() => {});
  }

  async #sendBy(courier: Courier, runId: string, message: Message, id: string | undefined): Promise<void> {
    const { supervisor, keeper } = this.parts;
    requireRecords(this.parts, 'send');
    // The caller may change it while the run is being looked up.
    const copy = keeper?.encodeIfStorable(message, 'message');
    const given = copy === undefined ? message : (keeper?.decode(copy) as Message);
    const checking = courier
      .find(runId)
      .then(async (run) => ({ run, valid: await this.#validate(run, given) }));
    this.#sending++;
    try {
      const { run, valid } = await this.#inTurn(runId, checking);
      // The store takes it for whichever node has the run, so work that finishes in the grace may still send.
      const { closed, working } = supervisor.state.is;
      if (closed && !working && run.isDetached) throw refused('send', 'shutting-down');
      // Not awaited: closing the store waits for its writes.
      return courier.post(run, valid, id);
    } finally {
      if (--this.#sending === 0) this.sendsEnded();
    }
  }

  /** Settles as `checking` does, but not before the earlier sends to this run. */
  async #inTurn<Value>(runId: string, checking: Value | Promise<Value>): Promise<Value> {
    const checked = Promise.allSettled([this.#checking.get(runId), checking]);
    this.#checking.set(runId, checked);
    const [, own] = await checked;
    if (this.#checking.get(runId) === checked) this.#checking.delete(runId);
    if (own.status === 'rejected') throw own.reason;
    return own.value;
  }

  /** The send that had this id first. */
  #earlier(runId: string, id: string | undefined): Promise<void> | undefined {
    return this.parts.finder.latest(runId)?.openMailbox().withId(id)?.storing;
  }

  /** `undefined` if the run has had a message with this id. */
  #receiver(runId: string, id: string | undefined): Run | undefined {
    const { finder, unloader } = this.parts;
    requireRecords(this.parts, 'send');
    const found = finder.latest(runId);
    if (!found) throw unknownRun(runId);
    const run = (found.isDetached && unloader.load(found.id)) || found;
    if (run.openMailbox().withId(id)) return undefined;
    // A copy of its record may lack messages that are still being written.
    const isLeft = run.isDetached && !run.state.isFinal;
    if ((isLeft || run.outcome?.status === 'interrupted') && run.host.isStopping)
      throw refused('send', 'shutting-down');
    if (!run.state.isFinal && !run.isDecided && !run.isCancelPending) return run;
    throw notTaking(run, run.state.isFinal ? run.state.name : undefined);
  }

  #validate({ name, task }: Run, message: Message): Message | Promise<Message> {
    const current = this.parts.config.tasks.get(name);
    const refusal = statefulOf(current)?.refusalOf(message);
    if (refusal !== undefined) throw new HoldfastError('INVALID_INPUT', refusal);
    if (!current?.messages)
      return Object.hasOwn(message, 'type') ? { ...message } : { ...message, type: message.type };
    const { type, ...fields } = message;
    const schema = current.messages.get(type);
    const withType = ({ input }: { input: unknown }) => ({ ...(input as object), type });
    if (schema) {
      const valid = validate(`The message ${show(type)} for the task "${name}"`, schema, fields);
      return valid instanceof Promise ? valid.then(withType) : withType(valid);
    }
    // An earlier version may wait for a type that the task no longer lists.
    if (task.version !== current.version) return { type, ...fields };
    const known = [...current.messages.keys()];
    const problem = `The task "${name}" takes no message ${show(type)}. It takes ${known.join(', ') || 'none'}.`;
    throw new HoldfastError('INVALID_INPUT', problem, { known });
  }

  /** Returns what the sender must wait for, if anything. */
  #accept(run: Run, message: Message, id: string | undefined): Promise<void> | undefined {
    const { keeper, time, pacer } = this.parts;
    const mailbox = run.openMailbox();
    if (keeper && run.recorder === keeper) {
      const encoded = keeper.encode(message, 'message');
      return this.#store(
        run,
        mailbox.add(keeper.decode(encoded) as Message, id, time.now()),
        encoded,
        'refusable',
      );
    }
    run.mailboxChanged(mailbox.add(message, id, time.now()).value);
    return mailbox.size < BACKLOG ? undefined : new Promise((resolve) => pacer.next(resolve));
  }

  #store(
    run: Run,
    letter: Letter,
    encoded: unknown,
    kind: 'refusable' | undefined,
  ): Promise<void> | undefined {
    const { keeper, batch, unloader } = this.parts;
    const mailbox = run.openMailbox();
    const end = (isStored: boolean) => {
      letter.storing = undefined;
      if (!isStored) mailbox.remove(letter, 'refused');
      run.mailboxChanged(isStored ? letter.value : undefined);
      unloader.touched(run);
    };
    letter.storing = batch
      .whole(() => keeper?.sent(run, letter, encoded, kind))
      ?.then(
        () => {
          end(true);
          if (run.state.name === 'discarded') throw unknownRun(run.id);
        },
        (error) => {
          end(false);
          throw error;
        },
      );
    return letter.storing;
  }
}
