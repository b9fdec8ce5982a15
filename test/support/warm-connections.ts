/*
 * A new PostgreSQL backend takes longer to compile and plan the fleet's functions than most behaviour tests take. So
 * the driver is given backends that earlier stores have finished with. PgBouncer would do that, but turn hints off.
 * The tests in `test/postgres`, which cut and count connections, do not load this.
 */
import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import pg from 'pg';

// Messages of the wire protocol: a letter, a length and a body.
const READY = Buffer.from('Z\0\0\0\x05I');
const TERMINATE = Buffer.from('X\0\0\0\x04');
const UNLISTEN = Buffer.from('Q\0\0\0\x0fUNLISTEN *\0');

const spares = new Set<Backend>();

class Backend {
  borrower: Duplex | undefined;
  readonly #socket: Socket;
  /** The answer to the first borrower's start-up message, which later ones get too. */
  readonly #greeting: Buffer[] = [];
  #hasGreeted = false;
  #isIdle = false;

  constructor(port: number, host: string) {
    this.#socket = connect({ port, host, noDelay: true })
      .on('data', (chunk) => this.#hear(chunk))
      .on('error', (error) => this.borrower?.destroy(error))
      .on('close', () => {
        spares.delete(this);
        this.borrower?.destroy();
      });
  }

  lendTo(borrower: Duplex): void {
    spares.delete(this);
    this.borrower = borrower;
    this.#socket.ref();
  }

  send(bytes: Buffer): void {
    const isStartUp = bytes[0] === 0;
    if (isStartUp && this.#hasGreeted) this.borrower?.push(Buffer.concat(this.#greeting));
    else if (!bytes.equals(TERMINATE)) {
      this.#isIdle = false;
      this.#socket.write(bytes);
    }
  }

  /** One that is in a statement or a transaction is cut, as the borrower meant it to be. */
  takeBack(): void {
    this.borrower = undefined;
    this.#socket.unref();
    if (this.#isIdle) this.send(UNLISTEN);
    else this.#socket.destroy();
  }

  #hear(chunk: Buffer): void {
    if (!this.#hasGreeted) this.#greeting.push(chunk);
    this.#isIdle ||= chunk.subarray(-READY.length).equals(READY);
    this.#hasGreeted ||= this.#isIdle;
    if (this.borrower) this.borrower.push(chunk);
    else if (this.#isIdle) spares.add(this);
  }
}

/** As much of a socket as the driver uses. */
function borrowedSocket() {
  let backend: Backend | undefined;
  const socket = new Duplex({
    read() {},
    writev(writes, done) {
      backend?.send(Buffer.concat(writes.map(({ chunk }) => chunk)));
      done();
    },
    final: () => void socket.destroy(),
    destroy(error, done) {
      backend?.takeBack();
      done(error);
    },
  });
  return Object.assign(socket, {
    connect(port: number, host: string) {
      backend = [...spares].at(-1) ?? new Backend(port, host);
      backend.lendTo(socket);
      process.nextTick(() => socket.emit('connect'));
    },
    setNoDelay() {},
    setKeepAlive() {},
    ref() {},
    unref() {},
  });
}

pg.Client = class extends pg.Client {
  constructor(config) {
    super({ ...config, stream: borrowedSocket });
  }
};
