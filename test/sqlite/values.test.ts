import { deepStrictEqual } from 'node:assert';
import { readFileSync } from 'node:fs';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { HoldfastError } from 'holdfast';
import { expect, test, vi } from 'vitest';
import { createCodec } from '../../src/codec/codec.js';
import { readStoreStatus } from '../../src/sqlite/offline.js';
import { lives } from './lives.js';

class ApiError extends TypeError {
  status = 429;
}
class Point {}

const { encode, decode } = createCodec({ maxValueBytes: 100_000, errorClasses: { ApiError } });
/** Through UTF-8, as in the file. */
const roundTrip = (value) => decode(Buffer.from(encode(value, 'input')).toString());
const thrownBy = (body) => {
  try {
    return body();
  } catch (error) {
    return error;
  }
};

test.each(
  Object.entries({
    primitives: [undefined, null, Number.NaN, -0, -Infinity, 2n ** 80n, '', '~', 'é\0\r\n\ufeff', '\ud83d'],
    'half a surrogate pair beside a Date': { '\udc00': ['\ud83d', '😀', new Date(0)] },
    'half a surrogate pair in a pattern or a bare object': [
      new RegExp(String.fromCharCode(0xd83d)),
      Object.assign(Object.create(null), { '\udc00': 1 }),
    ],
    collections: new Map([[{ key: 1 }, new Set([undefined, /a+/giu, new URL('https://example.com/?a')])]]),
    bytes: [
      Buffer.from('abc'),
      new Uint8Array([1, 2, 3]).subarray(1),
      new Float64Array([0.1]),
      new ArrayBuffer(2),
    ],
    'a sparse array': Object.assign([], { 2: 'x', length: 5 }),
    'a key named __proto__': [JSON.parse('{"__proto__":{"a":1}}'), undefined],
    'no prototype': Object.assign(Object.create(null), { a: 1 }),
    'errors with class, fields and cause': [
      new AggregateError([new RangeError('a')], 'all', { cause: new ApiError('b', { cause: 7n }) }),
      new HoldfastError('TIMEOUT', 'late', { runId: 'r' }),
      thrownBy(() => readFileSync('/no/such/file')),
    ],
  }),
)('%s come back exactly', (_, value) => {
  deepStrictEqual(roundTrip(value), value);
  for (const item of Array.isArray(value) ? value : []) deepStrictEqual(roundTrip(item), item);
  expect(encode(roundTrip(value), 'input')).toBe(encode(value, 'input'));
});

test('large bytes are written as the same text as small ones, wherever they stand', () => {
  const sample = (size) => {
    const [a, b, c] = ['aaa', 'bbb', 'ccc'].map((text) => Buffer.from(text.repeat(size)));
    return { first: new Map([[a, '😀']]), again: a, equal: Buffer.from(a), deep: [[b], new Uint8Array(c)] };
  };
  const grown = encode(sample(1), 'input').replace(/YWFh|YmJi|Y2Nj/g, (base64) => base64.repeat(1000));
  expect(encode(sample(1000), 'input')).toBe(grown);
  deepStrictEqual(roundTrip(sample(1000)), sample(1000));
  const limitedTo = (maxValueBytes) => createCodec({ maxValueBytes }).encode(sample(1000), 'input');
  expect(limitedTo(Buffer.byteLength(grown))).toBe(grown);
  expect(() => limitedTo(Buffer.byteLength(grown) - 1)).toThrow('maxValueBytes');
});

test('any generated value comes back exactly', () => {
  const anything = fc.anything({
    stringUnit: 'binary',
    ...Object.fromEntries(
      ['BigInt', 'Date', 'Map', 'Set', 'NullPrototype', 'TypedArray', 'SparseArray'].map((kind) => [
        `with${kind}`,
        true,
      ]),
    ),
  });
  const roomy = createCodec({});
  fc.assert(
    fc.property(anything, (value) => void expect(roomy.decode(roomy.encode(value, 'input'))).toEqual(value)),
    { seed: 6, numRuns: 1000 },
  );
});

test('shared references, cycles, stacks and hidden fields are kept', () => {
  const error = new Error('loop');
  const shared = Object.defineProperty({ error }, 'requestId', { value: 'r1' });
  error.cause = { error, shared };
  const [a, b] = roundTrip([shared, shared]);
  expect(a).toBe(b);
  expect(a.error.cause.error).toBe(a.error);
  expect(a.error.cause.shared).toBe(a);
  expect([a.requestId, Object.keys(a), a.error.stack]).toEqual(['r1', ['error'], error.stack]);
});

test("an abort reason, Node's own errors and another realm's values are known", () => {
  const { reason } = AbortSignal.abort();
  expect(roundTrip(reason)).toBeInstanceOf(DOMException);
  expect(roundTrip(reason)).toMatchObject({ name: 'AbortError', message: reason.message, code: 20 });
  expect(roundTrip(thrownBy(() => new URL('nonsense')))).toMatchObject({
    name: 'TypeError',
    code: 'ERR_INVALID_URL',
  });
  const foreign = runInNewContext('({ list: [new Map([[1, new Date(2)]]), new TypeError("t")] })');
  expect(roundTrip(foreign)).toStrictEqual({ list: [new Map([[1, new Date(2)]]), new TypeError('t')] });
});

test("a view's neighbours in its buffer are not stored", () => {
  expect(encode(new Uint8Array(90_000).subarray(0, 3), 'input').length).toBeLessThan(100);
});

test.each([
  ['input.a[1].run', { a: [0, { run() {} }] }],
  ['input["two words"]', { 'two words': Symbol('s') }],
  ['input.get("k").at', new Map([['k', { at: new Point() }]])],
  ['input.keys()[0]', new Map([[new Point(), 1]])],
  ['input.values()[1]', new Set([1, Promise.resolve()])],
  ['input.list', { list: new (class Stack extends Array {})() }],
  ['input.cache', { cache: new (class Lru extends Map {})() }],
  ['input.child', { child: Object.create({ inherited: 1 }) }],
  ['input.index', 'abc'.match(/b/)],
  ['input.zone', Object.assign(new Date(0), { zone: 'UTC' })],
  ['input.pattern', { pattern: Object.assign(/a/g, { lastIndex: 1 }) }],
  ['input.keyed', { keyed: { [Symbol('s')]: 1 } }],
  ['input.cause', new Error('outer', { cause: new (class Unlisted extends Error {})() })],
  ['input.shared', { shared: new SharedArrayBuffer(1) }],
  ['input.trap', Object.defineProperty({}, 'trap', { enumerable: true, get: () => JSON.parse('{') })],
  ['input.text', { text: 'x'.repeat(100_001) }],
  ['input', { text: 'é'.repeat(60_000) }],
  ['input', Array(3).fill('x'.repeat(40_000))],
  [`input${'[0]'.repeat(500)}`, Array.from({ length: 100_000 }).reduce((inner) => [inner], 0)],
])('what would come back changed is refused with its path (%#)', (path, value) => {
  expect(thrownBy(() => encode(value, 'input'))).toMatchObject({ code: 'NOT_STORABLE', path });
});

test('an input that cannot be stored leaves nothing behind, and a step or an output fails its run', async () => {
  const { boot, path } = lives();
  const job = vi.fn();
  const { supervisor } = await boot({
    tasks: { job, step: (_, ctx) => ctx.step('s', () => [new Point()]), output: () => ({ job }) },
  });
  await expect(supervisor.dispatch('job', { job }, { key: 'k' })).rejects.toMatchObject({
    path: 'input.job',
  });
  await expect(supervisor.run('step')).rejects.toMatchObject({ code: 'NOT_STORABLE', path: 'result[0]' });
  await expect(supervisor.run('output')).rejects.toMatchObject({ code: 'NOT_STORABLE', path: 'output.job' });
  expect(job).not.toHaveBeenCalled();
  expect((await readStoreStatus(path)).runs).toMatchObject({ queued: 0, begun: 0, failed: 2 });
});

test('an output at the very edge of the size limit has the same outcome before and after a restart', async () => {
  const { boot } = lives({ maxValueBytes: 1024 });
  const first = await boot({ tasks: { job: (length) => 'x'.repeat(length) } });
  const runs = [await first.begin('job', 900), await first.begin('job', 1020)];
  await first.crash();
  const { supervisor } = await boot();
  expect(runs.map(({ id }) => supervisor.getRun(id).status().state)).toEqual(['completed', 'failed']);
  expect(runs.map((run) => run.status().state)).toEqual(['completed', 'failed']);
});

async function storedFailure(thrown, writing, reading = writing) {
  const { boot } = lives();
  const first = await boot({ tasks: { job: () => Promise.reject(thrown) } }, writing);
  const run = await first.begin('job');
  expect((await run.settled).error).toBe(thrown);
  await first.crash();
  return (await (await boot({}, reading)).supervisor.getRun(run.id).settled).error;
}

test('a thrown error keeps all that can be kept, and lists the rest in notStored', async () => {
  const cause = Object.assign(new Error('reset'), { code: 'ECONNRESET', socket: new Point() });
  const thrown = Object.assign(new ApiError('slow down', { cause }), { headers: new Headers() });
  const unlisted = await storedFailure(thrown, {});
  expect(Object.getPrototypeOf(unlisted)).toBe(TypeError.prototype);
  expect(unlisted).toMatchObject({ message: 'slow down', status: 429, stack: thrown.stack });
  expect(unlisted.notStored).toEqual(['class ApiError', 'headers']);
  expect(unlisted.cause).toMatchObject({ message: 'reset', code: 'ECONNRESET', notStored: ['socket'] });

  const listed = await storedFailure(thrown, { errorClasses: { ApiError } });
  expect([listed instanceof ApiError, listed.notStored]).toEqual([true, ['headers']]);
});

test('an error whose class is no longer listed says so', async () => {
  const error = await storedFailure(new ApiError('old'), { errorClasses: { ApiError } }, {});
  expect(error).toMatchObject({
    name: 'ApiError',
    message: 'old',
    status: 429,
    notStored: ['class ApiError'],
  });
});

test('a run ends in the store whatever it threw', async () => {
  const hostile = Object.defineProperty(new Error('trap'), 'field', { get: () => JSON.parse('{') });
  expect(await storedFailure(hostile, {})).toMatchObject({ message: 'trap' });
  expect(await storedFailure(Symbol('odd'), {})).toBe('Symbol(odd)');
  expect((await storedFailure(new Error('x'.repeat(5000)), { maxValueBytes: 1024 })).notStored).not.toEqual(
    [],
  );
});

test('G15: a message that no longer fits the store fails its receive, and stays for a retry', async () => {
  const { boot } = lives();
  const tasks = { job: async (_, ctx) => (await ctx.receive('go')).text.length };
  const first = await boot({ tasks });
  const { id } = await first.begin('job');
  first.supervisor.pause();
  await first.supervisor.send(id, { type: 'go', text: 'x'.repeat(2000) });
  await first.crash();

  const second = await boot({ tasks }, { maxValueBytes: 1024 });
  await second.supervisor.resume();
  await second.flush();
  expect((await second.supervisor.describeRun(id)).outcome).toMatchObject({
    error: { code: 'NOT_STORABLE' },
  });
  await second.stop();

  const { supervisor } = await boot({ tasks });
  const { run } = await supervisor.retry(id);
  expect(await run.settled).toEqual({ status: 'completed', value: 2000 });
});
