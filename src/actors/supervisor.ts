import type { AnyEventObject } from 'xstate';
import type { Turn } from '../base/turn.js';
import type { RefusalReason } from '../base/vocabulary.js';
import {
  createSupervisorMachine,
  type SupervisorEffect,
  type SupervisorEvent,
  type SupervisorFact,
  type SupervisorTag,
} from '../machines/supervisor.js';
import { Chart, type State } from './chart.js';
import type { Inspect, Place } from './driven-actor.js';
import { Driver } from './driver.js';

/** The facts about one dispatch. */
export type Request = Readonly<Record<'isBarredByHold' | 'isVetoed' | 'isQueueFull' | 'isChild', boolean>>;
export type Verdict = 'accepted' | RefusalReason;
type Phase = 'startWork' | 'beginGrace' | 'interruptWork' | 'abandonWork' | 'closeStore' | 'finish';

/** What the supervisor's actor needs of the runtime around it. */
export interface SupervisorHost {
  readonly turn: Turn;
  readonly coverage: { readonly isGloballyHeld: boolean };
  readonly lifecycle: Record<Phase, () => void>;
  supervisorMoved(from: State<SupervisorTag>, event: SupervisorEvent): void;
  requestOfSupervisor(event: AnyEventObject): void;
}

const chart = new Chart<SupervisorTag>(createSupervisorMachine);

export class SupervisorDriver
  extends Driver<SupervisorEvent, SupervisorTag>
  implements Record<SupervisorFact, boolean>, Record<SupervisorEffect, () => void>
{
  #request: Request | undefined;
  #verdict: Verdict = 'shutting-down';

  constructor(
    private readonly host: SupervisorHost,
    private readonly inspect: Inspect | undefined,
  ) {
    super(chart);
  }

  get chart(): Chart<SupervisorTag> {
    return chart;
  }

  get turn(): Turn {
    return this.host.turn;
  }

  /** Call it inside `turn.run`. A final state takes no event, so it keeps the refusal of the state before it. */
  judgeDispatch(task: string, request: Request): Verdict {
    this.#request = request;
    this.#verdict = 'shutting-down';
    this.send('dispatch', { type: 'dispatch', task });
    return this.#verdict;
  }

  /** Answers at once, even in mid-transition. It can, because `acquire` never changes the state. */
  judgeToken(): Verdict {
    this.#verdict = 'shutting-down';
    this.perform(chart.step(this.state, 'acquire', this).effects, 'acquire');
    return this.#verdict;
  }

  get isGloballyHeld(): boolean {
    return this.host.coverage.isGloballyHeld;
  }

  get isGloballyFree(): boolean {
    return !this.isGloballyHeld;
  }

  get isBarredByHold(): boolean {
    return this.#request?.isBarredByHold === true;
  }

  get isVetoed(): boolean {
    return this.#request?.isVetoed === true;
  }

  get isQueueFull(): boolean {
    return this.#request?.isQueueFull === true;
  }

  get isWelcomeChild(): boolean {
    return this.#request?.isChild === true && !this.isVetoed && !this.isQueueFull;
  }

  accept = () => this.#answer('accepted');
  refusePaused = () => this.#answer('paused');
  refuseVetoed = () => this.#answer('vetoed');
  refuseQueueFull = () => this.#answer('queue-full');
  refuseNotStarted = () => this.#answer('not-started');
  refuseShuttingDown = () => this.#answer('shutting-down');
  startWork = () => this.host.lifecycle.startWork();
  beginGrace = () => this.host.lifecycle.beginGrace();
  interruptWork = () => this.host.lifecycle.interruptWork();
  abandonWork = () => this.host.lifecycle.abandonWork();
  closeStore = () => this.host.lifecycle.closeStore();
  finish = () => this.host.lifecycle.finish();

  protected place(): Place {
    return { id: 'supervisor', inspect: this.inspect };
  }

  protected receive(event: AnyEventObject): void {
    this.host.requestOfSupervisor(event);
  }

  protected moved(from: State<SupervisorTag>, event: SupervisorEvent): void {
    this.host.supervisorMoved(from, event);
  }

  #answer(verdict: Verdict): void {
    this.#verdict = verdict;
  }
}
