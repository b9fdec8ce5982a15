import { isRecord } from '../base/check.js';
import type { SupervisorEvents } from '../runtime/extension.js';
import type { Seat } from './thread-flags.js';
import type { Thrown } from './thrown.js';

/** Notifications beyond this many unread are dropped, so that a blocked thread cannot fill the memory. */
export const MOST_UNREAD_EVENTS = 100_000;

// A connection's own shared words.
export const UNREAD_EVENTS = 0;
/** Set while a `voted` message is on its way, so that a vote which flickers cannot flood the main thread. */
export const UNREAD_VOTE = 1;
/** From here on, one word for each task. */
export const FIRST_VETO = 2;

/** Waits in the port from its making, so that connecting needs no round trip. */
export interface Greeting {
  readonly type: 'holdfast.greeting';
  readonly tasks: readonly string[];
  readonly seat: Seat;
  readonly flagWords: Int32Array<SharedArrayBuffer>;
  readonly words: Int32Array<SharedArrayBuffer>;
}

export type Method =
  'status' | 'run' | 'dispatch' | 'cancel' | 'pause' | 'resume' | 'confirmed' | 'release' | 'report';

/** Only a call carries users' values, so a message that cannot be read is a call. */
export type ToSupervisor =
  | { readonly type: 'call'; readonly id: number; readonly method: Method; readonly args: readonly unknown[] }
  | { readonly type: 'listen'; readonly event: keyof SupervisorEvents; readonly isOn: boolean }
  | { readonly type: 'forgetHold'; readonly id: number }
  | { readonly type: 'voted' | 'goodbye' };

/** The outcome of the run that call `id` dispatched is the answer to `-id`. */
export type ToThread =
  | { readonly type: 'answer'; readonly id: number; readonly value: unknown }
  | { readonly type: 'refusal'; readonly id: number; readonly error: Thrown }
  | { readonly type: 'unreadable'; readonly afterId: number; readonly problem: string }
  | { readonly type: 'event'; readonly event: keyof SupervisorEvents; readonly payload: unknown };

/** Converts the parts of an event or an outcome that are users' own: what was thrown, and what was returned. */
export function convertParts(
  record: unknown,
  thrown: (part: never) => unknown,
  value: (part: unknown) => unknown = (part) => part,
): unknown {
  if (!isRecord(record)) return record;
  return {
    ...record,
    ...('error' in record && { error: thrown(record.error as never) }),
    ...(record.status === 'cancelled' && { reason: thrown(record.reason as never) }),
    ...('value' in record && { value: value(record.value) }),
    ...('outcome' in record && { outcome: convertParts(record.outcome, thrown, value) }),
  };
}
