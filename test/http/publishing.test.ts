import fc from 'fast-check';
import { generateSigningSecret, webhook } from 'postrider/webhook';
import { expect, test } from 'vitest';
import { startReceiver } from '../destinations/receiver.js';
import { events, items, open } from '../support/post.js';
import { eachStore, onSqlite } from '../support/stores.js';
import { client } from './client.js';

const queues = { all: { subscribe: '>' } };
const EXACT = '{ "id": 9007199254740993, "price": 1.10, "big": 1e999, "a": "\\u00e9\\"}", "a": [ ] }';

eachStore('publishing over HTTP', (store) => {
  test('data reaches a webhook, a consumer and a list byte for byte', async () => {
    const receiver = await startReceiver();
    const { post } = await open(store, { queues: { ...queues, hook: { subscribe: '>' } } });
    const { call } = client(post);
    const delivered = events(post, 'delivered');
    post.work({ hook: webhook({ url: receiver.url, signingSecret: generateSigningSecret() }) });

    const { status, body } = await call('POST /v1/messages', `{"data": ${EXACT}, "topic": "order/paid"}`);
    expect(status).toBe(201);
    expect(body.deliveries.map(({ queue }) => queue).sort()).toEqual(['all', 'hook']);
    await delivered;
    expect(receiver.requests[0].body).toContain(EXACT);
    expect((await call('POST /v1/queues/all/claim')).text).toContain(`"data":${EXACT}`);
    expect((await call('GET /v1/deliveries')).text).toContain(`"data":${EXACT}`);
  });

  test('Idempotency-Key makes a repeat harmless, for one message and for a list', async () => {
    const { post } = await open(store, { queues });
    const { call } = client(post);
    const one = { topic: 'a', data: 1 };
    for (const body of [one, [one, one]]) {
      const first = await call('POST /v1/messages', body, { 'idempotency-key': 'k' });
      const again = await call('POST /v1/messages', body, { 'idempotency-key': 'k' });
      expect([first.status, again.status]).toEqual([201, 200]);
      expect([again.body].flat()).toEqual(
        [first.body].flat().map(({ id }) => ({ id, duplicate: true, deliveries: [], cancelled: 0 })),
      );
    }
    expect(await items(post)).toHaveLength(3);
  });
});

onSqlite('reading a publish', (store) => {
  test('any JSON, however it is spaced, is cut out exactly', async () => {
    const { post } = await open(store, { database: ':memory:', queues });
    const { call } = client(post);
    const awkward = fc.constantFrom('data', '"data":', '\\', '\\"', '}', '],', ':');
    const value = fc.oneof(fc.jsonValue(), fc.dictionary(awkward, fc.oneof(awkward, fc.record({ data: awkward }))));
    const spelling = fc.constantFrom('"data":', '"d\\u0061ta" :\r\n ');
    const cases = fc.array(fc.tuple(value, fc.nat(2), spelling, awkward), { minLength: 1, maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(cases, async (drawn) => {
        const texts = drawn.map(([data, indent]) => JSON.stringify(data, null, indent));
        const messages = drawn.map(
          ([, , name, word], n) => `{"headers":{"data":${JSON.stringify(word)}},${name}${texts[n]} ,"topic":"data"}`,
        );
        const { body } = await call('POST /v1/messages', texts.length === 1 ? messages[0] : ` [${messages}]`);
        for (const [n, { id }] of [body].flat().entries()) {
          expect(await items(post, { messageId: id })).toMatchObject([
            { json: texts[n], headers: { data: drawn[n][3] } },
          ]);
        }
      }),
      { seed: 8, numRuns: 150 },
    );
  });

  test('options are passed on, and null leaves one unset', async () => {
    const { post } = await open(store, { queues });
    const message = { topic: 'a', data: null, key: 'o1', tenant: null, at: '2099-01-01T00:00:00Z', priority: 2 };
    await client(post).call('POST /v1/messages', `\ufeff${JSON.stringify(message)}`);
    expect(await items(post)).toMatchObject([
      { data: null, key: 'o1', tenant: undefined, priority: 2, dueAt: new Date(message.at) },
    ]);
  });

  test('bad input is refused with its cause, and nothing is stored', async () => {
    const { post } = await open(store, { queues });
    const { call } = client(post);
    const good = { topic: 'a', data: 1 };
    const nested = (depth) => `{"topic":"a","data":${'['.repeat(depth)}${']'.repeat(depth)}}`;
    for (const [body, status, words] of [
      ['', 400, 'not valid JSON'],
      ['{"topic":"a","data":[1,2,3],}', 400, 'position 28'],
      ['{"topic":"a","data":{"a":}}', 400, 'data is not valid JSON'],
      ['{"topic":"a","data":1 2}', 400, 'data is not valid JSON'],
      ['{"topic":"a","data":}', 400, 'data is not valid JSON'],
      ['{"topic":"a","data":"open', 400, 'not valid JSON'],
      ['7', 400, 'A message is an object'],
      [[good, null], 400, 'A message is an object'],
      [{ topic: 'a' }, 400, 'data is undefined'],
      [{ data: 1 }, 400, 'A topic must be a string'],
      [{ ...good, dealy: '1s' }, 400, 'Did you mean "delay"'],
      [{ ...good, tx: {} }, 400, 'Unknown option "tx"'],
      [{ ...good, queue: 'al' }, 404, 'Did you mean "all"'],
      [{ ...good, secret: { code: '1' } }, 422, 'secrets: true'],
      [[good, { ...good, delay: 'soon' }], 400, 'messages[1]'],
      [Buffer.from('{"topic":"a","data":"caf\xe9"}', 'latin1'), 400, 'not UTF-8'],
      [nested(101), 400, '100 levels'],
      [nested(3_000_000), 400, '100 levels'],
      [{ ...good, data: 'x'.repeat(1_048_576) }, 413, '1 MiB'],
      [Array(1001).fill(good), 413, '1000 messages'],
    ]) {
      expect((await call('POST /v1/messages', body)).body).toMatchObject({
        status,
        detail: expect.stringContaining(words),
      });
    }
    expect(await items(post)).toEqual([]);
    expect((await call('POST /v1/messages', `[${nested(100)}]`)).status).toBe(201);
  });
});

onSqlite('CloudEvents', (store) => {
  const attributes = {
    specversion: '1.0',
    id: '1',
    source: '/till',
    type: 'order.paid',
    subject: 'café 7',
    tenant: 'north',
  };
  const asHeaders = Object.fromEntries(
    Object.entries(attributes).map(([name, value]) => [`ce-${name}`, encodeURI(value)]),
  );
  const structured = { 'content-type': 'application/cloudevents+json; charset=utf-8' };
  const event = (more = {}) => `${JSON.stringify({ ...attributes, ...more }).slice(0, -1)},"data":${EXACT}}`;

  test('every mode gives the same message, and source and id make a repeat harmless', async () => {
    const { post } = await open(store, { queues });
    const { call } = client(post);
    const statuses = [
      await call('POST /v1/messages', EXACT, { ...asHeaders, 'content-type': 'application/json' }),
      await call('POST /v1/messages', event(), structured),
      await call('POST /v1/messages', event({ id: '2' }), structured),
      await call('POST /v1/messages', `[${event({ source: '/web' })}]`, {
        'content-type': 'application/cloudevents-batch+json',
      }),
    ].map(({ status }) => status);
    expect(statuses).toEqual([201, 200, 201, 201]);
    const same = { topic: 'order.paid', key: 'café 7', tenant: 'north', json: EXACT };
    expect(await items(post)).toMatchObject([
      { ...same, headers: { 'ce-id': '1', 'ce-source': '/till' } },
      { ...same, headers: { 'ce-id': '2' } },
      { ...same, headers: { 'ce-source': '/web' } },
    ]);
  });

  test('text becomes a string, no data becomes null, and bytes are refused', async () => {
    const { post } = await open(store, { queues });
    const { call } = client(post);
    await call('POST /v1/messages', '007', { ...asHeaders, 'content-type': 'text/plain' });
    await call('POST /v1/messages', undefined, { ...asHeaders, 'ce-id': '2' });
    expect((await items(post)).map(({ data }) => data)).toEqual(['007', null]);
    expect((await call('POST /v1/messages', 'x', { ...asHeaders, 'content-type': 'image/png' })).status).toBe(415);
    expect((await call('POST /v1/messages', { ...attributes, data_base64: 'eA==' }, structured)).status).toBe(400);
    expect((await call('POST /v1/messages', event({ id: undefined }), structured)).body.detail).toContain('at id');
  });
});
