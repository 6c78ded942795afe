import { GiveUp, JsonText } from 'postrider';
import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { fail, numbered, queuesNamed, range, refused } from '../support/scenes.js';
import { eachStore, onSqlite } from '../support/stores.js';

const queues = queuesNamed(['a']);

async function everyPage(list, filter) {
  const found = [];
  for (let page = await list(filter); ; page = await list({ ...filter, after: page.next })) {
    found.push(...page.items);
    if (!page.next) return found;
  }
}

eachStore('searching', (store) => {
  test('dead letters are grouped exactly, and one redrive takes a whole group', async () => {
    const { post } = await openAtRest(store, { queues });
    const errors = [
      (n) => `Timeout for order ${n}`,
      (n) => `Answered 503: req_${n}x`,
      (n) => `Timeout for order ${n} in "billing"`,
    ];
    await post.publishMany(numbered(3300, 'a'));
    await post.runDue({ a: ({ data }) => Promise.reject(new GiveUp(errors[data % 3](data))) });
    const groups = ['Answered 503: #', 'Timeout for order #', 'Timeout for order # in "billing"'];
    expect(await post.statistics.deadLetters()).toMatchObject(
      groups.map((error) => ({ queue: 'a', error, count: 1100 })),
    );
    expect(await post.deliveries.count({ error: 'IN "BILLING' })).toMatchObject({ count: 1100 });
    expect(await post.deliveries.redrive({ error: groups[0] })).toMatchObject({ count: 1100 });
    expect(await post.deliveries.discard({ errorGroup: groups[1] })).toEqual({ count: 1100 });
    expect(await post.statistics.deadLetters({ queue: 'a' })).toMatchObject([{ error: groups[2], count: 1100 }]);
    expect(await post.deliveries.cancel({ error: 'answered 503' })).toEqual({ cancelled: 1100, running: 0 });
  });

  test('error matches only the last error, which an expired delivery keeps', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: queuesNamed(['a'], { ttl: '1m', retry: { delays: ['1s', '1h'] } }),
    });
    post.work({ a: ({ attempt }) => Promise.reject(new Error(attempt === 1 ? 'first' : 'second')) });
    await post.publish('a', 1);
    await clock.advance('2m');
    expect(await items(post, { error: 'first' })).toEqual([]);
    expect(await items(post, { error: 'second' })).toMatchObject([{ state: 'expired', lastError: 'second' }]);
  });

  test('contains finds data in any case and spelling, page by page, and a change takes all that it matches', async () => {
    const { post } = await openAtRest(store, { queues });
    const spellings = ['{"to":"Zoë+1@example.com"}', '{"to":"ZO\\u00cb\\u002B1@EXAMPLE.com"}'];
    const dataOf = (n) =>
      n % 1000 === 999 ? new JsonText(spellings[((n - 999) / 1000) % 2]) : { to: 'zoe+1@example.com' };
    await post.publishMany(range(5000).map((n) => ({ topic: 'a', data: dataOf(n), delay: n < 2500 ? 0 : '1h' })));
    await post.runDue({ a() {} });
    const [contains, ids] = ['zoë+1@example', ['1000', '2000', '3000', '4000', '5000']];
    for (const [order, expected] of [
      ['oldest', ids],
      ['newest', ids.toReversed()],
    ]) {
      const found = await everyPage((page) => post.deliveries.list(page), { contains, order, limit: 2 });
      expect(found.map(({ messageId }) => messageId)).toEqual(expected);
      const messages = await everyPage((page) => post.messages.list(page), { contains, order, limit: 1 });
      expect(messages.map(({ id }) => id)).toEqual(expected);
    }
    for (const text of ['%', '_', '.*', '\\', '('])
      expect((await post.deliveries.count({ contains: text })).count, text).toBe(0);
    expect(await post.deliveries.cancel({ contains })).toEqual({ cancelled: 3, running: 0 });
    expect(await post.deliveries.resend({ contains, state: 'delivered' })).toMatchObject({ count: 2 });
    await refused(post.deliveries.cancel({ contains: '' }), 'INVALID_OPTION', 'contains');
  });

  test('an unrouted message is found by its key and replayed, unless a later one supersedes it', async () => {
    const { post } = await openAtRest(store, { queues });
    const [{ id }] = await post.publishMany([
      { topic: 'b', data: 1, key: 'k' },
      { topic: 'a', data: 2, key: 'k' },
    ]);
    expect((await post.messages.list({ key: 'k', unrouted: true })).items).toMatchObject([{ id, data: 1, queues: [] }]);
    await post.queues.define('b', { subscribe: 'b' });
    await post.queues.define('c', { subscribe: 'b', cancelOn: 'a' });
    expect(await post.messages.replay(id)).toEqual({ queues: ['b'], superseded: ['c'] });
    expect(await post.messages.replay(id)).toMatchObject({ queues: [] });
    expect(await post.messages.get(id)).toMatchObject({ queues: ['b'] });
    expect(await post.messages.get('x')).toBeUndefined();
  });

  test('resend sends a linked copy at once, and says what it left', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: queuesNamed(['a', 'gone'], { delay: '1h', secrets: true }),
    });
    await post.queues.define('other', { subscribe: 'a' });
    const [{ deliveries }] = await post.publishMany([
      { topic: 'a', data: 1, key: 'k', headers: { trace: 'x' } },
      { topic: 'a', data: 2, key: 'k', secret: { code: '1' } },
      { topic: 'gone', data: 3, key: 'k' },
    ]);
    await post.queues.remove('gone', { force: true });
    await clock.advance('1h');
    await post.runDue({ a() {} });
    const skipped = { expired: 0, superseded: 0, secretErased: 1, queueRemoved: 1 };
    for (const _ of [1, 2]) {
      expect(await post.deliveries.resend({ key: 'k' })).toEqual({ count: 1, skipped });
      expect(await post.runDue({ a() {} })).toBe(1);
    }
    const copy = { data: 1, queue: 'a', resentFrom: deliveries[0].id, headers: { trace: 'x' } };
    expect((await items(post)).slice(5)).toMatchObject([copy, copy]);
  });
});

onSqlite('a bulk change', (store) => {
  test('goes in steps, between which another connection writes', async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['a'], { retry: { attempts: 1 } }) });
    const other = (await open(store, { database })).post;
    await post.publishMany(numbered(21_000, 'a', { delay: '1h' }));
    const cancelling = post.deliveries.cancel({ queue: 'a' });
    await expect
      .poll(async () => (await other.deliveries.count({ state: 'cancelled' })).count, { interval: 1 })
      .toBeGreaterThan(0);
    await other.publish('a', 'later');
    expect((await other.deliveries.count({ state: 'waiting' })).count).toBeGreaterThan(1);
    expect(await cancelling).toEqual({ cancelled: 21_000, running: 0 });
    await post.runDue({ a: fail });
    expect(await items(post, { state: 'dead' })).toMatchObject([{ data: 'later' }]);
  });
});
