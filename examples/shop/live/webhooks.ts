import { Endpoints } from 'postrider/webhook';
import { serve } from '../mocks/http.js';
import type { openShop } from '../shop.js';

type Shop = Awaited<ReturnType<typeof openShop>>;

/** The store whose portal the demo opens. */
export const STORE = 'boutique';

const example = { id: 'order-1000', store: STORE, email: 'customer@example.com', item: 'teapot', card: 'good' };
const events = {
  'order/placed': { description: 'A customer has placed an order.', example },
  'order/paid': { description: 'The payment for an order has gone through.', example },
  'order/failed': { description: 'The payment for an order was refused.', example },
  'order/refunded': { description: 'An order has been refunded.', example },
};

/** Lets the stores have webhooks, and gives one of them two receivers, of which one is often overloaded. */
export async function openWebhooks({ post }: Shop): Promise<Endpoints> {
  // Only the demo's receivers need `allow`, since they are on loopback. Its retries come within seconds.
  const endpoints = new Endpoints(post, { events, allow: ['127.0.0.1/32'], retry: { delays: ['3s', '10s'] } });
  post.work(endpoints.handlers);
  const [books, stock] = [await serve(() => 204), await serve(() => (Math.random() < 0.5 ? 503 : 200))];
  const subscribe = ['order/paid', 'order/refunded'];
  await endpoints.create({ tenant: STORE, url: `${books.url}books`, subscribe, description: 'Bookkeeping' });
  await endpoints.create({ tenant: STORE, url: `${stock.url}stock`, subscribe: '>', description: 'Stock room' });
  return endpoints;
}
