import type { HoldInfo, Scope } from '../../base/vocabulary.js';
import type { ActorName, Entry } from '../view-types.js';

const STATES_BY_TONE = {
  busy: 'running streaming progress',
  requested: 'pausing requested closing aborting cancelling interrupting timingOut stopping disabling',
  still: 'paused confirmed withheld standingBy',
  waiting: 'waiting retrying restarting resuming ready',
  bad: 'failed refused unreachable',
};
const TONES = new Map(
  Object.entries(STATES_BY_TONE).flatMap(([tone, states]) => states.split(' ').map((state) => [state, tone])),
);

export const toneOf = (state: string) => TONES.get(state) ?? 'quiet';

export const count = (amount: number, noun: string) =>
  `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  const seconds = Math.max(0, ms) / 1000;
  const whole = (unit: number, of = Infinity) => Math.floor(seconds / unit) % of;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 60) return `${whole(1)} s`;
  if (seconds < 3600) return `${whole(60)} min ${whole(1, 60)} s`;
  return seconds < 86_400
    ? `${whole(3600)} h ${whole(60, 60)} min`
    : `${whole(86_400)} d ${whole(3600, 24)} h`;
}

export function clockTime(at: number): string {
  const date = new Date(at);
  return `${date.toTimeString().slice(0, 8)}.${String(date.getMilliseconds()).padStart(3, '0')}`;
}

export const scopeWords = (scope: Scope | undefined) =>
  Object.entries(scope ?? {})[0]?.join(' ') ?? 'everything';

/** Enough of a run's id to tell it from its neighbours. */
export const shortId = ({ machine, id }: ActorName) => (machine === 'run' ? id.slice(-6) : '');

export const holdWords = ({ owner, mode, scope, reason }: HoldInfo) =>
  `${owner}${reason ? `: ${reason}` : ''} (${mode}, ${scopeWords(scope)})`;

/** An entry as its subject, its verb and the rest. */
export function entryWords(entry: Entry): [subject: string, state: string, rest: string] {
  if (entry.kind === 'refused') {
    const owners = entry.owners.length > 0 ? ` by ${entry.owners.join(', ')}` : '';
    return [entry.task, 'refused', entry.reason + owners];
  }
  if (entry.kind !== 'move') return ['hold', entry.kind, holdWords(entry.hold)];
  const { actor, event, from, to } = entry;
  const change = from.name === to.name ? to.leaves.filter((leaf) => !from.leaves.includes(leaf)) : [];
  const rest =
    change.length > 0
      ? `now ${change.map((leaf) => leaf.split('.').slice(-2).join('.')).join(', ')}`
      : `from ${from.name}`;
  return [`${actor.name} ${shortId(actor)}`.trim(), to.name, `${event}, ${rest}`];
}
