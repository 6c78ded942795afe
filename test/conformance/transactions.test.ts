import Sqlite from 'better-sqlite3';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { caller } from '../support/caller.js';
import { events, items, open } from '../support/post.js';
import { numbered, pause, queuesNamed, refused, states } from '../support/scenes.js';
import { eachStore, onPostgres, onSqlite } from '../support/stores.js';

const queues = queuesNamed(['a']);

eachStore("publishing in the caller's transaction", (store) => {
  test('a message exists if and only if the transaction commits', async () => {
    const { post, database, errors } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    const got = [];
    post.work({ a: ({ data }) => got.push(data) });
    for (const end of ['ROLLBACK', 'COMMIT']) {
      await sql('BEGIN');
      await post.publish('a', end, { tx });
      await sql('SAVEPOINT part');
      await post.publish('a', 'undone', { tx });
      await sql('ROLLBACK TO part');
      await post.publishMany(numbered(2, 'a'), { tx });
      await pause();
      expect([got, await items(post)]).toEqual([[], []]);
      await sql(end);
    }
    await events(post, 'delivered', 3);
    expect([got, errors]).toEqual([['COMMIT', 0, 1], []]);
  });

  test('a refusal leaves the transaction usable', async () => {
    const { post, database } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    await sql('BEGIN');
    await post.publish('a', 'before', { tx });
    await refused(() => post.publish('a/*', 1, { tx }), 'INVALID_TOPIC');
    await refused(() => post.publishMany([...numbered(2, 'a'), { topic: 'a', data: 1n }], { tx }), 'INVALID_DATA');
    await refused(() => post.publish('a', 1, { tx, secret: { code: '1' } }), 'NO_SECRET_QUEUE');
    await post.publish('a', 'after', { tx });
    await sql('COMMIT');
    expect((await items(post)).map(({ data }) => data)).toEqual(['before', 'after']);
  });

  test('what is not an open transaction is refused', async () => {
    const { post, database } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    await refused(() => post.publish('a', 1, { tx }), 'INVALID_TRANSACTION', 'not inside a transaction');
    await sql('BEGIN');
    await post.publishMany([], { tx });
    await sql('COMMIT');
    await refused(() => post.publish('a', 1, { tx }), 'INVALID_TRANSACTION', 'not inside a transaction');
    const ofOtherStore = store.kind === 'sqlite' ? new pg.Client() : new Sqlite(':memory:').exec('BEGIN');
    for (const other of [null, false, 'tx', {}, () => {}, Promise.resolve(tx), new pg.Pool(), ofOtherStore]) {
      await refused(() => post.publish('a', 1, { tx: other }), 'INVALID_TRANSACTION', 'tx');
    }
    await refused(() => post.publish('a', 1, tx), 'INVALID_OPTION');
    expect(await items(post)).toEqual([]);
  });

  test.each(['has', 'lacks'])('a transaction on another database, which %s the schema, is refused', async (schema) => {
    const { post } = await open(store, { queues });
    const elsewhere = schema === 'has' ? (await open(store, { queues })).database : await store.database();
    const { tx, sql } = await caller(store, elsewhere);
    await sql('BEGIN');
    await refused(() => post.publish('a', 1, { tx }), 'INVALID_TRANSACTION');
    // On PostgreSQL, finding out that the schema is missing fails a statement.
    if (schema === 'has') await sql('SELECT 1');
  });

  test('it reaches a queue that another process has just defined', async () => {
    const { post, database } = await open(store);
    await open(store, { database, queues });
    const { tx, sql } = await caller(store, database);
    await sql('BEGIN');
    expect((await post.publish('a', 1, { tx })).deliveries).toMatchObject([{ queue: 'a' }]);
    await sql('COMMIT');
  });
});

onPostgres('publishing on a pg client', (store) => {
  test.each(['REPEATABLE READ', 'SERIALIZABLE'])('two %s transactions do not conflict', async (level) => {
    const { post, database } = await open(store, { queues });
    const callers = [await caller(store, database), await caller(store, database)];
    for (const { sql } of callers) await sql(`BEGIN ISOLATION LEVEL ${level}`);
    for (const { tx } of [...callers, ...callers]) await post.publish('a', 1, { tx });
    for (const { sql } of callers) await sql('COMMIT');
    expect(await items(post)).toHaveLength(4);
  });
});

for (const kind of ['file', 'memory']) {
  onSqlite(`a better-sqlite3 handle on a ${kind}`, (store) => {
    async function shared(options = {}) {
      const db = new Sqlite(kind === 'file' ? await store.database() : ':memory:');
      onTestFinished(() => void db.close());
      return { db, ...(await open(store, { database: db, queues, ...options })) };
    }

    test('writes, returns and throws synchronously', async () => {
      const { db, post } = await shared();
      const tx = db.defaultSafeIntegers();
      db.transaction(() => {
        expect(post.publish('a', 1, { tx, key: 'k' })).toMatchObject({ id: expect.any(String), duplicate: false });
        expect(post.publishMany(numbered(2, 'a'), { tx })).toHaveLength(2);
        expect(post.deliveries.cancel({ key: 'k' }, { tx })).toEqual({ cancelled: 1, running: 0 });
        expect(() => post.publish('a', 1, { tx, dealy: 1 })).toThrow('Did you mean');
      })();
      const failing = db.transaction(() => [post.publish('a', 3, { tx }), post.publish('a', Number.NaN, { tx })]);
      expect(failing).toThrow('NaN');
      expect(() => post.publish('a', 1, { tx })).toThrow('not inside a transaction');
      const complete = (delivery) => db.transaction(() => expect(delivery.complete(tx)).toBeUndefined())();
      expect(await post.runDue({ a: complete })).toBe(2);
      expect(await states(post)).toEqual(['cancelled', 'delivered', 'delivered']);
    });

    test('refuses an asynchronous schema in a transaction, and only there', async () => {
      const { db, post } = await shared({ topics: { a: z.number().refine(async () => true) } });
      db.transaction(() => expect(() => post.publish('a', 1, { tx: db })).toThrow('asynchronous'))();
      await post.publish('a', 2);
      expect(await items(post)).toMatchObject([{ data: 2 }]);
    });

    test("the engine neither sees nor joins the caller's open transaction", async () => {
      const { db, post } = await shared();
      const got = [];
      post.work({ a: ({ data }) => got.push(data) });
      db.exec('BEGIN IMMEDIATE');
      post.publish('a', 'inside', { tx: db });
      const [outside, listed] = [post.publish('a', 'outside'), items(post)];
      await pause();
      db.exec('ROLLBACK');
      await Promise.all([outside, events(post, 'delivered')]);
      expect(got).toEqual(['outside']);
      expect((await listed).map(({ data }) => data)).not.toContain('inside');
    });
  });
}
