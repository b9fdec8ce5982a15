import type { Activity } from '../../actors/activity.js';
import type { Batch } from '../../base/batch.js';
import { A, check } from '../../base/check.js';
import type { Time } from '../../base/clock.js';
import { createDelegateHub, type Unsubscribe } from '../../base/delegates.js';
import { HoldfastError } from '../../base/errors.js';
import type { DispatchQuestion, ErrorSource, SupervisorEvents } from '../api/events.js';
import { EVENT_TYPES } from '../api/events.js';

const UNTIMED = new Set<keyof SupervisorEvents>(['run.progress', 'worker.progress', 'error']);

/** The supervisor's delegates. Listeners are called after the batch that caused the event, in order. */
export class Events {
  readonly hub = createDelegateHub<SupervisorEvents, { dispatch: DispatchQuestion }>({
    onError: (error, type) => {
      if (type === 'error') console.error(error);
      else this.report(error, type === 'dispatch' ? 'delegate' : 'listener', String(type));
    },
  });

  constructor(
    private readonly batch: Batch,
    private readonly time: Time,
  ) {}

  on<Type extends keyof SupervisorEvents>(
    type: Type,
    listener: (event: SupervisorEvents[Type]) => unknown,
  ): Unsubscribe {
    check('on(type)', type, A.oneOf(...EVENT_TYPES));
    return this.hub.on(type, listener);
  }

  emit<Type extends keyof SupervisorEvents>(type: Type, event: Omit<SupervisorEvents[Type], 'at'>): void {
    if (this.hub.has(type)) this.batch.whole(() => this.queue(type, event));
  }

  /** Calls no listener before it returns, even outside a batch. */
  queue<Type extends keyof SupervisorEvents>(type: Type, event: Omit<SupervisorEvents[Type], 'at'>): void {
    const tags = 'tags' in event && { tags: [...(event.tags as string[])] };
    const told: object = Object.assign({}, event, tags, !UNTIMED.has(type) && { at: this.time.now() });
    this.batch.later(() => this.hub.emit(type, told as SupervisorEvents[Type]));
  }

  report(error: unknown, source: ErrorSource, name?: string): void {
    if (this.hub.has('error')) this.emit('error', { error, source, ...(name !== undefined && { name }) });
    else console.error(`holdfast: ${source}${name === undefined ? '' : ` "${name}"`} failed:`, error);
  }
}

/** What every event of a run says of it. */
export function ofRun({
  id,
  name,
  tags,
}: Activity): Pick<SupervisorEvents['run.accepted'], 'runId' | 'task' | 'tags'> {
  return { runId: id, task: name, tags };
}

export function reportStray(events: Events, { kind, id, name, subject }: Activity, problem: string): void {
  events.report(
    new HoldfastError('STRAY_WORK', `${subject} ${problem}.`, kind === 'run' ? { runId: id } : {}),
    kind,
    name,
  );
}
