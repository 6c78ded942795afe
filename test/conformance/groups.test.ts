import { batch, GiveUp, JsonText } from 'postrider';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { caller } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, fail, numbered, queuesNamed, range, refused, states } from '../support/scenes.js';
import { begin, varied } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const whenEnded = { topic: 'ended', data: { id: 7 } };
const STATES = ['delivered', 'dead', 'expired', 'cancelled'];

/** The counts in each announcement, in the order of `STATES`. */
const announced = async (post) =>
  (await items(post, { queue: 'ended' })).map(({ headers }) =>
    STATES.map((state) => Number(headers[`postrider-${state}`])),
  );

const grouping = (store, queues = {}) => openAtRest(store, { queues: { ...queuesNamed(['a', 'ended']), ...queues } });

eachStore('whenEnded', (store) => {
  test('is published once, when the last delivery has ended in any state', async () => {
    const { post, clock } = await grouping(store, { a: { subscribe: 'a', retry: { delays: ['1h'] } } });
    const options = [{}, {}, {}, { ttl: '1m' }, { delay: '1d', key: 'late' }];
    const announcement = { ...whenEnded, tenant: 't', key: 42 };
    await post.publishMany(
      varied(5, 'a', (n) => options[n]),
      { whenEnded: announcement },
    );
    await post.publish('a', 0, { delay: '9d' });
    post.work({
      a({ data, attempt }) {
        if (data === 2) throw new GiveUp('No');
        if (data > 0 && attempt === 1) fail();
      },
    });
    await clock.advance('2h');
    expect(await announced(post)).toEqual([]);
    await post.deliveries.cancel({ key: 'late' });
    expect(await items(post, { queue: 'ended' })).toMatchObject([{ ...announcement, key: '42' }]);
    await post.deliveries.redrive({ queue: 'a' });
    await clock.advance('2h');
    expect(await announced(post)).toEqual([[2, 1, 1, 1]]);
  });

  test('counts the deliveries of every queue: digests, debounced ones, batches and pulls', async () => {
    const { post, clock } = await grouping(store, {
      digest: { subscribe: 'a', digest: { wait: '1m' } },
      debounce: { subscribe: 'a', debounce: { wait: '1m' } },
      pulled: { subscribe: 'a', deadTopic: 'dead' },
    });
    await post.publishMany(numbered(3, 'a', { key: 'k' }), { whenEnded });
    post.work({ a: batch({ size: 3 }, () => {}), digest() {}, debounce() {} });
    await clock.advance('1h');
    const pulled = await post.pull.claim('pulled', { limit: 3 });
    expect(await announced(post)).toEqual([]);
    await post.pull.settle(pulled.map(({ receipt }, n) => ({ receipt, outcome: n ? 'ack' : 'give-up' })));
    expect(await announced(post)).toEqual([[9, 1, 0, 2]]);
  });

  test('is published at once for an empty list, for unrouted messages, and for a list that cancels itself', async () => {
    const { post } = await grouping(store, { a: { subscribe: 'a', cancelOn: 'stop' } });
    expect(await post.publishMany([], { whenEnded })).toEqual([]);
    await post.publishMany(numbered(2, 'nowhere'), { whenEnded });
    const list = [...numbered(2, 'a', { key: 'k', replace: true }), ...numbered(1, 'stop', { key: 'k' })];
    expect((await post.publishMany(list, { whenEnded })).map(({ cancelled }) => cancelled)).toEqual([0, 1, 1]);
    expect(await announced(post)).toEqual([
      [0, 0, 0, 0],
      [0, 0, 0, 0],
      [0, 0, 0, 2],
    ]);
  });

  test('is not published again for a repeated list, and counts only what is new in one that overlaps', async () => {
    const { post } = await grouping(store);
    for (const count of [2, 2, 3])
      await post.publishMany(
        varied(count, 'a', (n) => ({ idempotencyKey: n })),
        { whenEnded },
      );
    await post.runDue({ a() {} });
    expect((await announced(post)).sort()).toEqual([
      [1, 0, 0, 0],
      [2, 0, 0, 0],
    ]);
  });

  test('keeps calls that are made together apart', async () => {
    const { post } = await grouping(store);
    await Promise.all(range(6).map((n) => post.publishMany(numbered(n + 1, 'a'), n % 3 ? { whenEnded } : {})));
    await post.runDue({ a() {} });
    expect((await announced(post)).map(([delivered]) => delivered).sort()).toEqual([2, 3, 5, 6]);
  });

  test("follows the caller's transaction: in a publish, a cancel and `complete`", async () => {
    const { post, database, clock } = await grouping(store, { a: { subscribe: 'a', retry: { delays: ['1m'] } } });
    const { tx, sql } = await caller(store, database);
    const twice = async (work) => {
      for (const ending of ['ROLLBACK', 'COMMIT']) {
        await sql('BEGIN');
        await work();
        await sql(ending);
      }
    };
    await twice(() => post.publishMany([], { tx, whenEnded }));
    await twice(() => post.publishMany(numbered(2, 'a'), { tx, whenEnded }));
    await twice(() => post.deliveries.cancel({ queue: 'a' }, { tx }));
    await post.publishMany(numbered(1, 'a'), { whenEnded });
    const seen = [];
    post.work({
      async a({ attempt, complete }) {
        await sql('BEGIN');
        await complete(tx);
        await sql(attempt === 1 ? 'ROLLBACK' : 'COMMIT');
        seen.push((await announced(post)).length);
      },
    });
    await clock.advance('1h');
    expect(seen).toEqual([2, 3]);
    expect(await announced(post)).toEqual([
      [0, 0, 0, 0],
      [0, 0, 0, 2],
      [1, 0, 0, 0],
    ]);
  });

  test('is routed by the queues as they are at the end, and may cancel, end another group or fill a digest', async () => {
    const { post, database, clock } = await grouping(store, { reminder: { subscribe: 'remind', cancelOn: 'first' } });
    await post.publishMany(numbered(1, 'remind', { key: 'k' }), { whenEnded });
    await post.publishMany(numbered(1, 'a'), { whenEnded: { topic: 'first', key: 'k', data: new JsonText('1.50') } });
    const other = await open(store, { database, clock });
    await other.post.queues.define('late', { subscribe: 'first', digest: { wait: '1h', size: 1 } });
    await post.runDue({ a() {} });
    expect(await announced(post)).toEqual([[0, 0, 0, 1]]);
    expect(await other.post.pull.claim('late')).toMatchObject([{ json: '1.50' }]);
  });

  test('starts the next stage from its handler', async () => {
    const { post, clock } = await grouping(store);
    const stage = (data) => post.publishMany(numbered(data, 'a'), { whenEnded: { topic: 'ended', data } });
    post.work({ a() {}, ended: ({ data }) => data < 3 && stage(data + 1) });
    await stage(0);
    await clock.advance();
    expect((await announced(post)).map(([delivered]) => delivered)).toEqual([0, 1, 2, 3]);
  });

  test('is published when the queue is removed by force', async () => {
    const { post } = await grouping(store);
    await post.publishMany(numbered(3, 'a'), { whenEnded });
    await post.queues.remove('a', { force: true });
    expect(await announced(post)).toEqual([[0, 0, 0, 3]]);
  });

  test('carries any text unchanged', async () => {
    const { post } = await grouping(store);
    const text = `"a", (b) \\ 'c' {d} | é😀`;
    const announcement = { topic: 'ended', tenant: text, key: text, data: [text, '\0\x1e\n', null] };
    await post.publishMany([], { whenEnded: announcement });
    await post.publishMany([], { whenEnded: { topic: 'ended' } });
    expect(await items(post)).toMatchObject([announcement, { data: null }]);
  });

  test('is checked before anything is stored', async () => {
    const topics = { a: z.number(), ended: z.object({ id: z.number() }) };
    const { post } = await open(store, { topics, queues: queuesNamed(['a']) });
    const publish = (whenEnded) => post.publishMany(numbered(1, 'a'), { whenEnded });
    await refused(publish({ topic: 'ended', data: {} }), 'INVALID_DATA');
    await refused(publish({ topic: 'other', data: {} }), 'INVALID_TOPIC');
    await refused(publish({ ...whenEnded, delay: '1m' }), 'INVALID_OPTION', 'delay');
    for (const wrong of ['ended', null]) await refused(publish(wrong), 'INVALID_OPTION', 'whenEnded');
    expect(await states(post)).toEqual([]);
  });

  test('counts a delivery once, though its lease was lost and both holders settle it', async () => {
    const { post } = await open(store, { queues: queuesNamed(['a', 'ended']) });
    await post.publishMany(numbered(1, 'a'), { whenEnded });
    const pulled = [
      ...(await post.pull.claim('a', { lease: '100ms' })),
      ...(await post.pull.claim('a', { wait: '20s' })),
    ];
    expect(await post.pull.settle(pulled.map(({ receipt }) => ({ receipt, outcome: 'ack' })))).toEqual([
      'lost',
      'stored',
    ]);
    expect(await announced(post)).toEqual([[1, 0, 0, 0]]);
  });

  test('is published once for each of many groups, with three workers and a canceller', async () => {
    const { post, database, errors } = await open(store, { queues: queuesNamed(['a', 'ended']) });
    const a = ({ data }) => data % 10 === 9 && Promise.reject(new GiveUp('No'));
    for (const _ of range(3)) (await open(store, { database })).post.work({ a });
    for (const _ of range(20)) {
      await post.publishMany(
        varied(100, 'a', (n) => ({ tenant: n % 4 })),
        { whenEnded },
      );
      await post.deliveries.cancel({ tenant: 1 });
    }
    await eventually(async () => expect(await items(post, { queue: 'a', state: ['waiting', 'running'] })).toEqual([]));
    const totals = (await announced(post)).map((counts) => counts.reduce((sum, count) => sum + count));
    expect([totals, errors]).toEqual([Array(20).fill(100), []]);
  });
});

onPostgres('whenEnded', (store) => {
  test('of one group does not wait for a transaction that has locked another', async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['a', 'ended']) });
    const [first] = await post.publishMany(numbered(2, 'a'), { whenEnded });
    await post.publishMany(numbered(3, 'a'), { whenEnded });
    const { tx, commit } = await begin(store, database);
    await post.deliveries.cancel({ messageId: first.id }, { tx });
    post.work({ a() {} });
    await eventually(async () => expect(await announced(post)).toEqual([[3, 0, 0, 0]]));
    await commit();
    await eventually(async () => expect((await announced(post))[1]).toEqual([1, 0, 0, 1]));
  });
});
