import { inspect } from 'node:util';
import { type ErrorCode, HoldfastError, messageOf } from '../base/errors.js';

const DEEPEST_CAUSE = 8;
const BUILT_IN = [TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError];

/** Anything thrown, fit to cross threads. A plain clone would drop an error's `code` and other fields. */
export type Thrown =
  | { readonly value: unknown }
  | {
      readonly name: string;
      readonly message: string;
      readonly stack: string | undefined;
      readonly fields: Readonly<Record<string, Thrown>>;
    };

/** The value itself, or a description of one that cannot be cloned. */
export function cloneable(value: unknown): unknown {
  try {
    // A retry reads `Retry-After` from these.
    return value instanceof Headers ? Object.fromEntries(value) : structuredClone(value);
  } catch {
    return inspect(value);
  }
}

/** It never throws, whatever getters the error has. */
export function packThrown(error: unknown, depth = 0): Thrown {
  try {
    return error instanceof Error ? packError(error, depth) : { value: cloneable(error) };
  } catch {
    return { value: messageOf(error) };
  }
}

function packError(error: Error, depth: number): Thrown {
  const own = Object.entries({ ...error, ...('cause' in error && { cause: error.cause }) });
  const fields = depth < DEEPEST_CAUSE ? own.map(([key, value]) => [key, packThrown(value, depth + 1)]) : [];
  const { name, message, stack } = error;
  return { name: String(name), message: String(message), stack, fields: Object.fromEntries(fields) };
}

export function unpackThrown(thrown: Thrown): unknown {
  if ('value' in thrown) return thrown.value;
  const { name, message, stack } = thrown;
  const fields = Object.fromEntries(
    Object.entries(thrown.fields).map(([key, it]) => [key, unpackThrown(it)]),
  );
  const error =
    name === 'HoldfastError'
      ? new HoldfastError(fields.code as ErrorCode, message)
      : new (BUILT_IN.find((type) => type.name === name) ?? Error)(message);
  return Object.assign(error, fields, { stack }, error.name !== name && { name });
}
