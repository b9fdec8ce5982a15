import type { AnyEventObject } from 'xstate';
import type { Activity } from '../../actors/activity.js';
import { show } from '../../base/check.js';
import { HoldfastError } from '../../base/errors.js';
import type { Scope } from '../../base/vocabulary.js';
import type { Parts } from './parts.js';
import { pause, resume } from './pause-calls.js';
import { cancel, dismiss } from './stop-calls.js';

/* An event sent to an actor does what the call of its name does. A mistake in one goes to the `error` listeners. */

export function requestOfSupervisor(parts: Parts, { type, ...fields }: AnyEventObject): void {
  switch (type) {
    case 'dispatch': {
      const fail = (error: unknown) => parts.events.report(error, 'actor');
      parts.dispatcher.dispatch({ task: fields.task, input: fields.input, accept() {}, refuse() {}, fail });
      return;
    }
    case 'pause':
      pause(parts, fields);
      return;
    case 'resume':
      void resume(parts, fields.owner, fields.scope);
      return;
    case 'cancel':
      parts.cancels.byId(fields.runId, fields.reason);
      if (typeof fields.runId === 'string') parts.node?.mailCancel(fields.runId, fields.reason);
      return;
    case 'shutdown':
    case 'xstate.stop':
      void parts.lifecycle.shutdown();
      return;
    default:
      throw notPublic('The supervisor', type, 'dispatch, pause, resume, cancel and shutdown');
  }
}

export function requestOfActivity(
  parts: Parts,
  activity: Activity,
  { type, ...fields }: AnyEventObject,
): void {
  switch (type) {
    case 'pause':
      pause(parts, fields, scopeOf(activity));
      return;
    case 'resume':
      void resume(parts, fields.owner, scopeOf(activity));
      return;
    case 'cancel':
      cancel(parts, activity, fields.reason);
      return;
    case 'shutdown':
      dismiss(parts, activity);
      return;
    default:
      throw notPublic(activity.subject, type, 'pause, resume, cancel and shutdown');
  }
}

export function scopeOf({ kind, id }: Activity): Scope {
  return kind === 'run' ? { run: id } : { worker: id };
}

function notPublic(subject: string, type: unknown, known: string): HoldfastError {
  return new HoldfastError(
    'ILLEGAL_TRANSITION',
    `${subject} takes no ${show(type)} event. It takes ${known}.`,
  );
}
