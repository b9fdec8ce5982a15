import { type Core, familyOf, hasHeldChild, isHeldStill, type Run } from '../runtime/extension.js';

/** Whether a hold has stopped the run, or a child that it waits for. */
export function isParked(run: Run): boolean {
  return !run.hasSlot && (isHeldStill(run) || hasHeldChild(run));
}

/**
 * Interrupts a run and its descendants together, since a child would begin steps for as long as its parent unwinds.
 * Unwinding runs user code, so what is parked is left as it is until its holds end (G3).
 */
export function stopUnlessParked({ batch }: Core, root: Run): void {
  const isBarred = (run: Run) => run !== root && !run.state.is.open && !run.isFree;
  batch.run(() => {
    for (const run of [...familyOf(root)].filter((each) => !isSpared(each) && !isBarred(each)))
      run.interrupt();
  });
}

export function isSpared(run: Run): boolean {
  return isParked(run) || (!run.hasSlot && [...familyOf(run)].some(hasParkedStep));
}

function hasParkedStep({ execution }: Run): boolean {
  return [...(execution?.openSteps.keys() ?? [])].some(({ tagged }) => tagged?.mustPark);
}
