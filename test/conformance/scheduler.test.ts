import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { eventually, holding, impatientClock, numbered, queuesNamed, range, refused } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const tenants = (count, each, topic) => range(count).flatMap((n) => numbered(each, topic, { tenant: `t${n}` }));

/** How many calls are running, by a field of their delivery. */
function shares({ running }, field) {
  const counts = {};
  for (const { delivery } of running) counts[delivery[field]] = (counts[delivery[field]] ?? 0) + 1;
  return counts;
}

eachStore('the scheduler', (store) => {
  const queues = queuesNamed(['a', 'b', 'c']);

  test('bad sizes and handlers are refused', async () => {
    const { post } = await open(store, { queues });
    for (const size of [{ fair: 0 }, { fair: 1.5 }, { burst: -1 }, { lease: 0 }, { concurrency: 8 }]) {
      await refused(() => post.work({}, size), 'INVALID_OPTION', Object.keys(size)[0]);
    }
    for (const handlers of [undefined, () => {}, { a: undefined }, { 'a*b'() {} }, new Map([['a', () => {}]])]) {
      await refused(() => post.work(handlers), 'INVALID_OPTION');
    }
  });

  test.each([
    ['a lane holds one fair slot and the whole burst pool', 1, {}, 1 + 48],
    ['a queue holds a quarter of the fair pool', 60, {}, 4 + 48],
    ['without a burst pool a lane runs one at a time', 1, { burst: 0 }, 1],
    ['without a burst pool a queue runs its quarter', 10, { fair: 8, burst: 0 }, 2],
    ['a quarter is at least one', 10, { fair: 2, burst: 0 }, 1],
  ])('%s', async (_, count, size, running) => {
    const { post } = await open(store, { queues });
    await post.publishMany(tenants(count, 60, 'a'));
    const a = holding();
    post.work({ a }, size);
    await a.settlesAt(running);
  });

  test('a lane that holds burst slots starts nothing in the fair pool', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(20, 'a'));
    const a = holding();
    post.work({ a }, { fair: 4, burst: 3 });
    await a.settlesAt(4);
    a.running.shift().resolve();
    await a.settlesAt(3);
  });

  test('the burst pool comes to be shared evenly among queues, and then their tenants', async () => {
    const { post } = await open(store, { queues });
    const held = holding();
    await post.publishMany(numbered(200, 'a', { tenant: 'first' }));
    post.work({ '*': held }, { fair: 4, burst: 12 });
    await held.settlesAt(13);
    await post.publishMany(tenants(3, 200, 'b'));
    await held.settlesAt(14);
    for (const _ of range(40)) {
      held.running.shift().resolve();
      await eventually(() => expect(held.running.length).toBeGreaterThanOrEqual(12));
    }
    await held.settlesAt(12);
    expect(shares(held, 'tenant')).toEqual({ first: 6, t0: 2, t1: 2, t2: 2 });
  });

  test('lanes take turns: queues first, and then the tenants of each', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany([...tenants(3, 100, 'a'), ...numbered(100, 'b', { tenant: 'alone' })]);
    const turns = [];
    await post.runDue({ '*': ({ tenant }) => turns.push(tenant) }, { fair: 1, burst: 0, limit: 400 });
    const early = turns.slice(0, 120);
    const count = (tenant) => early.filter((one) => one === tenant).length;
    for (const [tenant, share] of Object.entries({ alone: 60, t0: 20, t1: 20, t2: 20 })) {
      expect(Math.abs(count(tenant) - share), tenant).toBeLessThanOrEqual(5);
    }
  });

  test("a quiet queue, and a quiet tenant of the noisy queue, run while all the noisy one's handlers hang", async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(5000, 'a', { tenant: 'noisy' }));
    const noisy = holding();
    post.work({ a: (delivery) => delivery.tenant === 'noisy' && noisy(delivery), b() {} });
    await noisy.settlesAt(49);
    const delivered = events(post, 'delivered', 40);
    await post.publishMany([...numbered(20, 'a', { tenant: 'quiet' }), ...numbered(20, 'b')]);
    await delivered;
    expect(noisy.started).toHaveLength(49);
  });

  test("a quiet tenant does not wait for a quick neighbour's backlog", async () => {
    const { post } = await open(store, { queues });
    await post.publishMany([...numbered(10_000, 'a', { tenant: 'noisy' }), { topic: 'a', data: 0, tenant: 'quiet' }]);
    const order = [];
    await post.runDue({ a: ({ tenant }) => order.push(tenant) });
    expect([order.length, order.indexOf('quiet') < 100]).toEqual([10_001, true]);
  });

  test('running handlers never exceed fair + burst, with 1,000 queues', async () => {
    const names = range(1000).map((n) => `q${n}`);
    const { post, errors } = await open(store, { queues: queuesNamed(names, { subscribe: 'x' }) });
    await post.publishMany(numbered(3, 'x'));
    const first = holding();
    let [running, most] = [0, 0];
    const delivered = events(post, 'delivered', 3000);
    post.work({
      async 'q*'(delivery) {
        most = Math.max(most, ++running);
        await first(delivery);
        await sleep(1);
        running--;
      },
    });
    await first.settlesAt(64);
    first.open();
    await delivered;
    expect([most, first.started.length, errors]).toEqual([64, 3000, []]);
  });

  test('a slow delivery holds up no other', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(500, 'a'));
    const slow = holding();
    post.work({ a: (delivery) => delivery.data % 100 === 50 && slow(delivery) });
    await events(post, 'delivered', 495);
    expect(await items(post, { state: 'running' })).toHaveLength(5);
  });

  test.each([
    ['slow from the start', 0],
    ['that turns slow', 300],
  ])('work %s is left for other workers', async (_, quick) => {
    const { post, database } = await open(store, { queues });
    await post.publishMany(numbered(1000, 'a'));
    const slow = holding();
    post.work({ a: (delivery) => delivery.data >= quick && slow(delivery) }, { fair: 1, burst: 3 });
    await eventually(() => expect(slow.running.length).toBeGreaterThanOrEqual(3));
    const other = await open(store, { database });
    const attempts = [];
    other.post.work({ a: ({ data, attempt }) => data >= quick && attempts.push(attempt) });
    await eventually(() => expect(attempts.length + slow.running.length).toBe(1000 - quick));
    expect(new Set(attempts)).toEqual(new Set([1]));
  });
});

eachStore('a troubled lane', (store) => {
  const queues = queuesNamed(['a', 'b'], { timeout: '1m', retry: { delay: '1h' } });

  /** Fails `count` deliveries of queue `a`, and then gives it a backlog. */
  async function afterFailures(count, size) {
    const { post } = await open(store, { queues });
    const a = holding();
    post.work({ a: (delivery) => (delivery.key ? Promise.reject(new Error('No')) : a(delivery)), b() {} }, size);
    await Promise.all([events(post, 'failed', count), post.publishMany(numbered(count, 'a', { key: 'fails' }))]);
    await post.publishMany(numbered(20, 'a'));
    return { post, a };
  }

  test('four failures change nothing', async () => {
    const { a } = await afterFailures(4, { fair: 1, burst: 4 });
    await a.settlesAt(5);
  });

  test('after five it runs one at a time, outside the fair pool, until one succeeds', async () => {
    const { post, a } = await afterFailures(5, { fair: 1, burst: 4 });
    await a.settlesAt(1);
    a.running.shift().reject(new Error('Still'));
    await a.settlesAt(1);
    a.running.shift().resolve();
    await eventually(() => expect(a.running.length).toBeGreaterThanOrEqual(4));
    expect(await items(post, { state: 'delivered' })).toHaveLength(1);
  });

  test('it leaves the only fair slot to healthy work', async () => {
    const { post, a } = await afterFailures(5, { fair: 1, burst: 1 });
    await a.settlesAt(1);
    await Promise.all([events(post, 'delivered'), post.publish('b', 1)]);
  });

  test('with no burst pool it still takes its fair turn', async () => {
    const { a } = await afterFailures(5, { burst: 0 });
    await a.settlesAt(1);
  });

  test("one time-out is enough, frees the slot, and does not hold back the queue's other tenants", async () => {
    const { post, clock } = await openAtRest(store, { queues, clock: impatientClock() });
    const a = holding();
    post.work({ a }, { fair: 4, burst: 4 });
    await post.publish('a', 0, { tenant: 'stuck' });
    await clock.advance('1m');
    expect(a.running.shift().delivery.signal.aborted).toBe(true);
    await post.publishMany([...numbered(9, 'a', { tenant: 'stuck' }), ...numbered(9, 'a', { tenant: 'well' })]);
    await a.settlesAt(5);
    expect(shares(a, 'tenant')).toEqual({ stuck: 1, well: 4 });
  });
});
