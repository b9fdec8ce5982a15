import type { WorkerAction } from '../protocol.js';
import type { ActorDetail, View } from '../view-types.js';
import type { ChartView, Moment } from './chart-view.js';
import { type Child, h, type Tag, t } from './dom.js';
import type { Session } from './session.js';
import { button, chip } from './widgets.js';
import { clockTime, entryWords, holdWords, scopeWords, toneOf } from './words.js';

const ACTIONS_WHEN: Readonly<Record<string, readonly WorkerAction[]>> = {
  created: ['disable'],
  stopped: ['start', 'disable'],
  failed: ['start', 'disable'],
  disabled: ['enable'],
};

/** The server's answer may still be about the actor that was chosen before. */
const detailOf = ({ view, choices }: Session) =>
  view?.chosen?.key === choices.actor ? view.chosen : undefined;

export function momentOf(session: Session): Moment {
  const { actor, entry } = session.choices;
  const machine = actor.slice(0, actor.indexOf(':'));
  if (entry) return { machine, place: entry.to, move: entry.kind === 'move' ? entry : undefined };
  const detail = detailOf(session);
  return { machine, place: detail?.place, move: detail?.lastMove };
}

function actionsFor(session: Session, { machine, id, holds, place }: ActorDetail): Child {
  if (machine !== 'run' && machine !== 'worker') return undefined;
  const scope = machine === 'run' ? { run: id } : { worker: id };
  const { owner, isStale } = session;
  const act = (text: string, onclick: () => void, isPossible = true) =>
    button(text, onclick, { disabled: isStale || !isPossible });
  const tell = (action: WorkerAction) => () => session.command('worker', { name: id, action });
  const isHeld = holds.some(
    (hold) => hold.isResumable && hold.owner === owner && scopeWords(hold.scope) === scopeWords(scope),
  );
  const isInCycle = place.leaves.some((leaf) => leaf.includes('.active.'));
  return [
    act(`Pause ${machine}`, () => session.pause(scope)),
    act(`Resume ${machine}`, () => session.command('resume', { owner, scope }), isHeld),
    machine === 'run'
      ? act('Cancel run', () =>
          session.command('cancel', { runId: id, reason: `${owner}, from the inspector` }),
        )
      : [
          act('Cancel cycle', tell('cancel'), isInCycle),
          (ACTIONS_WHEN[place.name] ?? (['wake', 'stop', 'disable'] as const)).map((action) =>
            act(
              action.replace(/^./, (first) => first.toUpperCase()),
              tell(action),
            ),
          ),
        ],
  ];
}

function factList({ machine, id, facts, holds }: ActorDetail): Child {
  const all = [
    ...(machine === 'run' ? [['Id', id] as const] : []),
    ...facts,
    ...(holds.length > 0 ? [['Held by', holds.map(holdWords).join('; ')] as const] : []),
  ];
  return (
    all.length > 0 &&
    t(
      'dl.facts',
      all.map(([label, text]) => t('div', t('dt', label), t('dd', text))),
    )
  );
}

function chartTools(session: Session, chart: ChartView): Tag {
  const toggle = (setting: 'withActions' | 'isExpanded') => () => {
    chart[setting] = !chart[setting];
    session.redraw();
  };
  return t(
    'div.tools',
    button('Actions', toggle('withActions'), {
      'aria-pressed': chart.withActions,
      title: "Show the machine's actions too",
    }),
    button('Follow', () => chart.follow(), {
      'aria-pressed': chart.isFollowing,
      title: 'Keep the active state in sight',
    }),
    button('Fit', () => chart.fit(), { title: 'Show the whole chart' }),
    button('Expand', toggle('isExpanded'), {
      'aria-pressed': chart.isExpanded,
      title: 'Give the chart more room',
    }),
    button('−', () => chart.zoom(0.8), { 'aria-label': 'Zoom out' }),
    button('+', () => chart.zoom(1.25), { 'aria-label': 'Zoom in' }),
  );
}

/** The chosen actor: its state, its controls and its chart. */
export function stage(session: Session, view: View, chart: ChartView): Tag {
  const { entry } = session.choices;
  const detail = detailOf(session);
  const { machine, place, move } = momentOf(session);
  const name = detail?.name ?? move?.actor.name ?? machine;
  const mayAct = detail && !detail.isFinal && !entry && !view.readOnly && view.state !== 'stopped';
  const last = move ? `${clockTime(move.at)}  ${move.from.name} → ${move.to.name} on ${move.event}` : '';
  return h(
    `section.stage.panel${chart.isExpanded ? '.expanded' : ''}`,
    { 'aria-label': 'Statechart' },
    t(
      'header',
      t('h2', name),
      name !== machine && t('span.kind', machine),
      place && chip(place.name),
      t('div.actions', mayAct && actionsFor(session, detail)),
    ),
    entry
      ? t(
          'div.past',
          t('span', t('b', `As it was at ${clockTime(entry.at)}`), ` ${entryWords(entry).join(' · ')}`),
          button('Back to live', () => session.showLive()),
        )
      : detail && factList(detail),
    h(`div.frame.${toneOf(place?.name ?? '')}`, {
      'data-drawn-elsewhere': true,
      tabindex: 0,
      role: 'group',
      'aria-label': `Chart. Active: ${place?.leaves.join(' and ') ?? 'unknown'}`,
    }),
    t(
      'footer',
      t('code.last', place ? last : 'The app does not remember this actor.'),
      chartTools(session, chart),
    ),
  );
}
