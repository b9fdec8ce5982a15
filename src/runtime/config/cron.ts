import { Cron, CronPattern } from 'croner';
import { invalidOption, show } from '../../base/check.js';
import { messageOf } from '../../base/errors.js';

/** With `no-wildcard` each time that is written out, as in `30 2,14 * * *`, comes once on a day when clocks change. */
const SYNTAX = { mode: '5-or-6-parts', fixedTimeRule: 'no-wildcard' } as const;

/** The ticks of a cron text in a zone, in milliseconds since 1970. croner only counts them, and sets no timer. */
export class Ticks {
  readonly #cron: Cron;

  constructor(subject: string, text: string, timezone: string) {
    try {
      new Intl.DateTimeFormat('en', { timeZone: timezone });
    } catch {
      throw invalidOption(
        `${subject}.timezone`,
        `must be a zone such as "Europe/Paris", but is ${show(timezone)}`,
      );
    }
    try {
      // `Cron` alone would take a date as well.
      new CronPattern(text, timezone, SYNTAX);
      this.#cron = new Cron(text, { ...SYNTAX, timezone });
    } catch (error) {
      const problem = messageOf(error).replace(/^\w+: |\.$/g, '');
      throw invalidOption(`${subject}.cron`, `must be a cron text, but is ${show(text)}: ${problem}`);
    }
    if (this.after(0) === Infinity)
      throw invalidOption(`${subject}.cron`, `names no day that exists: ${show(text)}`);
  }

  after(time: number): number {
    return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  }

  /** The last one up to and including this time. */
  latest(time: number): number {
    return this.#cron.previousRuns(1, new Date(Math.floor(time) + 1))[0]?.getTime() ?? -Infinity;
  }
}
