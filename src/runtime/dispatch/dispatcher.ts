import type { Activity } from '../../actors/activity.js';
import { activityOf } from '../../actors/activity.js';
import type { Meta } from '../../actors/execution/context.js';
import type { ChildRequest } from '../../actors/execution/execution.js';
import type { RunSpec } from '../../actors/run.js';
import { Run } from '../../actors/run.js';
import type { AsyncContext } from '../../base/async-context.js';
import { captureContext } from '../../base/async-context.js';
import { A, check, checkOptions, unknownName } from '../../base/check.js';
import { HoldfastError } from '../../base/errors.js';
import { newRunId } from '../../base/ids.js';
import { checkLimit } from '../../base/limits.js';
import type { RefusalReason } from '../../base/vocabulary.js';
import type { AcquireResult, DispatchOptions, Refusal } from '../api/types.js';
import { mergeTags, type Task, taskOfOthers } from '../config/config.js';
import { validate } from '../config/schema.js';
import type { Subject } from '../holds/hold-index.js';
import { EVERYTHING, type StandingHold } from '../holds/standing-hold.js';
import type { ContentParts } from '../runs/contents.js';
import { inheritanceOf } from '../runs/contents.js';
import type { Gate, GateParts } from '../scheduler/gate.js';
import { refused } from '../state/refusal.js';
import type { Acceptance } from '../storage/store-recorder.js';
import { laterTermsOf } from '../storage/stored-runs.js';
import type { ExclusiveParts } from '../while-paused/exclusive-queue.js';
import { Admissions } from './admissions.js';
import { cancelOn } from './cancel-on-signal.js';
import { DISPATCH_RULES, type Dispatch } from './dispatch.js';
import { checkMeta, checkTwin, lineageUnder, stepIdBaseUnder } from './terms.js';

export interface DispatchParts extends ExclusiveParts, ContentParts, GateParts {
  readonly gate: Gate;
}

const NO_OPTIONS: DispatchOptions = {};

/** A dispatch that has been checked. */
interface Checked {
  readonly dispatch: Dispatch;
  readonly task: Task;
  readonly input: unknown;
  readonly tags: readonly string[];
  readonly meta: Meta | undefined;
  readonly context: AsyncContext;
  readonly parent: Activity | undefined;
}

/** Answers dispatches and requests for tokens. A refusal leaves nothing behind (G2). */
export class Dispatcher {
  /** Set by `holdfast/otel`. What it returns is dispatched instead. */
  readonly trace: { around?: ((dispatch: Dispatch) => Dispatch) | undefined } = {};
  readonly #admissions: Admissions;

  /** In a fleet, `enqueue` is offered each root first, and returns whether it has taken it. `joined` is told of each twin. */
  constructor(
    private readonly parts: DispatchParts,
    private readonly enqueue?: (spec: RunSpec, acceptance: Acceptance, dispatch: Dispatch) => boolean,
    private readonly joined?: (twin: Run) => void,
  ) {
    this.#admissions = new Admissions(parts);
  }

  dispatch(asked: Dispatch): void {
    const dispatch = this.trace.around?.(asked) ?? asked;
    try {
      const { options, from, retryOf } = dispatch;
      const task = this.#taskOf(dispatch);
      checkOptions('dispatch', options, DISPATCH_RULES);
      checkLimit('characters in an id', options?.id?.length ?? 0);
      if (options?.transaction && !this.parts.fleet)
        throw new HoldfastError('UNSUPPORTED', 'Only a PostgreSQL store can dispatch in a transaction.');
      const parent = from && activityOf(from.call.fiber);
      const meta = options?.meta ? checkMeta(options.meta) : (parent ?? retryOf)?.meta;
      const context = captureContext();
      const consider = ({ input }: Pick<Dispatch, 'input'>) => {
        const tags = mergeTags(task.tagsOf(input), options?.tags);
        this.#consider({ dispatch, task, input, tags, meta, context, parent });
      };
      // A run that is retried has its schema's output already.
      const schema = retryOf && !from ? undefined : task.schema;
      const valid = schema
        ? validate(`The input of the task "${task.name}"`, schema, dispatch.input)
        : dispatch;
      if (valid instanceof Promise) valid.then(consider).catch(dispatch.fail);
      else consider(valid);
    } catch (error) {
      dispatch.fail(error);
    }
  }

  startChild({
    call,
    path,
    task,
    input,
    options: { tags, priority, delayMs } = {},
    retryOf,
    accept,
    fail,
  }: ChildRequest): void {
    const earlier = retryOf === undefined ? undefined : this.parts.finder.kept(retryOf);
    // A hold can keep a cancelled child from unwinding until after a restart, but it begins no further step (G8).
    const hasAllSteps = earlier && (earlier.state.isFinal || earlier.isDecided || earlier.isCancelPending);
    this.dispatch({
      task,
      input,
      options: { whenPaused: 'queue', tags, delayMs, priority: priority ?? activityOf(call.fiber).priority },
      from: { call, path },
      retryOf: hasAllSteps && earlier.name === task ? earlier : undefined,
      accept,
      refuse: ({ reason, holds }) => fail(refused(`The child run "${task}"`, reason, holds)),
      fail,
    });
  }

  acquire(label: string): AcquireResult {
    check('acquire(label)', label, A.name);
    const { pauseDelegates, supervisor, tokens, holdIndex } = this.parts;
    pauseDelegates.ask();
    const verdict = supervisor.judgeToken();
    if (verdict === 'accepted') return { accepted: true, token: tokens.add(label) };
    return refusalOf(verdict, holdIndex.withReach(EVERYTHING));
  }

  #taskOf({ task: name, retryOf }: Dispatch): Task {
    const { config, fleet } = this.parts;
    // Whichever node has that version will claim it.
    if (retryOf && fleet?.executes === false && !config.taskAt(name, retryOf.task.version))
      return taskOfOthers(name, retryOf.task.version);
    const task = config.tasks.get(name);
    if (!task) throw unknownName('task', name, config.tasks.keys());
    const kept = retryOf ? config.taskAt(name, retryOf.task.version) : task;
    if (kept) return kept;
    const message = `The run has version ${retryOf?.task.version} of the task "${name}". List its handler in the task's previous.`;
    throw new HoldfastError('UNKNOWN_VERSION', message, { runId: retryOf?.id });
  }

  /** Delegates are user code, so they are asked before the batch. */
  #consider(checked: Checked): void {
    const { pauseDelegates, events, batch, supervisor } = this.parts;
    const { task, input, tags } = checked;
    const isStarted = supervisor.state.is.working;
    if (isStarted) pauseDelegates.ask();
    const isVetoed = isStarted === true && !events.hub.all('dispatch', { task: task.name, input, tags });
    batch.run(() => {
      try {
        this.#judge(checked, isVetoed);
      } catch (error) {
        checked.dispatch.fail(error);
      }
    });
  }

  #judge(checked: Checked, isVetoed: boolean): void {
    const { holdIndex, supervisor, events } = this.parts;
    const { dispatch, task, tags, parent } = checked;
    const { options = NO_OPTIONS, from } = dispatch;
    if (from && !from.call.isPending)
      throw new HoldfastError('ENDED', 'The parent no longer waits for this child.');
    const holds = holdIndex.over({
      kind: 'run',
      id: options.id,
      name: task.name,
      tags,
      parent,
    } satisfies Subject);
    const twin = from ? undefined : this.#twinOf(dispatch);
    const verdict = supervisor.judgeDispatch(task.name, {
      isBarredByHold: holds.length > 0 && options.whenPaused !== 'queue',
      isVetoed,
      isQueueFull: !twin && this.#isQueueFull(task, holds.length > 0 || Boolean(options.delayMs)),
      isChild: parent !== undefined,
    });
    if (verdict !== 'accepted') {
      const refusal = refusalOf(verdict, holds);
      events.emit('dispatch.refused', {
        task: task.name,
        tags,
        reason: refusal.reason,
        holds: refusal.holds,
      });
      if (parent && verdict === 'shutting-down') parent.interrupt();
      dispatch.refuse(refusal, tags);
    } else if (twin) {
      this.joined?.(twin);
      this.#admissions.join(dispatch, twin);
    } else this.#create(checked);
  }

  /** The run that a dispatch joins, instead of making another. */
  #twinOf({ task, options: { id, key } = NO_OPTIONS, retryOf }: Dispatch): Run | undefined {
    const { finder } = this.parts;
    const retry = retryOf && finder.retryOf(retryOf);
    const same = retry || id === undefined ? undefined : finder.kept(id);
    if (same) checkTwin({ task, retryOf }, same.name);
    return retry ?? same ?? (key === undefined ? undefined : finder.withKey(task, key));
  }

  /** A run that has a slot waiting for it does not count against the bound. */
  #isQueueFull(task: Task, mustWait: boolean): boolean {
    const { registry, gate, config } = this.parts;
    const { queued, delayed } = registry.unclaimed;
    return (
      registry.queued + registry.enqueuing + queued + delayed >=
      config.maxQueued + (mustWait ? 0 : gate.queue.freeSlots(task.name))
    );
  }

  #create({ dispatch, task, input, tags, meta, context, parent }: Checked): void {
    const { runs, time, registry } = this.parts;
    const {
      options: { id, key, priority, delayMs, signal } = NO_OPTIONS,
      external,
      from,
      retryOf,
    } = dispatch;
    // A worker's cycle is not stored, so nothing could rejoin its child after a restart.
    const isKept =
      !external && (!parent || (parent instanceof Run && parent.recorder === this.parts.recorder));
    const recorder = isKept ? this.parts.recorder : undefined;
    const inheritance = retryOf && inheritanceOf(this.parts, retryOf);
    const acceptance = recorder?.prepare(input, inheritance);
    const spec: RunSpec = {
      id: id ?? newRunId(),
      task,
      tags,
      input: recorder && acceptance ? recorder.keptInput(input, acceptance) : input,
      priority,
      key,
      meta,
      trace: dispatch.trace,
      context,
      dueAt: delayMs ? time.now() + delayMs : undefined,
      parent,
      lineage: parent && from && lineageUnder(parent, from.path),
      stepIdBase: retryOf?.stepIdBase ?? (parent && from && stepIdBaseUnder(parent, from.path)),
      recorder,
      past: inheritance && {
        steps: recorder ? undefined : inheritance.steps,
        messages: inheritance.messages,
      },
    };
    // A store without records takes `meta` as a value. It must refuse it now, while no run exists (G2).
    const terms = meta && recorder && !this.parts.keeper && laterTermsOf(runs.draft(spec));
    if (terms) recorder.encode(terms, 'meta');
    if (acceptance && !parent && this.enqueue?.(spec, acceptance, dispatch)) return;
    const elsewhere =
      external ??
      (from && parent instanceof Run && parent.recorder?.forChild?.(from.path, from.call.caller.epoch));
    const run = runs.create(Object.assign(spec, elsewhere));
    if (retryOf) registry.retries.set(retryOf.id, run.id);
    const stored = acceptance && recorder?.accepted(run, acceptance);
    // A child's acceptance shares its commit with what its parent records of it.
    if (from) dispatch.accept(run);
    if (stored) this.#admissions.admitOnceStored(dispatch, run, stored);
    else this.#admissions.admit(dispatch, run);
    if (signal) cancelOn(signal, run);
    if (!stored && !from) dispatch.accept(run);
  }
}

function refusalOf(reason: RefusalReason, holds: Iterable<StandingHold>): Refusal {
  return {
    accepted: false,
    reason,
    holds: reason === 'paused' ? [...holds].map((hold) => hold.toInfo()) : [],
  };
}
