import { asyncVariable } from '../../base/async-context.js';

const current = asyncVariable<Scope<unknown>>();

/** What asynchronous work knows of the fiber that began it. A socket or a dispatched run may keep it for ever. */
export class Scope<Fiber> {
  /** Set if it has failed with calls pending, and may be tried again. The code that awaits those goes on. */
  failed: Fiber | undefined;

  constructor(
    /** Until its code ends. */
    public fiber: Fiber | undefined,
    private readonly outer: Scope<Fiber> | undefined,
  ) {}

  run<Value>(work: () => Value): Value {
    return current.run(this, work);
  }

  /** The innermost open fiber inside this scope that the running code is part of, or with `orFailed` a failed one. */
  innermost(orFailed = false): Fiber | undefined {
    let inner: Fiber | undefined;
    for (let at = current.getStore() as Scope<Fiber> | undefined; at; at = at.outer) {
      if (at === this) return inner;
      inner ??= at.fiber ?? (orFailed ? at.failed : undefined);
    }
    return undefined;
  }
}
