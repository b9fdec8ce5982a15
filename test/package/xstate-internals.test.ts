// holdfast places its actors by hand. These laws fail if a release of XState changes what that relies on.
import { createSupervisor } from 'holdfast';
import { expect, test } from 'vitest';
import { createActor, fromTransition } from 'xstate';

async function completedRun(supervisor) {
  const { run } = await supervisor.dispatch('task');
  const { actor } = run;
  await run.settled;
  return actor;
}

test("a run's actor has every field as XState would set it for a child of the supervisor", async () => {
  const supervisor = createSupervisor({ tasks: { task: (_, ctx) => ctx.sleep(0) } });
  await supervisor.start();
  const actor = await completedRun(supervisor);
  const logic = fromTransition((state) => state, {});
  const twin = createActor(logic, { id: actor.id, parent: supervisor.actor });
  const sharedWithTwin = (ours, theirs) => Object.keys(theirs).filter((key) => ours[key] === theirs[key]);
  const sibling = createActor(logic, { id: actor.id, parent: supervisor.actor });
  const own = ['logic', 'src', '_processingStatus', '_doneEvent'];

  const expected = sharedWithTwin(sibling, twin).filter((key) => !own.includes(key));
  expect(expected).toEqual(expect.arrayContaining(['id', 'system', '_parent', 'clock']));
  expect(sharedWithTwin(actor, twin)).toEqual(expected);
  expect(sharedWithTwin(actor._actorScope, twin._actorScope)).toEqual(
    sharedWithTwin(sibling._actorScope, twin._actorScope),
  );
  await supervisor.shutdown();
});

test("an observer that joins the supervisor's system later hears of a run from its making to its end", async () => {
  const supervisor = createSupervisor({ tasks: { task: (_, ctx) => ctx.sleep(0) } });
  await supervisor.start();
  const heard = [];
  supervisor.actor.system.inspect((event) => heard.push(event));
  const actor = await completedRun(supervisor);

  const events = heard.filter(({ actorRef }) => actorRef === actor);
  expect(events.slice(0, 2)).toMatchObject([
    { type: '@xstate.actor', rootId: supervisor.actor.sessionId },
    { type: '@xstate.event', event: { type: 'xstate.init' } },
  ]);
  expect(events[1].sourceRef).toBe(supervisor.actor);
  expect(events.at(-1).snapshot.value).toBe('completed');
  await supervisor.shutdown();
});
