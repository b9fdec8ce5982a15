import type { Job } from 'bullmq';
import type { Activity } from '../actors/activity.js';
import { type Context, LineContext } from '../actors/context.js';
import { Run } from '../actors/run.js';
import { Claim } from './claim.js';

/** The BullMQ job that a handler, a step or a child run works for, if any. Moving it is left to holdfast. */
export function jobOf(ctx: Context): Job | undefined {
  for (let at: Activity | undefined = LineContext.lineOf(ctx).attempt.activity; at; at = at.parent) {
    if (at instanceof Run && at.ledger instanceof Claim) return at.ledger.job;
  }
  return undefined;
}
