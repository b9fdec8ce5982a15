import { failure } from './failure.js';
import type { Target } from './target.js';

export interface TargetFlags {
  readonly url?: string;
  readonly store?: string;
  readonly redis?: string;
  readonly name?: string;
}

const usage = (message: string) => failure('INVALID_OPTION', message);

/** A flag wins over the environment. Each kind of target is loaded only when it is used. */
export async function connect({ url, store, redis, name }: TargetFlags, leaseMs: number): Promise<Target> {
  if ([url, store, redis ?? name].filter((flag) => flag !== undefined).length > 1) {
    throw usage('Give only one of --url, --store, and --redis with --name.');
  }
  if (store !== undefined) return (await import('./store-target.js')).storeTarget(store);
  if (redis !== undefined || name !== undefined) {
    const redisUrl = redis ?? process.env.HOLDFAST_REDIS;
    if (name === undefined) throw usage("--redis needs --name, the cluster's name.");
    if (redisUrl === undefined) throw usage('--name needs --redis URL, or HOLDFAST_REDIS.');
    return (await import('./redis-target.js')).redisTarget({ url: redisUrl, name, leaseMs });
  }
  const address = url ?? process.env.HOLDFAST_URL;
  if (!address) {
    throw usage(
      "Say which app: give its inspector's address as --url or HOLDFAST_URL, or use --store or --redis.",
    );
  }
  return (await import('./url-target.js')).urlTarget(address, leaseMs);
}
