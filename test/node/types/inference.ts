import { createSupervisor } from 'holdfast';
import {
  connectSupervisor,
  openSupervisorPort,
  runOnThread,
  type ThreadContext,
  threadTask,
  threadWork,
} from 'holdfast/node';
import { expectTypeOf } from 'vitest';

declare const url: URL;
declare function hash(input: { text: string }, ctx: ThreadContext): Promise<number>;
declare function bare(): string;

const supervisor = createSupervisor({
  tasks: {
    hash: threadTask<typeof hash>(url),
    bare: { handler: threadTask<typeof bare>(url), timeoutMs: 5 },
    untyped: threadTask(url),
    inside: (text: string, ctx) => runOnThread<typeof hash>(ctx, url, { text }),
  },
  workers: { hasher: { work: threadWork<typeof hash>(url) }, plain: { work: threadWork(url) } },
});

expectTypeOf(await supervisor.run('hash', { text: 'a' })).toEqualTypeOf<number>();
expectTypeOf(await supervisor.run('bare')).toEqualTypeOf<string>();
expectTypeOf(await supervisor.run('untyped', 1)).toEqualTypeOf<unknown>();
expectTypeOf(await supervisor.run('inside', 'a')).toEqualTypeOf<number>();
// @ts-expect-error: the wrong input
void supervisor.run('hash', { text: 1 });
supervisor.worker('hasher').wake({ text: 'a' });
// @ts-expect-error: the wrong payload
supervisor.worker('hasher').wake(1);

const remote = connectSupervisor<typeof supervisor>(openSupervisorPort(supervisor));
expectTypeOf(await remote.run('hash', { text: 'a' })).toEqualTypeOf<number>();
remote.on('run.settled', (event) => expectTypeOf(event.task).toEqualTypeOf<string>());
remote.control('dispatch', ({ task }) => task !== 'hash');
void remote.pause({ scope: { worker: 'hasher' } });
// @ts-expect-error: an unknown task
void remote.dispatch('nope');
// @ts-expect-error: the wrong input
void remote.dispatch('hash', 1);
// @ts-expect-error: an unknown worker
void remote.pause({ scope: { worker: 'nope' } });

expectTypeOf(await connectSupervisor(openSupervisorPort(supervisor)).run('any', 1)).toEqualTypeOf<unknown>();
