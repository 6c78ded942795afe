import { setTimeout as sleep } from 'node:timers/promises';
import { fill, now, payload, perSecond, QUEUE } from '../load.js';
import type { Cases, Figures } from './case.js';
import { makeHistory } from './draining.js';

const loadPostrider = () => import('../contenders/postrider.js');

const order = (n: number) => ({ data: payload(n), key: `order-${n}`, tenant: `shop-${n % 100}` });

/** Runs each step once, in order, and gives its milliseconds. */
async function timeEach(steps: Record<string, () => Promise<unknown>>): Promise<Figures> {
  const figures: Figures = {};
  for (const [name, step] of Object.entries(steps)) {
    const start = now();
    await step();
    figures[`${name} ms`] = now() - start;
  }
  return figures;
}

export const operatingCases: Cases = {
  'large-store': {
    title: 'Look and mend among 500,000 delivered and 500,000 waiting, of 100 tenants',
    async prepare(run) {
      const client = await run.open();
      await makeHistory(client, run.scaled(500_000), order);
      await fill(client, run.scaled(500_000), order);
    },
    async measure(run) {
      const post = await (await loadPostrider()).openPostrider(run.setup);
      const { deliveries } = post;
      const figures = await timeEach({
        list: () => deliveries.list({ limit: 50 }),
        'list delivered': () => deliveries.list({ queue: QUEUE, state: 'delivered', limit: 50 }),
        'list dead': () => deliveries.list({ state: 'dead', limit: 50 }),
        'list key': () => deliveries.list({ key: 'order-7', limit: 50 }),
        'list tenant': () => deliveries.list({ tenant: 'shop-7', limit: 50 }),
        statistics: () => post.queues.list(),
        'cancel key': () => deliveries.cancel({ key: 'order-7' }),
        'cancel tenant': () => deliveries.cancel({ tenant: 'shop-8' }),
      });
      await post.close();
      return figures;
    },
  },

  prune: {
    title: 'Prune 1,000,000 deliveries, from the start of a worker until none is listed',
    prepare: async (run) => makeHistory(await run.open(), run.scaled(1_000_000), order),
    async measure(run) {
      await sleep(1000);
      const post = await (await loadPostrider()).openPostrider({ ...run.setup, features: { open: { keep: '1s' } } });
      const start = now();
      const worker = post.work({ [QUEUE]: () => {} });
      while ((await post.deliveries.list({ limit: 1 })).items.length > 0) {
        if (now() > start + 180_000) throw new Error('History is still listed after three minutes');
        await sleep(100);
      }
      const rate = perSecond(run.scaled(1_000_000), start);
      await worker.stop();
      await post.close();
      return { 'deliveries/s': rate };
    },
  },

  'start-up': {
    title: 'Import, open an empty database, and open it again',
    measure: (run) => timeEach({ import: loadPostrider, 'first open': run.open, 'next open': run.open }),
  },
};
