import { batch, GiveUp, Outage, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { eachStore } from '../support/stores.js';

eachStore('a tour of the engine', (store) => {
  test('fans out, delivers and lists', async () => {
    const { post, errors } = await open(store, {
      queues: { a: { subscribe: 'order/*' }, b: { subscribe: ['>', '!order/x'], delay: 50 } },
    });
    const delivered = events(post, 'delivered', 3);
    const got = [];
    post.work({ '*': ({ queue, data }) => got.push([queue, data]) });
    await post.publish('order/paid', { n: 1 }, { key: 'k', tenant: 't' });
    await post.publish('order/x', 2);
    await delivered;
    expect(got.sort()).toEqual([
      ['a', 2],
      ['a', { n: 1 }],
      ['b', { n: 1 }],
    ]);
    expect((await items(post, { key: 'k' })).map((item) => item.state)).toEqual(['delivered', 'delivered']);
    expect((await post.queues.list()).map(({ counts }) => counts.delivered)).toEqual([2, 1]);
    expect(errors).toEqual([]);
  });

  test('retries, buries, redrives and prunes', async () => {
    const { post, clock, errors } = await openAtRest(store, {
      queues: { a: { subscribe: 'a', deadTopic: 'dead', retry: { jitter: 0 } }, b: { subscribe: 'dead', ttl: '1h' } },
    });
    const times = [];
    post.work({
      a() {
        if (times.push(clock.now().toISOString().slice(14, 19)) <= 5) throw new Error('no');
      },
    });
    await post.publish('a', 1);
    await clock.advance('2h');
    expect(times).toEqual(['00:00', '00:30', '01:30', '03:30', '07:30']);
    expect((await items(post)).map((item) => item.state)).toEqual(['dead', 'expired']);
    expect(await post.deliveries.redrive({ queue: 'a' })).toEqual({ count: 1 });
    await clock.advance(0);
    expect((await items(post, { state: 'delivered' }))[0].history).toHaveLength(6);
    await clock.advance('8d');
    expect(await items(post)).toEqual([]);
    expect(errors).toEqual([]);
  });

  test('orders, replaces, cancels and de-duplicates', async () => {
    const { post, clock, errors } = await openAtRest(store, {
      queues: { a: { subscribe: 'a', ordered: true, cancelOn: 'stop' } },
    });
    await post.publishMany([1, 2, 3].map((data) => ({ topic: 'a', data, key: 'k', priority: data })));
    await post.publishMany([4, 5].map((data) => ({ topic: 'a', data, key: 'r', replace: true, delay: '1m' })));
    await post.publishMany([6, 7].map((data) => ({ topic: 'a', data, key: 'c', idempotencyKey: 'i' })));
    await post.publish('stop', null, { key: 'c' });
    const got = [];
    post.work({
      a({ data, attempt }) {
        if (got.push(data) && data === 1 && attempt === 1) throw new Error('once');
      },
    });
    await clock.advance('5m');
    expect(got).toEqual([1, 1, 2, 3, 5]);
    expect(await post.deliveries.count({ state: 'cancelled' })).toEqual({ count: 2, capped: false });
    expect(errors).toEqual([]);
  });

  test('paces, batches, snoozes and waits out an outage', async () => {
    const { post, clock, errors } = await openAtRest(store, {
      secretKeys: ['k'.repeat(32)],
      queues: {
        paced: { subscribe: 'p', rate: '2/s', perTenant: { concurrency: 1 } },
        batched: { subscribe: 'p' },
        down: { subscribe: 'd', secrets: true },
      },
      schedules: { hourly: { cron: '0 * * * *', topic: 'tick' } },
    });
    const start = clock.now().getTime();
    const since = () => clock.now().getTime() - start;
    const paced = [];
    const batches = [];
    await post.publishMany([1, 2, 3, 4].map((data) => ({ topic: 'p', data })));
    await post.publish('d', 1, { secret: { code: '1234' } });
    post.work({
      paced: () => paced.push(since()),
      batched: batch({ size: 3, wait: '1s' }, (all) => void batches.push([since(), all.length])),
      down({ secret }) {
        if (since() < 1000) throw new Snooze('2s');
        throw since() < 600_000 ? new Outage('down') : new GiveUp(`bad ${secret.code}`);
      },
    });
    await clock.advance('2h');
    expect(paced).toEqual([0, 500, 1000, 1500]);
    expect(batches).toEqual([
      [0, 3],
      [1000, 1],
    ]);
    const [dead] = await items(post, { queue: 'down' });
    expect([dead.attempts, dead.secretState, dead.history.at(-1).error]).toEqual([1, 'erased', 'bad [secret]']);
    expect(await post.statistics.unrouted()).toEqual([{ topic: 'tick', count: 2 }]);
    expect(errors).toEqual([]);
  });

  test('replays, reschedules, reports and runs once', async () => {
    const { post, clock, errors } = await openAtRest(store);
    await post.publishMany([1, 2, 3].map((data) => ({ topic: 'a', data, tenant: 't' })));
    await post.queues.define('a', { subscribe: 'a', delay: '2h' });
    expect(await post.queues.replay('a')).toEqual({ count: 3 });
    expect(await post.statistics.upcoming()).toEqual([{ queue: 'a', at: new Date('2030-01-01T02:00Z'), count: 3 }]);
    expect(await post.deliveries.reschedule({ tenant: 't' }, { at: clock.now() })).toEqual({ count: 3 });
    expect(await post.runDue({ a() {} }, { limit: 2 })).toBe(2);
    expect(await post.statistics.backlogs()).toEqual([{ queue: 'a', tenant: 't', due: 1 }]);
    expect(await post.statistics.inspect()).toMatchObject({ plainSecrets: 0 });
    await expect(post.queues.remove('a')).rejects.toMatchObject({ code: 'QUEUE_NOT_EMPTY' });
    await post.queues.remove('a', { force: true });
    expect(await post.deliveries.discard({ queue: 'a' })).toEqual({ count: 0 });
    expect((await items(post, { order: 'newest' })).map((item) => item.state)).toEqual([
      'cancelled',
      'delivered',
      'delivered',
    ]);
    expect(errors).toEqual([]);
  });
});
