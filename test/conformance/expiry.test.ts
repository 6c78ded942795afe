import { Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { fail, holding, impatientClock, outcomes, queuesNamed, START, seconds, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('ttl', (store) => {
  test("a queue's counts from the first due time, a message's from its own time, and the earlier wins", async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a'], { delay: '10s', ttl: '20s' }) });
    const expired = {};
    post.on('expired', ({ key }) => Object.assign(expired, { [key]: seconds(clock) }));
    post.work({ a: () => Promise.reject(new Snooze('1h')) });
    await post.publish('a', 1, { key: 'queue', delay: '100s' });
    await post.publish('a', 1, { key: 'message', delay: '100s', ttl: '15s' });
    await post.publish('a', 1, { key: 'longer', at: START + 200_000, ttl: '1h' });
    await post.publish('a', 1, { key: 'undue', ttl: '5s' });
    await clock.advance('2h');
    expect(expired).toEqual({ queue: 130, message: 115, longer: 230, undue: 5 });
    expect(await items(post, { key: 'undue' })).toMatchObject([{ attempts: 0, history: [{ outcome: 'expired' }] }]);
  });

  test('retries do not extend it', async () => {
    const queues = queuesNamed(['a'], { ttl: '1m', retry: { jitter: 0 } });
    const { post, clock } = await openAtRest(store, { queues });
    post.work({ a: fail });
    await post.publish('a', 1);
    await clock.advance('1h');
    expect(outcomes((await items(post))[0])).toEqual(['failed', 'failed', 'expired']);
  });

  test('it passes in a paused queue, and in one that no worker serves', async () => {
    const queues = queuesNamed(['paused', 'unserved'], { subscribe: 'x', ttl: 50 });
    const { post } = await open(store, { queues });
    await post.queues.pause('paused');
    post.work({ paused: fail });
    await Promise.all([events(post, 'expired', 2), post.publish('x', 1)]);
    expect(await items(post)).toMatchObject(Array(2).fill({ state: 'expired', attempts: 0 }));
  });

  test('an attempt that has started may finish, and none starts afterwards', async () => {
    const queues = queuesNamed(['a'], { ttl: '1m' });
    const { post, clock } = await openAtRest(store, { queues, clock: impatientClock() });
    const a = holding();
    for (const data of [1, 2, 3]) await post.publish('a', data);
    post.work({ a }, { fair: 1, burst: 0 });
    await clock.advance('2m');
    expect(a.started[0].signal.aborted).toBe(false);
    a.open();
    await events(post, 'delivered');
    await clock.advance(0);
    expect([a.started.length, await states(post)]).toEqual([1, ['delivered', 'expired', 'expired']]);
  });
});

eachStore('deadTopic', (store) => {
  const queues = {
    a: { subscribe: 'a', deadTopic: 'a/dead', retry: { attempts: 2 } },
    mourner: { subscribe: 'a/dead', delay: '1h' },
  };

  test.each([
    ['dead', undefined, 'It broke'],
    ['expired', '1s', 'expired'],
  ])('a delivery that ends %s is published there with its reason, in the same commit', async (event, ttl, reason) => {
    const { post, clock } = await openAtRest(store, { queues });
    let atOnce = Promise.resolve([]);
    post.on(event, () => {
      atOnce = states(post);
    });
    const got = [];
    post.work({ a: fail, mourner: (delivery) => got.push(delivery) });
    await post.publish('a', { n: 1 }, { tenant: 't', key: 'k', ttl });
    await clock.advance('2h');
    expect(await atOnce).toEqual([event, 'waiting']);
    const headers = { 'postrider-dead-reason': reason };
    expect(got).toMatchObject([{ topic: 'a/dead', data: { n: 1 }, tenant: 't', key: 'k', headers }]);
  });

  test('such a message never produces another', async () => {
    const { post, clock } = await openAtRest(store, { queues: { a: { ...queues.a, subscribe: '>' } } });
    post.work({ a: fail });
    await post.publish('a', 1);
    await clock.advance('1d');
    expect(await states(post)).toEqual(['dead', 'dead']);
  });

  test('a delivered or cancelled one publishes nothing', async () => {
    const { post } = await open(store, { queues });
    for (const key of ['kept', 'dropped']) await post.publish('a', 1, { key });
    await post.deliveries.cancel({ key: 'dropped' });
    await post.runDue({ a() {} });
    expect(await states(post)).toEqual(['delivered', 'cancelled']);
  });

  test('among many mixed outcomes, each death is published once', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: { ...queues, a: { ...queues.a, retry: { attempts: 1 } } },
    });
    const all = Array.from({ length: 900 }, (_, data) => ({ topic: 'a', data, tenant: `t${data % 7}` }));
    await post.publishMany(all);
    const got = [];
    post.work({ a: ({ data }) => data % 3 || fail(), mourner: ({ data }) => got.push(data) });
    await clock.advance('3h');
    expect(got.sort((a, b) => a - b)).toEqual(all.map(({ data }) => data).filter((n) => n % 3 === 0));
  });
});
