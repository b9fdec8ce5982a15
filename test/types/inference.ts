import { type AnySupervisor, createDelegateHub, createSupervisor, type WorkerContext } from 'holdfast';
import { expectTypeOf } from 'vitest';
import { createMachine, sendTo, waitFor } from 'xstate';
import { z } from 'zod';

const supervisor = createSupervisor({
  tasks: {
    plain: (input: { n: number }) => input.n.toFixed(),
    bare: () => 1,
    untyped: (input) => input,
    exchange: {
      retry: { attempts: 2 },
      handler: async (input: { prompt: string }, ctx) => {
        expectTypeOf(await ctx.run('plain', { n: 1 })).toEqualTypeOf<unknown>();
        expectTypeOf(await ctx.run<string>('plain', { n: 1 })).toEqualTypeOf<string>();
        return ctx.step('ask', async () => input.prompt.length);
      },
    },
    checked: {
      input: z.object({ n: z.string().transform(Number) }),
      handler: (input, ctx) => {
        expectTypeOf(input).toEqualTypeOf<{ n: number }>();
        return [input.n, ctx.attempt];
      },
    },
  },
  workers: {
    indexer: { work: (ctx) => ctx.checkpoint() },
    reporter: { work: (ctx: WorkerContext<{ to: string }>) => ctx.payload?.to },
  },
});

expectTypeOf(await supervisor.run('plain', { n: 1 })).toEqualTypeOf<string>();
expectTypeOf(await supervisor.run('bare')).toEqualTypeOf<number>();
expectTypeOf(await supervisor.run('untyped', 1)).toEqualTypeOf<unknown>();
expectTypeOf(await supervisor.run('exchange', { prompt: '' })).toEqualTypeOf<number>();
expectTypeOf(await supervisor.run('checked', { n: '1' })).toEqualTypeOf<number[]>();
expectTypeOf(await supervisor.whilePaused({}, async () => true)).toEqualTypeOf<boolean>();

const answer = await supervisor.dispatch('plain', { n: 1 }, { priority: 1 });
const outcome = answer.accepted ? await answer.run.settled : undefined;
if (outcome?.status === 'completed') expectTypeOf(outcome.value).toEqualTypeOf<string>();
supervisor.on('run.progress', (event) => expectTypeOf(event.runId).toEqualTypeOf<string>());
supervisor.actor.send({ type: 'dispatch', task: 'plain', input: { n: 1 } });
supervisor.actor.send({ type: 'pause', mode: 'drain', scope: { worker: 'indexer' } });
supervisor.worker('reporter').wake({ to: 'screen' });

// @ts-expect-error a wrong task name
await supervisor.run('plane', { n: 1 });
// @ts-expect-error a wrong input
await supervisor.run('plain', { n: '1' });
// @ts-expect-error a missing input
await supervisor.dispatch('plain');
// @ts-expect-error a schema's output in place of its input
await supervisor.run('checked', { n: 1 });
// @ts-expect-error a wrong worker name
supervisor.worker('indexes');
// @ts-expect-error a wrong payload
supervisor.worker('reporter').wake(5);
// @ts-expect-error a wrong scope
supervisor.pause({ scope: { task: 'indexer' } });
// @ts-expect-error a wrong notification
supervisor.on('run.finished', () => {});
// @ts-expect-error an internal event
supervisor.actor.send({ type: 'confirmed' });
// @ts-expect-error an event with a wrong input
supervisor.actor.send({ type: 'dispatch', task: 'plain', input: 1 });
// @ts-expect-error a whilePaused hold has no owner
await supervisor.whilePaused({ owner: 'me' }, () => {});
// @ts-expect-error a handler that does not take its schema's output
createSupervisor({ tasks: { a: { input: z.string(), handler: (input: number) => input } } });
// @ts-expect-error a task with no handler
createSupervisor({ tasks: { a: { tags: [] } } });

const hub = createDelegateHub<{ tick: number }, { skip: string }>();
hub.on('tick', (count) => expectTypeOf(count).toEqualTypeOf<number>());
// @ts-expect-error a wrong payload
hub.emit('tick', 'one');
// @ts-expect-error a wrong question
hub.any('tick', 1);

const takesAny = (any: AnySupervisor) => any.status();
takesAny(supervisor);
takesAny(createSupervisor());
takesAny(createSupervisor({ workers: { w: { work() {} } } }));

// A handler may use the supervisor that it belongs to.
const looped = createSupervisor({
  tasks: {
    stop(_: undefined, ctx) {
      looped.pause({ scope: { run: ctx.id } });
    },
  },
});
await looped.run('stop');

// The actors fit XState's own functions.
await waitFor(supervisor.actor, (snapshot) => snapshot.matches('paused'));
createMachine({ entry: sendTo(supervisor.actor, { type: 'pause' }) });
