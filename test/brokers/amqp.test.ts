import { type ConfirmChannel, connect } from 'amqplib';
import { amqp, amqpSource } from 'postrider/amqp';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { rabbitProgram, startRabbit } from '../support/rabbitmq.js';
import { installed } from '../support/servers.js';
import { onSqlite } from '../support/stores.js';
import { consuming } from './consuming.js';
import { type Broker, eventually, firstError, receiver, sender, settled } from './mesh.js';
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
