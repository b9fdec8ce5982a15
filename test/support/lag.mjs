/*
 * Loaded into every process by `npm run test:lag`. What a socket or a pipe receives, and what a connection sends, goes
 * in order but late, by up to LAG_MS. So a test that counts on the order of two connections fails often, not rarely.
 */
import { Socket } from 'node:net';

const LONGEST = Number(process.env.LAG_MS ?? 60);
/** Taken now, since a test may fake them. */
const { setTimeout, clearTimeout } = globalThis;
const { random } = Math;
const { push, _write, _writev, _destroy } = Socket.prototype;

/** One direction of one socket. Half of them are nearly always late, and the rest seldom. */
class Line {
  #odds = random() < 0.5 ? 0.9 : 0.05;
  #waiting = [];
  #timer;

  add(deliver) {
    if (this.#waiting.push(deliver) > 1) return;
    if (random() < this.#odds) this.#timer = setTimeout(() => this.flush(), random() * LONGEST);
    else this.flush();
  }

  flush() {
    clearTimeout(this.#timer);
    for (const deliver of this.#waiting.splice(0)) deliver();
  }
}

const lines = new WeakMap();
function linesOf(socket) {
  if (!lines.has(socket)) lines.set(socket, { incoming: new Line(), outgoing: new Line() });
  return lines.get(socket);
}

/** A process may exit right after a write to a pipe, so only connections send late. */
const sendingLate = (write) =>
  function (...args) {
    if (this.remotePort) linesOf(this).outgoing.add(() => write.apply(this, args));
    else write.apply(this, args);
  };

Object.assign(Socket.prototype, {
  push(...args) {
    linesOf(this).incoming.add(() => this.destroyed || push.apply(this, args));
    return true;
  },
  _write: sendingLate(_write),
  _writev: sendingLate(_writev),
  _destroy(...args) {
    // The system would have had these bytes already.
    linesOf(this).outgoing.flush();
    _destroy.apply(this, args);
  },
});
