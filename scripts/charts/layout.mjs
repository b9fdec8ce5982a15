// Places states and arrows with ELK, from the innermost state outwards. Text is monospaced, so its size is known
// without a browser.
import ELK from 'elkjs';

export const TEXT = { title: 15, small: 12, line: 15, header: 32, inset: 11 };
const PADDING = 14;
/** Width over height: the shapes that a group offers its parent. */
const SHAPES = { wide: 3, tall: 0.8 };

const elk = new ELK();
const OPTIONS = {
  'elk.algorithm': 'layered',
  'elk.padding': '[top=0,left=0,bottom=0,right=0]',
  'elk.layered.cycleBreaking.strategy': 'MODEL_ORDER',
  'elk.layered.nodePlacement.strategy': 'NETWORK_SIMPLEX',
  'elk.layered.spacing.nodeNodeBetweenLayers': 14,
  'elk.layered.spacing.edgeNodeBetweenLayers': 14,
  'elk.layered.spacing.edgeEdgeBetweenLayers': 7,
  'elk.spacing.nodeNode': 16,
  'elk.spacing.edgeNode': 12,
  'elk.spacing.edgeEdge': 8,
  'elk.spacing.edgeLabel': 0,
  'elk.spacing.nodeSelfLoop': 20,
};

const lengthOf = (words) => words.reduce((sum, { text }) => sum + text.length + 1, -1);
const widthOf = (columns, size) => Math.ceil(columns * size * 0.61);
const widest = (lines) => widthOf(Math.max(0, ...lines.map(({ words }) => lengthOf(words))), TEXT.small);

/** Breaks a phrase into lines, and indents all but the first. A mark stays with the word after it. */
function wrap({ moves, events, guard, rest }, columns) {
  const wordsOf = (text, kind) =>
    text ? text.split(/(?<![→/]|raise|after) /).map((word) => ({ text: word, kind })) : [];
  const [first, ...words] = [
    ...wordsOf(events, 'event'),
    ...wordsOf(guard, 'guard'),
    ...wordsOf(rest, 'outcome'),
  ];
  const lines = [[first]];
  for (const word of words) {
    if (lengthOf([...lines.at(-1), word]) <= columns) lines.at(-1).push(word);
    else lines.push([{ ...word, text: `\u00a0${word.text}` }]);
  }
  return lines.map((line) => ({ moves, words: line }));
}

function headingOf({ title, notes }, columns) {
  const lines = notes.flatMap((note) => wrap(note, columns));
  const width = Math.max(widthOf(title.length, TEXT.title), widest(lines)) + 2 * TEXT.inset;
  return { lines, width, height: TEXT.header + (lines.length > 0 ? lines.length * TEXT.line + 5 : 0) };
}

function edgeOf(arrow, place) {
  const lines = arrow.phrases.flatMap((phrase) => wrap(phrase, 18));
  const size = { width: widest(lines) + 12, height: lines.length * TEXT.line + 5 };
  const label = { text: 'label', lines, ...size, layoutOptions: { 'elk.edgeLabels.inline': true } };
  return { id: `arrow:${place}`, arrow, sources: [arrow.source], targets: [arrow.target], labels: [label] };
}

async function arrange(state, boxes, direction) {
  const start =
    state.initial === undefined ? [] : [{ id: ':start', sources: [':dot'], targets: [state.initial] }];
  const graph = await elk.layout({
    id: ':group',
    layoutOptions: { ...OPTIONS, 'elk.direction': direction },
    children: [
      ...start.map(() => ({ id: ':dot', width: 10, height: 10 })),
      ...boxes.map(({ state: { path }, width, height }) => ({ id: path, width, height })),
    ],
    edges: [...start, ...state.arrows.map(edgeOf)],
  });
  const heading = headingOf(state, Math.max(40, graph.width / widthOf(1, TEXT.small)));
  const width = Math.max(heading.width, graph.width + 2 * PADDING);
  return {
    state,
    lines: heading.lines,
    width,
    height: heading.height + 4 + graph.height + PADDING,
    inside: {
      x: (width - graph.width) / 2,
      y: heading.height + 4,
      boxes: graph.children.map((placed) => ({
        ...boxes.find((box) => box.state.path === placed.id),
        ...placed,
      })),
      edges: graph.edges,
    },
  };
}

/** The arrangement that can be drawn largest in a frame of this shape. */
function bestFor(shape, arrangements) {
  const frameOf = ({ width, height }) => Math.max(width / shape, height);
  return arrangements.reduce((best, each) => (frameOf(each) < frameOf(best) ? each : best));
}

async function arrangementsOf(state) {
  if (state.children.length === 0) return [{ state, ...headingOf(state, 30) }];
  const offers = await Promise.all(state.children.map(arrangementsOf));
  const shapes = offers.some((offer) => offer.length > 1) ? [SHAPES.wide, SHAPES.tall] : [SHAPES.wide];
  return Promise.all(
    shapes.flatMap((shape) => {
      const boxes = offers.map((offer) => bestFor(shape, offer));
      return ['RIGHT', 'DOWN'].map((direction) => arrange(state, boxes, direction));
    }),
  );
}

export async function layOut(root, shape) {
  return bestFor(shape, await arrangementsOf(root));
}
