import { expect, test } from 'vitest';
import { z } from 'zod';
import { items, open, openAtRest } from '../support/post.js';
import { refused } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const queues = { all: { subscribe: '>' } };

eachStore('topics with schemas', (store) => {
  test("a wrong topic or payload is refused, and a topic's own schema wins over a pattern's", async () => {
    const topics = { 'order/*': z.object({ lines: z.array(z.number()) }), 'order/note': z.string() };
    const { post } = await open(store, { queues, topics });
    await refused(post.publish('orders/note', ''), 'INVALID_TOPIC', 'Did you mean "order/note"');
    await refused(post.publish('order/paid', { lines: [1, '2'] }), 'INVALID_DATA', /"order\/paid".*data\.lines\[1\]/);
    await refused(post.publish('order/note', { lines: [] }), 'INVALID_DATA');
    await post.publish('order/paid', { lines: [1] });
    await post.publish('order/note', 'text');
    expect(await items(post)).toHaveLength(2);
  });

  test("the JSON form is validated and stored, and the handler gets the schema's output", async () => {
    const topics = {
      date: z.date(),
      text: z.object({ at: z.iso.datetime().transform((text) => new Date(text)), n: z.number().default(1) }),
    };
    const { post } = await open(store, { queues, topics });
    await refused(post.publish('date', new Date(0)), 'INVALID_DATA');
    await post.publish('text', { at: new Date(0), extra: true });
    const got = [];
    await post.runDue({ all: ({ data, json }) => got.push(data, json) });
    expect(got).toEqual([{ at: new Date(0), n: 1 }, '{"at":"1970-01-01T00:00:00.000Z","extra":true}']);
  });

  test('any Standard Schema will do, also an asynchronous function', async () => {
    const validate = async (n) => (n > 0 ? { value: n * 2 } : { issues: [{ message: 'Low', path: [{ key: 'n' }] }] });
    const schema = Object.assign(() => {}, { '~standard': { version: 1, vendor: 'test', validate } });
    const { post } = await open(store, { queues, topics: { a: schema } });
    const message = (data) => ({ topic: 'a', data });
    await refused(post.publishMany([1, 0, -1].map(message)), 'INVALID_DATA', /messages\[1\].*data\.n: Low/);
    await post.publishMany([1, 2].map(message));
    const got = [];
    await post.runDue({ all: ({ data }) => got.push(data) });
    expect(got).toEqual([2, 4]);
  });

  test('close finishes a publish that is waiting for its schema', async () => {
    const topics = { a: z.number().refine(() => new Promise((resolve) => setTimeout(resolve, 20, true))) };
    const { post } = await open(store, { queues, topics });
    const [published] = await Promise.all([post.publish('a', 1), post.close()]);
    expect(published.deliveries).toHaveLength(1);
  });

  test('stored data that a worker does not understand fails an attempt, and a newer worker delivers it', async () => {
    const older = await openAtRest(store, { queues, topics: { a: z.number() } });
    const { clock, database } = older;
    const { post } = await openAtRest(store, { clock, database, topics: { a: z.string() } });
    await post.publish('a', 'new');
    const got = [];
    const handlers = { all: ({ data, attempt }) => got.push(data, attempt) };
    expect(await older.post.runDue(handlers)).toBe(0);
    const history = [{ outcome: 'failed', error: expect.stringContaining('schema of "a"') }];
    expect(await items(post)).toMatchObject([{ state: 'waiting', attempts: 1, history }]);
    await clock.advance('1m');
    await post.runDue(handlers);
    expect(got).toEqual(['new', 2]);
  });
});
