import { type Delivery, GiveUp, type Logger, Outage, Postrider } from 'postrider';
import { email, type MailTemplates } from 'postrider/email';
import { type WebhookOptions, webhook } from 'postrider/webhook';
import { z } from 'zod';
import type { Database } from './database.js';
import * as templates from './templates.js';

const Person = z.object({ store: z.string(), email: z.email() });
export type Person = z.infer<typeof Person>;

const Order = Person.extend({ id: z.string(), item: z.string(), card: z.string() });
export type Order = z.infer<typeof Order>;

/** What the shop needs from the outside world. */
export interface Services {
  /** The mail server's URL. */
  smtp: string;
  /** The card processor's URL. */
  cards: string;
  warehouse: WebhookOptions;
  /** They encrypt the sign-in codes and reset links that wait to be mailed. */
  secretKeys?: string[];
  logger?: Logger;
}

/** The whole application. The demo passes a shorter `minute`, so that nobody waits three hours. */
export async function openShop(db: Database, services: Services, minute = 60_000) {
  const retry = { delay: minute / 2 };
  const post = await Postrider.open({
    database: db.location,
    schema: 'shop',
    secretKeys: services.secretKeys,
    logger: services.logger,
    topics: { 'order/*': Order, 'account/*': Person, newsletter: Person },
    queues: {
      // An order is charged, and fails if that cannot be done.
      authorize: { subscribe: 'order/placed', timeout: '2s', retry, deadTopic: 'order/failed' },
      failures: { subscribe: 'order/failed' },

      // One payment sets off four things. A refund cancels the two that are delayed.
      fulfilment: { subscribe: 'order/paid', retry },
      thanks: { subscribe: 'order/paid', retry },
      promotions: { subscribe: 'order/paid', delay: 30 * minute, cancelOn: 'order/refunded' },
      survey: { subscribe: 'order/paid', delay: 180 * minute, cancelOn: 'order/refunded' },

      // These mails carry a secret, and are of no use if they come late.
      codes: { subscribe: 'account/code', secrets: true, ttl: '10m', retry },
      resets: { subscribe: 'account/reset', secrets: true, ttl: '1h', retry },

      newsletter: { subscribe: 'newsletter', rate: '100/s' },
    },
  });

  /** Each store is a tenant, and an order's id is the key by which its deliveries are found and cancelled. */
  const about = (order: Order) => ({ tenant: order.store, key: order.id });

  /** A newer code or link replaces one that has not gone out yet. */
  const latestFor = (person: Person) => ({ tenant: person.store, key: person.email, replace: true });

  async function checkout(order: Order): Promise<void> {
    await db.transaction(async (tx, sql) => {
      await sql`INSERT INTO shop_orders (id, state) VALUES (${order.id}, 'placed')`;
      await post.publish('order/placed', order, { ...about(order), tx });
    });
  }

  async function authorize(delivery: Delivery<Order>): Promise<void> {
    const order = delivery.data;
    await charge(services.cards, delivery);
    await db.transaction(async (tx, sql) => {
      await sql`UPDATE shop_orders SET state = 'paid' WHERE id = ${order.id}`;
      await post.publish('order/paid', order, { ...about(order), tx });
      await delivery.complete(tx);
    });
  }

  async function markFailed({ data: order }: Delivery<Order>): Promise<void> {
    await db.sql`UPDATE shop_orders SET state = 'failed' WHERE id = ${order.id}`;
  }

  async function refund(order: Order): Promise<void> {
    await db.transaction(async (tx, sql) => {
      await sql`UPDATE shop_orders SET state = 'refunded' WHERE id = ${order.id}`;
      await post.publish('order/refunded', order, { ...about(order), tx });
    });
  }

  function sendCode(to: Person, code: string) {
    return post.publish('account/code', to, { ...latestFor(to), secret: { code } });
  }

  function resetPassword(to: Person, link: string) {
    return post.publish('account/reset', to, { ...latestFor(to), secret: { link } });
  }

  function announce(readers: Person[]) {
    return post.publishMany(readers.map((reader) => ({ topic: 'newsletter', data: reader, tenant: reader.store })));
  }

  async function history(order: Order) {
    const { items } = await post.deliveries.list(about(order));
    return items;
  }

  const mail = (template: MailTemplates) => email({ smtp: services.smtp, ...template });
  post.work({
    authorize,
    failures: markFailed,
    fulfilment: webhook(services.warehouse),
    thanks: mail(templates.thanks),
    promotions: mail(templates.promotion),
    survey: mail(templates.survey),
    codes: mail(templates.code),
    resets: mail(templates.reset),
    newsletter: mail(templates.newsletter),
  });

  return { post, checkout, refund, sendCode, resetPassword, announce, history };
}

/** Charges the order's card. A delivery's id is the same on every attempt, so the processor charges it only once. */
async function charge(processor: string, { id, data: order, signal }: Delivery<Order>): Promise<void> {
  const request = { method: 'POST', headers: { 'idempotency-key': id }, body: JSON.stringify(order), signal };
  const reply = await fetch(processor, request).catch((cause) => {
    throw new Outage('The card processor is down', { cause });
  });
  if (reply.status === 402) throw new GiveUp('The card was declined');
  if (!reply.ok) throw new Error(`The card processor answered ${reply.status}`);
}
