import type { ActorRow, View } from '../view-types.js';
import { h, type Tag, t } from './dom.js';
import type { Session } from './session.js';
import { isEnding } from './top-bar.js';
import { button, chip, panel, roam, textBox } from './widgets.js';
import { count, shortId, toneOf } from './words.js';

const MOST_RUNS = 2000;
const DEEPEST_INDENT = 8;

/** Parents before their children. It keeps its own stack, since a chain of children may be very long. */
export function inTreeOrder(actors: readonly ActorRow[]): [ActorRow, level: number][] {
  const keys = new Set(actors.map(({ key }) => key));
  const children = new Map<string | undefined, ActorRow[]>();
  for (const actor of actors) {
    const parent = keys.has(actor.parent ?? '') ? actor.parent : undefined;
    if (!children.get(parent)?.push(actor)) children.set(parent, [actor]);
  }
  const under = (key: string | undefined, level: number) =>
    (children.get(key) ?? []).map((actor): [ActorRow, number] => [actor, level]).reverse();
  const ordered: [ActorRow, number][] = [];
  const stack = under(undefined, 1);
  for (let next = stack.pop(); next; next = stack.pop()) {
    ordered.push(next);
    stack.push(...under(next[0].key, next[1] + 1));
  }
  return ordered;
}

export function actorTree(session: Session, view: View): Tag {
  const { actor: chosen, find, mostRuns } = session.choices;
  const isListed = view.actors.some(({ key }) => key === chosen);
  const rows = inTreeOrder(view.actors).map(([actor, level], place) =>
    h(
      'div.actor',
      {
        key: actor.key,
        role: 'treeitem',
        'aria-level': level,
        'aria-selected': actor.key === chosen,
        tabindex: (isListed ? actor.key === chosen : place === 0) ? 0 : -1,
        style: `--level: ${Math.min(level - 1, DEEPEST_INDENT)}`,
        title: `${actor.machine} ${actor.name}${actor.isBlocker ? ', which a hold is waiting for' : ''}`,
        onclick: () => session.showLive(actor.key),
      },
      t(`span.mark.${actor.machine}.${toneOf(actor.place.name)}`),
      t('span.name', actor.name, ' ', t('small', actor.machine === 'worker' ? 'worker' : shortId(actor))),
      actor.isBlocker && t('span.blocks', 'blocks'),
      chip(actor.place.name),
    ),
  );
  const unsettled = Object.entries(view.runCounts).filter(([state, runs]) => runs > 0 && !isEnding(state));
  const total = unsettled.reduce((sum, [, runs]) => sum + runs, 0);
  const counts = unsettled.map(([state, runs]) =>
    button(
      `${runs.toLocaleString('en')} ${state}`,
      () => session.choose({ find: find === state ? '' : state }),
      {
        key: state,
        class: `chip ${toneOf(state)}`,
        'aria-pressed': find === state,
      },
    ),
  );
  return panel(
    'actors',
    'Actors',
    t('span.aside', count(total, 'live run'), view.tokens > 0 && `, ${count(view.tokens, 'token')}`),
    textBox('Find runs by task, id or state', find, (value) => session.choose({ find: value }), {
      type: 'search',
    }),
    h('div.tree', { role: 'tree', 'aria-label': 'Actors', onkeydown: roam }, rows),
    counts.length > 0 && t('div.counts', counts),
    view.hasMoreRuns &&
      t(
        'footer',
        'Not every run is listed.',
        mostRuns < MOST_RUNS && button('Show more', () => session.choose({ mostRuns: mostRuns + 300 })),
      ),
  );
}
