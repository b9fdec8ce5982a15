import { isRecord, rule, show } from '../base/check.js';
import { HoldfastError } from '../base/errors.js';
import type { Job, JobId } from './types.js';

export const A_JOB_ID = rule(
  'a string or a finite number',
  (value) => typeof value === 'string' || Number.isFinite(value),
);

/** Checks what `read` returned. A source that ignores the cursor would otherwise be drained for ever. */
export function checkBatch(jobs: unknown, after: JobId | undefined): readonly Job[] {
  if (!Array.isArray(jobs)) throw badSource(`${show(jobs)}, not an array of jobs`);
  const seen = new Set<unknown>();
  for (const job of jobs) {
    const id: unknown = isRecord(job) ? job.id : undefined;
    if (!A_JOB_ID.accepts(id)) throw badSource(`a job whose id is ${show(id)}, not ${A_JOB_ID.expected}`);
    if (id === after) throw badSource(`the job ${show(id)}, when asked for the jobs after that one`);
    if (seen.has(id)) throw badSource(`the job ${show(id)} twice`);
    seen.add(id);
  }
  // The source may hand over a list of its own, and go on changing it.
  return [...jobs];
}

function badSource(what: string): HoldfastError {
  return new HoldfastError('INVALID_INPUT', `The job source's read() returned ${what}.`);
}
