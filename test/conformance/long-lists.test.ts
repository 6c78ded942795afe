import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { items, open, openAtRest } from '../support/post.js';
import { numbered, queuesNamed, range, refused, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const queues = queuesNamed(['a']);
const stored = async (post) => (await items(post)).map(({ data }) => data);

eachStore('a long list of messages', (store) => {
  test('is stored in order, and each gets its own receipt', async () => {
    const { post } = await open(store, { queues });
    const published = await post.publishMany(numbered(2700, 'a'));
    expect((await items(post)).map(({ id, messageId, data }) => [id, messageId, data])).toEqual(
      published.map(({ id, deliveries }, n) => [deliveries[0].id, id, n]),
    );
  });

  test.each([0, 49, 50, 650, 999])('is not stored at all if message %i is bad', async (position) => {
    const { post } = await open(store, { queues });
    const messages = numbered(1000, 'a');
    await refused(post.publishMany(messages.with(position, { topic: 'a', data: 1n })), 'INVALID_DATA', `[${position}]`);
    await refused(post.publishMany(messages.with(position, { topic: 'a', data: 1, queue: 'none' })), 'UNKNOWN_QUEUE');
    await post.publishMany(messages);
    expect(await stored(post)).toEqual(range(1000));
  });

  test('is read before the call returns, with or without an idle connection', async () => {
    const { post } = await open(store, { queues });
    for (const busy of [false, true]) {
      const reading = busy && Promise.all(range(9).map(() => post.queues.list()));
      const messages = range(1000).map((n) => ({ topic: 'a', data: { n } }));
      const publishing = post.publishMany(messages);
      for (const { data } of messages) data.n = -1;
      messages.length = 0;
      await Promise.all([publishing, reading]);
    }
    expect((await stored(post)).map(({ n }) => n)).toEqual([...range(1000), ...range(1000)]);
  });

  test('reaches a queue that another instance has just defined, once', async () => {
    const { post, database } = await open(store, { queues });
    await open(store, { database, queues: { late: { subscribe: 'a' } } });
    await post.publishMany(numbered(1000, 'a'));
    expect((await post.queues.list()).map(({ counts }) => counts.waiting)).toEqual([1000, 1000]);
  });

  test('may hold a key or an asynchronous schema near its end', async () => {
    const topics = { a: z.number(), slow: z.number().refine(async (n) => n >= 0) };
    const { post } = await open(store, { queues: { a: { subscribe: ['a', 'slow'] } }, topics });
    const once = { topic: 'a', data: 500, idempotencyKey: 'k' };
    await refused(post.publishMany([...numbered(500, 'a'), { topic: 'slow', data: -1 }]), 'INVALID_DATA');
    await post.publishMany([...numbered(500, 'a'), { topic: 'slow', data: 500 }]);
    expect((await post.publishMany([...numbered(500, 'a'), once, once])).at(-1).duplicate).toBe(true);
    expect(await stored(post)).toEqual([...range(501), ...range(501)]);
  });

  test.each([{}, { idempotencyKey: 'k' }])('is not overtaken by the next call (its last has %o)', async (last) => {
    const { post } = await open(store, { queues: { a: { subscribe: 'a', cancelOn: 'c' } } });
    const messages = [...numbered(899, 'a', { key: 'z' }), { topic: 'a', data: 899, key: 'z', ...last }];
    await Promise.all([post.publishMany(messages), post.publish('c', 0, { key: 'z' })]);
    expect(await states(post)).toEqual(Array(900).fill('cancelled'));
  });

  test('is finished by close', async () => {
    const { post, database } = await open(store, { queues });
    await Promise.all([
      post.publishMany([...numbered(999, 'a'), { topic: 'a', data: 999, key: 'k', replace: true }]),
      post.close(),
    ]);
    expect(await stored((await open(store, { database })).post)).toEqual(range(1000));
  });

  test('stores what publishing each message alone would', async () => {
    const definitions = { now: { subscribe: ['a', 'b'] }, later: { subscribe: 'b', delay: '1h', ttl: '1d' } };
    const { post } = await openAtRest(store, { queues: definitions });
    const text = fc.constantFrom('x', '"', '\\', '(a,b)', ' ', 'NULL', '{}', 'é');
    const fields = {
      tenant: text,
      key: text,
      headers: fc.record({ h: text }),
      priority: fc.integer({ min: -1, max: 1 }),
    };
    const message = fc.record(
      {
        topic: fc.constantFrom('a', 'b', 'none'),
        data: text,
        delay: fc.constant(5000),
        ttl: fc.constant(9000),
        ...fields,
      },
      { requiredKeys: ['topic', 'data'] },
    );
    const shown = async ({ id }) =>
      (await items(post, { messageId: id })).map((item) => ({ ...item, id: 0, messageId: 0 }));
    const property = fc.asyncProperty(
      fc.array(message, { minLength: 1, maxLength: 3 }),
      fc.boolean(),
      async (some, twice) => {
        const messages = twice ? some.flatMap((each) => [each, each]) : some;
        const together = await post.publishMany(messages);
        for (const [n, { topic, data, ...options }] of messages.entries()) {
          const alone = await shown(await post.publish(topic, data, options));
          expect(await shown(together[n])).toEqual(alone);
          for (const item of alone)
            expect([item.data, item.tenant, item.key]).toEqual([data, options.tenant, options.key]);
        }
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });
});
