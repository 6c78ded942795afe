import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { numbered, queuesNamed, range, refused, START } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('routing', (store) => {
  test('patterns choose the queues, and overlapping ones give one delivery', async () => {
    const patterns = {
      exact: 'order/paid',
      level: 'order/*',
      prefix: 'ord*/paid',
      rest: 'order/>',
      overlap: ['order/paid', 'order/*', '*/paid'],
      except: ['!order/paid', '>', '!user/>'],
      literal: 'a.b/(c)+',
    };
    const queues = Object.fromEntries(Object.entries(patterns).map(([name, subscribe]) => [name, { subscribe }]));
    const { post } = await open(store, { queues });
    const takers = async (topic) => (await post.publish(topic, 1)).deliveries.map(({ queue }) => queue).sort();
    expect(await takers('order/paid')).toEqual(['exact', 'level', 'overlap', 'prefix', 'rest']);
    expect(await takers('order/paid/late')).toEqual(['except', 'rest']);
    expect(await takers('order')).toEqual(['except']);
    expect(await takers('ord/paid')).toEqual(['except', 'overlap', 'prefix']);
    expect(await takers('Order/Paid')).toEqual(['except']);
    expect(await takers('a.b/(c)+')).toEqual(['except', 'literal']);
    expect(await takers('axb/cc')).toEqual(['except']);
    expect(await takers('user/new')).toEqual([]);
  });

  test('a handler gets the message, under the ids that publish gave', async () => {
    const { post } = await openAtRest(store, { queues: queuesNamed(['a']) });
    const options = { tenant: 'shop', key: 'order-1', headers: { 'X-Trace': 'é\n1' } };
    const full = await post.publish('a', { n: 1 }, options);
    await post.publish('a', null);
    const string = expect.any(String);
    expect(full).toEqual({ id: string, duplicate: false, cancelled: 0, deliveries: [{ id: string, queue: 'a' }] });
    const got = {};
    await post.runDue({ a: (delivery) => Object.assign(got, { [delivery.json]: delivery }) });
    expect(got['{"n":1}']).toMatchObject({ ...options, id: full.deliveries[0].id, messageId: full.id, data: { n: 1 } });
    expect(got['{"n":1}']).toMatchObject({ queue: 'a', topic: 'a', attempt: 1, publishedAt: new Date(START) });
    const { tenant, key, secret, progress, headers, signal } = got.null;
    expect([tenant, key, secret, progress, headers]).toEqual([undefined, undefined, undefined, undefined, {}]);
    expect(signal.aborted).toBe(false);
  });

  test('a message never changes, whatever its publisher or a handler does to it', async () => {
    const queues = queuesNamed(['a', 'b'], { subscribe: 'x', retry: { attempts: 2 } });
    const { post, clock } = await openAtRest(store, { queues });
    const [data, headers] = [[1], { h: '1' }];
    const publishing = post.publish('x', data, { headers });
    data.push(2);
    headers.h = '2';
    await publishing;
    const seen = [];
    post.work({
      '*'({ data, headers }) {
        seen.push(structuredClone([data, headers]));
        data.push(3);
        headers.h = '3';
        throw new Error('Again');
      },
    });
    await clock.advance('1m');
    expect(seen).toEqual(Array(4).fill([[1], { h: '1' }]));
  });

  test('a message that matches no queue is kept, counted and can be replayed', async () => {
    const { post } = await open(store);
    const { id } = await post.publish('early', 1);
    expect(await post.statistics.unrouted()).toEqual([{ topic: 'early', count: 1 }]);
    await post.queues.define('late', { subscribe: 'early' });
    expect(await items(post)).toEqual([]);
    await post.queues.replay('late', { since: 0 });
    expect(await items(post)).toMatchObject([{ messageId: id, queue: 'late', data: 1 }]);
    expect(await post.statistics.unrouted()).toEqual([]);
  });

  test('publishMany is all or nothing, and answers in order', async () => {
    const { post } = await open(store, { queues: queuesNamed(['a']) });
    await refused(post.publishMany([...numbered(2, 'a'), { topic: 'a' }]), 'INVALID_DATA', 'messages[2]');
    await refused(post.publishMany([...numbered(2, 'a'), null]), 'INVALID_OPTION', 'messages[2]');
    await refused(post.publishMany([{ topic: 'a', data: 1, tx: {} }]), 'INVALID_OPTION', '"tx"');
    await refused(post.publishMany(numbered(2, 'a'), { delay: 1 }), 'INVALID_OPTION', '"delay"');
    const unseen = { topic: 'a', data: 1, secret: { code: '1' } };
    await refused(post.publishMany([...numbered(2, 'a'), unseen]), 'NO_SECRET_QUEUE');
    expect(await post.publishMany([])).toEqual([]);
    const published = await post.publishMany(numbered(2500, 'a'));
    const stored = await items(post);
    expect(stored.map(({ messageId, data }) => [messageId, data])).toEqual(published.map(({ id }, n) => [id, n]));
  });

  test("concurrent callers each get their own answer, and one's refusal fails no other", async () => {
    const { post } = await open(store, { queues: queuesNamed(['a']) });
    const secret = (n) => (n % 50 === 7 ? { code: '1' } : undefined);
    const results = await Promise.allSettled(range(200).map((n) => post.publish('a', n, { secret: secret(n) })));
    const stored = new Map((await items(post)).map(({ messageId, data }) => [messageId, data]));
    expect(stored.size).toBe(196);
    expect(results.map(({ value, reason }) => reason?.code ?? stored.get(value.id))).toEqual(
      range(200).map((n) => (secret(n) ? 'NO_SECRET_QUEUE' : n)),
    );
  });

  test('the most particular handler takes a queue, also one defined later', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['mail', 'mail.vip', 'other']) });
    const got = {};
    const as = (name) => (delivery) => Object.assign(got, { [delivery.queue]: name });
    post.work({ 'm*': as('m*'), 'mail.*': as('mail.*'), 'mail.vip': as('exact') });
    await clock.advance(0);
    await post.queues.define('mail.late', { subscribe: 'mail.late' });
    for (const topic of ['mail', 'mail.vip', 'mail.late', 'other']) await post.publish(topic, 1);
    await clock.advance(0);
    expect(got).toEqual({ mail: 'm*', 'mail.vip': 'exact', 'mail.late': 'mail.*' });
  });

  test("names that Object's prototype also has are ordinary names", async () => {
    const names = ['constructor', 'toString', '__proto__'];
    const { post } = await open(store, { queues: queuesNamed(names) });
    for (const name of names) await post.publish(name, 1, { tenant: name, key: name });
    expect(await post.runDue({})).toBe(0);
    expect(await post.runDue({ '*'() {} })).toBe(3);
  });
});
