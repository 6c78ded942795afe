import fc from 'fast-check';
import { JsonText } from 'postrider';
import { expect, it, onTestFinished } from 'vitest';
import { items, open } from '../support/post.js';
import { startProxy } from '../support/proxy.js';
import { onSqlite } from '../support/stores.js';
import { headers, names, topics } from './arbitraries.js';
import { type Broker, eventually, listen, receiver, sender, settled } from './mesh.js';

/** What holds between Postrider services, on either broker. */
export function relaying(broker: Broker): void {
  onSqlite('relaying', (store) => {
    it('carries any topic, tenant, key and headers unchanged', async () => {
      const channel = await broker.channel();
      const to = await receiver(store, broker, channel, 'to');
      const from = await sender(store, broker, channel, 'from');
      const optional = fc.option(names, { nil: undefined });
      const sent = fc
        .sample(fc.record({ topic: topics, tenant: optional, key: optional, headers }), { seed: 10, numRuns: 300 })
        .map((message, data) => ({ ...message, data }));
      await from.post.publishMany(sent);

      for (const { topic, tenant, key, headers, data } of await settled(to.post, { queue: 'in' }, sent.length)) {
        const own = Object.entries(headers).filter(([name]) => !name.startsWith('postrider-'));
        expect({ topic, tenant, key, data, headers: own.sort() }).toEqual({
          ...sent[data],
          headers: Object.entries(sent[data].headers).sort(),
        });
      }
    });

    it('sends the stored bytes and the trace for any consumer to read, and never the secret', async () => {
      const channel = await broker.channel();
      const to = await receiver(store, broker, channel, 'to');
      const from = await sender(store, broker, channel, 'from', { out: { secrets: true } });
      const json = '{ "id": 9007199254740993 }';
      const traceparent = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01';
      const options = { tenant: 'acme', key: 'o-1', headers: { traceparent }, secret: { link: 'canary' } };
      await from.post.publish('order/paid', new JsonText(json), options);

      const got = await new Promise((resolve) => to.post.work({ in: resolve }));
      expect(got).toMatchObject({ json, secret: undefined, headers: { traceparent, 'postrider-via': 'from' } });
      const traffic = await channel.traffic();
      const wire = { traceparent, 'postrider-tenant': 'acme', 'postrider-key': 'o-1' };
      expect(traffic).toMatchObject([{ address: 'order.paid', body: json, headers: wire }]);
      expect(got.headers['postrider-id']).toBe(traffic[0].headers['postrider-id']);
      expect(JSON.stringify(traffic)).not.toContain('canary');
    });

    it('sends each member of a digest as a message, though the digest is larger than a batch', async () => {
      const channel = await broker.channel();
      const to = await receiver(store, broker, channel, 'to');
      const options = { relay: { batch: 2 }, out: { digest: { wait: '10ms' } } };
      const { post } = await sender(store, broker, channel, 'from', options);
      await post.publishMany([0, 1, 2].map((data) => ({ topic: 'a', data, key: 'k' })));
      expect((await settled(to.post, { queue: 'in' }, 3)).map(({ data }) => data).sort()).toEqual([0, 1, 2]);
    });

    it('subscribes by topic patterns', async () => {
      const channel = await broker.channel();
      const to = await receiver(store, broker, channel, 'choosy', { source: { subscribe: 'v1.0/*/>' } });
      const { post } = await sender(store, broker, channel, 'from');
      await post.publishMany(['v1/0/a/b', 'v1.0/a', 'v1.0/a/b', 'v1.0/a/b/c'].map((topic) => ({ topic, data: 0 })));
      expect(await settled(to.post, { queue: 'in' }, 2)).toMatchObject([
        { topic: 'v1.0/a/b' },
        { topic: 'v1.0/a/b/c' },
      ]);
    });

    it('keeps the order of each key from an ordered queue', async () => {
      const channel = await broker.channel();
      const to = await receiver(store, broker, channel, 'to');
      const { post } = await sender(store, broker, channel, 'from', { out: { ordered: true } });
      const numbers = Array.from({ length: 60 }, (_, n) => n);
      await post.publishMany(numbers.map((data) => ({ topic: 'step', data, key: `key-${data % 4}` })));
      const got = await settled(to.post, { queue: 'in' }, 60);
      const byKey = (a, b) => (a % 4) - (b % 4);
      expect(got.map(({ data }) => data).sort(byKey)).toEqual(numbers.sort(byKey));
    });

    it('gives up on a message that the broker cannot take, and sends the rest of its batch', async () => {
      const channel = await broker.channel();
      const { post } = await sender(store, broker, channel, 'from');
      const large = (length) => ({ topic: 'a', data: 1, headers: { note: ' '.repeat(length) } });
      await post.publishMany([{ topic: 'a', data: 0 }, large(30_000), large(400_000), { topic: 'a', data: 2 }]);
      expect(await settled(post, { state: 'dead' }, 2)).toMatchObject([{ attempts: 1 }, { attempts: 1 }]);
      await settled(post, { state: 'delivered' }, 2);
      expect((await channel.traffic()).map(({ body }) => body)).toEqual(['0', '2']);
    });
  });

  onSqlite('loops', (store) => {
    it('sends a message once among three services that relay and consume everything', async () => {
      const channel = await broker.channel();
      const services = [];
      for (const name of ['a', 'b', 'c']) {
        const { post } = await sender(store, broker, channel, name);
        await listen(post, broker, channel, name);
        services.push(post);
      }
      for (const [data, post] of services.entries()) await post.publish('hello', data);
      for (const post of services) await settled(post, { queue: 'out', state: 'delivered' }, 3);
      expect(await channel.traffic()).toHaveLength(3);
      for (const post of services) expect(await items(post, { queue: 'in' })).toHaveLength(3);
    });

    it('ends a ring where it began', async () => {
      const [there, back] = [await broker.channel(), await broker.channel()];
      const [a, b] = [await sender(store, broker, there, 'a'), await sender(store, broker, back, 'b')];
      await listen(a.post, broker, back, 'a');
      await listen(b.post, broker, there, 'b');
      await a.post.publish('round', 1);
      await settled(b.post, { queue: 'out', state: 'delivered' }, 1);
      const [[first], [second]] = [await there.traffic(), await back.traffic()];
      expect(second.headers).toMatchObject({ 'postrider-via': 'a,b', 'postrider-id': first.headers['postrider-id'] });

      // This one follows the first, so once it is in, the first has been seen.
      await b.post.publish('marker', 2);
      await settled(a.post, { queue: 'in', topic: 'marker' }, 1);
      expect(await items(a.post, { queue: 'in', topic: 'round' })).toHaveLength(1);
    });

    it('takes a dead letter, which copies the headers, back to the service that caused it', async () => {
      const channel = await broker.channel();
      const a = await sender(store, broker, channel, 'a');
      const b = await sender(store, broker, channel, 'b');
      await b.post.queues.define('pay', { subscribe: 'placed', deadTopic: 'failed', retry: { attempts: 1 } });
      b.post.work({ pay: () => Promise.reject(new Error('Declined')) });
      await listen(a.post, broker, channel, 'a');
      await listen(b.post, broker, channel, 'b');
      await a.post.publish('placed', 1);
      const [letter] = await settled(a.post, { queue: 'in', topic: 'failed' }, 1);
      expect(letter.headers).toMatchObject({ 'postrider-dead-reason': 'Declined', 'postrider-via': 'b' });
    });
  });

  onSqlite('a relay in an outage', (store) => {
    async function throughProxy(relay = {}) {
      const channel = await broker.channel();
      const proxy = await startProxy(channel.url);
      onTestFinished(() => proxy.close());
      const to = await receiver(store, broker, channel, 'to');
      const options = { relay: { url: proxy.url, ...relay }, out: { retry: { attempts: 1 } } };
      const { post } = await sender(store, broker, channel, 'from', options);
      /** Waits until `count` messages are on both sides, and gives the last one's history. */
      async function relayed(count: number) {
        const sent = await settled(post, { queue: 'out', state: 'delivered' }, count);
        await settled(to.post, { queue: 'in' }, count);
        return sent.at(-1).history;
      }
      return { channel, proxy, post, relayed, to };
    }

    it('spends no attempt while the broker refuses connections', async () => {
      const { proxy, post, relayed } = await throughProxy();
      proxy.refuse();
      await post.publish('a', 1);
      await eventually(async () => expect((await items(post, { queue: 'out' }))[0].history).not.toEqual([]));
      await proxy.accept();
      const history = await relayed(1);
      expect(history[0]).toMatchObject({ outcome: 'outage', error: expect.stringMatching(/^Cannot connect to .*127/) });
      expect(JSON.stringify(history)).not.toContain('guest');
    });

    it('replaces a connection that has fallen silent', async () => {
      const { proxy, post, relayed } = await throughProxy({ timeout: '1s' });
      await post.publish('a', 1);
      await relayed(1);
      proxy.swallow();
      await post.publish('a', 2);
      expect((await relayed(2))[0].outcome).toBe('outage');
    });

    it('sends again when the confirmation is lost, and the message still arrives once', async () => {
      const { channel, proxy, post, relayed, to } = await throughProxy();
      const cut = proxy.cutAfter('"unconfirmed"');
      await post.publish('a', 'unconfirmed');
      await cut;
      expect((await relayed(1))[0].outcome).toBe('outage');
      await post.publish('a', 'marker');
      expect(await settled(to.post, { queue: 'in' }, 2)).toMatchObject([{ data: 'unconfirmed' }, { data: 'marker' }]);
      // JetStream drops the copy itself.
      expect(await channel.traffic()).toHaveLength(broker.kind === 'nats' ? 2 : 3);
    });

    it('hangs up when Postrider closes', async () => {
      const channel = await broker.channel();
      const proxy = await startProxy(channel.url);
      onTestFinished(() => proxy.close());
      const { post } = await open(store, { queues: { out: { subscribe: '>' } } });
      post.work({ out: broker.relay({ url: proxy.url, service: 'a', ...channel.relay }) });
      const { source } = await listen(post, broker, channel, 'a', { url: proxy.url });
      await post.publish('a', 1);
      await settled(post, { state: 'delivered' }, 1);
      expect(proxy.connections).toBe(2);
      await post.close();
      expect(source.connected).toBe(false);
      await eventually(() => expect(proxy.connections).toBe(0));
    });
  });
}
