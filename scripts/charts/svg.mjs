// Writes a laid-out graph as SVG. It carries classes and no colours: src/inspector/page/chart.css has those.
import { TEXT } from './layout.mjs';

const CORNER = 8;
const round = (value) => Math.round(value * 10) / 10;
const escaped = (text) => String(text).replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const point = ({ x, y }) => `${round(x)} ${round(y)}`;
const distance = (a, b) => Math.hypot(b.x - a.x, b.y - a.y);
const shift = (x, y) => `translate(${point({ x, y })})`;

function tag(name, attributes, ...contents) {
  const written = Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ` ${key}="${typeof value === 'number' ? round(value) : escaped(value)}"`);
  return `<${name}${written.join('')}${contents.length > 0 ? `>${contents.join('')}</${name}>` : '/>'}`;
}

function toward(from, to, length) {
  const share = length / (distance(from, to) || 1);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function lineOf({ sections: [{ startPoint, bendPoints = [], endPoint }] }) {
  const points = [startPoint, ...bendPoints, endPoint];
  const corners = bendPoints.map((bend, place) => {
    const [before, after] = [points[place], points[place + 2]];
    const radius = Math.min(CORNER, distance(before, bend) / 2, distance(bend, after) / 2);
    return `L${point(toward(bend, before, radius))}Q${point(bend)} ${point(toward(bend, after, radius))}`;
  });
  const neck = toward(endPoint, points.at(-2), 7);
  const [across, down] = [(endPoint.y - neck.y) / 2, (neck.x - endPoint.x) / 2];
  const barbs = [1, -1].map((side) => point({ x: neck.x + side * across, y: neck.y + side * down }));
  return [
    tag('path', { class: 'line', d: `M${point(startPoint)}${corners.join('')}L${point(neck)}` }),
    tag('path', { class: 'head', d: `M${point(endPoint)}L${barbs.join('L')}Z` }),
  ];
}

function textOf(lines, x, y) {
  return lines.map(({ moves, words }, place) => {
    const at = { class: 'phrase', x, y: y + place * TEXT.line, 'font-size': TEXT.small };
    const spans = words.map(({ text, kind }) => tag('tspan', { class: kind }, escaped(text)));
    return tag('text', { ...at, 'data-moves': moves.join(' ') || undefined }, spans.join(' '));
  });
}

function arrowOf(edge) {
  const kind = edge.arrow?.isSummary ? 'arrow summary' : 'arrow';
  return tag('g', { class: kind, 'data-moves': edge.arrow?.moves.join(' ') }, ...lineOf(edge));
}

function labelOf({ arrow, labels: [{ x, y, width, height, lines }] }) {
  return tag(
    'g',
    { class: 'label', 'data-moves': arrow.phrases.flatMap(({ moves }) => moves).join(' ') },
    tag('rect', { x, y, width, height, rx: 5 }),
    ...textOf(lines, x + 6, y + 14),
  );
}

function contentsOf({ x, y, boxes, edges }) {
  const parts = [
    ...edges.map(arrowOf),
    ...boxes.map(boxOf),
    ...edges.filter(({ arrow }) => arrow).map(labelOf),
  ];
  return tag('g', { transform: shift(x, y) }, ...parts.map((part) => `\n${part}`));
}

function boxOf({ state, lines, inside, x, y, width, height }) {
  if (!state) return tag('circle', { class: 'initial', cx: x + width / 2, cy: y + height / 2, r: width / 2 });
  const ring = { class: 'ring', x: 3, y: 3, width: width - 6, height: height - 6, rx: 6 };
  return tag(
    'g',
    { class: `state ${state.kind}`, 'data-state': state.path, transform: shift(x, y) },
    state.description ? tag('title', {}, escaped(state.description)) : '',
    tag('rect', { width, height, rx: 9 }),
    state.kind === 'final' ? tag('rect', ring) : '',
    tag('text', { class: 'name', x: TEXT.inset, y: 21, 'font-size': TEXT.title }, escaped(state.title)),
    ...textOf(lines, TEXT.inset, TEXT.header + 7),
    inside ? contentsOf(inside) : '',
  );
}

export function svgOf(machine) {
  const [width, height] = [Math.ceil(machine.width) + 4, Math.ceil(machine.height) + 4];
  const frame = { xmlns: 'http://www.w3.org/2000/svg', viewBox: `0 0 ${width} ${height}`, width, height };
  const named = { class: 'chart', role: 'img', 'aria-label': `The ${machine.state.title} statechart` };
  return tag('svg', { ...frame, ...named }, '\n', boxOf({ ...machine, x: 2, y: 2 }), '\n');
}
