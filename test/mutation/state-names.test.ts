import { expect, test } from 'vitest';
import { created } from '../support/harness.js';

test('status and listeners name only the outer states of the supervisor', async () => {
  const { supervisor, clock } = created();
  const states = [supervisor.status().state];
  supervisor.on('state.changed', ({ state }) => states.push(state));
  await supervisor.start();
  supervisor.acquire('request');
  void supervisor.shutdown({ graceMs: 1, abortMs: 1 });
  await clock.advance(2);
  expect(states).toEqual(['created', 'running', 'stopping', 'stopped']);
});
