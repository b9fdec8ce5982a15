// One node of the fleet.
import { createSupervisor } from 'holdfast';
import { attachQueue } from 'holdfast/bullmq';
import { redisStore } from 'holdfast/redis';
import { append, priceOf, readUnit } from './ledger.js';

const [url = '', nodeName, folder = ''] = process.argv.slice(2);

const supervisor = createSupervisor({
  store: redisStore({ url, name: 'shop', nodeName }),
  concurrency: 4,
  tasks: {
    // The price depends on the unit, so the migration drains: a parked order would go on with its old price.
    book: async ({ order }: { order: number }, ctx) => {
      const price = await ctx.step('price', () => priceOf(order, readUnit(folder)));
      await ctx.sleep(20);
      await ctx.step('append', () => append(folder, [order, price]));
    },
  },
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => void supervisor.shutdown());

await supervisor.start();
await attachQueue(supervisor, { queue: 'orders', connection: { url } });
console.log('ready');
