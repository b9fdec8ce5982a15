import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

/**
 * A free port for a server that a test stops, and then starts again or expects to be gone. It is below the range that
 * the system hands out for port 0 and for outgoing connections, so no other test is given it meanwhile.
 */
export async function quietPort(): Promise<number> {
  for (;;) {
    // `fetch` and browsers refuse some ports up to 10080.
    const port = randomInt(11_000, 32_000);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') continue;
      throw error;
    }
    await once(server.close(), 'close');
    return port;
  }
}
