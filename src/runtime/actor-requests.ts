import type { AnyEventObject } from 'xstate';
import type { Activity } from '../actors/activity.js';
import { show } from '../base/check.js';
import { HoldfastError } from '../base/errors.js';
import type { Scope } from '../base/vocabulary.js';
import type { Kernel } from './kernel.js';
import { pause, resume } from './pause-calls.js';

/* An event sent to an actor does what the call of its name does. A mistake in one goes to the `error` listeners. */

export function requestOfSupervisor(kernel: Kernel, { type, ...fields }: AnyEventObject): void {
  switch (type) {
    case 'dispatch': {
      const fail = (error: unknown) => kernel.events.report(error, 'actor');
      kernel.intake.dispatch({ task: fields.task, input: fields.input, accept() {}, refuse() {}, fail });
      return;
    }
    case 'pause':
      pause(kernel, fields);
      return;
    case 'resume':
      void resume(kernel, fields.owner, fields.scope);
      return;
    case 'cancel':
      kernel.registry.runs.get(fields.runId)?.cancel(fields.reason);
      return;
    case 'shutdown':
    case 'xstate.stop':
      void kernel.lifecycle.shutdown();
      return;
    default:
      throw notPublic('The supervisor', type, 'dispatch, pause, resume, cancel and shutdown');
  }
}

export function requestOfActivity(
  kernel: Kernel,
  activity: Activity,
  { type, ...fields }: AnyEventObject,
): void {
  switch (type) {
    case 'pause':
      pause(kernel, fields, scopeOf(activity));
      return;
    case 'resume':
      void resume(kernel, fields.owner, scopeOf(activity));
      return;
    case 'cancel':
      activity.cancel(fields.reason);
      return;
    case 'shutdown':
      activity.interrupt();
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
