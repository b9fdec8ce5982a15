import type { Blocker } from '../../base/vocabulary.js';
import type { HoldRow, NodeRow, Some, View } from '../view-types.js';
import { type Child, h, type Tag, t } from './dom.js';
import type { Session } from './session.js';
import { button, chip, choice, panel, textBox } from './widgets.js';
import { count, duration, scopeWords, toneOf } from './words.js';

const MODES = [
  ['drain', 'Work under way goes on to its end'],
  ['park', 'Work under way stops at its next safe point'],
  ['abort', 'Work under way is aborted, and queued again with its finished steps'],
] as const;

/** It may be cut short, so the whole is its tooltip. */
const smallPrint = (text: string) => h('small', { title: text }, text);

function wordsFor({ state, holds, blockers }: View): [headline: string, detail: string] {
  const scoped = holds.count > 0 ? `, except under ${count(holds.count, 'scoped hold')}` : '';
  const waitsFor = blockers.count > 0 ? ` Waiting for ${count(blockers.count, 'blocker')}.` : '';
  const words: Record<string, [string, string]> = {
    created: ['Not started', 'The app has not finished start() yet.'],
    running: ['Running', `Work may begin${scoped}.`],
    pausing: [
      'Pause requested',
      `Not confirmed: nothing can start, but work may still be running.${waitsFor}`,
    ],
    paused: ['Paused', 'Confirmed: nothing is running, and nothing can start.'],
    stopping: ['Shutting down', 'No new work is accepted.'],
    stopped: ['Stopped', 'The supervisor has shut down.'],
  };
  return words[state] ?? [state, ''];
}

/** A page that has lost touch never says "Paused": the hold may have ended since. */
export function verdictOf({ view, isStale, trouble }: Session): {
  tone: string;
  headline: string;
  detail: string;
} {
  if (!view) return { tone: 'quiet', headline: 'Connecting', detail: trouble };
  const [headline, detail] = wordsFor(view);
  if (!isStale) return { tone: toneOf(view.state), headline, detail };
  return {
    tone: 'bad',
    headline: 'Stale',
    detail: `${trouble || 'The app is slow to answer.'} Trying again.`,
  };
}

function controls(session: Session, view: View): Tag {
  const { mode, owner, reason } = session.choices;
  const isOff = session.isStale || view.state === 'stopped';
  const hasOwnHold = view.holds.items.some(
    (hold) => hold.isResumable && !hold.scope && hold.owner === session.owner,
  );
  const onsubmit = (event: Event) => {
    event.preventDefault();
    session.pause();
  };
  return h(
    'form.controls',
    { onsubmit },
    textBox('Reason', reason, (value) => session.choose({ reason: value })),
    textBox('Owner', owner, (value) => session.choose({ owner: value }), { placeholder: 'As operator' }),
    choice('Mode', MODES, mode, (value) => session.choose({ mode: value })),
    h('button.primary', { disabled: isOff }, 'Pause'),
    button('Resume', () => session.command('resume', { owner: session.owner }), {
      disabled: isOff || !hasOwnHold,
      title: `Ends the hold of "${session.owner}", and no other`,
    }),
  );
}

function holdRow(session: Session, view: View, hold: HoldRow): Tag {
  const { owner, reason, mode, scope, since, expiresAt, confirmed, isResumable } = hold;
  const release = () => {
    const isMeant =
      owner === session.owner || confirm(`This hold belongs to "${owner}". End it on their behalf?`);
    if (isMeant) session.command('resume', { owner, scope });
  };
  const expiry = expiresAt === undefined ? '' : ` · ends in ${duration(expiresAt - view.now)}`;
  return h(
    'li',
    { key: JSON.stringify([owner, scope]) },
    chip(confirmed ? 'confirmed' : 'requested'),
    t(
      'div.lines',
      h('div', { title: reason }, t('b', owner), reason && ` ${reason}`),
      smallPrint(`${mode} · ${scopeWords(scope)} · for ${duration(view.now - since)}${expiry}`),
    ),
    isResumable &&
      !view.readOnly &&
      button('Release', release, { disabled: session.isStale, 'aria-label': `Release the hold of ${owner}` }),
  );
}

function blockerRow(session: Session, view: View, { kind, id, name, step, busyMs, node }: Blocker): Tag {
  const key = `${kind}:${id}`;
  const isHere = view.actors.some((actor) => actor.key === key && actor.isBlocker);
  const doing = step === undefined ? '' : `${kind === 'node' ? '' : 'in step '}${step}`;
  return h(
    'li',
    { key: `${node} ${key}` },
    chip('requested', kind),
    t(
      'div.lines',
      t('div', isHere ? button(name, () => session.showLive(key), { class: 'plain' }) : t('b', name)),
      smallPrint([doing, kind !== 'node' && node && `on ${node}`].filter(Boolean).join(' · ')),
    ),
    t('span.busy-for', `busy ${duration(busyMs)}`),
  );
}

function nodeRow(session: Session, view: View, { name, state, leaseLeftMs, blockers }: NodeRow): Tag {
  const lease =
    leaseLeftMs < 0 ? `lease ran out ${duration(-leaseLeftMs)} ago` : `lease ${duration(leaseLeftMs)}`;
  const named = blockers.items.map((each) => `${each.name}${each.step ? ` (${each.step})` : ''}`).join(', ');
  const waits = blockers.count > 0 ? `${count(blockers.count, 'blocker')}: ${named}` : 'no blockers';
  return t(
    'li',
    chip(state === 'live' ? 'running' : state, state),
    t('div.lines', t('div', t('b', name), ` ${lease}`), smallPrint(waits)),
    !view.readOnly &&
      button('Pause', () => session.pause({ node: name }), {
        disabled: session.isStale,
        'aria-label': `Pause the node ${name}`,
      }),
  );
}

function card<Item>(
  name: string,
  title: string,
  some: Some<Item>,
  row: (item: Item) => Tag,
  empty: string,
): Tag {
  const more = some.count - some.items.length;
  return panel(
    name,
    title,
    some.count > 0 && t('span.tally', some.count.toLocaleString('en')),
    some.count === 0
      ? t('p.empty', empty)
      : t('ul.rows', some.items.map(row), more > 0 && t('li.more', `and ${more.toLocaleString('en')} more`)),
  );
}

export function banner(session: Session): Child {
  const { view, isStale, silentMs, choices } = session;
  const { tone, headline, detail } = verdictOf(session);
  const lastSeen = view && isStale && `Last heard ${duration(silentMs)} ago, when it was ${view.state}.`;
  return t(
    'div.banner',
    h(
      `section.verdict.panel.${tone}`,
      { 'aria-label': 'State' },
      h('div.words', { role: 'status' }, t('h2', headline), t('p', detail)),
      lastSeen && t('p.last-seen', lastSeen),
      choices.failure && h('p.failure', { role: 'alert' }, choices.failure),
      view && !view.readOnly && controls(session, view),
    ),
    view && [
      card(
        'holds',
        'Holds',
        view.holds,
        (hold) => holdRow(session, view, hold),
        'Nobody has paused anything.',
      ),
      card(
        'blockers',
        'Waiting for',
        view.blockers,
        (each) => blockerRow(session, view, each),
        'No hold is waiting for anything.',
      ),
      view.nodes &&
        card(
          'nodes',
          'Nodes',
          { items: view.nodes, count: view.nodes.length },
          (node) => nodeRow(session, view, node),
          'No node has joined.',
        ),
    ],
  );
}
