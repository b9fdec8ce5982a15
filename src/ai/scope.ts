import { asJson } from '../base/json.js';
import { activityOf, type Context, countedIn, type Fiber, FiberContext, Run } from '../runtime/extension.js';

/** A handler's or a step's context, whatever messages its task takes. */
export type AnyContext = Omit<Context, 'receive' | 'step'>;

/**
 * Finds the fiber that a call belongs to: the context's own, or the step inside it whose code is calling. Replay
 * skips a finished step, so a tool that asks a model must not move the count of the calls around it. In a try that has
 * failed, the call is refused as that try's own would be.
 */
export function scopeOf(ctx: AnyContext): () => Fiber {
  const own = FiberContext.fiberOf(ctx as Context);
  return () => countedIn(own, own.innermost());
}

export function signalFor(fiber: Fiber, callers: AbortSignal | undefined): AbortSignal {
  return callers ? AbortSignal.any([fiber.signal, callers]) : fiber.signal;
}

/** A value that the store cannot keep is kept as the JSON that a model would be sent, since it has been paid for. */
export function storable<Value>(fiber: Fiber, value: Value): Value {
  const run = activityOf(fiber);
  try {
    if (run instanceof Run) run.recorder?.encode(value, 'result');
    return value;
  } catch {
    return (asJson(value) ?? value) as Value;
  }
}
