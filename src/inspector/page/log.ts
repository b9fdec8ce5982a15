import type { Entry } from '../view-types.js';
import { h, type Tag, t } from './dom.js';
import { type Session, SUPERVISOR } from './session.js';
import { chip, panel, roam, textBox } from './widgets.js';
import { clockTime, count, entryWords } from './words.js';

const MOST_ROWS = 150;
const searchTexts = new WeakMap<Entry, string>();

function matches(entry: Entry, words: readonly string[]): boolean {
  const text =
    searchTexts.get(entry) ??
    [...entryWords(entry), entry.kind === 'move' ? entry.actor.key : ''].join(' ').toLowerCase();
  searchTexts.set(entry, text);
  return words.every((word) => text.includes(word));
}

export function showEntry(session: Session, entry: Entry): void {
  const actor = entry.kind === 'move' ? entry.actor.key : SUPERVISOR;
  const frozenLog = session.choices.frozenLog?.includes(entry)
    ? session.choices.frozenLog
    : session.history.entries;
  session.choose({ actor, entry, frozenLog });
}

export function eventLog(session: Session): Tag {
  const { history, choices } = session;
  const words = choices.filter.toLowerCase().split(/\s+/).filter(Boolean);
  const entries = choices.frozenLog ?? history.entries;
  const found = words.length > 0 ? entries.filter((entry) => matches(entry, words)) : entries;
  const shown = found.slice(-MOST_ROWS).reverse();
  const tabStop = shown.find((entry) => entry === choices.entry) ?? shown[0];
  const rows = shown.map((entry) => {
    const [subject, state, rest] = entryWords(entry);
    return h(
      'div.entry',
      {
        key: entry.seq,
        role: 'option',
        'aria-selected': entry === choices.entry,
        tabindex: entry === tabStop ? 0 : -1,
        title: `${subject}: ${rest}`,
        onclick: () => (entry === choices.entry ? session.showLive() : showEntry(session, entry)),
      },
      t('time', clockTime(entry.at)),
      t('div.lines', t('div', subject), t('small', rest)),
      chip(state),
    );
  });
  const newer = history.cursor - (entries.at(-1)?.seq ?? 0);
  const holdStill = {
    onpointerenter: () => session.choose({ frozenLog: entries }),
    onpointerleave: () => choices.entry || session.choose({ frozenLog: undefined }),
  };
  return panel(
    'log',
    'Events',
    choices.frozenLog &&
      t('span.aside', newer > 0 ? `held still, ${newer.toLocaleString('en')} newer` : 'held still'),
    textBox('Filter events', choices.filter, (filter) => session.choose({ filter }), { type: 'search' }),
    rows.length === 0
      ? t('p.empty', words.length > 0 ? 'No event matches.' : 'Nothing has happened yet.')
      : h('div.entries', { role: 'listbox', 'aria-label': 'Events', onkeydown: roam, ...holdStill }, rows),
    history.skipped > 0 &&
      t('footer', `${count(history.skipped, 'event')} came too fast or too early to show.`),
  );
}
