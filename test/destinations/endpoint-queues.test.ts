import { existsSync, readFileSync } from 'node:fs';
import { Endpoints, generateSigningSecret } from 'postrider/webhook';
import { expect, test, vi } from 'vitest';
import { items, open } from '../support/post.js';
import { eachStore, onSqlite } from '../support/stores.js';
import { LOOPBACK, SECRET_KEYS, serving } from './serving.js';

const topicsAt = (receiver) => receiver.requests.map(({ body }) => JSON.parse(body).type);
const events = { 'invoice/paid': { description: 'Paid', example: { id: 1 } }, 'invoice/sent': {}, 'user/joined': {} };

/** Stores an endpoint as release 0.1 did, which took any pattern and URL and set no `ttl`. */
async function storeOldEndpoint(post, url: string, subscribe: string) {
  const id = 'a'.repeat(24);
  const settings = { url, secret: generateSigningSecret(), retiring: [] };
  await post.forEndpoints.change(() => [
    { name: `endpoint:${id}`, options: { subscribe, tenant: 'north' }, settings, paused: false },
  ]);
  return id;
}

eachStore("an endpoint's queue", (store) => {
  test.each(['endpoint:', 'hooks.'])('under %s is changed and consumed only by Endpoints', async (prefix) => {
    const { post, database, clock, endpoints, create } = await serving(store, {}, { ...LOOPBACK, prefix });
    const { id, queue } = await create();
    const { settings } = await post.queues.get(queue);
    const otherKey = (await open(store, { database, clock, secretKeys: [...SECRET_KEYS, 'b'.repeat(32)] })).post;
    const wide = { subscribe: 'invoice/*', ttl: '3d' };
    for (const change of [
      () => post.queues.define(queue, wide),
      () => otherKey.queues.define(queue, { ...wide, settings }),
      () => post.queues.define(`${prefix}forged`, { ...wide, settings }),
      () => post.queues.update(queue, (current) => ({ ...current, tenant: undefined })),
      () => post.queues.remove(queue, { force: true }),
      () => post.pull.claim(queue),
      () => open(store, { database, secretKeys: SECRET_KEYS, queues: { [queue]: wide } }),
    ]) {
      await expect(change()).rejects.toThrow('only Endpoints changes or consumes it');
    }
    expect(await endpoints.list()).toMatchObject([{ id, tenant: 'north', subscribe: ['order/*'] }]);
  });

  test('is left alone by a handler for every queue', async () => {
    const { post } = await open(store, { secretKeys: SECRET_KEYS, queues: { own: { subscribe: 'a' } } });
    await new Endpoints(post).create({ url: 'https://hooks.invalid/', subscribe: 'a', allTenants: true });
    await post.publish('a', 1);
    const served = [];
    await post.runDue({ '*': ({ queue }) => served.push(queue) });
    expect(served).toEqual(['own']);
  });

  test('keeps messages for its ttl, which is a week unless it is given another', async () => {
    const { post, clock, endpoints, create, publish } = await serving(store);
    const [usual, brief] = [await create(), await create({ ttl: '1h' })];
    expect([usual.ttl, brief.ttl]).toEqual(['7d', '1h']);
    expect(await endpoints.update(brief.id, { ttl: '3d' })).toMatchObject({ ttl: '3d', tenant: 'north' });
    for (const { id } of [usual, brief]) await endpoints.disable(id);
    await publish();
    const statesAfter = (time) => clock.advance(time).then(async () => (await items(post)).map(({ state }) => state));
    expect(await statesAfter('4d')).toEqual(['waiting', 'expired']);
    expect(await statesAfter('4d')).toEqual(['expired', 'expired']);
    expect((await endpoints.update(brief.id, { ttl: null })).ttl).toBe('7d');
  });

  test('loses a rotated secret when its overlap ends, though it is sent nothing', async () => {
    const { post, clock, endpoints, create } = await serving(store);
    const { id, queue, signingSecret } = await create();
    await endpoints.rotateSecret(id, { overlap: '2h' });
    const storedAfter = (time) => clock.advance(time).then(async () => JSON.stringify(await post.queues.get(queue)));
    expect(await storedAfter('119m')).toContain(signingSecret);
    expect(await storedAfter('1m')).not.toContain(signingSecret);
  });

  test('is encrypted with the first secret key at the next start, so the old key can go', async () => {
    const { post, database, clock, create } = await serving(store);
    const { id, signingSecret } = await create();
    await post.close();
    for (const secretKeys of [['n'.repeat(32), ...SECRET_KEYS], ['n'.repeat(32)]]) {
      const endpoints = new Endpoints((await open(store, { database, clock, secretKeys })).post);
      await endpoints.ready;
      expect(await endpoints.signingSecret(id)).toBe(signingSecret);
    }
  });

  test('gets only events of the catalogue, on a worker that has none too', async () => {
    const { post, receiver, publish } = await serving(store);
    const made = await new Endpoints(post, { ...LOOPBACK, events }).create({
      url: receiver.url,
      subscribe: ['>', '!invoice/sent'],
      tenant: 'north',
    });
    expect(made.subscribe).toEqual(['>', '!invoice/sent']);
    for (const topic of ['invoice/paid', 'invoice/sent', 'invoice/audited', 'user/joined'])
      await publish(1, 'north', topic);
    expect(topicsAt(receiver)).toEqual(['invoice/paid', 'user/joined']);
    expect(await items(post)).toHaveLength(2);
  });

  test('is neither sent nor shown another topic that names it as its queue', async () => {
    const { post, clock, endpoints, receiver, create } = await serving(store, {}, { ...LOOPBACK, events });
    const { id, queue } = await create({ subscribe: 'invoice/paid' });
    const send = (topic, more = {}) => post.publish(topic, 1, { queue, tenant: 'north', ...more });
    await expect(send('invoice/paid', { tenant: 'south' })).rejects.toThrow('only the messages of tenant "north"');
    const internal = await send('internal/note');
    await send('postrider/endpoint/disabled', { headers: { 'postrider-resent-from': '1-1 1' } });
    await send('user/joined');
    await clock.advance();
    expect(await items(post, { state: 'dead' })).toHaveLength(2);
    expect((await endpoints.deliveries(id)).items).toMatchObject([{ topic: 'user/joined' }]);
    expect((await endpoints.get(id)).failingSince).toBeUndefined();
    await expect(endpoints.resend(id, internal.deliveries[0].id)).rejects.toThrow('has no delivery');
    expect(await endpoints.recover(id, { since: 0 })).toEqual({ count: 0 });
    await post.deliveries.redrive({ queue });
    await clock.advance();
    expect(topicsAt(receiver)).toEqual(['user/joined']);
  });

  test("is never sent Postrider's own topics, though there is no catalogue", async () => {
    const { post, clock, receiver, create } = await serving(store);
    const { queue } = await create();
    for (const topic of ['postrider/endpoint/disabled', 'user/joined'])
      await post.publish(topic, 1, { queue, tenant: 'north' });
    await clock.advance();
    expect(topicsAt(receiver)).toEqual(['user/joined']);
  });

  test('is sent again an event that is new in the catalogue, and not one that has left it', async () => {
    const { post, clock, receiver, create, publish } = await serving(store, {}, { ...LOOPBACK, events });
    const { id } = await create({ subscribe: 'invoice/*' });
    await publish(1, 'north', 'invoice/sent');
    const newer = new Endpoints(post, { ...LOOPBACK, events: { 'invoice/voided': {} } });
    await newer.ready;
    await publish(1, 'north', 'invoice/voided');
    const [voided, sent] = (await newer.deliveries(id)).items;
    await expect(newer.resend(id, sent.id)).rejects.toThrow('no longer offered');
    await newer.resend(id, voided.id);
    await clock.advance();
    expect(topicsAt(receiver)).toEqual(['invoice/sent', 'invoice/voided', 'invoice/voided']);
  });

  test('follows the newest catalogue, while an older deployment still makes endpoints', async () => {
    const { post, database, clock, receiver, create, publish } = await serving(store, {}, { ...LOOPBACK, events });
    await create({ subscribe: 'invoice/*' });
    const newer = (await open(store, { database, clock, secretKeys: SECRET_KEYS })).post;
    await new Endpoints(newer, { ...LOOPBACK, events: { 'invoice/paid': {}, 'invoice/voided': {} } }).ready;
    await create({ subscribe: 'invoice/*' });
    await newer.queues.list();
    await clock.advance();
    for (const topic of ['invoice/sent', 'invoice/voided']) await publish(1, 'north', topic);
    expect(topicsAt(receiver)).toEqual(['invoice/voided', 'invoice/voided']);
    expect(await items(post)).toHaveLength(2);
  });
});

onSqlite('endpoints', (store) => {
  test("leave a rotated secret in none of SQLite's files, when the process that rotated it has gone", async () => {
    const { post, database, clock, endpoints, create } = await serving(store, { secretKeys: undefined });
    const { id, signingSecret } = await create({ headers: { 'x-long': 'x'.repeat(4000) } });
    await endpoints.rotateSecret(id);
    await post.close();
    const files = () => [database, `${database}-wal`].filter(existsSync).map((file) => readFileSync(file, 'latin1'));
    expect(files().join()).toContain(signingSecret);
    await clock.advance('2d');
    await new Endpoints((await open(store, { database, clock })).post).ready;
    await vi.waitFor(() => expect(files().join().includes(signingSecret)).toBe(false), 20_000);
  });

  test('of release 0.1 still deliver, get a ttl, and follow a catalogue once there is one', async () => {
    const { post, clock, endpoints, receiver, publish } = await serving(store);
    const id = await storeOldEndpoint(post, receiver.url, '>');
    await clock.advance();
    await publish(1, 'north', 'internal/note');
    await publish(1, 'north', 'postrider/endpoint/disabled');
    const same = { url: receiver.url, subscribe: '>', description: 'Kept' };
    expect(await new Endpoints(post).update(id, same)).toMatchObject({ subscribe: ['>'], ttl: '7d' });
    await new Endpoints(post, { events }).ready;
    await publish(1, 'north', 'internal/note');
    await publish(1, 'north', 'invoice/paid');
    expect(topicsAt(receiver)).toEqual(['internal/note', 'invoice/paid']);
    expect((await endpoints.get(id)).subscribe).toEqual(['>']);
  });

  test.each([
    ['invocie.payed', /Unknown event "invocie.payed".*invoice\/paid/],
    ['invoice/payed', /Did you mean "invoice\/paid"/],
    [['invoice/*', 'order/*'], /Unknown event "order\/\*"/],
    [['invoice/*', '!invoice/snet'], /Did you mean "invoice\/sent"/],
    [['user/*', '!user/joined'], /leave no event/],
  ])('refuse a subscription to %j, which the catalogue does not match', async (subscribe, message) => {
    const { endpoints, create } = await serving(store, {}, { ...LOOPBACK, events });
    await expect(create({ subscribe })).rejects.toThrow(message);
    await expect(endpoints.update((await create({ subscribe: '>' })).id, { subscribe })).rejects.toThrow(message);
  });

  test("are tested with an event's example, and with nothing outside the catalogue", async () => {
    const { clock, endpoints, receiver, create } = await serving(store, {}, { ...LOOPBACK, events });
    const { id } = await create({ subscribe: '>' });
    await endpoints.sendTest(id, 'invoice/paid');
    await clock.advance();
    expect(JSON.parse(receiver.requests[0].body)).toMatchObject({ type: 'invoice/paid', data: { id: 1 } });
    await expect(endpoints.sendTest(id, 'internal/note')).rejects.toThrow('Unknown event');
  });

  test('need https by default, and when their URL changes', async () => {
    const { endpoints, create } = await serving(store, {}, {});
    const { id } = await create({ url: 'https://hooks.invalid/in' });
    await expect(create({ url: 'http://hooks.invalid/in' })).rejects.toThrow('must start with https:');
    await expect(endpoints.update(id, { url: 'http://hooks.invalid/in' })).rejects.toThrow('must start with https:');
  });
});

eachStore('creating endpoints', (store) => {
  test('twice with one idempotency key makes one, for each tenant', async () => {
    const { endpoints, create } = await serving(store);
    const made = await Promise.all(['north', 'north', 7].map((tenant) => create({ tenant, idempotencyKey: 'form-1' })));
    expect(made[1]).toEqual(made[0]);
    expect(await endpoints.list()).toHaveLength(2);
    expect(await endpoints.list({ tenant: 7n })).toMatchObject([{ id: made[2].id, tenant: '7' }]);
  });

  test('stops at the limit of a tenant, also in a race, and they are listed in pages', async () => {
    const { endpoints, create } = await serving(store, {}, { ...LOOPBACK, maxPerTenant: 5 });
    const results = await Promise.allSettled(Array.from({ length: 8 }, () => create()));
    expect(results.flatMap(({ reason }) => reason?.message ?? [])).toEqual(
      Array(3).fill('A tenant may have 5 endpoints. Remove one first.'),
    );
    await create({ tenant: 'south' });
    const first = await endpoints.list({ tenant: 'north', limit: 3 });
    const rest = await endpoints.list({ tenant: 'north', limit: 3, after: first[2].id });
    expect([first.length, ...first, ...rest]).toEqual([3, ...(await endpoints.list({ tenant: 'north' }))]);
  });
});
