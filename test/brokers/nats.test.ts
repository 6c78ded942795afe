import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { headers as natsHeaders } from '@nats-io/transport-node';
import { nats, natsSource } from 'postrider/nats';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { natsClient, natsProgram, startNats } from '../support/nats.js';
import { installed, scratchFolder } from '../support/servers.js';
import { onSqlite } from '../support/stores.js';
import { consuming } from './consuming.js';
import { type Broker, eventually, firstError, listen, receiver, refuseWrites, sender, settled } from './mesh.js';
import { relaying } from './relaying.js';
import { serving } from './serving.js';
import { runShop } from './shop.js';

const SECOND = 1e9;

describe.skipIf(!installed(natsProgram, 'nats-server'))('NATS', () => {
  const folder = scratchFolder('nats-settings');
  let server: Awaited<ReturnType<typeof startNats>>;
  let client: Awaited<ReturnType<typeof natsClient>>;
  let streams = 0;

  beforeAll(async () => {
    // Room for a message that is too large for Postrider.
    const settings = join(folder.path, 'nats.conf');
    writeFileSync(settings, 'max_payload: 1150000\n');
    server = await startNats(1, ['-c', settings]);
    client = await natsClient(server.urls);
  });
  afterAll(async () => {
    await client?.connection.close();
    await server?.destroy();
    await folder.remove();
  });

  const broker: Broker = {
    kind: 'nats',
    relay: nats,
    source: natsSource,
    async channel() {
      const { manager, jetstream } = client;
      const name = `s${++streams}`;
      await manager.streams.add({ name, subjects: [`${name}.>`], allow_rollup_hdrs: true });
      // Made here for its short wait for acknowledgements.
      await manager.consumers.add(name, {
        durable_name: 'to',
        filter_subject: `${name}.>`,
        ack_policy: 'explicit',
        ack_wait: 2 * SECOND,
      });
      return {
        url: server.urls[0],
        relay: { prefix: name },
        source: () => ({ prefix: name, stream: name, subscribe: '>' }),
        send(address, body, { id, headers: given = {} } = {}) {
          const headers = natsHeaders();
          for (const [header, value] of Object.entries(given)) headers.set(header, value);
          return jetstream.publish(`${name}.${address}`, body, { msgID: id, headers });
        },
        async traffic() {
          const { state } = await manager.streams.info(name);
          const stored = Array.from({ length: state.last_seq }, (_, n) =>
            manager.streams.getMessage(name, { seq: n + 1 }),
          );
          return (await Promise.all(stored)).map((message) => ({
            address: message.subject.slice(name.length + 1),
            body: message.string(),
            headers: Object.fromEntries(Array.from(message.header, ([header, [value]]) => [header, value])),
          }));
        },
        owed: (service) => owed(manager, name, service),
      };
    },
  };

  async function owed(manager, stream: string, consumer: string): Promise<number> {
    const { num_pending, num_ack_pending } = await manager.consumers.info(stream, consumer);
    return num_pending + num_ack_pending;
  }

  relaying(broker);
  consuming(broker);
  serving(broker);

  onSqlite('JetStream', (store) => {
    it('holds a message until a stream takes its subject', async () => {
      const options = { relay: { prefix: 'late' }, out: { retry: { attempts: 1 } } };
      const { post } = await sender(store, broker, await broker.channel(), 'from', options);
      await post.publish('a', 1);
      expect(await firstError(post)).toBe('No JetStream stream answers for the subject late.a');
      await client.manager.streams.add({ name: 'late', subjects: ['late.>'] });
      await settled(post, { state: 'delivered' }, 1);
    });

    it("does not take a plain subscriber's reply for a confirmation", async () => {
      client.connection.subscribe('service.>', { callback: (_, message) => message.respond('{}') });
      await client.connection.flush();
      const { post } = await sender(store, broker, await broker.channel(), 'from', { relay: { prefix: 'service' } });
      await post.publish('a', 1);
      expect(await firstError(post)).toMatch(/not a stream/);
    });

    it('will not read through a consumer that could lose messages', async () => {
      const channel = await broker.channel();
      await client.manager.consumers.add(`s${streams}`, { durable_name: 'careless', ack_policy: 'all' });
      const { source, warnings } = await receiver(store, broker, channel, 'careless');
      expect(source.connected).toBe(false);
      expect(warnings[0].error).toMatch(/ack policy "explicit"/);
      const other = await receiver(store, broker, channel, 'to', { source: { subscribe: 'order/*' } });
      expect(other.warnings[0].error).toMatch(/takes s\d+\.>, not s\d+\.order\.\*/);
    });

    it.each([
      [{ max_deliver: 3 }, /after 3 deliveries.*max_deliver to -1/],
      [{ max_deliver: 3, backoff: [SECOND, SECOND] }, /max_deliver to -1/],
      [{ headers_only: true }, /without headers_only/],
      [{ inactive_threshold: 600 * SECOND }, /no inactive_threshold/],
    ])('takes nothing through a consumer with %o', async (config, reason) => {
      const stream = `risky${++streams}`;
      await client.manager.streams.add({ name: stream, subjects: [`${stream}.>`], retention: 'interest' });
      await client.manager.consumers.add(stream, { durable_name: 'to', ack_policy: 'explicit', ...config });
      await client.jetstream.publish(`${stream}.a`, '1');
      const options = { source: { stream, subscribe: undefined } };
      const { source, warnings } = await receiver(store, broker, await broker.channel(), 'to', options);
      expect([source.connected, warnings[0]?.error]).toEqual([false, expect.stringMatching(reason)]);
      expect((await client.manager.consumers.info(stream, 'to')).num_pending).toBe(1);
    });

    it('takes each message once, though ack_wait passes again and again while the store refuses writes', async () => {
      const channel = await broker.channel();
      await client.manager.consumers.update(`s${streams}`, 'to', { ack_wait: SECOND / 10 });
      const { post, database } = await receiver(store, broker, channel, 'to');
      const mend = refuseWrites(database);
      for (let n = 0; n < 10; n++) await channel.send('a', String(n));
      await eventually(async () => {
        const { delivered } = await client.manager.consumers.info(`s${streams}`, 'to');
        expect(delivered.consumer_seq).toBeGreaterThan(50);
      });
      mend();
      await eventually(async () => expect(await channel.owed('to')).toBe(0));
      await settled(post, { queue: 'in' }, 10);
    });

    it('signs in with the credentials in its URL', async () => {
      const guarded = await startNats(1, ['--user', 'shop', '--pass', 'p@ss/word']);
      onTestFinished(() => guarded.destroy());
      const channel = await broker.channel();
      const as = (password) => ({ url: guarded.urls[0].replace('//', `//shop:${encodeURIComponent(password)}@`) });
      const { post, warnings } = await receiver(store, broker, channel, 'to', { source: as('wrong') });
      expect(warnings[0].error).toMatch(/Authorization/);
      expect((await listen(post, broker, channel, 'to', as('p@ss/word'))).warnings[0].error).toBe('stream not found');
    });

    it("fulfils every order once on three nodes, though the stream's leader and both relays die", async () => {
      const cluster = await startNats(3);
      onTestFinished(() => cluster.destroy());
      const { connection, manager } = await natsClient(cluster.urls);
      onTestFinished(() => connection.close());
      // A short window leaves the copies from a killed relay for the receiving store to catch.
      const stream = { name: 'SHOP', subjects: ['shop.>'], num_replicas: 3, duplicate_window: SECOND / 5 };
      await eventually(() => manager.streams.add(stream));
      for (const [durable_name, subject] of Object.entries({ payments: 'placed', warehouse: 'paid' })) {
        const acks = { ack_policy: 'explicit', ack_wait: 3 * SECOND };
        await eventually(() =>
          manager.consumers.add('SHOP', { durable_name, filter_subject: `shop.order.${subject}`, ...acks }),
        );
      }
      const leader = async () => (await manager.streams.info('SHOP')).cluster.leader;
      let killed: string;

      await runShop(store, {
        kind: 'nats',
        relay: { url: cluster.urls, prefix: 'shop' },
        source: { url: cluster.urls, prefix: 'shop', stream: 'SHOP' },
        async strike() {
          killed = await leader();
          await cluster.nodes.find(({ name }) => name === killed).kill();
        },
        drained: async () =>
          (await owed(manager, 'SHOP', 'payments')) + (await owed(manager, 'SHOP', 'warehouse')) === 0,
      });
      expect(await leader()).not.toBe(killed);
      expect((await manager.streams.info('SHOP')).state.messages).toBeGreaterThan(2 * 600);
    }, 180_000);
  });
});
