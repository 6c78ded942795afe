import { Postrider } from '../../dist/index.js';

const TIMERS = 1_000_000;
const AT_ONCE = 10_000;

/** Each has a message of its own, with a tenant, a key and 200 bytes of data. */
export async function publishTimers(database: string): Promise<void> {
  const post = await Postrider.open({ database, queues: { survey: { subscribe: 'order/paid', delay: '30d' } } });
  const data = 'x'.repeat(198);
  for (let first = 0; first < TIMERS; first += AT_ONCE) {
    const numbers = Array.from({ length: AT_ONCE }, (_, n) => first + n);
    await post.publishMany(
      numbers.map((n) => ({ topic: 'order/paid', data, tenant: `shop-${n % 100}`, key: `order-${n}` })),
    );
  }
  await post.close();
}
