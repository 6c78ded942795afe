import { connect } from 'amqplib';
import { amqp, amqpSource } from '../../dist/brokers/amqp/index.js';
import { nats, natsSource, type Source } from '../../dist/brokers/nats/index.js';
import type { BatchHandler, Postrider } from '../../dist/index.js';
import { natsClient, startNats } from '../../test/support/nats.js';
import { startRabbit } from '../../test/support/rabbitmq.js';
import { QUEUE } from '../src/load.js';

/** One node of a broker, with one durable stream or queue. */
export interface Broker {
  /** Replaces the stream or queue with an empty one. */
  reset(): Promise<unknown>;
  /** Publishes with the bare client, and resolves at the confirmation. */
  publish(id: string, body: Buffer): Promise<unknown>;
  relay(): BatchHandler;
  source(post: Postrider): Promise<Source>;
  stored(): Promise<number>;
  destroy(): Promise<void>;
}

export async function jetStream(): Promise<Broker> {
  const { urls: url, destroy } = await startNats();
  const { connection, manager, jetstream } = await natsClient(url);
  const stream = { name: QUEUE, subjects: [QUEUE] };
  await manager.streams.add(stream);
  return {
    reset: () => manager.streams.delete(QUEUE).then(() => manager.streams.add(stream)),
    publish: (id, body) => jetstream.publish(QUEUE, body, { msgID: id, timeout: 15_000 }),
    relay: () => nats({ url, service: 'from' }),
    source: (post) => natsSource(post, { url, service: 'to', stream: QUEUE, subscribe: QUEUE }),
    stored: async () => (await manager.streams.info(QUEUE)).state.messages,
    destroy: () => connection.close().then(destroy),
  };
}

export async function quorumQueue(): Promise<Broker> {
  const { url, destroy } = await startRabbit();
  const connection = await connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const exchange = 'amq.topic';
  return {
    async reset() {
      await channel.deleteQueue(QUEUE);
      await channel.assertQueue(QUEUE, { arguments: { 'x-queue-type': 'quorum' } });
      await channel.bindQueue(QUEUE, exchange, QUEUE);
    },
    publish: (messageId, body) =>
      new Promise((resolve, reject) => {
        const properties = { messageId, persistent: true, mandatory: true };
        channel.publish(exchange, QUEUE, body, properties, (error) => (error ? reject(error) : resolve(undefined)));
      }),
    relay: () => amqp({ url, service: 'from', exchange }),
    source: (post) => amqpSource(post, { url, service: 'to', queue: QUEUE }),
    stored: async () => (await channel.checkQueue(QUEUE)).messageCount,
    destroy: () => connection.close().then(destroy),
  };
}
