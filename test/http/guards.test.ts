import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { Hono } from 'hono';
import { httpApi } from 'postrider/http';
import { Endpoints } from 'postrider/webhook';
import { expect, onTestFinished, test, vi } from 'vitest';
import { items, open } from '../support/post.js';
import { onSqlite } from '../support/stores.js';
import { client, listen, TOKEN } from './client.js';

const queues = { jobs: { subscribe: 'a' } };
const authorization = `Bearer ${TOKEN}`;
const MIB = 1_048_576;

onSqlite('access', (store) => {
  test('it refuses to start open', async () => {
    const { post } = await open(store);
    for (const options of [undefined, {}, { token: undefined }, { tokens: [] }]) {
      expect(() => httpApi(post, options)).toThrow('Give a token or an authorize function');
    }
    expect(() => httpApi(post, { token: '' })).toThrow('A token is');
  });

  test('every operation but the health checks needs a token with its scope', async () => {
    const { post } = await open(store, { queues });
    const scopes = ['publish', 'consume', 'read'];
    const tokens = scopes.map((scope) => ({ token: scope, scopes: [scope] }));
    const { call, document } = client(post, { tokens, endpoints: new Endpoints(post) });
    const allowed = { '': [], wrong: [], publish: [], consume: [], read: [] };
    for (const [path, methods] of Object.entries((await document).paths)) {
      for (const method of Object.keys(methods)) {
        const route = `${method.toUpperCase()} ${path.replace(/{\w+}/, 'x')}`;
        for (const token of Object.keys(allowed)) {
          const { status } = await call(route, undefined, { authorization: token && `bearer ${token}` });
          if (status !== (scopes.includes(token) ? 403 : 401)) allowed[token].push(route);
        }
      }
    }
    const anybody = ['GET /healthz', 'GET /readyz'];
    const anyToken = ['GET /v1/token', 'GET /openapi.json'];
    expect(allowed).toMatchObject({
      '': anybody,
      wrong: anybody,
      publish: [...anybody, 'POST /v1/messages', 'POST /v1/message-groups', ...anyToken],
      consume: [...anybody, 'POST /v1/queues/x/claim', 'POST /v1/claims/settle', 'POST /v1/claims/extend', ...anyToken],
    });
    expect(allowed.read.filter((route) => !route.startsWith('GET') || route.includes('endpoints'))).toEqual([]);
    expect((await call('GET /v1/token', undefined, { authorization: 'Bearer read' })).body).toEqual({
      scopes: ['read'],
    });
    expect((await call('GET /v1/nothing', undefined, { authorization: '' })).status).toBe(401);
    expect((await call('GET /v1/nothing')).status).toBe(404);
    expect((await call('GET /v1/claims/settle')).headers.get('allow')).toBe('POST');
  });

  test("authorize gives scopes, and another site's page cannot act on a cookie", async () => {
    const { post } = await open(store, { queues });
    const verdicts = { boss: true, clerk: ['read'], sloppy: 'admin' };
    const authorize = async ({ headers }) => {
      if (headers.get('cookie') === 'broken') throw new Error('The session store is away');
      return verdicts[headers.get('cookie')];
    };
    const { call, logs } = client(post, { authorize });
    for (const [headers, status] of [
      [{ cookie: 'boss' }, 204],
      [{ cookie: 'boss', 'sec-fetch-site': 'same-origin' }, 204],
      [{ cookie: 'boss', origin: 'http://localhost' }, 204],
      [{ cookie: 'boss', 'sec-fetch-site': 'same-site' }, 403],
      [{ cookie: 'boss', origin: 'https://example.com' }, 403],
      [{ cookie: 'clerk' }, 403],
      [{ cookie: 'sloppy' }, 401],
      [{ cookie: 'stranger' }, 401],
      [{ cookie: 'broken' }, 500],
    ]) {
      const answer = await call('POST /v1/queues/jobs/pause', undefined, { authorization: '', ...headers });
      expect([headers, answer.status]).toEqual([headers, status]);
      expect(answer.text).not.toContain('session store');
    }
    expect(logs).toMatchObject([{ level: 'error', error: 'The session store is away' }]);
  });

  test('it works under a prefix, whether or not the framework takes that off', async () => {
    const { post } = await open(store);
    const app = new Hono().mount('/queue', httpApi(post, { token: TOKEN }));
    for (const fetch of [app.fetch, httpApi(post, { token: TOKEN, basePath: '/queue/' })]) {
      const get = async (path) =>
        (await fetch(new Request(`http://localhost${path}`, { headers: { authorization } }))).status;
      expect([await get('/queue/v1/queues'), await get('/v1/queues')]).toEqual([200, 404]);
    }
  });

  test('the health checks follow the worker and the database', async () => {
    const { post } = await open(store);
    const worker = post.work({});
    const { call } = client(post, { worker });
    const checks = async () => [(await call('GET /healthz')).status, (await call('GET /readyz')).status];
    expect(await checks()).toEqual([200, 200]);
    await worker.stop();
    expect(await checks()).toEqual([503, 200]);
    await post.close();
    expect(await checks()).toEqual([503, 503]);
    expect((await call('POST /v1/messages', { topic: 'a', data: 1 })).status).toBe(503);
  });
});

onSqlite('limits', (store) => {
  function begin(port: number, path: string, headers = {}) {
    const sending = request({
      host: '127.0.0.1',
      port,
      path,
      method: 'POST',
      agent: false,
      headers: { authorization, ...headers },
    });
    sending.on('error', () => {}).flushHeaders();
    onTestFinished(() => void sending.destroy());
    const answer = once(sending, 'response').then(
      ([response]) => json(response),
      () => undefined,
    );
    return { sending, answer };
  }

  test('a body that is too large is refused before its end, with or without a length', async () => {
    const port = await listen(client((await open(store)).post).api);
    expect(await begin(port, '/v1/messages', { 'content-length': 9 * MIB }).answer).toMatchObject({ status: 413 });
    const chunked = begin(port, '/v1/messages');
    chunked.sending.write(Buffer.alloc(8 * MIB + 1, ' '));
    expect(await chunked.answer).toMatchObject({ status: 413 });
  });

  test('bodies in progress are bounded, and their room comes back when their senders leave', async () => {
    const { call, api } = client((await open(store)).post);
    const port = await listen(api);
    const status = async () => (await call('POST /v1/messages', { topic: 'a', data: 1 })).status;
    const slow = Array.from({ length: 8 }, () => begin(port, '/v1/messages', { 'content-length': 8 * MIB }));
    await vi.waitFor(async () => expect(await status()).toBe(503), 20_000);
    expect((await call('GET /healthz')).status).toBe(200);
    for (const { sending } of slow) sending.destroy();
    await vi.waitFor(async () => expect(await status()).toBe(201), 20_000);
  });

  test('a flood gets 503 for the excess, and all that got 201 is stored', async () => {
    const { post } = await open(store, { queues });
    const { api } = client(post);
    const init = { method: 'POST', headers: { authorization }, body: '{"topic":"a","data":1}' };
    const answers = await Promise.all(
      Array.from({ length: 2100 }, () => api(new Request('http://localhost/v1/messages', init))),
    );
    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([201, 503]));
    expect(await items(post)).toHaveLength(answers.filter(({ ok }) => ok).length);
  });

  test('waiting claims are bounded, crowd out nothing, and end at close', async () => {
    const { call, api } = client((await open(store, { queues })).post);
    const init = { method: 'POST', headers: { authorization }, body: '{"wait":"5m"}' };
    const claims = Array.from({ length: 1001 }, () => api(new Request('http://localhost/v1/queues/jobs/claim', init)));
    expect((await Promise.race(claims)).status).toBe(429);
    expect((await call('GET /v1/queues')).status).toBe(200);
    api.close();
    expect((await Promise.all(claims)).filter(({ ok }) => ok)).toHaveLength(1000);
    expect((await call('GET /readyz')).status).toBe(503);
  });

  test('a page of large messages ends early, and the next goes on from there', async () => {
    const { post } = await open(store, { queues });
    const { call } = client(post);
    await post.publishMany(Array(10).fill({ topic: 'a', data: 'x'.repeat(1_000_000) }));
    const first = (await call('GET /v1/deliveries')).body;
    const second = (await call(`GET /v1/deliveries?after=${first.next}`)).body;
    expect([first.items.length, second.items.length, second.next]).toEqual([8, 2, null]);
  });

  test('large pages that nobody reads are bounded, hold up no small one, and their room comes back', async () => {
    const { post } = await open(store, { queues });
    const { call, api } = client(post);
    await post.publishMany([...Array(8).fill('x'.repeat(1_000_000)), 'small'].map((data) => ({ topic: 'a', data })));
    const page = () => api(new Request('http://localhost/v1/deliveries', { headers: { authorization } }));
    const unread = await Promise.all(Array.from({ length: 17 }, page));
    expect(unread.map(({ status }) => status).sort()).toEqual([...Array(16).fill(200), 503]);
    expect((await call('GET /v1/deliveries?order=newest&limit=1')).status).toBe(200);
    await unread[0].body.cancel();
    await unread[1].arrayBuffer();
    expect([(await page()).status, (await page()).status]).toEqual([200, 200]);
  });

  test('a consumer that hangs up claims nothing', async () => {
    const { post } = await open(store, { queues });
    const claim = vi.spyOn(post.pull, 'claim');
    const { sending } = begin(await listen(client(post).api), '/v1/queues/jobs/claim');
    sending.end('{"wait":"5m"}');
    await vi.waitFor(() => expect(claim).toHaveBeenCalled(), 20_000);
    sending.destroy();
    expect(await claim.mock.results[0].value).toEqual([]);
  });
});
