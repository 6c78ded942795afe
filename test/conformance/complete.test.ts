import { setTimeout as sleep } from 'node:timers/promises';
import { GiveUp, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { caller } from '../support/caller.js';
import { events, items, open, openAtRest } from '../support/post.js';
import { holding, numbered, outcomes, pause, queuesNamed, refused } from '../support/scenes.js';
import { eachStore, onPostgres } from '../support/stores.js';

eachStore('delivery.complete', (store) => {
  async function withLedger(opening, options = {}) {
    const opened = await opening(store, { queues: queuesNamed(['a'], { deadTopic: 'dead', ...options }) });
    const { tx, sql } = await caller(store, opened.database);
    await sql('CREATE TABLE ledger (attempt integer)');
    await opened.post.publish('a', 1);
    const book = async (delivery) => {
      await sql('BEGIN');
      await sql(`INSERT INTO ledger VALUES (${delivery.attempt})`);
      await delivery.complete(tx);
    };
    return { ...opened, tx, sql, book, ledger: () => sql('SELECT * FROM ledger') };
  }

  test.each([undefined, new Error('Late'), new GiveUp('Late'), new Snooze(1)])(
    'once the transaction commits it is delivered, though %s is thrown',
    async (thrown) => {
      const { post, clock, sql, book, ledger, logs } = await withLedger(openAtRest);
      const heard = [];
      for (const name of ['delivered', 'failed', 'dead']) post.on(name, () => heard.push(name));
      post.work({
        async a(delivery) {
          delivery.note('Booked');
          await book(delivery);
          await sql('COMMIT');
          if (thrown) throw thrown;
        },
      });
      await clock.advance('1h');
      expect(await ledger()).toEqual([{ attempt: 1 }]);
      expect(await items(post)).toMatchObject([{ state: 'delivered', attempts: 1, history: [{ note: 'Booked' }] }]);
      expect([heard, logs, await post.statistics.unrouted()]).toEqual([['delivered'], [], []]);
    },
  );

  test('if it rolls back the attempt has failed, though the handler returns', async () => {
    const { post, clock, sql, book, ledger } = await withLedger(openAtRest);
    post.work({ a: (delivery) => book(delivery).then(() => sql(delivery.attempt < 3 ? 'ROLLBACK' : 'COMMIT')) });
    await clock.advance('1h');
    expect(await ledger()).toEqual([{ attempt: 3 }]);
    expect(outcomes((await items(post))[0])).toEqual(['failed', 'failed', 'delivered']);
  });

  test.each([
    ['COMMIT', 'delivered'],
    ['ROLLBACK', 'failed'],
  ])('a transaction that outlasts its handler and ends in %s leaves it %s', async (end, event) => {
    const { post, sql, book } = await withLedger(open);
    const heard = events(post, event);
    post.work({ a: (delivery) => book(delivery).then(() => void pause().then(() => sql(end))) });
    await heard;
    expect(outcomes((await items(post))[0])).toEqual([event]);
  });

  test('it throws once the attempt has timed out, so that the effects happen once', async () => {
    const { post, sql, book, ledger } = await withLedger(open, { timeout: '500ms', retry: { delay: 0 } });
    const late = holding();
    const delivered = events(post, 'delivered');
    post.work({
      a: (delivery) => (delivery.attempt === 1 ? late(delivery) : book(delivery).then(() => sql('COMMIT'))),
    });
    await delivered;
    await refused(book(late.started[0]), 'LEASE_LOST');
    await sql('ROLLBACK');
    expect(await ledger()).toHaveLength(1);
  });

  test('it refuses a handle outside a transaction', async () => {
    const { post, tx } = await withLedger(open);
    expect(await post.runDue({ a: ({ complete }) => complete(tx) })).toBe(0);
    expect((await items(post))[0].history[0].error).toMatch('not inside a transaction');
  });
});

onPostgres('delivery.complete beside other work', (store) => {
  const queues = queuesNamed(['a']);

  test('other deliveries never wait on its lock', async () => {
    const { post, database } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    await post.publishMany(numbered(200, 'a'));
    await sql('BEGIN');
    const others = events(post, 'delivered', 199);
    post.work({ a: ({ data, complete }) => data === 100 && complete(tx) });
    await others;
    expect(await items(post, { state: 'running' })).toMatchObject([{ data: 100 }]);
    await Promise.all([events(post, 'delivered'), sql('COMMIT')]);
  });

  test('it works in a serializable transaction that spans renewals of the lease', async () => {
    const { post, database } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    await post.publish('a', 1);
    const handler = async ({ complete }) => {
      await sql('BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1');
      await sleep(1300);
      await complete(tx);
      await sql('COMMIT');
    };
    expect(await post.runDue({ a: handler })).toBe(1);
  });
});
