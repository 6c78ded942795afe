import { GiveUp, type Logger, Outage, Postrider } from 'postrider';
import { email, type MailTemplates } from 'postrider/email';
import { type WebhookOptions, webhook } from 'postrider/webhook';
import { z } from 'zod';
import type { Database } from './database.js';
import * as templates from './templates.js';

const Person = z.object({ store: z.string(), email: z.email() });
const Order = Person.extend({ id: z.string(), item: z.string(), card: z.string() });
export type Person = z.infer<typeof Person>;
export type Order = z.infer<typeof Order>;
export type Services = { smtp: string; cards: string; warehouse: WebhookOptions; logger?: Logger };

/** The whole application. The demo passes a shorter `minute`, so that nobody waits three hours. */
export async function openShop(db: Database, { smtp, cards, warehouse, logger }: Services, minute = 60_000) {
  const retry = { delay: minute / 2 };
  const post = await Postrider.open({
    database: db.location,
    schema: 'shop',
    logger,
    topics: { 'order/*': Order, 'account/*': Person, newsletter: Person },
    queues: {
      authorize: { subscribe: 'order/placed', timeout: '2s', retry, deadTopic: 'order/failed' },
      failures: { subscribe: 'order/failed' },
      fulfilment: { subscribe: 'order/paid', retry },
      thanks: { subscribe: 'order/paid', retry },
      promotions: { subscribe: 'order/paid', delay: 30 * minute, cancelOn: 'order/refunded' },
      survey: { subscribe: 'order/paid', delay: 180 * minute, cancelOn: 'order/refunded' },
      codes: { subscribe: 'account/code', secrets: true, ttl: '10m', retry },
      resets: { subscribe: 'account/reset', secrets: true, ttl: '1h', retry },
      newsletter: { subscribe: 'newsletter', rate: '100/s' },
    },
  });
  const mail = (template: MailTemplates) => email({ smtp, ...template });
  post.work({
    async authorize({ id, data: order, signal, complete }) {
      const request = { method: 'POST', headers: { 'idempotency-key': id }, body: JSON.stringify(order), signal };
      const reply = await fetch(cards, request).catch(() => Promise.reject(new Outage('The card processor is down')));
      if (reply.status === 402) throw new GiveUp('The card was declined');
      if (!reply.ok) throw new Error(`The card processor answered ${reply.status}`);
      await db.transaction(async (tx, sql) => {
        await sql`UPDATE shop_orders SET state = 'paid' WHERE id = ${order.id}`;
        await post.publish('order/paid', order, { tx, tenant: order.store, key: order.id });
        await complete(tx);
      });
    },
    failures: ({ data }) => db.sql`UPDATE shop_orders SET state = 'failed' WHERE id = ${data.id}`,
    fulfilment: webhook(warehouse),
    thanks: mail(templates.thanks),
    promotions: mail(templates.promotion),
    survey: mail(templates.survey),
    codes: mail(templates.code),
    resets: mail(templates.reset),
    newsletter: mail(templates.newsletter),
  });
  const sendSecret = (topic: `account/${string}`, to: Person, secret: Record<string, string>) =>
    post.publish(topic, to, { secret, tenant: to.store, key: to.email, replace: true });
  return {
    post,
    checkout: (order: Order) =>
      db.transaction(async (tx, sql) => {
        await sql`INSERT INTO shop_orders (id, state) VALUES (${order.id}, 'placed')`;
        await post.publish('order/placed', order, { tx, tenant: order.store, key: order.id });
      }),
    refund: (order: Order) =>
      db.transaction(async (tx, sql) => {
        await sql`UPDATE shop_orders SET state = 'refunded' WHERE id = ${order.id}`;
        await post.publish('order/refunded', order, { tx, tenant: order.store, key: order.id });
      }),
    sendCode: (to: Person, code: string) => sendSecret('account/code', to, { code }),
    resetPassword: (to: Person, link: string) => sendSecret('account/reset', to, { link }),
    announce: (to: Person[]) => post.publishMany(to.map((data) => ({ topic: 'newsletter', data, tenant: data.store }))),
    history: async (order: Order) => (await post.deliveries.list({ tenant: order.store, key: order.id })).items,
  };
}
