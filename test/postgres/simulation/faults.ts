import type { Edit } from './library.js';
import type { Terms } from './terms.js';

interface Fault {
  readonly breaks: string;
  readonly name: string;
  readonly edit: Edit;
  /** They keep the search for it short. */
  readonly terms: Partial<Terms>;
}

const CALM: Partial<Terms> = {
  names: ['a', 'b'],
  leaseMs: 1500,
  latencyMs: 5,
  skewMs: 0,
  concurrency: 4,
  unloadAfterMs: 20,
  mishaps: 0,
  coldMs: 0,
  bursts: 14,
  pauses: 0,
  bodies: 0,
  troubles: 0,
  moves: ['step'],
  tasks: ['job'],
  tags: [[]],
};
const PAUSES = { ...CALM, pauses: 20 };
const MESSAGES: Partial<Terms> = { ...CALM, moves: ['receive'] };
const PARTITIONS: Partial<Terms> = { ...CALM, troubles: 8, kinds: ['partition'] };

export const FAULTS: readonly Fault[] = [
  {
    breaks: 'G3',
    name: 'the SQL lets a report from before a hold count for it',
    edit: ["'revision', revision, 'place'", "'revision', 0, 'place'"],
    terms: PAUSES,
  },
  {
    breaks: 'G3',
    name: 'a node that has heard of a hold counts as still',
    edit: ['if (hasHeard && !busy)', 'if (hasHeard)'],
    terms: PAUSES,
  },
  {
    breaks: 'G3',
    name: 'a node starts with the holds that it first read',
    edit: ['this.#listed ? [...this.#listed.values()] : holds', 'holds'],
    terms: { ...PAUSES, coldMs: 800, troubles: 8, kinds: ['deploy'] },
  },
  {
    breaks: 'G15',
    name: 'the SQL keeps a message that has been received',
    edit: ["IF q ? 'received' THEN", 'IF false THEN'],
    terms: MESSAGES,
  },
  {
    breaks: 'G15',
    name: 'a node does not store that a message has been received',
    edit: ['if (change.received !== void 0) this.#list', 'if (false) this.#list'],
    terms: MESSAGES,
  },
  {
    breaks: 'G17',
    name: "the SQL leaves out other nodes' permits",
    edit: ['INTO others FROM leases WHERE token <> my_token', 'INTO others FROM leases WHERE false'],
    terms: { ...CALM, tags: [['tenant:a']] },
  },
  {
    breaks: 'G17',
    name: 'a node does not tell of the starts that it has made',
    edit: ['if (wasMade) this.#made.push', 'if (false) this.#made.push'],
    terms: { ...CALM, tags: [['api']] },
  },
  {
    breaks: 'G18',
    name: 'the SQL takes a write under a lease that has run out',
    edit: ['AND ends_at > server_now() RETURNING', 'RETURNING'],
    terms: { ...PARTITIONS, kinds: ['outage'] },
  },
  {
    breaks: 'G18',
    name: 'a node goes on with its runs when its lease has run out',
    edit: ['leases.lapse();', ''],
    terms: PARTITIONS,
  },
  {
    breaks: 'G13',
    name: "the SQL gives a run's steps in another order",
    edit: ['FROM steps WHERE run = r.id ORDER BY seq)', 'FROM steps WHERE run = r.id ORDER BY seq DESC)'],
    terms: { ...CALM, moves: ['race', 'sleep'] },
  },
];
