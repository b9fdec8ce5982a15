import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { A, rule } from '../base/check.js';
import { Rejection } from './http.js';

/** Who may ask. */
export interface AccessOptions {
  /** The secret that every data and control request must carry: 16 characters or more. Default: a random one. */
  readonly token?: string;
  /** Host names that requests may be addressed to, beside loopback and the address that they arrive at. */
  readonly allowedHosts?: readonly string[];
}

export const ACCESS_RULES = {
  token: rule('16 or more letters, digits or marks among - _ . ~', (value) => {
    return typeof value === 'string' && /^[\w.~-]{16,}$/.test(value);
  }),
  allowedHosts: A.names,
};

const LOOPBACK = ['localhost', '127.0.0.1', '[::1]'];
const digest = (text: string) => createHash('sha256').update(text).digest();
const parsed = (url: string) => (URL.canParse(url) ? new URL(url) : undefined);

export const asUrlHost = (address: string) => (isIPv6(address) ? `[${address}]` : address);
const hostnameOf = (host: string) => parsed(`http://${asUrlHost(host)}`)?.hostname;

export class Access {
  readonly token: string;
  readonly #named: readonly (string | undefined)[];

  constructor({ token = randomBytes(24).toString('base64url'), allowedHosts = [] }: AccessOptions) {
    this.token = token;
    this.#named = allowedHosts.map(hostnameOf);
  }

  /** Host stops a name that was rebound to this machine. Origin stops a page of another site. */
  checkAddress({ headers: { host = '', origin }, socket }: IncomingMessage): void {
    const arrivedAt = hostnameOf(socket.localAddress?.replace(/^::ffff:/, '') ?? '');
    const name = hostnameOf(host);
    if (name === undefined || ![...LOOPBACK, ...this.#named, arrivedAt].includes(name)) {
      throw new Rejection('FORBIDDEN', 'The Host of this request is not allowed. Add it to allowedHosts.');
    }
    if (origin === undefined) return;
    const from = parsed(origin);
    // A proxy may rewrite Host, and leave the public name in Origin.
    const isProxied = from && !LOOPBACK.includes(from.hostname) && this.#named.includes(from.hostname);
    if (!isProxied && from?.host !== host.toLowerCase()) {
      throw new Rejection('FORBIDDEN', 'The Origin of this request is another site.');
    }
  }

  checkToken({ headers }: IncomingMessage, query: URLSearchParams): void {
    const offered = [headers.authorization?.match(/^Bearer (.+)$/i)?.[1], query.get('token')];
    if (offered.some((token) => token && timingSafeEqual(digest(token), digest(this.token)))) return;
    throw new Rejection(
      'UNAUTHORIZED',
      'The access token is missing or wrong. Use the whole address that the app printed when it last started.',
    );
  }
}

/** Splits a request's target without resolving it, so that no spelling of a path can throw. */
export function targetOf(url: string): { path: string; query: URLSearchParams } {
  const [path = '', ...rest] = url.split('?');
  return { path, query: new URLSearchParams(rest.join('?')) };
}
