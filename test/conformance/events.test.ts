import { Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { open, openAtRest } from '../support/post.js';
import { fail, numbered, queuesNamed, refused, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const queues = queuesNamed(['a'], { retry: { attempts: 2 } });

eachStore('events and logs', (store) => {
  test('each outcome is raised once, in order', async () => {
    const { post, clock } = await openAtRest(store, { queues });
    const heard = { good: [], bad: [], late: [] };
    for (const name of ['delivered', 'failed', 'dead', 'expired']) {
      post.on(name, ({ key, attempt }) => heard[key].push(`${name} ${attempt}`));
    }
    for (const key of Object.keys(heard)) await post.publish('a', 1, { key, ttl: '10m' });
    post.work({ a: ({ key }) => (key === 'bad' ? fail() : key === 'late' && Promise.reject(new Snooze('1h'))) });
    await clock.advance('2h');
    expect(heard).toEqual({ good: ['delivered 1'], bad: ['failed 1', 'failed 2', 'dead 2'], late: ['expired 0'] });
  });

  test('an event names its delivery, and comes after the outcome is stored', async () => {
    const { post } = await open(store, { queues });
    const { id: messageId, deliveries } = await post.publish('a', 1, { tenant: 't', key: 'k' });
    const heard = new Promise((resolve) => post.on('delivered', async (event) => resolve([event, await states(post)])));
    post.work({ a() {} });
    const event = { ...deliveries[0], messageId, topic: 'a', tenant: 't', key: 'k', attempt: 1 };
    expect(await heard).toEqual([event, ['delivered']]);
  });

  test('listeners and loggers that throw or reject harm nothing', async () => {
    const logger = { info: fail, warn: async () => fail(), error: fail };
    const { post } = await open(store, { queues, logger });
    let heard = 0;
    for (const name of ['delivered', 'failed']) {
      for (const listener of [fail, async () => fail(), () => heard++]) post.on(name, listener);
    }
    await post.publishMany(numbered(3, 'a'));
    expect([await post.runDue({ a: ({ data }) => data || fail() }), heard]).toEqual([2, 3]);
  });

  test('a listener that adds itself again is called once for each event', async () => {
    const { post } = await open(store, { queues });
    let calls = 0;
    const once = () => {
      const stop = post.on('delivered', () => {
        stop();
        if (++calls < 100) once();
      });
    };
    once();
    await post.publishMany(numbered(2, 'a'));
    await post.runDue({ a() {} });
    expect(calls).toBe(2);
    await refused(() => post.on('deliverd', () => {}), 'INVALID_OPTION', 'Did you mean "delivered"');
  });

  test('a failed attempt logs a warning and a death an error, and success nothing', async () => {
    const { post, clock, logs } = await openAtRest(store, { queues });
    const [{ deliveries }] = await post.publishMany(numbered(2, 'a'));
    post.work({ a: ({ data }) => data || fail() });
    await clock.advance('1h');
    expect(logs).toMatchObject([
      { level: 'warn', ...deliveries[0], attempt: 1, error: 'It broke' },
      { level: 'error', ...deliveries[0], attempt: 2, error: 'It broke' },
    ]);
  });

  test("a flood is summarised, and hides no other queue's failure", async () => {
    const { post, logs } = await open(store, { queues: queuesNamed(['a', 'b']) });
    await post.publishMany([...numbered(500, 'a'), ...numbered(1, 'b')]);
    await post.runDue({ a: fail });
    await post.runDue({ b: fail });
    await post.close();
    expect(logs.length).toBeLessThan(50);
    expect(logs.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(501);
    expect(logs.filter(({ queue }) => queue === 'b')).toHaveLength(1);
  });

  test('a handler for a queue that does not exist is warned of, with the nearest name', async () => {
    const { post, logs } = await open(store, { queues: queuesNamed(['thanks']) });
    await post.runDue({ thank() {} });
    expect(logs).toMatchObject([{ level: 'warn', queue: 'thank', hint: expect.stringContaining('"thanks"') }]);
  });
});
