import { types } from 'node:util';
import { clipped } from './naming.js';

const LONGEST = 2000;
const MOST_VALUES = 200;
const MOST_MEMBERS = 20;
const DEEPEST = 4;

/**
 * A short text for any value. It runs none of the value's own code (no getter, `toJSON` or proxy trap), since
 * that could throw, or run during a `whilePaused` body (G9). `util.inspect` puts no bound on an object's keys.
 */
export function preview(root: unknown): string {
  let valuesLeft = MOST_VALUES;

  function listed<Item>(items: Iterable<Item>, show: (item: Item) => string): string {
    const shown: string[] = [];
    for (const item of items) {
      if (shown.length === MOST_MEMBERS || valuesLeft <= 0) return [...shown, '…'].join(', ');
      shown.push(show(item));
    }
    return shown.join(', ');
  }

  function describe(value: unknown, outer: readonly object[]): string {
    valuesLeft--;
    if (typeof value === 'string') return JSON.stringify(clipped(value));
    if (typeof value === 'function') return '[function]';
    if (typeof value !== 'object' || value === null) return clipped(String(value));
    if (types.isProxy(value)) return '[proxy]';
    if (outer.includes(value)) return '[circular]';
    if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) return `[${value.byteLength} bytes]`;
    if (types.isDate(value)) return Date.prototype.toUTCString.call(value);
    if (outer.length === DEEPEST) return '…';

    const inner = (each: unknown) => describe(each, [...outer, value]);
    const member = (key: PropertyKey) => {
      const property = Object.getOwnPropertyDescriptor(value, key);
      return property?.get ? '[getter]' : inner(property?.value);
    };
    if (types.isNativeError(value)) return `Error(${member('message')})`;
    if (Array.isArray(value)) return `[${listed(Array.prototype.keys.call(value), member)}]`;
    if (types.isSet(value)) return `Set(${listed(Set.prototype.values.call(value), inner)})`;
    if (types.isMap(value)) {
      return `Map(${listed(Map.prototype.entries.call(value), ([key, each]) => `${inner(key)} => ${inner(each)}`)})`;
    }
    return `{ ${listed(Object.keys(value), (key) => `${clipped(key, 80)}: ${member(key)}`)} }`;
  }

  try {
    return clipped(describe(root, []), LONGEST);
  } catch {
    return '[unprintable]';
  }
}
