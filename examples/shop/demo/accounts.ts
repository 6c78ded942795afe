import { randomUUID } from 'node:crypto';
import type { Database } from '../database.js';
import { newsletter } from '../templates.js';
import { type Stage, until } from './stage.js';
import { claim, tell } from './timeline.js';

const READERS = 500;

/** Looks for text in every row of every table of the shop's and Postrider's. */
async function holds(db: Database, text: string): Promise<boolean> {
  const tables = await (db.kind === 'SQLite'
    ? db.sql`SELECT name FROM sqlite_schema WHERE type = 'table'`
    : db.sql`SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables
             WHERE schemaname = 'shop' OR tablename = 'shop_orders'`);
  const contents = await Promise.all(tables.map(({ name }) => db.sql([`SELECT * FROM ${name}`])));
  return JSON.stringify(contents).includes(text);
}

/** A newer sign-in code replaces one that is in flight and then fails. */
export async function signIn({ shop, snags, person, mailTo }: Stage) {
  const customer = person('sign-in');
  snags.set(customer.email, async () => {
    tell('sign-in', 'while the mail server sits on the first code, the customer asks for another');
    await shop.sendCode(customer, '222222');
    tell('sign-in', 'the mail server puts the first code off with a 451');
    throw new Error('Try again later');
  });
  await shop.sendCode(customer, '111111');
  await until(() => mailTo(customer).length > 0);

  return async () => {
    const [first] = (await shop.post.deliveries.list({ key: customer.email })).items;
    claim(
      first?.state === 'cancelled' && mailTo(customer).every(({ text }) => text.includes('222222')),
      'only the newer sign-in code arrived: the older one was never retried',
    );
  };
}

/** One tenant floods the newsletter queue, and another's mail goes straight past it. */
export async function flood({ db, shop, snags, person, inbox, mailTo }: Stage) {
  const readers = Array.from({ length: READERS }, (_, n) => person(`reader-${n}`, 'outlet'));
  const sent = () => readers.filter((reader) => mailTo(reader).length > 0).length;
  const began = Date.now();
  await shop.announce(readers);
  tell('newsletter', `another tenant, the outlet, queues ${READERS} newsletters at 100 a second`);
  await until(() => sent() >= 20);

  const [forgetful, subscriber] = [person('reset'), person('subscriber')];
  const link = `https://shop.example.com/reset/${randomUUID()}`;
  let readableInFlight = true;
  snags.set(forgetful.email, async () => {
    readableInFlight = await holds(db, link);
  });
  tell('reset', `a password reset is asked for, behind ${READERS - sent()} newsletters`);
  await Promise.all([shop.resetPassword(forgetful, link), shop.announce([subscriber])]);
  await until(() => mailTo(forgetful).length > 0 && mailTo(subscriber).length > 0);
  const overtaken = READERS - sent();
  tell('newsletter', `the boutique's own newsletter has arrived too, ahead of ${overtaken} of the outlet's`);
  await until(() => sent() === READERS);
  const seconds = (inbox.findLast(({ subject }) => subject === newsletter.subject)!.at - began) / 1000;
  tell('newsletter', `all ${READERS} have arrived`);

  return async () => {
    claim(overtaken > READERS / 2, `the reset and the boutique's newsletter overtook ${overtaken} of the outlet's`);
    const [reset] = (await shop.post.deliveries.list({ key: forgetful.email })).items;
    claim(
      mailTo(forgetful)[0]!.text.includes(link) && !readableInFlight && reset?.secretState === 'erased',
      'the reset link was stored encrypted until it was mailed, and then erased',
    );
    claim(
      readers.every((reader) => mailTo(reader).length === 1) && seconds >= (READERS - 1) / 100,
      `${READERS} newsletters arrived once each in ${seconds.toFixed(1)} s, within their rate limit`,
    );
  };
}
