import { PassThrough } from 'node:stream';
import type { Channel, ConsumeMessage } from 'amqplib';
import type { z } from 'zod';
import { check, options } from '../../api/check.js';
import type { Postrider } from '../../postrider.js';
import type { QueueSet, Topics } from '../../topics.js';
import { brokerName } from '../addresses.js';
import { COMMIT_SIZE, type Subscription } from '../consumer.js';
import { logger, type SourceOptions, sourceShape } from '../options.js';
import type { BrokerMessage } from '../received.js';
import { type Source, startSource } from '../source.js';
import { type Client, connect, loadAmqp, name, url } from './connection.js';
import { declare } from './declare.js';

/** The options of {@link amqpSource}. */
export interface AmqpSourceOptions extends SourceOptions {
  /** The RabbitMQ queue that this store's processes share. Default: `service`. */
  queue?: string | undefined;
  /** The topic exchange that `subscribe` binds the queue to. It must exist. */
  exchange?: string | undefined;
}

const shape = { url, ...sourceShape, queue: name.min(1).optional(), exchange: name.min(1).optional() };

/** The schema of {@link AmqpSourceOptions}, less `logger`. Its output is valid input. */
export const amqpSourceOptions = options(shape).refine(
  ({ subscribe, exchange }) => !subscribe === !exchange,
  'Give both subscribe and exchange to set the queue up, or neither to use it as it is.',
);

type Settings = z.output<typeof amqpSourceOptions> & { queue: string };

/**
 * Publishes a RabbitMQ queue's messages into the store, each once, acknowledging after the commit.
 *
 * @example
 * await amqpSource(post, { url, service: 'warehouse', exchange: 'amq.topic', subscribe: 'order/paid' });
 */
export async function amqpSource<T extends Topics, Q extends QueueSet>(
  post: Postrider<T, Q>,
  given: AmqpSourceOptions,
): Promise<Source> {
  const checked = check(amqpSourceOptions.safeExtend({ logger }), given, 'amqpSource()');
  const settings = { ...checked, queue: checked.queue ?? checked.service };
  const client = loadAmqp();
  const name = `${brokerName(settings.url)} ${settings.queue}`;
  return startSource(post, { ...settings, name }, (checkStore) => subscribe(client, settings, checkStore));
}

async function subscribe(client: Client, settings: Settings, checkStore: () => Promise<void>): Promise<Subscription> {
  const broker = brokerName(settings.url);
  const session = await connect(client, settings, (channel, connection) => declare(channel, connection, settings));
  const { channel, ended, close } = session;
  const messages = new PassThrough({ objectMode: true });
  const end = (): void => void messages.end();
  try {
    // A quorum queue drops a message that has been given back too often, and AMQP cannot ask for that limit. So a
    // source takes nothing that an earlier one may have given back, or may be about to, until it can store it.
    const { messageCount, consumerCount } = await channel.checkQueue(settings.queue);
    if (messageCount + consumerCount > 0) await checkStore();
    await channel.prefetch(2 * COMMIT_SIZE);
    await channel.consume(settings.queue, (message) => {
      // The broker sends nothing in place of a message when it has cancelled the subscription.
      if (!message) end();
      else if (messages.writable) messages.write(read(message, broker, channel));
    });
    ended.throwIfAborted();
  } catch (error) {
    const cause = ended.reason ?? error;
    await close();
    throw cause;
  }
  ended.addEventListener('abort', () => messages.destroy(ended.reason));
  return { messages, end, close };
}

function read(message: ConsumeMessage, broker: string, channel: Channel): BrokerMessage {
  const { fields, properties, content } = message;
  const given = { 'correlation-id': properties.correlationId, 'reply-to': properties.replyTo, ...properties.headers };
  const present = Object.entries(given).filter(([, value]) => value !== undefined);
  return {
    id: properties.messageId,
    place: `${broker} ${fields.exchange}`,
    address: fields.routingKey,
    headers: Object.fromEntries(present.map(([name, value]) => [name, textOf(value)])),
    body: content,
    acknowledge: () => channel.ack(message),
  };
}

/** AMQP's header values have types, and Postrider's are text. */
function textOf(value: unknown): string {
  if (typeof value !== 'object' || Buffer.isBuffer(value)) return String(value);
  return JSON.stringify(value, (_, inner) => (typeof inner === 'bigint' ? String(inner) : inner));
}
