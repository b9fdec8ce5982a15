import { expect, onTestFinished, test, vi } from 'vitest';
import { Database } from '../../src/postgres/database.js';
import { fleet } from './nodes.js';

test('a node starts, though its connection for hints takes seconds to open', async () => {
  const { client } = Database.prototype;
  const slow = vi.spyOn(Database.prototype, 'client').mockImplementationOnce(function () {
    const made = client.call(this);
    const connect = made.connect.bind(made);
    made.connect = () => [connect(), vi.advanceTimersByTime(3000)][0];
    return made;
  });
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => {
    slow.mockRestore();
    vi.useRealTimers();
  });
  const a = fleet().create('a', { tasks: { job: () => 'done' } });
  await a.start();
  expect(await a.run('job')).toBe('done');
});
