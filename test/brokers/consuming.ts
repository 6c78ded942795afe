import { expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { items, open } from '../support/post.js';
import { startProxy } from '../support/proxy.js';
import { eachStore, onPostgres, onSqlite } from '../support/stores.js';
import { type Broker, eventually, listen, receiver, settled } from './mesh.js';

const DEAD = { queue: 'postrider/unreadable', state: 'dead' };

/** What holds for a source, on either broker. */
export function consuming(broker: Broker): void {
  eachStore("another system's messages", (store) => {
    it('takes each id once, with the tenant and key from its headers', async () => {
      const channel = await broker.channel();
      const source = { tenantHeader: 'Shop', keyHeader: 'Order' };
      const { post } = await receiver(store, broker, channel, 'to', { source });
      for (const id of ['one', 'one', 'é'.repeat(120), 'é'.repeat(120), undefined, undefined]) {
        await channel.send('order.paid', '\ufeff{"n":1}', { id, headers: { Shop: '100%', Order: 'o-1' } });
      }
      await channel.send('marker', '0');
      await settled(post, { topic: 'marker' }, 1);
      const message = { data: { n: 1 }, tenant: '100%', key: 'o-1', headers: { Shop: '100%' } };
      expect(await items(post, { topic: 'order/paid' })).toMatchObject([message, message, message, message]);
    });

    it('keeps what it cannot read as dead letters, which block nothing', async () => {
      const channel = await broker.channel();
      const { post, source, logs } = await receiver(store, broker, channel, 'to');
      const large = Buffer.from(JSON.stringify('0123456789'.repeat(110_000)));
      const unreadable = [
        ['a', '<order/>', /not valid JSON/],
        ['a', '', /not valid JSON/],
        ['a', Buffer.of(0xff, 0, 1), /not UTF-8/],
        ['!a', '1', /topic must/],
        ['a', '1', /tenant must/, { 'postrider-tenant': 'x'.repeat(300) }],
        ['a', '1', /postrider-headers/, { 'postrider-headers': 'null' }],
        ['a', '1', /must be a string/, { 'postrider-headers': '{"a":1}' }],
        ['a', large, /over 1 MiB.*3 parts/],
      ];
      const sends = unreadable.flatMap(([address, body, , headers], n) => [
        channel.send(address, body, { headers }),
        channel.send('good', String(n)),
      ]);
      await Promise.all(sends);

      const good = await settled(post, { queue: 'in' }, unreadable.length);
      expect(good.map(({ data }) => data)).toEqual([...unreadable.keys()]);
      const dead = await settled(post, DEAD, unreadable.length + 3);
      for (const [n, [, , reason]] of unreadable.entries()) expect(dead[n].history.at(-1).error).toMatch(reason);
      expect(dead[0].data).toMatchObject({ topic: 'a', text: '<order/>' });
      expect(dead[2].data.base64).toBe('/wAB');
      expect(Buffer.concat(dead.slice(-3).map(({ data }) => Buffer.from(data.base64, 'base64'))).equals(large)).toBe(
        true,
      );
      expect(logs).toContainEqual(expect.objectContaining({ level: 'error', queue: DEAD.queue }));
      await source.stop();
      await eventually(async () => expect(await channel.owed('to')).toBe(0));
    });
  });

  onSqlite('a source', (store) => {
    it.each(['order/paid', '>'])('lets a redrive bring in what the schema of %s refused', async (pattern) => {
      const channel = await broker.channel();
      const old = await receiver(store, broker, channel, 'to', { topics: { [pattern]: z.number() } });
      await channel.send('order.paid', '"seven"', { headers: { 'postrider-key': 'o-7' } });
      expect((await settled(old.post, DEAD, 1))[0].history[0].error).toMatch(/does not fit the schema/);
      await old.post.close();

      const { post } = await receiver(store, broker, channel, 'to', { database: old.database });
      await post.deliveries.redrive(DEAD);
      expect(await settled(post, { queue: 'in' }, 1)).toMatchObject([
        { topic: 'order/paid', data: 'seven', key: 'o-7' },
      ]);
    });

    it('gives every message one topic if asked to', async () => {
      const channel = await broker.channel();
      const { post } = await receiver(store, broker, channel, 'to', { source: { topic: 'legacy' } });
      await channel.send('!odd', '1');
      expect(await settled(post, { queue: 'in' }, 1)).toMatchObject([{ topic: 'legacy' }]);
    });

    it('starts without its broker, and comes back after losing it', async () => {
      const channel = await broker.channel();
      const proxy = await startProxy(channel.url);
      onTestFinished(() => proxy.close());
      proxy.refuse();
      const { post, source, warnings } = await receiver(store, broker, channel, 'to', { source: { url: proxy.url } });
      expect(source.connected).toBe(false);
      expect(warnings[0]).toMatchObject({ level: 'warn', error: expect.stringMatching(/refused/i) });
      expect(JSON.stringify(warnings)).not.toContain('guest');

      await proxy.accept();
      await eventually(() => expect(source.connected).toBe(true));
      proxy.cut();
      await channel.send('a', '1', { id: '1' });
      await settled(post, { queue: 'in' }, 1);
    });

    it('leaves a connection that has fallen silent, and can stop on one', async () => {
      const channel = await broker.channel();
      const proxy = await startProxy(channel.url);
      onTestFinished(() => proxy.close());
      const options = { source: { url: proxy.url, timeout: '1s' } };
      const { source, warnings } = await receiver(store, broker, channel, 'to', options);
      await eventually(() => expect(source.connected).toBe(true));
      warnings.length = 0;
      proxy.swallow();
      await eventually(() => expect(warnings.at(-1)?.message).toMatch(/subscribed again/));
      proxy.swallow();
      await source.stop();
      expect(source.connected).toBe(false);
    });
  });

  onPostgres('a source whose database is away', (store) => {
    it('acknowledges nothing until it has committed', async () => {
      const channel = await broker.channel();
      const proxy = await startProxy(await store.database());
      onTestFinished(() => proxy.close());
      const { post } = await open(store, { database: proxy.url, queues: { in: { subscribe: '>' } } });
      const first = await listen(post, broker, channel, 'to');
      proxy.refuse();
      proxy.cut();
      await channel.send('a', '1');
      await eventually(() => expect(first.warnings.at(-1)?.message).toMatch(/cannot store/));
      const stopped = first.source.stop();
      await eventually(async () => expect(await channel.owed('to')).toBe(1));
      await eventually(() => expect(first.source.connected).toBe(false));
      await proxy.accept();
      await stopped;

      await listen(post, broker, channel, 'to');
      await settled(post, { queue: 'in' }, 1);
    });
  });
}
