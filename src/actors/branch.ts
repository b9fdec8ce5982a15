import { HoldfastError } from '../base/errors.js';
import { checkLimit } from '../base/limits.js';
import type { Result } from '../base/vocabulary.js';
import { Call } from './call.js';
import { Line } from './line.js';

/**
 * Runs `body` as a line of control of its own, with a safe point before and after it.
 * With `keepAs`, its result is kept under that path, and a later attempt gets it without running the body.
 */
export function branch<Value>(
  parent: Line,
  label: string,
  body: (line: Line) => Value | PromiseLike<Value>,
  keepAs?: string,
): Promise<Value> {
  const { activity } = parent.attempt;
  const call = new Call<Value>(parent);
  call.passInTurn(() => {
    if (keepAs !== undefined && activity.steps?.has(keepAs)) return call.resolve(activity.steps.get(keepAs));
    const line = new Line(parent.attempt, parent, label, keepAs ?? `${parent.path}/#${escapeName(label)}`);
    call.waitFor('branch');
    let result: Result;
    let stored: Promise<void> | undefined;
    const leave = () => {
      call.finish(result);
      line.close();
    };
    line.execute(
      () => body(line),
      (ending) => {
        result = ending;
        try {
          if (keepAs !== undefined && ending.status === 'completed')
            stored = activity.keep(keepAs, ending.value);
        } catch (error) {
          result = { status: 'failed', error };
        }
      },
      () => (stored ? void stored.then(leave) : leave()),
    );
  });
  return call.promise;
}

export function step<Value>(parent: Line, name: string, body: (line: Line) => Value | PromiseLike<Value>) {
  const key = escapeName(name);
  if (countUse(parent, key) > 1) {
    const message = `The step name "${name}" is used twice in one context. Give each step its own name.`;
    throw new HoldfastError('DUPLICATE_STEP', message, { path: name });
  }
  return branch(parent, name, body, `${parent.path}/${key}`);
}

/** Returns how often this line has now used the name. */
export function countUse(line: Line, name: string): number {
  line.names ??= new Map();
  checkLimit(
    'steps and children of one run',
    Math.max(line.names.size, line.attempt.activity.steps?.size ?? 0) + 1,
  );
  const uses = (line.names.get(name) ?? 0) + 1;
  line.names.set(name, uses);
  return uses;
}

/** `/` parts a path and `#` marks a part that is not a step. */
export function escapeName(name: string): string {
  return name.replace(/[%/#]/g, encodeURIComponent);
}
