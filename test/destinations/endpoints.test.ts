import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Endpoints } from 'postrider/webhook';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { events, items, open } from '../support/post.js';
import { eachStore, onSqlite } from '../support/stores.js';
import { startReceiver, verify } from './receiver.js';
import { LOOPBACK, SECRET_KEYS, serving } from './serving.js';

eachStore('endpoints', (store) => {
  test('get what they subscribe to, of their tenant only, from a worker that started before them', async () => {
    const { database, clock, receiver, publish } = await serving(store);
    const elsewhere = new Endpoints((await open(store, { database, clock, secretKeys: SECRET_KEYS })).post, LOOPBACK);
    const north = await elsewhere.create({ url: `${receiver.url}/north`, subscribe: 'order/*', tenant: 'north' });
    await elsewhere.create({ url: `${receiver.url}/all`, subscribe: 'order/paid', allTenants: true });
    await publish('north paid');
    await publish('south paid', 'south');
    await publish('north refunded', 'north', 'order/refunded');
    await publish('other', 'north', 'user/joined');

    const at = (path: string) => receiver.requests.filter((request) => request.path === path);
    const own = at('/north').map((request) => verify(north.signingSecret, request).data);
    expect(own).toEqual(['north paid', 'north refunded']);
    expect(at('/all').map(({ body }) => JSON.parse(body).data)).toEqual(['north paid', 'south paid']);
    expect(() => verify(north.signingSecret, at('/all')[0])).toThrow();
  });

  test('are listed and changed without showing their secrets', async () => {
    const { post, logs, endpoints, receiver, create, publish } = await serving(store);
    const { signingSecret, ...made } = await create({
      headers: { 'X-Key': 'canary' },
      description: 'ERP',
      rate: '5/s',
    });
    await create({ tenant: 'south' });
    expect(await endpoints.list({ tenant: 'north' })).toEqual([made]);
    expect(made).toMatchObject({ subscribe: ['order/*'], headerNames: ['X-Key'], enabled: true, rate: '5/s' });

    const changes = { url: `${receiver.url}/new`, subscribe: ['user/*'], rate: null, description: undefined };
    const changed = await endpoints.update(made.id, changes);
    expect(changed).toEqual({ ...made, ...changes, rate: undefined, description: 'ERP' });
    await publish(1, 'north', 'user/joined');
    expect(receiver.requests).toMatchObject([{ path: '/new', headers: { 'x-key': 'canary' } }]);

    const shown = JSON.stringify([await endpoints.list(), await post.queues.list(), await items(post), logs]);
    for (const secret of [signingSecret, 'canary']) expect(shown).not.toContain(secret);
    expect(await endpoints.signingSecret(made.id)).toBe(signingSecret);
  });

  test('sign with the old secret too, until the overlap ends or is cut short', async () => {
    const { clock, endpoints, receiver, create, publish } = await serving(store);
    const { id, signingSecret: first } = await create();
    const signers = async (...secrets: string[]) => {
      await publish();
      const request = receiver.requests.at(-1)!;
      expect(String(request.headers['webhook-signature']).split(' ')).toHaveLength(secrets.length);
      for (const secret of secrets) verify(secret, request);
    };
    const second = await endpoints.rotateSecret(id);
    await signers(second, first);
    await clock.advance('24h');
    await signers(second);
    const racing = await Promise.all([endpoints.rotateSecret(id), endpoints.rotateSecret(id)]);
    await signers(...racing, second);
    await signers(await endpoints.rotateSecret(id, { overlap: 0 }));
  });

  test('take a test message, whatever they subscribe to and whatever topics are declared', async () => {
    const { post, clock, endpoints, receiver, create } = await serving(store, { topics: { 'order/paid': z.number() } });
    const { id, signingSecret } = await create();
    await create({ subscribe: 'webhook/>' });
    const sent = await endpoints.sendTest(id);
    await clock.advance();
    expect(receiver.requests.map((request) => verify(signingSecret, request))).toMatchObject([
      { type: 'webhook/test', data: { endpoint: id } },
    ]);
    expect(await items(post, { messageId: sent.id })).toMatchObject([{ history: [{ note: 'HTTP 200: Thanks' }] }]);
  });

  test('keep their messages while disabled, and lose them when removed', async () => {
    const { post, clock, endpoints, receiver, create, publish } = await serving(store);
    const [kept, removed] = [await create(), await create()];
    for (const { id } of [kept, removed]) await endpoints.disable(id);
    await publish();
    expect(receiver.requests).toEqual([]);
    await endpoints.remove(removed.id);
    await endpoints.enable(kept.id);
    await clock.advance();
    expect(receiver.requests).toHaveLength(1);
    expect(await items(post, { queue: removed.queue })).toMatchObject([{ state: 'cancelled' }]);
    expect(await endpoints.get(removed.id)).toBeUndefined();
    await expect(endpoints.enable(removed.id)).rejects.toThrow(new RegExp(`^(?!.*${kept.id})There is no endpoint`));
  });

  test('are disabled by a 410, with one event, and nothing is lost', async () => {
    const { post, clock, endpoints, receiver, create } = await serving(store);
    const { id, queue } = await create();
    const disabled = [];
    endpoints.on('disabled', () => Promise.reject(new Error('A broken listener')));
    endpoints.on('disabled', (endpoint) => disabled.push(endpoint));
    receiver.answer = (response) => response.writeHead(410).end('Moved out');
    await post.publishMany([1, 2, 3, 4, 5].map((data) => ({ topic: 'order/paid', data, tenant: 'north' })));
    await clock.advance('1h');
    expect(disabled).toMatchObject([{ id, tenant: 'north', enabled: false, disabledReason: 'HTTP 410: Moved out' }]);
    expect(receiver.requests.length).toBeLessThanOrEqual(5);

    await post.queues.resume(queue);
    await clock.advance();
    expect(disabled).toHaveLength(2);
    receiver.answer = (response) => response.end();
    await endpoints.enable(id);
    await clock.advance('1h');
    expect(await items(post, { state: 'delivered' })).toHaveLength(5);
    expect(await endpoints.get(id)).toMatchObject({ enabled: true, disabledReason: undefined });
  });

  test('that fail are retried for three days, and hold up no other', async () => {
    const { post, clock, receiver, create, publish } = await serving(store);
    receiver.answer = (response, { path }) => response.writeHead(path === '/bad' ? 500 : 200).end();
    const [bad, good] = [await create({ url: `${receiver.url}/bad` }), await create()];
    await publish();
    expect(await items(post, { queue: good.queue })).toMatchObject([{ state: 'delivered' }]);
    await clock.advance('3d');
    expect(await items(post, { queue: bad.queue })).toMatchObject([{ state: 'waiting', attempts: 9 }]);
    await clock.advance('4h');
    expect(await items(post, { queue: bad.queue })).toMatchObject([{ state: 'dead', attempts: 10 }]);
  });
});

onSqlite('endpoints', (store) => {
  test.each([
    [{ tenant: undefined }, /Give either "tenant"/],
    [{ allTenants: true }, /Give either "tenant"/],
    [{ tenant: '' }, /at tenant/],
    [{ subscribe: '*.created' }, /at subscribe/],
    [{ url: 'file:///tmp/x' }, /https or http URL/],
    [{ headers: { Host: 'other' } }, /writes this header itself/],
    [{ subscribe: '>' }, /starts with a wildcard/],
    [{ subscribe: ['order/*', '*/paid'] }, /starts with a wildcard/],
    [{ subscribe: 'postrider/endpoint/disabled' }, /own topics/],
    [{ subscribe: 'order/#' }, /no wildcard here/],
    [{ url: 'http://203.0.114.1/' }, /must start with https:/],
    [{ ttl: 0 }, /at ttl/],
    [{ rate: 'fast' }, /^The endpoint, at rate/],
    [{ secrets: true }, /Unknown option "secrets"/],
  ])('refuse %j', async (options, message) => {
    const { endpoints, create } = await serving(store);
    await expect(create(options)).rejects.toThrow(message);
    expect(await endpoints.list()).toEqual([]);
  });

  test('cannot change tenant, or be listed for an unset one', async () => {
    const { endpoints, create } = await serving(store);
    await expect(endpoints.update((await create()).id, { tenant: 'south' })).rejects.toThrow('Unknown option');
    await expect(endpoints.list({ tenant: undefined })).rejects.toThrow('at tenant');
  });

  test('by default refuse a loopback address, however it is spelt', async () => {
    const { endpoints, receiver, create } = await serving(store, {}, {});
    const { id } = await create({ url: `https://localhost:${receiver.port}` });
    for (const host of ['127.0.0.1', '127.1', '2130706433', '0x7f.0.0.1', '[::ffff:127.0.0.1]', '[::1]']) {
      const url = `http://${host}:${receiver.port}`;
      await expect(create({ url })).rejects.toThrow('is not a public address');
      await expect(endpoints.update(id, { url })).rejects.toThrow('is not a public address');
    }
  });

  test('check the address again when they connect, after looking a name up', async () => {
    const { post, receiver, publish } = await serving(store, {}, {});
    const lenient = new Endpoints(post, LOOPBACK);
    for (const host of ['localhost', '127.0.0.1', '[::ffff:127.0.0.1]']) {
      await lenient.create({ url: `http://${host}:${receiver.port}`, subscribe: 'order/>', allTenants: true });
    }
    await publish();
    const errors = (await items(post)).map(({ history }) => history[0].error);
    expect(errors).toEqual(Array(3).fill(expect.stringContaining('is not a public address')));
    expect(receiver.connections).toBe(0);
  });

  test('reach a name whose address is allowed', async () => {
    const { receiver, create, publish } = await serving(store);
    await create({ url: `http://localhost:${receiver.port}` });
    await publish();
    expect(receiver.requests).toHaveLength(1);
  });

  test('that hang meet their deadline', async () => {
    const { post } = await open(store);
    const endpoints = new Endpoints(post, { ...LOOPBACK, timeout: '300ms' });
    const receiver = await startReceiver(() => {});
    const { id } = await endpoints.create({ url: receiver.url, subscribe: 'a', allTenants: true });
    const failed = events(post, 'failed');
    post.work(endpoints.handlers);
    await endpoints.sendTest(id);
    expect(await failed).toMatchObject([{ error: 'The attempt timed out after 300 ms' }]);
    await expect.poll(async () => (await endpoints.get(id)).failingSince, { timeout: 20_000 }).toBeDefined();
    await expect.poll(() => [...receiver.sockets].filter((socket) => socket.bytesRead > 0)).toEqual([]);
  });

  test('are encrypted at rest with secretKeys', async () => {
    const { post, database, receiver, create, publish } = await serving(store, {
      secretKeys: [randomBytes(32).toString('base64')],
    });
    const { signingSecret, queue } = await create();
    await publish();
    verify(signingSecret, receiver.requests[0]);
    await post.close();
    const file = readFileSync(database, 'latin1');
    expect([file.includes(queue), file.includes(signingSecret)]).toEqual([true, false]);
  });
});
