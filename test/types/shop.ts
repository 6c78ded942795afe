import { Postrider } from 'postrider';
import { z } from 'zod';

export const Order = z.object({ id: z.string(), total: z.number() });
export type Order = z.infer<typeof Order>;

export const post = await Postrider.open({
  database: ':memory:',
  topics: {
    'order/placed': Order,
    'order/paid': Order,
    'order/refunded': z.object({ id: z.string(), at: z.iso.datetime().transform((text) => new Date(text)) }),
    'user/*/seen': z.object({ page: z.string() }),
  },
  queues: {
    thanks: { subscribe: 'order/paid' },
    ledger: { subscribe: ['order/*', '!order/placed'] },
    visits: { subscribe: 'user/>' },
    audit: { subscribe: '>' },
    foreign: { subscribe: 'billing/due' },
  },
});

export const untyped = await Postrider.open({ database: ':memory:' });
export const order: Order = { id: '1', total: 25 };
