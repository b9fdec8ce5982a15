import { setup, stateIn } from 'xstate';
import {
  ATTEMPT_EFFECTS,
  ATTEMPT_FACTS,
  type AttemptEvent,
  type AttemptTag,
  liveStates,
  unlessSealed,
} from './attempt.js';
import { actionsFor, type EventsOf, guardsFor } from './vocabulary.js';

export const WORKER_FACTS = [...ATTEMPT_FACTS, 'isHeld', 'hasInterval', 'isCutShort', 'isElsewhere'] as const;
export const WORKER_EFFECTS = [
  ...ATTEMPT_EFFECTS,
  'signalStop',
  'startRest',
  'startBackOff',
  'clearTimer',
  'countCompleted',
  'countFailed',
  'forgetFailures',
  'dropCycle',
  'dropChildren',
] as const;

export type WorkerFact = (typeof WORKER_FACTS)[number];
export type WorkerEffect = (typeof WORKER_EFFECTS)[number];
export type WorkerEvent =
  | AttemptEvent
  | ('wake' | 'start' | 'stop' | 'enable' | 'disable')
  | ('boot' | 'due' | 'taken' | 'elapsed' | 'moved');
export type WorkerTag = AttemptTag | 'due' | 'off';

const chart = setup({
  types: { events: {} as EventsOf<WorkerEvent, WorkerFact>, tags: {} as WorkerTag },
  guards: { ...guardsFor(WORKER_FACTS), isDue: stateIn('#due') },
  actions: actionsFor(WORKER_EFFECTS),
});

const RESTING = '#resting';
const STOPPED = '#stopped';
const DISABLED = '#disabled';
const TERMINATED = '#worker.terminated';
/** A cycle that did not get to its end is owed again. */
const owe = chart.raise({ type: 'due' });
const launch = [{ guard: 'hasInterval', target: RESTING, actions: owe }, { target: RESTING }] as const;
const endCycle = [
  { guard: 'mayRetry', target: '#restarting', actions: ['countFailed', owe] },
  { guard: 'hasFailed', target: '#failed', actions: ['countFailed', owe] },
  { target: RESTING, actions: ['countCompleted', 'dropCycle', 'startRest'] },
] as const;
/** A cycle that is owed is dropped before it begins. */
const forgo = { guard: 'isDue', actions: ['dropCycle', 'startRest'] } as const;
const remember = { guard: 'isSealed', actions: 'remember' } as const;
const moved = { guard: 'isElsewhere', target: 'elsewhere' } as const;

export const createWorkerMachine = () =>
  chart.createMachine({
    id: 'worker',
    initial: 'alive',
    states: {
      alive: {
        type: 'parallel',
        states: {
          life: {
            initial: 'created',
            on: { shutdown: TERMINATED, abandon: TERMINATED },
            states: {
              created: { tags: ['off'], on: { boot: launch, stop: 'stopped', disable: 'disabled' } },
              stopped: {
                id: 'stopped',
                tags: ['off'],
                entry: 'clearTimer',
                on: { start: launch, disable: 'disabled' },
              },
              disabled: { id: 'disabled', tags: ['off'], entry: 'clearTimer', on: { enable: launch } },
              failed: {
                id: 'failed',
                description: 'Past its restart limit. It blocks no pause.',
                tags: ['off'],
                exit: 'forgetFailures',
                on: { start: RESTING, stop: 'stopped', disable: 'disabled' },
              },
              idle: {
                initial: 'resting',
                // A cycle that an abort hold cut short may have left children.
                on: {
                  stop: { target: 'stopped', actions: 'dropChildren' },
                  disable: { target: 'disabled', actions: 'dropChildren' },
                  cancel: { guard: 'isCutShort', actions: chart.raise({ type: 'taken' }) },
                },
                states: {
                  resting: {
                    id: 'resting',
                    always: [
                      { guard: 'isElsewhere', target: 'elsewhere' },
                      { guard: 'isHeld', target: 'paused' },
                      { guard: 'isDue', target: 'ready' },
                    ],
                    on: { pause: { guard: 'isHeld', target: 'paused' }, moved },
                  },
                  elsewhere: {
                    description: 'In a fleet, another node runs it, and owes the cycle that this one did.',
                    tags: ['off'],
                    entry: ['clearTimer', chart.raise({ type: 'taken' })],
                    on: { moved: [{ guard: 'isElsewhere' }, ...launch] },
                  },
                  ready: {
                    tags: ['ready'],
                    on: {
                      pause: { guard: 'isHeld', target: 'paused' },
                      moved,
                      taken: { ...forgo, target: 'resting' },
                      begin: {
                        guard: 'isFree',
                        target: '#active',
                        actions: [chart.raise({ type: 'taken' }), 'clearTimer', 'openAttempt'],
                      },
                    },
                  },
                  paused: {
                    tags: ['held'],
                    on: { taken: forgo, moved, resume: { guard: 'isFree', target: 'resting' } },
                  },
                  restarting: { id: 'restarting', entry: 'startBackOff', on: { elapsed: 'resting' } },
                },
              },
              active: {
                id: 'active',
                tags: ['open'],
                initial: 'live',
                on: { stop: '.stopping', disable: '.disabling', shutdown: '.interrupting' },
                states: {
                  live: {
                    initial: 'running',
                    on: {
                      cancel: unlessSealed('cancelling'),
                      stop: unlessSealed('stopping'),
                      disable: unlessSealed('disabling'),
                      shutdown: unlessSealed('interrupting'),
                      start: remember,
                      enable: remember,
                      withdraw: 'aborting',
                      moved: [remember, { guard: 'isElsewhere', target: 'aborting' }],
                      returned: 'closing',
                      unwound: endCycle,
                    },
                    states: liveStates,
                  },
                  closing: { tags: ['unwinding'], on: { unwound: endCycle } },
                  aborting: {
                    id: 'aborting',
                    tags: ['unwinding'],
                    entry: 'signalAbort',
                    on: { cancel: 'cancelling', unwound: { target: RESTING, actions: owe } },
                  },
                  cancelling: {
                    tags: ['unwinding'],
                    entry: 'signalCancel',
                    on: { unwound: { target: RESTING, actions: ['dropCycle', 'startRest'] } },
                  },
                  stopping: {
                    tags: ['unwinding'],
                    entry: 'signalStop',
                    on: { stop: {}, start: 'aborting', unwound: { target: STOPPED, actions: owe } },
                  },
                  disabling: {
                    tags: ['unwinding'],
                    entry: 'signalStop',
                    on: {
                      stop: {},
                      disable: {},
                      enable: 'aborting',
                      unwound: { target: DISABLED, actions: owe },
                    },
                  },
                  interrupting: {
                    id: 'interrupting',
                    tags: ['unwinding'],
                    entry: 'signalShutdown',
                    on: { stop: {}, disable: {}, shutdown: {}, unwound: TERMINATED },
                  },
                },
              },
            },
          },
          demand: {
            description: 'Any number of wakes owe one cycle.',
            initial: 'none',
            states: {
              none: { on: { wake: 'due', due: 'due' } },
              due: { id: 'due', tags: ['due'], on: { taken: 'none' } },
            },
          },
        },
      },
      terminated: { type: 'final', tags: ['off'], entry: ['clearTimer', 'dropCycle'] },
    },
  });
