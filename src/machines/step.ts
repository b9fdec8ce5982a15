import { setup } from 'xstate';
import { actionsFor, type EventsOf, guardsFor } from './vocabulary.js';

export const STEP_FACTS = [
  /** No hold on its tags bars it from beginning, or from going on. */
  'isFree',
  'isLimited',
  /** Its run, and every tagged step around it, lets code through. */
  'isReachable',
  /** It is both free and reachable. */
  'mayEnter',
  'mustPark',
  'mustAbort',
  'isSealed',
  'hasParkedCalls',
  'awaitsOnlyDurably',
] as const;
export const STEP_EFFECTS = ['prepare', 'withdraw', 'goOn', 'watchForQuiet', 'signalAbort'] as const;

export type StepFact = (typeof STEP_FACTS)[number];
export type StepEffect = (typeof STEP_EFFECTS)[number];
export type StepEvent =
  | ('arrive' | 'pause' | 'resume')
  /** The gate offers it its places. */
  | 'begin'
  /** Its start is stored, and its body is about to be called. */
  | 'enter'
  /** None of its fibers runs code, or needs a place to go on. */
  | 'quiet'
  /** One of its fibers has something to go on with. */
  | 'ready'
  | 'signalled'
  | 'unwound';
export type StepTag =
  /** Waits at the gate. */
  | 'ready'
  /** Its body has been called, and its end is not stored yet. */
  | 'open'
  /** Has its places. */
  | 'executing'
  /** Needs no places. */
  | 'unwinding'
  /** Keeps the places that it had. */
  | 'keeping'
  | 'flowing'
  | 'suspended';

const admit = <const Target extends string, const Effect extends StepEffect>(
  target: Target,
  actions: Effect,
) => [{ guard: 'isLimited' }, { guard: 'isFree', target, actions }] as const;
const abort = [{ guard: 'isSealed' }, { guard: 'mustAbort', target: 'aborting' }] as const;
const rest = [
  { guard: 'hasParkedCalls', target: 'resuming' },
  { guard: 'awaitsOnlyDurably', target: 'suspended' },
  { target: 'waiting' },
] as const;

/** One try of a step that has tags of its own. Holds and limits on those tags act on it, and not on its run. */
export const createStepMachine = () =>
  setup({
    types: { events: {} as EventsOf<StepEvent, StepFact>, tags: {} as StepTag },
    guards: guardsFor(STEP_FACTS),
    actions: actionsFor(STEP_EFFECTS),
  }).createMachine({
    id: 'step',
    initial: 'created',
    states: {
      created: { on: { arrive: 'queued', unwound: 'ended' } },
      queued: { tags: ['ready'], on: { begin: admit('starting', 'prepare'), unwound: 'ended' } },
      starting: {
        tags: ['executing'],
        on: {
          enter: [
            { guard: 'mayEnter', target: 'open' },
            { target: 'queued', actions: 'withdraw' },
          ],
          quiet: { target: 'queued', actions: 'withdraw' },
          unwound: 'ended',
        },
      },
      open: {
        tags: ['open'],
        initial: 'running',
        on: { signalled: '.unwinding', unwound: 'ended' },
        states: {
          running: {
            tags: ['executing', 'flowing'],
            on: {
              pause: [...abort, { guard: 'mustPark', target: 'pausing', actions: 'watchForQuiet' }],
              resume: { guard: 'isReachable', actions: 'goOn' },
              quiet: rest,
            },
          },
          pausing: {
            tags: ['executing'],
            on: {
              pause: abort,
              resume: [{ guard: 'mustPark' }, { target: 'running', actions: 'goOn' }],
              quiet: rest,
            },
          },
          waiting: { on: { pause: abort, ready: 'resuming', quiet: rest } },
          resuming: { tags: ['ready'], on: { pause: abort, begin: admit('running', 'goOn') } },
          suspended: { tags: ['suspended'], on: { ready: 'overdue' } },
          overdue: { tags: ['suspended', 'ready'], on: { begin: admit('running', 'goOn') } },
          aborting: {
            description: 'Its signal fires as soon as its run has a slot to unwind in.',
            tags: ['unwinding', 'keeping'],
            entry: 'signalAbort',
          },
          unwinding: {
            tags: ['unwinding', 'keeping', 'flowing'],
            entry: 'goOn',
            on: { signalled: {}, quiet: 'lingering' },
          },
          lingering: {
            description: 'It has waited for a call on an outer context, which may need its places.',
            tags: ['unwinding', 'flowing'],
            on: { signalled: {} },
          },
        },
      },
      ended: { type: 'final', tags: ['flowing'], entry: 'goOn' },
    },
  });
