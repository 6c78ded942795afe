import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { range, states } from '../support/scenes.js';
import { begin, spy, varied } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const queues = { q: { subscribe: '>' } };
const keyed = (...keys) => keys.map((idempotencyKey) => ({ topic: 'a', data: idempotencyKey, idempotencyKey }));

eachStore('idempotency keys', (store) => {
  test('a repeat gives the first id and changes nothing, also after delivery', async () => {
    const { post, clock } = await openAtRest(store, { queues });
    const q = spy(clock);
    post.work({ q });
    const first = await post.publish('a', 'first', { idempotencyKey: 'i' });
    const repeat = { id: first.id, duplicate: true, cancelled: 0, deliveries: [] };
    expect(first.duplicate).toBe(false);
    expect(await post.publish('a', 'second', { idempotencyKey: 'i', delay: '1h', key: 'k' })).toEqual(repeat);
    await clock.advance('2h');
    expect(await post.publish('a', 'third', { idempotencyKey: 'i' })).toEqual(repeat);
    await clock.advance('2h');
    expect(q.seen()).toEqual(['first']);
  });

  test('a key belongs to one topic and one tenant', async () => {
    const { post } = await open(store, { queues });
    const scopes = [['a'], ['A'], ['a/b'], ['a', 'b'], ['a', 'B'], ['b', 'a']];
    const messages = scopes.map(([topic, tenant]) => ({ topic, data: 1, tenant, idempotencyKey: 'i' }));
    const firsts = await post.publishMany(messages);
    const repeats = await post.publishMany(messages);
    expect(await items(post)).toHaveLength(scopes.length);
    expect(repeats).toEqual(firsts.map(({ id }) => ({ id, duplicate: true, cancelled: 0, deliveries: [] })));
  });

  test.each([
    [undefined, 86_400_000],
    ['10m', 600_000],
  ])('a window of %s counts from the first publish, and outlasts the history', async (idempotencyWindow, length) => {
    const { post, clock } = await openAtRest(store, { queues, idempotencyWindow, keep: '1m' });
    const publish = () => post.publish('a', 1, { idempotencyKey: 'i' });
    post.work({ q() {} });
    const first = await publish();
    await clock.advance(0);
    await clock.advance(length - 1);
    expect(await items(post)).toEqual([]);
    expect(await publish()).toMatchObject({ id: first.id, duplicate: true });
    await clock.advance(1);
    const second = await publish();
    expect(second.duplicate).toBe(false);
    expect(await publish()).toMatchObject({ id: second.id, duplicate: true });
  });

  test('a repeat neither replaces nor cancels', async () => {
    const { post } = await open(store, { queues: { q: { subscribe: 'a', cancelOn: 'stop' } } });
    const cancellers = [
      { topic: 'a', data: 1, key: 'k', replace: true, idempotencyKey: 'i' },
      { topic: 'stop', data: 1, key: 'k', idempotencyKey: 'i' },
    ];
    await post.publishMany(cancellers);
    await post.publish('a', 2, { key: 'k' });
    await post.publishMany(cancellers);
    expect(await states(post)).toEqual(['cancelled', 'waiting']);
  });

  test('a key that comes twice in one call is stored once', async () => {
    const { post } = await open(store, { queues });
    const [a, b, again] = await post.publishMany(keyed('A', 'B', 'A'));
    expect([a.duplicate, b.duplicate, again]).toEqual([
      false,
      false,
      { id: a.id, duplicate: true, cancelled: 0, deliveries: [] },
    ]);
    expect((await items(post)).map(({ data }) => data)).toEqual(['A', 'B']);
  });

  test('calls that race with their keys in opposite orders all commit, and store each key once', async () => {
    const { post, database } = await open(store, { queues });
    const { post: other } = await open(store, { database });
    for (const round of range(10)) {
      const keys = range(50).map((n) => `${round}-${n}`);
      const [ours, theirs] = await Promise.all([
        post.publishMany(keyed(...keys)),
        other.publishMany(keyed(...keys.toReversed())),
      ]);
      theirs.reverse();
      expect(theirs.map(({ id }) => id)).toEqual(ours.map(({ id }) => id));
      expect(theirs.map(({ duplicate }) => !duplicate)).toEqual(ours.map(({ duplicate }) => duplicate));
    }
    expect(await items(post)).toHaveLength(500);
  });

  test('of many callers with one key, exactly one is first', async () => {
    const { post, database } = await open(store, { queues });
    const posts = [post, (await open(store, { database })).post];
    const results = await Promise.all(range(40).map((n) => posts[n % 2].publish('a', n, { idempotencyKey: 'i' })));
    expect(new Set(results.map(({ id }) => id)).size).toBe(1);
    expect((await items(post)).map(({ data }) => data)).toEqual([results.findIndex(({ duplicate }) => !duplicate)]);
  });

  test('a rollback or a refusal leaves the key free, and a repeat leaves a transaction usable', async () => {
    const { post, database } = await open(store, { queues });
    const undone = await begin(store, database);
    await post.publishMany(keyed('A'), { tx: undone.tx });
    await undone.rollback();
    await expect(post.publishMany([...keyed('A'), { topic: 'a', data: Number.NaN }])).rejects.toThrow();
    const { tx, commit } = await begin(store, database);
    const duplicates = [];
    for (const key of 'AAB') duplicates.push((await post.publishMany(keyed(key), { tx }))[0].duplicate);
    await commit();
    expect(duplicates).toEqual([false, true, false]);
    expect(await items(post)).toHaveLength(2);
  });
});

// SQLite has one writer at a time, so there an open transaction holds up every publish.
onPostgres('an idempotency key that an open transaction holds', (store) => {
  test.each([
    ['commit', true],
    ['rollback', false],
  ])('stalls no other publish, and its own rivals learn of the %s', async (end, duplicate) => {
    const { post, database } = await open(store, { queues });
    const holder = await begin(store, database);
    await post.publishMany(keyed('A'), { tx: holder.tx });
    const rivals = Promise.all(range(20).map(() => post.publishMany(keyed('A'))));
    await Promise.all([post.publishMany(keyed('B')), post.publish('a', 'plain')]);
    for (const message of varied(5, 'a', (n) => ({ idempotencyKey: `${n}` }))) await post.publishMany([message]);
    await holder[end]();
    expect((await rivals).every(([result]) => result.duplicate)).toBe(duplicate);
    expect(await items(post)).toHaveLength(8);
  });

  test('crossing keys in two open transactions do not deadlock', async () => {
    const { post, database } = await open(store, { queues });
    const keys = range(500).map(String);
    const callers = await Promise.all([begin(store, database), begin(store, database)]);
    await Promise.all(
      callers.map(({ tx, commit }, n) =>
        post.publishMany(keyed(...(n ? keys : keys.toReversed())), { tx }).then(commit),
      ),
    );
    expect(await items(post)).toHaveLength(500);
  });
});
