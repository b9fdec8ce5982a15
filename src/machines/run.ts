import { setup } from 'xstate';
import {
  ATTEMPT_EFFECTS,
  ATTEMPT_FACTS,
  type AttemptEvent,
  type AttemptTag,
  goIdle,
  liveStates as live,
  unlessSealed,
} from './attempt.js';
import { actionsFor, type EventsOf, guardsFor } from './vocabulary.js';

export const RUN_FACTS = [
  ...ATTEMPT_FACTS,
  'isDelayed',
  /** A limit on one of its tags has no room for it. */
  'isLimited',
  'hasOutcome',
  'mustWithhold',
  /** Nothing is pending but durable waits, its own or its children's. */
  'awaitsOnlyDurably',
  /** It was unloaded, and its handler has not been called since. */
  'wasSuspended',
  /** It was cancelled while unloaded, and has yet to unwind at its wait. */
  'isCancelPending',
  /** It was interrupted while suspended, so no signal has fired in it. */
  'isLeftWaiting',
] as const;
export const RUN_EFFECTS = [
  ...ATTEMPT_EFFECTS,
  'signalTimeout',
  'startTimer',
  'clearTimer',
  'announceRetry',
  'spendAttempt',
  'recordRest',
  'recordCancel',
  'cancelChildren',
  'recordPendingCancel',
  'recordSuspension',
  'startAlarm',
  'recordWithheld',
  'recordResult',
  'recordCancelled',
  'recordInterrupted',
  'settle',
] as const;

export type RunFact = (typeof RUN_FACTS)[number];
export type RunEffect = (typeof RUN_EFFECTS)[number];
export type RunEvent =
  | (AttemptEvent | 'admit' | 'discard' | 'due' | 'timeout' | 'interrupt' | 'recorded')
  /** It has been suspended for `unloadAfterMs`. */
  | 'unload'
  /** A child has become suspended, or has ceased to be. */
  | 'childMoved';

const CANCELLED = '#run.settling.cancelled';
const INTERRUPTED = '#run.settling.interrupted';
const deliver = [
  { guard: 'hasFailed', target: '#run.settling.failed' },
  { target: '#run.settling.completed' },
] as const;
const deliverUnlessSealed = [{ guard: 'isSealed', actions: 'remember' }, ...deliver] as const;
const endAttempt = [
  {
    guard: 'mayRetry',
    target: '#run.idle.retrying',
    actions: ['announceRetry', 'spendAttempt', 'recordRest'],
  },
  { guard: 'mustWithhold', target: '#run.withheld' },
  ...deliver,
] as const;
const cancelUnlessSealed = <const Target extends string>(target: Target) =>
  [{ guard: 'isSealed', actions: ['remember', 'recordCancel', 'cancelChildren'] }, { target }] as const;
const cancelOnWaking = { guard: 'wasSuspended', actions: 'recordPendingCancel' } as const;
const suspend = { guard: 'awaitsOnlyDurably', target: 'suspended' } as const;
const rest = [{ guard: 'isCancelPending', target: '#run.active.cancelling' }, suspend, ...goIdle] as const;
/** No signal fires, and the record stays as it is. */
const leave = { shutdown: unlessSealed(INTERRUPTED), interrupt: unlessSealed(INTERRUPTED) } as const;
/** The supervisor's shutdown lets an attempt that is ending have its result. Any other interrupt must not let it be retried. */
const ending = {
  interrupt: [{ guard: 'isStopping' }, { target: 'interrupting' }],
  unwound: endAttempt,
} as const;
/** G17: a full limit refuses the gate's offer. */
const unlessLimited = <const Begin>(begin: Begin) => [{ guard: 'isLimited' }, begin] as const;
const begin = unlessLimited({ guard: 'isFree', target: '#run.active', actions: 'openAttempt' });
const WAITING = { status: 'waiting' } as const;
const settlesAs = (outcome: string) => ({ recorded: `#run.${outcome}`, abandon: `#run.${outcome}` });

export const createRunMachine = () =>
  setup({
    types: { events: {} as EventsOf<RunEvent, RunFact>, tags: {} as AttemptTag },
    guards: guardsFor(RUN_FACTS),
    actions: actionsFor(RUN_EFFECTS),
  }).createMachine({
    id: 'run',
    initial: 'idle',
    states: {
      idle: {
        description: 'No attempt is under way.',
        initial: 'accepting',
        on: {
          cancel: cancelUnlessSealed(CANCELLED),
          shutdown: unlessSealed(INTERRUPTED),
          interrupt: unlessSealed(INTERRUPTED),
          abandon: INTERRUPTED,
        },
        states: {
          accepting: {
            description: 'Not accepted until the store has it.',
            on: {
              admit: [
                { guard: 'hasOutcome', target: '#run.withheld' },
                { guard: 'isCancelPending', target: 'waking' },
                { guard: 'wasSuspended', target: 'unloaded' },
                { guard: 'isDelayed', target: 'delayed' },
                { target: 'queued' },
              ],
              discard: '#run.discarded',
            },
          },
          delayed: { entry: 'startTimer', exit: 'clearTimer', on: { due: 'queued' } },
          retrying: {
            entry: 'startTimer',
            exit: 'clearTimer',
            always: { guard: 'isStopping', target: INTERRUPTED },
            on: { due: 'queued' },
          },
          unloaded: {
            description: 'Suspended, with its handler gone from memory.',
            meta: WAITING,
            tags: ['suspended'],
            entry: 'startAlarm',
            exit: 'clearTimer',
            on: {
              due: 'waking',
              ready: 'waking',
              cancel: { target: 'waking', actions: 'recordPendingCancel' },
            },
          },
          waking: {
            description: 'Replays up to its wait, as soon as no hold covers it.',
            meta: WAITING,
            tags: ['ready'],
            on: { begin, cancel: { actions: 'recordPendingCancel' } },
          },
          queued: {
            tags: ['ready'],
            on: { begin },
          },
        },
      },
      active: {
        tags: ['open'],
        initial: 'live',
        on: { cancel: '.cancelling', abandon: INTERRUPTED },
        states: {
          live: {
            initial: 'running',
            on: {
              cancel: [cancelOnWaking, ...cancelUnlessSealed('cancelling')],
              interrupt: unlessSealed('interrupting'),
              timeout: [
                // G6: the hold may be why it is late.
                { guard: 'mustPark', target: 'aborting' },
                { guard: 'isCancelPending', target: 'cancelling' },
                { target: 'timingOut' },
              ],
              withdraw: 'aborting',
              returned: 'closing',
              unwound: endAttempt,
            },
            states: {
              ...live,
              running: {
                ...live.running,
                on: {
                  ...live.running.on,
                  quiet: [{ guard: 'needsSlot' }, ...rest],
                },
              },
              pausing: {
                ...live.pausing,
                on: { ...live.pausing.on, quiet: [suspend, ...live.pausing.on.quiet] },
              },
              paused: {
                ...live.paused,
                on: {
                  ...live.paused.on,
                  resume: [{ guard: 'mustPark' }, { guard: 'needsSlot', target: 'resuming' }, ...rest],
                  childMoved: suspend,
                  shutdown: unlessSealed('#interrupting'),
                },
              },
              waiting: { ...live.waiting, on: { ...live.waiting.on, childMoved: suspend } },
              suspended: {
                description:
                  'Waits only for dates and messages. It is still in every mode, and no hold signals it.',
                meta: WAITING,
                tags: ['suspended'],
                entry: 'recordSuspension',
                exit: 'clearTimer',
                always: { guard: 'isStopping', target: INTERRUPTED },
                on: {
                  ...leave,
                  ready: [{ guard: 'isFree', target: 'resuming' }, { target: 'overdue' }],
                  childMoved: [
                    { guard: 'awaitsOnlyDurably' },
                    { guard: 'isFree', target: 'waiting' },
                    { target: 'overdue' },
                  ],
                  // A cancel that is kept for after the body needs the handler, to unwind it.
                  unload: unlessSealed('#run.idle.unloaded'),
                },
              },
              overdue: {
                description: 'What it waits for has come under a hold, and takes effect after release.',
                meta: WAITING,
                tags: ['suspended', 'held'],
                on: { ...leave, resume: { guard: 'isFree', target: 'resuming' } },
              },
              standingBy: {
                ...live.standingBy,
                on: { ...live.standingBy.on, shutdown: unlessSealed('#interrupting') },
              },
              resuming: {
                ...live.resuming,
                on: {
                  ...live.resuming.on,
                  begin: unlessLimited(live.resuming.on.begin),
                  shutdown: '#interrupting',
                },
              },
            },
          },
          closing: {
            description: 'The handler has ended. Its open steps are unwinding.',
            tags: ['unwinding'],
            on: { withdraw: 'aborting', ...ending },
          },
          timingOut: { tags: ['unwinding'], entry: 'signalTimeout', on: ending },
          aborting: {
            id: 'aborting',
            description: 'Queued again once unwound, with its finished steps and no attempt spent.',
            tags: ['unwinding'],
            entry: 'signalAbort',
            on: {
              cancel: cancelOnWaking,
              interrupt: 'interrupting',
              unwound: [
                { guard: 'isStopping', target: INTERRUPTED },
                { guard: 'wasSuspended', target: '#run.idle.waking', actions: 'recordRest' },
                { target: '#run.idle.queued', actions: 'recordRest' },
              ],
            },
          },
          interrupting: {
            id: 'interrupting',
            tags: ['unwinding'],
            entry: 'signalShutdown',
            on: { unwound: INTERRUPTED },
          },
          cancelling: {
            tags: ['unwinding'],
            entry: ['recordCancel', 'signalCancel'],
            on: { cancel: {}, unwound: CANCELLED },
          },
        },
      },
      withheld: {
        description: 'Has its outcome, and keeps it until no park or abort hold covers it.',
        tags: ['held'],
        entry: 'recordWithheld',
        on: {
          resume: [{ guard: 'mustPark' }, ...deliver],
          cancel: deliverUnlessSealed,
          shutdown: deliverUnlessSealed,
          interrupt: deliverUnlessSealed,
          abandon: deliver,
        },
      },
      settling: {
        description: 'Waits for the store and for its children.',
        meta: { status: 'settling' },
        initial: 'completed',
        on: { discard: 'discarded' },
        states: {
          completed: { entry: 'recordResult', on: settlesAs('completed') },
          failed: { entry: 'recordResult', on: settlesAs('failed') },
          cancelled: { entry: 'recordCancelled', on: settlesAs('cancelled') },
          interrupted: {
            entry: 'recordInterrupted',
            on: {
              ...settlesAs('interrupted'),
              // G8: it is not cancelled until it has unwound, which the next process sees to.
              cancel: [{ guard: 'isLeftWaiting', actions: 'recordPendingCancel' }, { target: 'cancelled' }],
            },
          },
        },
      },
      completed: { type: 'final', entry: 'settle' },
      failed: { type: 'final', entry: 'settle' },
      cancelled: { type: 'final', entry: 'settle' },
      interrupted: { type: 'final', entry: 'settle' },
      discarded: { type: 'final', description: 'The store refused it, so it was never accepted.' },
    },
  });
