import { type Context, createSupervisor } from 'holdfast';
import { attachQueue } from 'holdfast/bullmq';
import { connectCluster, redisStore } from 'holdfast/redis';

const CLUSTER = 'mailers';

export interface Mailer {
  render(to: string): Promise<string>;
  send(to: string, body: string, idempotencyKey: string): Promise<void>;
}

/** Replaces `new Worker('mail', processor)`. Producers go on calling `queue.add('welcome', { to })`. */
export async function startWorker(url: string, nodeName: string, mailer: Mailer) {
  async function welcome({ to }: { to: string }, ctx: Context): Promise<void> {
    const body = await ctx.step('render', () => mailer.render(to));
    await ctx.step('send', (step) => mailer.send(to, body, step.id));
  }

  const store = redisStore({ url, name: CLUSTER, nodeName });
  const supervisor = createSupervisor({ store, concurrency: 4, tasks: { welcome } });
  await supervisor.start();
  await attachQueue(supervisor, { queue: 'mail', connection: { url } });
  return supervisor;
}

/** For a deploy script: `migrate` runs only once every worker has finished the jobs that it had begun. */
export async function withFleetPaused<Value>(
  url: string,
  migrate: (hold: { signal: AbortSignal }) => Promise<Value>,
) {
  const cluster = await connectCluster({ url, name: CLUSTER });
  try {
    return await cluster.whilePaused({ reason: 'migration', mode: 'drain', timeoutMs: 60_000 }, migrate);
  } finally {
    await cluster.close();
  }
}
