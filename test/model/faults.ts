import { Activity } from '../../src/actors/activity.js';
import { Attempt } from '../../src/actors/attempt.js';
import { Call } from '../../src/actors/call.js';
import { Run } from '../../src/actors/run.js';
import { SupervisorDriver } from '../../src/actors/supervisor.js';
import { Worker } from '../../src/actors/worker.js';
import { Countdown } from '../../src/base/clock.js';
import { Coverage } from '../../src/runtime/coverage.js';
import { Events } from '../../src/runtime/events.js';
import { Gate } from '../../src/runtime/gate.js';
import { Holds } from '../../src/runtime/holds.js';
import { Kernel } from '../../src/runtime/kernel.js';
import { JournalLedger } from '../../src/runtime/ledger.js';
import { Lifecycle } from '../../src/runtime/lifecycle.js';
import { ReadyQueue } from '../../src/runtime/ready-queue.js';
import { Registry } from '../../src/runtime/registry.js';
import { Turns } from '../../src/runtime/turns.js';
import { App } from './system/app.js';
import type { Guarantee } from './system/model.js';

/* Faults of the kinds that such runtimes really have. Each replaces a method or a getter, until the test ends. */

export interface Fault {
  readonly breaks: Guarantee;
  readonly name: string;
  readonly needsStore?: true;
  plant(): unknown;
}

const originals: [prototype: unknown, key: PropertyKey, PropertyDescriptor][] = [];

function replace(prototype: unknown, key: PropertyKey, descriptor: PropertyDescriptor): void {
  const original = Object.getOwnPropertyDescriptor(prototype, key);
  if (!original) throw new Error(`There is no ${String(key)} to plant a fault in.`);
  originals.push([prototype, key, original]);
  Object.defineProperty(prototype, key, descriptor);
}

export function removeFaults(): void {
  for (const original of originals.splice(0).reverse()) Object.defineProperty(...original);
}

/** Replaces a method. `fault` gets the object, a call of the real method, and the arguments. */
function wrap<Owner extends object>(
  { prototype }: { prototype: Owner },
  method: keyof Owner & string,
  fault: (self: Owner, real: () => unknown, ...args: never[]) => unknown,
): void {
  const real = prototype[method] as (...args: unknown[]) => unknown;
  replace(prototype, method, {
    value(this: Owner, ...args: never[]) {
      return fault(this, () => real.apply(this, args), ...args);
    },
  });
}

function answer<Owner>({ prototype }: { prototype: Owner }, getter: keyof Owner, value: unknown): void {
  replace(prototype, getter, { get: () => value });
}

export const FAULTS: readonly Fault[] = [
  {
    breaks: 'G1',
    name: 'a listener starts work without passing the guard',
    plant() {
      let isInListener = false;
      wrap(App, 'react', (_, real, place: string) => {
        const was = isInListener;
        isInListener ||= place.includes('.');
        try {
          return real();
        } finally {
          isInListener = was;
        }
      });
      wrap(Coverage, 'over', (_, real) => (isInListener ? [] : real()));
      wrap(Kernel, 'runAdded', (_, real, run: Run) => {
        real();
        if (isInListener) for (const event of ['admit', 'begin'] as const) run.send(event);
        run.attempt?.begin();
      });
    },
  },
  {
    breaks: 'G1',
    name: 'a queued run or a retry does not ask for scoped holds',
    plant: () => answer(Activity, 'isFree', true),
  },
  {
    breaks: 'G1',
    name: 'a token is given under a hold',
    plant: () => wrap(SupervisorDriver, 'judgeToken', () => 'accepted'),
  },
  {
    breaks: 'G2',
    name: 'a dispatch under a hold is queued instead of refused',
    plant: () =>
      wrap(SupervisorDriver, 'judgeDispatch', (_, real, _task, request: object) => {
        Object.assign(request, { isBarredByHold: false });
        return real();
      }),
  },
  {
    breaks: 'G3',
    name: 'a run counts as still as soon as it is asked to park',
    plant: () => wrap(Activity, 'watchForQuiet', (self) => self.send('quiet')),
  },
  {
    breaks: 'G3',
    name: 'one parked step stands for all of a run',
    plant: () => wrap(Attempt, 'park', (self, real) => [real(), self.activity.tell('quiet')]),
  },
  {
    breaks: 'G3',
    name: 'tokens block no hold',
    plant() {
      answer(Registry, 'tokenCount', 0);
      wrap(Registry, 'tokenBlockers', () => []);
    },
  },
  {
    breaks: 'G4',
    name: "any owner's resume ends the operator's hold",
    plant: () =>
      wrap(Holds, 'resume', (self, real, owner: string, scope: undefined) => {
        return owner === 'operator' ? real() : self.resume('operator', scope).then(real);
      }),
  },
  {
    breaks: 'G5',
    name: 'a release wakes parked code at once',
    plant: () =>
      wrap(Gate, 'released', (self, real) => {
        real();
        for (const activity of [...(Reflect.get(self, 'kernel') as Kernel).registry.held]) {
          if (activity.state.name !== 'paused' || !activity.attempt) continue;
          activity.send('resume');
          activity.send('begin');
          activity.attempt?.wake();
        }
      }),
  },
  {
    breaks: 'G6',
    name: 'an abort spends an attempt',
    plant: () => wrap(Activity, 'signalAbort', (self, real) => [self.attemptNumber++, real()]),
  },
  {
    breaks: 'G6',
    name: 'a deadline runs on through a pause',
    plant: () => wrap(Countdown, 'runIf', (_, real, shouldRun: boolean) => shouldRun && real()),
  },
  {
    breaks: 'G6',
    name: 'an abort forgets finished steps',
    plant: () => wrap(Activity, 'signalAbort', (self, real) => [self.steps?.clear(), real()]),
  },
  {
    breaks: 'G6',
    name: 'a finished step is not stored',
    needsStore: true,
    plant: () => wrap(JournalLedger, 'stepped', () => Promise.resolve()),
  },
  {
    breaks: 'G7',
    name: 'an aborted run is queued again before it has unwound',
    plant: () => wrap(Activity, 'signalAbort', (self, real) => [real(), self.send('unwound')]),
  },
  {
    breaks: 'G7',
    name: 'a run that resumes is not counted against the limit',
    plant: () =>
      wrap(ReadyQueue, 'setSlot', (_, real, activity: Activity, hasSlot: boolean) => {
        return (!hasSlot || !activity.attempt) && real();
      }),
  },
  {
    breaks: 'G8',
    name: 'a step begins after a cancel',
    plant: () =>
      wrap(Call, 'pass', (self, real, proceed: () => void) => {
        return self.line.cause?.code === 'CANCELLED' && self.isPending ? proceed() : real();
      }),
  },
  {
    breaks: 'G8',
    name: 'a cancelled run settles before it has unwound',
    plant: () =>
      wrap(Activity, 'signalCancel', (self, real) => [real(), self instanceof Run && self.send('unwound')]),
  },
  {
    breaks: 'G9',
    name: 'a cancel unwinds a run during a backup',
    plant: () => wrap(Coverage, 'seals', () => false),
  },
  { breaks: 'G9', name: 'two backups run together', plant: () => wrap(Turns, 'aheadOf', () => []) },
  { breaks: 'G10', name: 'a release wakes nothing', plant: () => wrap(Gate, 'released', () => {}) },
  {
    breaks: 'G10',
    name: 'a wake during a cycle is dropped',
    plant: () => wrap(Worker, 'wake', (self, real) => self.attempt || real()),
  },
  {
    breaks: 'G11',
    name: 'shutdown leaves stuck work unsettled',
    plant: () => wrap(Lifecycle, 'abandonWork', () => {}),
  },
  {
    breaks: 'G11',
    name: "a worker's rest timer outlives shutdown",
    plant: () => wrap(Activity, 'clearTimer', () => {}),
  },
  { breaks: 'G12', name: "a listener's error is swallowed", plant: () => wrap(Events, 'report', () => {}) },
];
