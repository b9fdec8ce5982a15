import { beforeEach, expect } from 'vitest';

const countListeners = () =>
  Object.fromEntries(
    ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGTSTP', 'SIGCONT', 'exit'].map((name) => [
      name,
      process.listenerCount(name),
    ]),
  );

// Runs after the test's own clean-ups, because `onTestFinished` callbacks run last first.
beforeEach(({ onTestFinished }) => {
  const before = countListeners();
  onTestFinished(() => expect(countListeners(), 'listeners left on the process').toEqual(before));
});
