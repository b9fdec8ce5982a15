import { describe, expect, test, vi } from 'vitest';
import { Mailbox } from '../../src/actors/execution/mailbox.js';
import { ANY_MESSAGE, matches } from '../../src/actors/execution/matching.js';
import { lower } from '../support/limits.js';

const A = { type: 'a' };
const B = { type: 'b' };
const record = (number, id, value) => ({ number, id, sentAt: number * 10, value });

describe('G15: a mailbox', () => {
  test('goes on from its records: what waits, which ids are spent, and the next number', () => {
    const mailbox = new Mailbox([
      record(1, 'spent', undefined),
      record(2, undefined, A),
      record(5, 'new', B),
    ]);
    expect(mailbox).toMatchObject({ size: 2, lastNumber: 5, isStoring: false, oldest: { value: A } });
    expect(mailbox.withId('new')).toBeDefined();
    expect(mailbox.withId('other')).toBeUndefined();
    mailbox.remove(mailbox.oldest, 'received');
    expect(mailbox.records()).toEqual([record(1, 'spent', undefined), record(5, 'new', B)]);
    expect(mailbox.add(A, undefined, 0).number).toBe(6);
  });

  test('gives its records in the order of sending, with or without ids', () => {
    const mailbox = new Mailbox();
    const records = [record(1, undefined, A), record(2, 'x', B), record(3, undefined, A)];
    for (const { value, id, sentAt } of records) mailbox.add(value, id, sentAt);
    expect(mailbox.records()).toEqual(records);
  });

  test.for([
    ['received', 'x', [record(1, 'x', undefined)]],
    ['refused', 'x', []],
    ['received', undefined, []],
  ])('keeps only the id of a received message: %s, with the id %s', ([why, id, left]) => {
    const mailbox = new Mailbox();
    mailbox.remove(mailbox.add(A, id, 10), why);
    expect(mailbox.records()).toEqual(left);
  });

  test('still knows the ids of the messages that it drops', () => {
    const mailbox = new Mailbox();
    mailbox.add(A, 'x', 10);
    mailbox.add(B, undefined, 20);
    mailbox.dropMessages();
    expect(mailbox.size).toBe(0);
    expect(mailbox.records()).toEqual([record(1, 'x', undefined)]);
  });

  test('that is full of ids refuses another id, but no message without one and none already accepted', () => {
    lower('message ids of one run', 1);
    const mailbox = new Mailbox();
    mailbox.remove(mailbox.add(A, 'x', 0), 'received');
    expect(() => mailbox.add(A, 'y', 0)).toThrow('at most 1 message ids of one run');
    mailbox.add(A, undefined, 0);
    mailbox.addAccepted(A, 'y', 0);
    expect(mailbox.size).toBe(2);
  });

  test('is still storing its latest message when an earlier one is received', () => {
    const mailbox = new Mailbox();
    const earlier = mailbox.add(A, undefined, 0);
    mailbox.add(B, undefined, 0).storing = new Promise(() => {});
    mailbox.remove(earlier, 'received');
    expect(mailbox.isStoring).toBe(true);
  });
});

describe('a pattern', () => {
  const message = { type: 'a', n: 0, none: null, to: { x: 1, y: 2 } };

  test.for([
    ['any type', ANY_MESSAGE, true],
    ['its type among others', { types: ['b', 'a'] }, true],
    ['another type', { types: ['b'] }, false],
    ['another type with its field', { types: ['b'], match: { n: 0 } }, false],
    ['any type with its field', { types: ['*'], match: { n: 0 } }, true],
    ['any type with another value', { types: ['*'], match: { n: 1 } }, false],
    ['one field of two', { types: ['a'], match: { n: 0, none: 1 } }, false],
    ['a number as text', { types: ['a'], match: { n: '0' } }, false],
    ['the other zero', { types: ['a'], match: { n: -0 } }, true],
    ['null', { types: ['a'], match: { none: null } }, true],
    ['null for a missing field', { types: ['a'], match: { missing: null } }, false],
    ['an equal object', { types: ['a'], match: { to: { y: 2, x: 1 } } }, true],
    ['another object', { types: ['a'], match: { to: { x: 1 } } }, false],
  ])('is judged alike by a comparison, a search and a watcher: %s', ([, pattern, fits]) => {
    expect(matches(message, pattern)).toBe(fits);
    const mailbox = new Mailbox();
    const watcher = vi.fn();
    mailbox.find({ types: ['a'], match: { unwatched: 1 } });
    const stop = mailbox.watch(pattern, watcher);
    expect(mailbox.isWatchedFor(message)).toBe(fits);
    const letter = mailbox.add(message, undefined, 0);
    expect(mailbox.find(pattern)).toBe(fits ? letter : undefined);
    stop();
    expect(mailbox.isWatchedFor(message)).toBe(false);
    mailbox.add(message, undefined, 0);
    expect(watcher).toHaveBeenCalledTimes(Number(fits));
  });
});

describe('the cost of a send', () => {
  const on = (...fields) => ({ types: ['a'], match: Object.fromEntries(fields.map((field) => [field, 1])) });

  /** Each index reads its own fields of a new message. */
  function readsOfSend(mailbox) {
    const reads = [];
    const get = (target, field) => {
      reads.push(field);
      return target[field];
    };
    mailbox.add(new Proxy(A, { get }), undefined, 0);
    return reads;
  }

  test('includes no index for a receive that takes every message', () => {
    const mailbox = new Mailbox();
    mailbox.watch(ANY_MESSAGE, () => {});
    mailbox.find(ANY_MESSAGE);
    expect(readsOfSend(mailbox)).toEqual([]);
  });

  test('does not grow when the same fields are matched in another order', () => {
    const mailbox = new Mailbox();
    mailbox.find(on('x', 'y'));
    const reads = readsOfSend(mailbox);
    mailbox.find(on('y', 'x'));
    expect(readsOfSend(mailbox)).toEqual(reads);
  });

  test('falls past eight sets of fields to those in use, and no open receive misses its message', () => {
    const mailbox = new Mailbox();
    const indexed = () => new Set(readsOfSend(mailbox).filter((field) => field !== 'type'));
    const watcher = vi.fn();
    mailbox.watch(on('open'), watcher);
    for (const field of 'abcdefg') mailbox.watch(on(field), () => {})();
    expect(indexed()).toEqual(new Set(['open', ...'abcdefg']));
    mailbox.find(on('ninth'));
    expect(indexed()).toEqual(new Set(['open', 'ninth']));
    const letter = mailbox.add({ type: 'a', open: 1, g: 1 }, undefined, 0);
    expect(watcher).toHaveBeenCalledOnce();
    expect(mailbox.find(on('g'))).toBe(letter);
  });
});
