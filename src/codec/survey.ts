import { HoldfastError, messageOf } from '../base/errors.js';
import { fieldsOf, isEnumerable, type Kind, type Kinds } from './kinds.js';

/** Far below the depth at which reading it back could run out of stack. */
const MAX_DEPTH = 500;
const LONGEST_PATH = 500;

/** One walk over a value. It refuses whatever would not come back the same, and says where that is. */
export class Survey {
  /** Whether JSON alone gives it back exactly. */
  isJson = true;
  readonly #seen = new Set<object>();
  readonly #trail: (string | number | { readonly label: string })[] = [];
  /** Never more than its encoded size, so that a huge value is refused before it is encoded. */
  #leastBytes = 0;

  constructor(
    private readonly kinds: Kinds,
    private readonly maxBytes: number,
    private readonly subject: string,
  ) {}

  visit(value: unknown): void {
    this.#count(typeof value === 'string' ? value.length : 1);
    if (typeof value === 'object') {
      if (value !== null) this.#visitObject(value);
    } else if (typeof value === 'function' || typeof value === 'symbol') {
      throw this.refusal(`it is a ${typeof value}`);
    } else if (typeof value === 'number') {
      if (!Number.isFinite(value) || Object.is(value, -0)) this.isJson = false;
    } else if (value === undefined || typeof value === 'bigint') this.isJson = false;
  }

  /** The error for the place that the walk has reached. */
  refusal(problem: string, cause?: unknown): HoldfastError {
    const parts = this.#trail.map((part) => {
      if (typeof part === 'object') return part.label;
      return typeof part === 'string' && /^[a-z_$][\w$]*$/i.test(part)
        ? `.${part}`
        : `[${JSON.stringify(part)}]`;
    });
    const path = this.subject + parts.join('');
    const shown = path.length > LONGEST_PATH ? `${path.slice(0, LONGEST_PATH)}…` : path;
    return new HoldfastError('NOT_STORABLE', `${shown} cannot be stored: ${problem}.`, { path, cause });
  }

  /** For what a getter or a proxy threw. */
  explain(error: unknown): HoldfastError {
    if (error instanceof HoldfastError && error.code === 'NOT_STORABLE') return error;
    return this.refusal(`reading it threw "${messageOf(error)}"`, error);
  }

  tooLarge(): HoldfastError {
    return this.refusal(`it is over the store's maxValueBytes of ${this.maxBytes}`);
  }

  #count(bytes: number): void {
    this.#leastBytes += bytes;
    if (this.#leastBytes <= this.maxBytes) return;
    if (bytes <= this.maxBytes) this.#trail.length = 0;
    throw this.tooLarge();
  }

  #visitObject(value: object): void {
    if (this.#seen.has(value)) {
      this.isJson = false;
      return;
    }
    this.#seen.add(value);
    if (this.#trail.length >= MAX_DEPTH) throw this.refusal(`it is nested more than ${MAX_DEPTH} deep`);
    const kind = this.kinds.of(value);
    if (!kind) throw this.refusal(describeStranger(value));
    if (kind.is !== 'Object' && kind.is !== 'Array') this.isJson = false;
    const symbol = Object.getOwnPropertySymbols(value).find((key) => isEnumerable(value, key));
    if (symbol && kind.is !== 'text') throw this.refusal(`it has the key ${String(symbol)}`);
    if (kind.is === 'Object' || kind.is === 'null' || kind.is === 'error') this.#visitFields(value);
    else if (kind.is === 'Array') this.#visitArray(value as unknown[]);
    else if (kind.is === 'view') this.#count((value as ArrayBufferView).byteLength);
    else this.#visitBuiltIn(value, kind);
  }

  #visitFields(value: object): void {
    const keys = Object.keys(value);
    const isPlain = !(value instanceof Error) && Object.getOwnPropertyNames(value).length === keys.length;
    if (!isPlain) this.isJson = false;
    for (const key of isPlain ? keys : fieldsOf(value)) {
      this.#trail.push(key);
      this.visit(Reflect.get(value, key));
      this.#trail.pop();
    }
  }

  #visitArray(array: unknown[]): void {
    const keys = Object.keys(array);
    if (keys.length !== array.length) this.isJson = false;
    for (const key of keys) {
      const index = Number(key) >>> 0;
      if (String(index) !== key || index >= array.length) throw this.#extra(key, 'an array');
      this.#visitAt(index, array[index]);
    }
  }

  #visitBuiltIn(value: object, { is }: Kind): void {
    const [extra] = Object.keys(value);
    if (extra !== undefined) throw this.#extra(extra, `a ${value.constructor.name}`);
    if (is === 'ArrayBuffer') this.#count((value as ArrayBuffer).byteLength);
    if (Reflect.get(value, 'resizable')) throw this.refusal('it is a resizable ArrayBuffer');
    if (Reflect.get(value, 'lastIndex')) throw this.refusal('it is a RegExp whose lastIndex is not 0');
    if (is !== 'Map' && is !== 'Set') return;
    let place = 0;
    for (const [key, item] of (value as Map<unknown, unknown>).entries()) {
      if (is === 'Map') this.#visitAt({ label: `.keys()[${place}]` }, key);
      const isNamed = is === 'Map' && (typeof key === 'string' || typeof key === 'number');
      this.#visitAt({ label: isNamed ? `.get(${JSON.stringify(key)})` : `.values()[${place}]` }, item);
      place++;
    }
  }

  #visitAt(part: number | { label: string }, value: unknown): void {
    this.#trail.push(part);
    this.visit(value);
    this.#trail.pop();
  }

  #extra(key: string, owner: string): HoldfastError {
    this.#trail.push(key);
    return this.refusal(`it is an extra property on ${owner}`);
  }
}

function describeStranger(value: object): string {
  const prototype = Object.getPrototypeOf(value);
  const name =
    (Object.hasOwn(prototype, 'constructor') && prototype.constructor?.name) || 'a class with no name';
  const remedy = value instanceof Error ? "List that class in the store's errorClasses" : 'Use plain data';
  return `it is an instance of ${name}, and would not come back as one. ${remedy}`;
}
