import { once } from 'node:events';
import { connect as connectSocket, createServer } from 'node:net';
import { type ConfirmChannel, connect } from 'amqplib';
import { amqp, amqpSource } from 'postrider/amqp';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { open } from '../support/post.js';
import { rabbitProgram, startRabbit } from '../support/rabbitmq.js';
import { installed } from '../support/servers.js';
import { onSqlite } from '../support/stores.js';
import { consuming } from './consuming.js';
import { type Broker, eventually, firstError, listen, receiver, refuseWrites, sender, settled } from './mesh.js';
import { relaying } from './relaying.js';
import { serving } from './serving.js';
import { runShop } from './shop.js';

describe.skipIf(!installed(rabbitProgram, 'rabbitmq-server'))('RabbitMQ', () => {
  let server: Awaited<ReturnType<typeof startRabbit>>;
  let client: ConfirmChannel;
  let exchanges = 0;

  async function connectClient() {
    client = await (await connect(server.url)).on('error', () => {}).createConfirmChannel();
  }
  beforeAll(async () => {
    server = await startRabbit();
    await connectClient();
  }, 120_000);
  afterAll(() => server?.destroy());

  const broker: Broker = {
    kind: 'amqp',
    relay: amqp,
    source: amqpSource,
    async channel() {
      const exchange = `x${++exchanges}`;
      await client.assertExchange(exchange, 'topic', { durable: false });
      const { queue: tap } = await client.assertQueue('', { exclusive: true });
      await client.bindQueue(tap, exchange, '#');
      return {
        url: server.url,
        relay: { exchange },
        source: (service) => ({ exchange, queue: `${exchange}-${service}`, subscribe: '>' }),
        send: (address, body, { id, headers } = {}) =>
          new Promise((sent) => client.publish(exchange, address, Buffer.from(body), { messageId: id, headers }, sent)),
        async traffic() {
          const seen = [];
          for (let got = await client.get(tap); got; got = await client.get(tap)) {
            seen.push({ address: got.fields.routingKey, body: String(got.content), headers: got.properties.headers });
          }
          return seen;
        },
        owed: (service) => waiting(`${exchange}-${service}`),
      };
    },
  };
  const waiting = async (queue: string) => (await client.checkQueue(queue)).messageCount;

  relaying(broker);
  consuming(broker);
  serving(broker);

  onSqlite('AMQP', (store) => {
    it('fails a message that reaches no queue, and that one alone', async () => {
      const channel = await broker.channel();
      await receiver(store, broker, channel, 'to', { source: { exchange: 'amq.topic', subscribe: 'known' } });
      const options = { relay: { exchange: 'amq.topic' }, out: { retry: { attempts: 1 } } };
      const { post } = await sender(store, broker, channel, 'from', options);
      await post.publishMany(['known', 'unknown', 'known', '.'.repeat(100)].map((topic) => ({ topic, data: 0 })));
      await settled(post, { state: 'delivered', topic: 'known' }, 2);
      expect((await settled(post, { state: 'dead' }, 2)).map(({ history }) => history[0].error)).toEqual([
        'No queue is bound to the exchange "amq.topic" for the routing key unknown',
        expect.stringMatching(/routing key is over 255 bytes/),
      ]);
    });

    it('holds a message until its exchange exists', async () => {
      const options = { relay: { exchange: 'late' }, out: { retry: { attempts: 1 } } };
      const { post } = await sender(store, broker, await broker.channel(), 'from', options);
      await client.assertQueue('late', { exclusive: true });
      await post.publish('a', 1);
      expect(await firstError(post)).toMatch(/no exchange 'late'/);
      await post.queues.pause('out');
      await client.assertExchange('late', 'fanout');
      await client.bindQueue('late', 'late', '');
      await post.queues.resume('out');
      await settled(post, { state: 'delivered' }, 1);
    });

    it('holds a message that a full queue refuses', async () => {
      await client.assertQueue('full', { exclusive: true, maxLength: 1, overflow: 'reject-publish' });
      const options = { relay: { exchange: '' }, out: { retry: { attempts: 1 } } };
      const { post } = await sender(store, broker, await broker.channel(), 'from', options);
      client.sendToQueue('full', Buffer.from('0'));
      await client.waitForConfirms();
      await post.publish('full', 1);
      expect(await firstError(post)).toMatch(/nacked/);
      await client.purgeQueue('full');
      await settled(post, { state: 'delivered' }, 1);
    });

    it("reads a queue that is already there, with its messages' typed headers as text", async () => {
      await client.assertQueue('legacy');
      const source = { queue: 'legacy', exchange: undefined, subscribe: undefined };
      const url = [server.url.replace(':guest@', ':wrong@'), server.url];
      const { post } = await receiver(store, broker, await broker.channel(), 'to', { source: { ...source, url } });
      const headers = { count: 3, flag: true, table: { a: [1] }, bytes: Buffer.from('text') };
      client.sendToQueue('legacy', Buffer.from('1'), { headers, correlationId: 'c-1' });
      expect(await settled(post, { queue: 'in' }, 1)).toMatchObject([
        {
          topic: 'legacy',
          headers: { count: '3', flag: 'true', table: '{"a":[1]}', bytes: 'text', 'correlation-id': 'c-1' },
        },
      ]);
    });

    it("loses nothing to a queue's delivery limit, however often it restarts while its store refuses writes", async () => {
      const queue = 'limited';
      await client.assertQueue(queue, { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 2 } });
      const channel = await broker.channel();
      const source = { queue, exchange: undefined, subscribe: undefined };
      const { post, database, ...first } = await receiver(store, broker, channel, 'to', { source });
      const mend = refuseWrites(database);
      for (let n = 0; n < 100; n++) client.sendToQueue(queue, Buffer.from(String(n)), { messageId: `m${n}` });
      await client.waitForConfirms();

      let running = first;
      for (let restarts = 0; restarts < 6; restarts++) {
        await eventually(() => expect(running.warnings.at(-1)?.error).toMatch(/disk is full/));
        await running.source.stop();
        running = await listen(post, broker, channel, 'to', source);
      }
      await eventually(async () => expect(await waiting(queue)).toBe(100), 5000);
      mend();
      expect((await settled(post, { queue: 'in' }, 100)).map(({ data }) => data)).toEqual([...Array(100).keys()]);
      await settled(post, { queue: 'postrider/unreadable', state: 'delivered' }, 1);
    });

    it('declares its queue with no delivery limit on RabbitMQ 4, and still uses one that was declared before', async () => {
      // The broker's greeting is made to name version 4.
      const url = new URL(server.url);
      const port = Number(url.port);
      const proxy = createServer((socket) => {
        const upstream = connectSocket(port, '127.0.0.1').on('error', () => socket.destroy());
        socket.on('error', () => upstream.destroy()).pipe(upstream);
        upstream.once('data', (greeting) => {
          socket.write(greeting.toString('latin1').replace(/(versionS.{4})3/s, '$14'), 'latin1');
          upstream.pipe(socket);
        });
      });
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void proxy.close());
      url.port = String(proxy.address().port);

      const channel = await broker.channel();
      const { post } = await open(store);
      await client.assertQueue('older', { arguments: { 'x-queue-type': 'quorum' } });
      for (const queue of ['older', 'newer']) {
        const { source, warnings } = await listen(post, broker, channel, 'to', { url: url.href, queue });
        expect([source.connected, warnings]).toEqual([true, []]);
      }
      // RabbitMQ refuses to declare a queue again with other arguments.
      await client.assertQueue('newer', { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': -1 } });
    });

    it('sets its queue up again if that is deleted', async () => {
      const channel = await broker.channel();
      const { post, warnings } = await receiver(store, broker, channel, 'to');
      await client.deleteQueue(channel.source('to').queue);
      await eventually(() => expect(warnings.at(-1)?.message).toMatch(/subscribed again/));
      await channel.send('a', '1');
      await settled(post, { queue: 'in' }, 1);
    });

    it('fulfils every order once through quorum queues, though the broker restarts and both relays die', async () => {
      await client.assertExchange('shop', 'topic');
      const place = { url: server.url, exchange: 'shop' };
      await runShop(store, {
        kind: 'amqp',
        relay: place,
        source: place,
        // After a SIGKILL, a quorum queue that was declared seconds before has been seen never to answer again.
        strike: () => server.restart().then(connectClient),
        drained: async () => (await waiting('payments')) + (await waiting('warehouse')) === 0,
      });
      // RabbitMQ refuses to declare a queue again as another type.
      await client.assertQueue('warehouse', { arguments: { 'x-queue-type': 'quorum' } });
    }, 180_000);
  });
});
