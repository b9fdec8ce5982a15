import { expect, test } from 'vitest';
import { print } from './counts.js';
import { ALPHABET, enumerate } from './system/enumerate.js';

const DEPTH = 3;

test(`G1-G12 hold for two runs, one worker and two owners, in every order of up to ${DEPTH} commands`, async () => {
  const orders = await enumerate(DEPTH);
  expect(orders).toBeGreaterThan(ALPHABET.length ** (DEPTH - 1));
  print(`${orders} orders`);
});
