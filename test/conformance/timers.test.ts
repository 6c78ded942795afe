import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { numbered, queuesNamed, range, START, seconds } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('timers', (store) => {
  test("a queue's delay is added to the message's own time", async () => {
    const queues = { now: { subscribe: 'x' }, later: { subscribe: 'x', delay: '1m' } };
    const { post, clock } = await openAtRest(store, { queues });
    const times = { now: {}, later: {} };
    post.work({ '*': ({ queue, data }) => Object.assign(times[queue], { [data]: seconds(clock) }) });
    await post.publish('x', 'plain');
    await post.publish('x', 'delay', { delay: '1m30s' });
    await post.publish('x', 'date', { at: new Date(START + 5000) });
    await post.publish('x', 'text', { at: '2030-01-01T02:00:07+02:00' });
    await post.publish('x', 'past', { at: START - 45_000 });
    await post.publish('x', 'far', { delay: '60d' });
    await clock.advance('61d');
    expect(times.now).toEqual({ plain: 0, delay: 90, date: 5, text: 7, past: 0, far: 5_184_000 });
    expect(times.later).toEqual({ plain: 60, delay: 150, date: 65, text: 67, past: 15, far: 5_184_060 });
  });

  test('a timer outlives every process, and fires neither a millisecond early nor late', async () => {
    const first = await openAtRest(store, { queues: queuesNamed(['a'], { delay: '3h' }) });
    const { clock, database } = first;
    await first.post.publish('a', 1);
    await first.post.close();
    await clock.advance('1h');
    const { post } = await openAtRest(store, { clock, database });
    post.work({ a() {} });
    await clock.advance(7_199_999);
    expect(await items(post)).toMatchObject([{ state: 'waiting', dueAt: new Date('2030-01-01T03:00:00Z') }]);
    await clock.advance(1);
    expect(await items(post)).toMatchObject([{ state: 'delivered' }]);
  });

  test('a lane starts its oldest due delivery first', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a']) });
    const dues = range(300).map((n) => ((n * 7) % 300) - 150);
    await post.publishMany(dues.map((data) => ({ topic: 'a', data, at: START + data })));
    await clock.advance('1s');
    const got = [];
    await post.runDue({ a: ({ data }) => got.push(data) }, { fair: 1, burst: 0 });
    expect(got).toEqual(dues.sort((a, b) => a - b));
  });

  test('thousands that fall due together all fire at that moment', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a']) });
    await post.publishMany(numbered(6000, 'a', { delay: '1m' }).map((m) => ({ ...m, tenant: `t${m.data % 2500}` })));
    const times = [];
    post.work({ a: () => times.push(seconds(clock)) });
    await clock.advance('1h');
    expect([times.length, ...new Set(times)]).toEqual([6000, 60]);
  });

  test("on the real clock, another process's timers are never early", async () => {
    const { post: publisher, database } = await open(store, { queues: queuesNamed(['a'], { delay: 20 }) });
    const { post } = await open(store, { database });
    const early = [];
    post.work({ a: ({ data }) => Date.now() < data && early.push(data) });
    const delivered = events(post, 'delivered', 100);
    await publisher.publish('a', Number.MAX_SAFE_INTEGER, { delay: '30d' });
    for (const n of range(100)) {
      const at = Date.now() + n * 2;
      await publisher.publish('a', at + 20, n % 2 ? { at } : { delay: n * 2 });
    }
    await delivered;
    expect(early).toEqual([]);
  });
});
