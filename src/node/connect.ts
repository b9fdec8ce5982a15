import { MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { A, check, invalidOption } from '../base/check.js';
import { createDelegateHub } from '../base/delegates.js';
import { quietly } from '../base/errors.js';
import type { Outcome } from '../base/vocabulary.js';
import {
  EVENT_TYPES,
  type Hold,
  type Refusal,
  type Supervisor,
  type SupervisorEvents,
} from '../runtime/extension.js';
import {
  convertParts,
  type Greeting,
  type ToSupervisor,
  type ToThread,
  UNREAD_EVENTS,
} from './port-protocol.js';
import { RemoteCalls } from './remote-calls.js';
import { RemoteDelegates } from './remote-delegates.js';
import type { RemoteOf, RemoteSupervisor } from './remote-types.js';
import { packThrown, unpackThrown } from './thrown.js';

function greetingIn(port: MessagePort): Greeting {
  const greeting = port instanceof MessagePort ? receiveMessageOnPort(port)?.message : undefined;
  if (greeting?.type === 'holdfast.greeting') return greeting;
  throw invalidOption(
    'connectSupervisor(port)',
    'must be a port from openSupervisorPort that has not been used',
  );
}

/**
 * Connects this thread to the supervisor that made the port, at once. Name its type for typed tasks, as in
 * `connectSupervisor<typeof supervisor>(port)`. The connection keeps the thread alive until it is closed.
 */
export function connectSupervisor<Local = Supervisor>(port: MessagePort): RemoteOf<Local>;
export function connectSupervisor(port: MessagePort): RemoteSupervisor {
  const greeting = greetingIn(port);
  const post = (message: ToSupervisor) => port.postMessage(message);
  const calls = new RemoteCalls(post);
  // If the error cannot cross, the reason for that is reported instead.
  const failed = (error: unknown) => void quietly(report(error).catch(report));
  const report = (error: unknown) => calls.make('report', packThrown(error));
  const delegates = new RemoteDelegates(greeting, { voted: () => post({ type: 'voted' }), failed });
  const listeners = createDelegateHub<SupervisorEvents>({
    onError: (error, type) => (type === 'error' ? console.error(error) : failed(error)),
  });
  const droppedHolds = new FinalizationRegistry<number>((id) => post({ type: 'forgetHold', id }));
  let announceClosed: () => void;

  function hear(message: ToThread): void {
    if (message.type === 'answer') calls.take(message.id)?.resolve(message.value as never);
    else if (message.type === 'refusal') calls.take(message.id)?.reject(unpackThrown(message.error));
    else if (message.type === 'unreadable') calls.refuseNext(message.afterId, message.problem);
    else {
      Atomics.sub(greeting.words, UNREAD_EVENTS, 1);
      listeners.emit(message.event, convertParts(message.payload, unpackThrown) as never);
    }
  }

  function close(): void {
    post({ type: 'goodbye' });
    port.off('message', hear).close();
    delegates.close();
    calls.close();
    announceClosed();
  }

  function holdOf(id: number): Hold {
    const handle = { id };
    droppedHolds.register(handle, id);
    return {
      confirmed: (options) => calls.make('confirmed', handle.id, options),
      release: () => quietly(calls.make('release', handle.id)),
    };
  }

  function start<Answer>(method: 'run' | 'dispatch', task: string, input: unknown, options?: object) {
    if (options && 'signal' in options) {
      throw invalidOption(`${method}.signal`, "cannot cross threads. Use dispatch, and the run's cancel()");
    }
    return calls.make<Answer>(method, task, input, options);
  }

  port.on('message', hear).once('close', close);
  return {
    on(type, listener) {
      check('on(type)', type, A.oneOf(...EVENT_TYPES));
      const wasOn = listeners.has(type);
      const remove = listeners.on(type, listener);
      if (!wasOn) post({ type: 'listen', event: type, isOn: true });
      return () => {
        remove();
        if (!listeners.has(type)) post({ type: 'listen', event: type, isOn: false });
      };
    },
    control: (type: 'pause' | 'dispatch', delegate: (question: never) => unknown) =>
      delegates.control(type, delegate),
    vote: (wantsPause) => delegates.vote(wantsPause),
    async pause(options = {}) {
      check('pause(options)', options, A.object);
      return holdOf(await calls.make('pause', options));
    },
    resume: (owner, scope) => quietly(calls.make('resume', owner, scope)),
    async dispatch(task: string, input?: unknown, options?: object) {
      const answering = start<{ accepted: true; runId: string } | Refusal>('dispatch', task, input, options);
      const outcomeId = -calls.lastId;
      const outcome = quietly(calls.expect(outcomeId));
      const answer = await answering.catch((error) => {
        calls.take(outcomeId);
        throw error;
      });
      if (!answer.accepted) {
        calls.take(outcomeId);
        return answer;
      }
      const settled = quietly(outcome.then((sent) => convertParts(sent, unpackThrown) as Outcome<never>));
      const cancel = (reason?: unknown) => quietly(calls.make<void>('cancel', answer.runId, reason));
      return { accepted: true, run: { id: answer.runId, settled, cancel } };
    },
    run: async (task: string, input?: unknown, options?: object) => start<never>('run', task, input, options),
    status: () => calls.make('status'),
    close,
    closed: new Promise((resolve) => {
      announceClosed = resolve;
    }),
  };
}
