import { HoldfastError, messageOf } from '../base/errors.js';

interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

type SchemaResult<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly SchemaIssue[] };

/** The part of a Standard Schema that is used here. Schemas of zod, valibot and ArkType fit. */
export interface InputSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => SchemaResult<Output> | Promise<SchemaResult<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

type Valid = { readonly input: unknown };

/** Throws or rejects with `INVALID_INPUT`. */
export function validate(task: string, schema: InputSchema, input: unknown): Valid | Promise<Valid> {
  const invalid = (problem: string, fields: object) =>
    new HoldfastError('INVALID_INPUT', `The input of the task "${task}" is not valid: ${problem}`, fields);
  const read = (result: SchemaResult<unknown>): Valid => {
    if (!result.issues) return { input: result.value };
    throw invalid(result.issues.slice(0, 10).map(describe).join('; '), { issues: result.issues });
  };
  const crash = (cause: unknown): never => {
    throw invalid(`its schema threw "${messageOf(cause)}"`, { cause });
  };
  let result: ReturnType<InputSchema['~standard']['validate']>;
  try {
    result = schema['~standard'].validate(input);
  } catch (error) {
    return crash(error);
  }
  return result instanceof Promise ? result.then(read, crash) : read(result);
}

function describe({ message, path = [] }: SchemaIssue): string {
  const where = path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.');
  return where ? `${where}: ${message}` : message;
}
