import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import {
  fail,
  holding,
  impatientClock,
  numbered,
  outcomes,
  queuesNamed,
  range,
  refused,
  START,
  states,
} from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const giveUp = () => Promise.reject(new GiveUp('No'));
const queues = queuesNamed(['a', 'b'], { subscribe: '>' });

eachStore('looking at deliveries', (store) => {
  /** 24 messages, a second apart, whose 48 deliveries are in mixed states. */
  async function mixed() {
    const { post, clock } = await openAtRest(store, { queues });
    for (const n of range(24)) {
      await post.publish(`topic/${n % 2}`, n, { tenant: `t${n % 3}`, key: `k${n % 4}` });
      await clock.advance('1s');
    }
    await post.runDue({ a: ({ data }) => [() => {}, giveUp, fail][data % 5]?.() });
    await post.deliveries.cancel({ queue: 'b', tenant: 't0' });
    return { post, all: await items(post) };
  }

  test('each field of a filter narrows the list, alone and in pairs', async () => {
    const { post, all } = await mixed();
    expect(all).toHaveLength(48);
    const filters = [
      ...[{ id: all[12].id }, { messageId: all[12].messageId }, { queue: 'a' }, { topic: 'topic/0' }],
      ...[{ tenant: 't0' }, { key: 'k2' }, { since: new Date(START + 6000) }, { until: new Date(START + 6000) }],
      ...['waiting', 'running', 'delivered', 'dead', 'expired', 'cancelled'].map((state) => ({ state })),
    ];
    for (const filter of filters.flatMap((one, n) => filters.slice(n).map((other) => ({ ...one, ...other })))) {
      const { since = 0, until = Number.POSITIVE_INFINITY, ...fields } = filter;
      const expected = all
        .filter(({ publishedAt }) => publishedAt >= since && publishedAt < until)
        .filter((item) => Object.entries(fields).every(([name, value]) => item[name] === value));
      expect(await items(post, filter), JSON.stringify(filter)).toEqual(expected);
    }
  });

  test.each(['oldest', 'newest'])('pages, %s first, give each once while states change', async (order) => {
    const { post, all } = await mixed();
    const pages = [];
    for (let after = null; after !== undefined; ) {
      const page = await post.deliveries.list({ limit: 3, after, order });
      pages.push(page.items.map(({ id }) => id));
      await post.runDue({ b() {} }, { limit: 1 });
      after = page.next;
    }
    expect(pages).toHaveLength(16);
    expect(pages.flat()).toEqual((order === 'oldest' ? all : all.reverse()).map(({ id }) => id));
  });

  test('a filter that could match too much is refused, and an unknown id matches nothing', async () => {
    const { post } = await open(store, { queues });
    await post.publish('x', 1);
    for (const call of ['list', 'cancel', 'redrive', 'discard']) {
      await refused(post.deliveries[call]({ queue: 'a', key: undefined }), 'INVALID_FILTER', 'key');
      await refused(post.deliveries[call]({ tenat: 't' }), 'INVALID_OPTION', 'Did you mean "tenant"');
      await refused(post.deliveries[call]({ state: 'failed' }), 'INVALID_OPTION', 'dead');
      await refused(post.deliveries[call]({ queue: 'aa' }), 'UNKNOWN_QUEUE', '"a"');
      if (call !== 'list')
        for (const none of [{}, undefined]) await refused(post.deliveries[call](none), 'INVALID_FILTER');
    }
    await refused(post.deliveries.list({ after: 'page 2' }), 'INVALID_OPTION', 'after');
    await refused(post.deliveries.list({ limit: 0 }), 'INVALID_OPTION', 'limit');
    for (const id of ['', 'nonsense', '9'.repeat(30), '1-99999999999']) {
      expect([await items(post, { id }), await items(post, { messageId: id })]).toEqual([[], []]);
    }
    expect(await states(post)).toEqual(['waiting', 'waiting']);
  });

  test('redrive gives dead deliveries, and no others, a new set of attempts under the same id', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a'], { retry: { attempts: 2 } }) });
    for (const key of ['dead', 'fine', 'dead too']) await post.publish('a', 1, { key });
    const calls = [];
    post.work({ a: ({ id, key, attempt }) => key === 'fine' || fail(key === 'dead' && calls.push([id, attempt])) });
    await clock.advance('1h');
    expect(await post.deliveries.redrive({ key: 'fine' })).toMatchObject({ count: 0 });
    const counts = await Promise.all([1, 2].map(() => post.deliveries.redrive({ key: 'dead' })));
    expect(counts[0].count + counts[1].count).toBe(1);
    await clock.advance('1h');
    const [again, , untouched] = await items(post);
    expect(calls).toEqual([1, 2, 1, 2].map((attempt) => [again.id, attempt]));
    expect(outcomes(again)).toEqual(['failed', 'dead', 'redriven', 'failed', 'dead']);
    expect(outcomes(untouched)).toEqual(['failed', 'dead']);
  });

  test('redrive moves thousands in one call', async () => {
    const { post } = await open(store, { queues: queuesNamed(['a']) });
    await post.publishMany(numbered(2500, 'a'));
    await post.runDue({ a: giveUp });
    expect(await post.deliveries.redrive({ state: 'dead' })).toMatchObject({ count: 2500 });
    expect(await post.runDue({ a() {} })).toBe(2500);
  });

  test('queues.list counts every state and gives the age of the oldest that is due', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a', 'idle']), clock: impatientClock() });
    for (const key of ['delivered', 'dead', 'cancelled']) await post.publish('a', 1, { key });
    await post.publish('a', 1, { delay: '1s', ttl: 0 });
    await post.deliveries.cancel({ key: 'cancelled' });
    await post.runDue({ a: ({ key }) => key === 'dead' && giveUp() });
    await post.publishMany([0, '10s', '1d'].map((delay) => ({ topic: 'a', data: 1, delay })));
    await post.publish('idle', 1, { delay: '1d' });
    post.work({ a: holding() }, { fair: 1, burst: 0 });
    await clock.advance('1m');
    const counts = { waiting: 2, running: 1, delivered: 1, dead: 1, expired: 1, cancelled: 1 };
    expect(await post.queues.list()).toMatchObject([
      { name: 'a', counts, oldestDueAge: 50_000, paused: false, breaker: 'closed' },
      { name: 'idle', counts: { waiting: 1, running: 0 }, oldestDueAge: null },
    ]);
  });
});
