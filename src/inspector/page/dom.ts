// A few lines in place of a UI library. Children are only ever text nodes and elements, so no name becomes markup.

type Listener = (event: never) => void;
type Props = Readonly<Record<string, string | number | boolean | undefined | Listener>>;

export interface Tag {
  readonly name: string;
  readonly props: Props;
  readonly children: readonly (Tag | string)[];
}

export type Child = Tag | string | false | undefined | readonly Child[];

const drawnFrom = new WeakMap<Node, Tag>();

function flatten(child: Child): (Tag | string)[] {
  if (!child) return [];
  return typeof child === 'string' || 'props' in child ? [child] : child.flatMap(flatten);
}

/** `selector` is a tag's name and its classes, as in `'span.chip.busy'`. */
export function h(selector: string, props: Props = {}, ...children: Child[]): Tag {
  const [name = 'div', ...classes] = selector.split('.');
  return { name, props: { class: classes.join(' ') || undefined, ...props }, children: flatten(children) };
}

/** Shorthand for an element with no attributes. */
export const t = (selector: string, ...children: Child[]) => h(selector, {}, ...children);

function setProp(element: HTMLElement, name: string, value: Props[string]): void {
  if (name.startsWith('on')) Reflect.set(element, name, value ?? null);
  // The content security policy allows styles set from script, and no style attribute.
  else if (name === 'style') element.style.cssText = String(value ?? '');
  else if (name === 'value' || name === 'checked') Reflect.set(element, name, value);
  else if (value === undefined || (value === false && !name.startsWith('aria-')))
    element.removeAttribute(name);
  else if (name !== 'key') element.setAttribute(name, String(value));
}

function update(element: HTMLElement, tag: Tag): void {
  const before = drawnFrom.get(element)?.props ?? {};
  drawnFrom.set(element, tag);
  if (!('data-drawn-elsewhere' in tag.props)) patch(element, tag.children);
  for (const name of Object.keys({ ...before, ...tag.props })) {
    if (before[name] !== tag.props[name]) setProp(element, name, tag.props[name]);
  }
}

const identityOf = (tag: Tag | string | undefined) =>
  typeof tag === 'object' ? `${tag.name} ${tag.props.key ?? tag.props.class?.toString().split(' ')[0]}` : '';

/** Makes the element's children match, keeping those that it can, so that focus, scrolling and typing survive. */
export function patch(parent: HTMLElement, children: readonly (Tag | string)[]): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of parent.childNodes) {
    const identity = identityOf(drawnFrom.get(node));
    if (!spare.get(identity)?.push(node)) spare.set(identity, [node]);
  }
  const nodes = children.map((child) => {
    const kept = spare.get(identityOf(child))?.shift();
    if (typeof child === 'string') {
      if (kept && kept.nodeValue !== child) kept.nodeValue = child;
      return kept ?? document.createTextNode(child);
    }
    const element = kept instanceof HTMLElement ? kept : document.createElement(child.name);
    update(element, child);
    return element;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}
