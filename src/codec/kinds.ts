import type { ErrorClasses } from './error-classes.js';

/** Views of bytes that every supported version of Node has. */
export const VIEWS = {
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
} as const;

const CONTAINERS = ['Object', 'Array', 'Map', 'Set'] as const;
const LEAVES = ['Date', 'RegExp', 'ArrayBuffer'] as const;

/** How an object is stored. `name` is the class of an error or a view. */
export interface Kind {
  readonly is: (typeof CONTAINERS | typeof LEAVES)[number] | 'null' | 'text' | 'view' | 'error';
  readonly name?: string;
}

/** Tells an object's kind by its exact prototype, because a subclass would come back as its base. */
export class Kinds {
  readonly #byPrototype = new WeakMap<object, Kind | undefined>([
    [Buffer.prototype, { is: 'view', name: 'Buffer' }],
    [URL.prototype, { is: 'text' }],
    [URLSearchParams.prototype, { is: 'text' }],
  ]);

  constructor(private readonly errors: ErrorClasses) {}

  of(value: object): Kind | undefined {
    const prototype: object | null = Object.getPrototypeOf(value);
    if (prototype === null) return { is: 'null' };
    const kind = this.#byPrototype.get(prototype) ?? this.#classify(prototype);
    if (kind) this.#byPrototype.set(prototype, kind);
    return kind;
  }

  #classify(prototype: object): Kind | undefined {
    const name = nativeNameOf(prototype);
    const errorName = this.errors.nameOf(prototype, name);
    if (errorName !== undefined) return { is: 'error', name: errorName };
    if (name !== undefined && Object.hasOwn(VIEWS, name)) return { is: 'view', name };
    const is = [...CONTAINERS, ...LEAVES].find((each) => each === name);
    return is && { is };
  }
}

/** By name, so that values from another realm, such as a `vm` context, are known too. */
function nativeNameOf(prototype: object): string | undefined {
  const maker: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  if (typeof maker !== 'function' || maker.prototype !== prototype) return undefined;
  return /^function (\w+)\(\) \{ \[native code\] \}$/.exec(Function.prototype.toString.call(maker))?.[1];
}

/** The names of an object's data. A method that is not enumerable is behaviour, as a prototype's are. */
export function fieldsOf(value: object): string[] {
  const names = Object.getOwnPropertyNames(value).filter((name) => {
    const field = Object.getOwnPropertyDescriptor(value, name);
    return field?.enumerable || typeof field?.value !== 'function';
  });
  // Its data is behind getters that work only on the original.
  return value instanceof DOMException ? [...new Set(['name', 'message', 'code', ...names])] : names;
}

export function isEnumerable(value: object, key: PropertyKey): boolean {
  return Object.prototype.propertyIsEnumerable.call(value, key);
}
