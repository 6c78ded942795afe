import { expect, test } from 'vitest';
import { z } from 'zod';
import { items } from '../support/post.js';
import { eachStore, onSqlite } from '../support/stores.js';
import { verify } from './receiver.js';
import { LOOPBACK, serving } from './serving.js';

const queues = { notices: { subscribe: 'postrider/endpoint/disabled' } };
const answering = (status: number) => (response) => response.writeHead(status).end();

eachStore('a dead endpoint', (store) => {
  test('that refuses connections is disabled, and that is published once', async () => {
    const options = { queues, topics: { 'order/paid': z.number() } };
    const { post, clock, errors, endpoints, receiver, create, publish } = await serving(store, options, {
      ...LOOPBACK,
      disableAfter: '20m',
    });
    const { id } = await create({ url: `${receiver.url}/canary` });
    const listening = await create({ subscribe: 'post*/>' });
    receiver.stop();
    for (const data of [1, 2, 3]) await publish(data);
    await clock.advance('19m');
    expect(await endpoints.get(id)).toMatchObject({ enabled: true, failingSince: new Date('2030-01-01') });
    await clock.advance('1h');

    const reason = expect.stringMatching(/^No success since 2030-01-01T00:00.*ECONNREFUSED/);
    expect(await endpoints.get(id)).toMatchObject({ enabled: false, disabledReason: reason });
    const notices = await items(post, { queue: 'notices' });
    expect(notices).toMatchObject([{ tenant: 'north', data: { id, tenant: 'north', origin: receiver.url, reason } }]);
    expect(JSON.stringify(notices)).not.toContain('canary');
    expect([await items(post, { queue: listening.queue }), errors]).toEqual([[], []]);
  });

  test('that answers 410 is published once too, and again after it was enabled', async () => {
    const { post, clock, endpoints, receiver, create } = await serving(store, { queues });
    const { id } = await create();
    receiver.answer = answering(410);
    await post.publishMany([1, 2, 3, 4].map((data) => ({ topic: 'order/paid', data, tenant: 'north' })));
    await clock.advance('1h');
    expect(await items(post, { queue: 'notices' })).toMatchObject([{ data: { id, reason: 'HTTP 410' } }]);
    await endpoints.enable(id);
    await clock.advance('1h');
    expect(await items(post, { queue: 'notices' })).toHaveLength(2);
  });

  test('is sent what it missed once, with the first ids and bodies, when its owner recovers it', async () => {
    const { clock, endpoints, receiver, create, publish } = await serving(
      store,
      {},
      {
        ...LOOPBACK,
        retry: { delays: ['10h'] },
        ttl: '2d',
      },
    );
    const { id, signingSecret } = await create();
    receiver.answer = answering(500);
    await publish('too early');
    await clock.advance('1h');
    const since = clock.now();
    await publish('dead and past its deadline');
    await clock.advance('11h');
    await endpoints.disable(id);
    await publish('expired');
    await clock.advance('3d');
    await endpoints.enable(id);
    await publish('dead');
    await clock.advance('11h');
    await publish('backing off');
    const failed = receiver.requests.splice(0);

    receiver.answer = answering(200);
    expect(await endpoints.recover(id, { since })).toEqual({ count: 4 });
    await clock.advance();
    expect(await endpoints.recover(id, { since })).toEqual({ count: 0 });
    const sent = receiver.requests.map((request) => verify(signingSecret, request).data);
    expect(sent.sort()).toEqual(['backing off', 'dead', 'dead and past its deadline', 'expired']);
    const identity = ({ headers, body }) => headers['webhook-id'] + body;
    const repeats = receiver.requests.filter(({ body }) => !body.includes('expired'));
    expect(failed.map(identity)).toEqual(expect.arrayContaining(repeats.map(identity)));
    await expect(endpoints.recover(id, {})).rejects.toThrow('since');
  });
});

onSqlite('an endpoint', (store) => {
  async function everyHalfDay(days: number, step: (day: number) => number | undefined, options = {}) {
    const { clock, endpoints, receiver, create, publish } = await serving(store, {}, { ...LOOPBACK, ...options });
    const { id } = await create();
    for (let day = 0; day < days; day += 0.5) {
      if (!(await endpoints.get(id)).enabled) return day - 0.5;
      const status = step(day);
      if (status) receiver.answer = answering(status);
      if (status) await publish();
      await clock.advance('12h');
    }
    return 'enabled';
  }

  test('that only fails is disabled after five days', async () => {
    expect(await everyHalfDay(8, () => 500, { retry: { attempts: 1 } })).toBe(5);
  });

  test('gets five more days from each success', async () => {
    expect(await everyHalfDay(12, (day) => (day === 4 ? 200 : 500), { retry: { attempts: 1 } })).toBe(9.5);
  });

  test('is not disabled for two failures with a long silence between them', async () => {
    expect(await everyHalfDay(24, (day) => (day % 20 === 0 ? 500 : undefined))).toBe('enabled');
  });

  test('shows its owner what was sent, and not what is yet to be or was withdrawn', async () => {
    const { post, clock, endpoints, receiver, create, publish } = await serving(store);
    const [{ id }, other] = [await create(), await create({ tenant: 'south' })];
    await post.publish('order/paid', 'sent', { tenant: 'north', key: 'canary', headers: { trace: 'canary' } });
    const later = await post.publish('order/paid', 'canary', { tenant: 'north', delay: '1d' });
    const withdrawn = await post.publish('order/paid', 'canary', { tenant: 'north', delay: '1d' });
    await post.deliveries.cancel({ messageId: withdrawn.id });
    await publish('canary', 'south');

    const page = await endpoints.deliveries(id);
    expect(page.items).toMatchObject([{ data: 'sent', state: 'delivered', attempts: [{ succeeded: true }] }]);
    expect(JSON.stringify(page)).not.toMatch(/canary|endpoint:/);
    const [foreign] = (await endpoints.deliveries(other.id)).items;
    for (const hidden of [later.deliveries[0], withdrawn.deliveries[0], foreign]) {
      await expect(endpoints.resend(id, hidden.id)).rejects.toThrow('has no delivery');
    }
    const copy = await endpoints.resend(id, page.items[0].id);
    await clock.advance('1m');
    expect((await endpoints.deliveries(id)).items[0]).toMatchObject({ ...copy, resentFrom: page.items[0].id });
    expect(receiver.requests.filter(({ body }) => body.includes('sent'))).toHaveLength(2);
  });
});
