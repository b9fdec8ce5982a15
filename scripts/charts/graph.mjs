// Reads a machine's definition into states and arrows, with the words that a picture shows.
//
// Only siblings are joined by arrows, so no line ever crosses a state's border. A transition to another level is
// written out in its source state, and adds to the arrow between the two states that contain its ends.

const nameOf = (item) => (typeof item === 'string' ? item : (item.type ?? item.name) || 'inline');
const pathOf = (node) => node.path.join('.');
const descend = (node) => [node, ...Object.values(node.states).flatMap(descend)];
const lineage = (node) => (node ? [...lineage(node.parent), node] : []);

const actionsOf = (actions) =>
  actions.map((action) => (action.type === 'xstate.raise' ? `raise ${action.event.type}` : nameOf(action)));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

/** A state's transitions, in the order in which XState tries them. */
function movesOf(source) {
  return [...source.transitions, ['', source.always ?? []]].flatMap(([event, list]) =>
    list.flatMap(({ guard, actions, target = [undefined] }, place) => {
      const condition = guard ? nameOf(guard) : place > 0 ? 'else' : undefined;
      return target.map((to) => ({
        source,
        target: to,
        event,
        guard: condition,
        actions: actionsOf(actions),
      }));
    }),
  );
}

function eventsOf(moves) {
  const words = moves.map(({ event }) => event.replace(/^xstate\.after\.([^.]+).*/, 'after $1') || 'always');
  return [...new Set(words)].join(', ');
}

/** The two siblings that a transition goes between, unless one end contains the other. */
function endsOf({ source, target }) {
  const [from, to] = [lineage(source), lineage(target)];
  if (source === target) return [source, target];
  const level = from.findIndex((node, depth) => node !== to[depth]);
  return level < 0 || !to[level] ? undefined : [from[level], to[level]];
}

const isDirect = ({ source, target }) => target !== undefined && source.parent === target.parent;

/** One phrase for each set of transitions that differ only in their event, in the order of their guards. */
function phrasesOf(moves, restOf) {
  const groups = groupBy(moves, (move) => `${move.guard} ${restOf(move)}`);
  return groups
    .sort((a, b) => a.at(-1).id - b.at(-1).id)
    .map((same) => ({
      moves: same.map(({ id }) => id),
      events: eventsOf(same),
      guard: same[0].guard && `[${same[0].guard}]`,
      rest: restOf(same[0]),
    }));
}

export function graphOf(machine, { withActions }) {
  const nodes = descend(machine.root);
  const moves = nodes.flatMap(movesOf).map((move, id) => ({ id, ...move }));
  const effectOf = ({ actions }) => (withActions && actions.length > 0 ? `/ ${actions.join(', ')}` : '');
  const shortNameOf = (node) =>
    nodes.filter(({ key }) => key === node.key).length > 1 ? node.path.slice(-2).join('.') : node.key;
  const outcomeOf = (move) =>
    move.target ? `→ ${shortNameOf(move.target)} ${effectOf(move)}`.trim() : effectOf(move) || '/ stay';

  function notesOf(node) {
    const own = moves.filter(({ source }) => source === node);
    // Without actions, one that stays put is shown only where it explains another's `else`.
    const isShown = (move) => withActions || own.some(({ event, target }) => target && event === move.event);
    const written = own.filter((move) => !isDirect(move) && isShown(move));
    const passings = ['entry', 'exit'].map((events) => {
      return { moves: [], events, rest: effectOf({ actions: actionsOf(node[events]) }) };
    });
    return [...passings.filter(({ rest }) => rest), ...phrasesOf(written, outcomeOf)];
  }

  function arrowsIn(node) {
    const inside = moves.filter((move) => move.target && endsOf(move)?.[0].parent === node);
    return groupBy(inside, (move) => endsOf(move).map(pathOf).join()).map((same) => {
      const [source, target] = endsOf(same[0]).map(pathOf);
      const direct = same.filter(isDirect);
      const ids = same.map(({ id }) => id);
      const phrases =
        direct.length > 0 ? phrasesOf(direct, effectOf) : [{ moves: ids, events: eventsOf(same) }];
      return { source, target, moves: ids, isSummary: direct.length === 0, phrases };
    });
  }

  const stateOf = (node) => ({
    path: pathOf(node),
    title: node.type === 'parallel' ? `${node.key} (parallel)` : node.key,
    kind: node.parent ? `${node.type}${node.parent.type === 'parallel' ? ' region' : ''}` : 'machine',
    description: node.description,
    notes: notesOf(node),
    initial: node.type === 'compound' ? pathOf(node.initial.target[0]) : undefined,
    children: Object.values(node.states).map(stateOf),
    arrows: arrowsIn(node),
  });

  return {
    root: stateOf(machine.root),
    moves: moves.map(({ id, source, target, event, guard }) => {
      return { id, source: pathOf(source), target: target && pathOf(target), event, guard };
    }),
  };
}
