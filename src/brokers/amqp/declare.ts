import type { Channel, ChannelModel } from 'amqplib';
import { addressOf } from '../addresses.js';

interface Topology {
  queue: string;
  exchange?: string | undefined;
  subscribe?: string[] | undefined;
  prefix?: string | undefined;
}

const QUORUM = { 'x-queue-type': 'quorum' };
const PRECONDITION_FAILED = 406;

/** Declares the queue with no delivery limit. False if it exists already with other arguments. */
async function declareUnlimited(connection: ChannelModel, queue: string): Promise<boolean> {
  // A refusal closes the channel, so this has one of its own.
  const channel = (await connection.createChannel()).on('error', () => {});
  try {
    await channel.assertQueue(queue, { durable: true, arguments: { ...QUORUM, 'x-delivery-limit': -1 } });
  } catch (error) {
    if ((error as { code?: number }).code === PRECONDITION_FAILED) return false;
    throw error;
  }
  await channel.close();
  return true;
}

/** Declares a source's quorum queue and binds it, if the source has patterns to subscribe to. */
export async function declare(channel: Channel, connection: ChannelModel, topology: Topology): Promise<void> {
  const { queue, exchange, subscribe, prefix } = topology;
  if (!subscribe || !exchange) return;
  // RabbitMQ 4 limits deliveries to 20 unless it is given -1. RabbitMQ 3 has no limit, and would read -1 as 0.
  const limitsByDefault = Number.parseInt(connection.connection.serverProperties.version, 10) >= 4;
  const declared = limitsByDefault && (await declareUnlimited(connection, queue));
  if (!declared) await channel.assertQueue(queue, { durable: true, arguments: QUORUM });
  for (const pattern of subscribe) {
    // RabbitMQ's # also matches no level at all.
    await channel.bindQueue(queue, exchange, addressOf(pattern, prefix).replace('>', '*.#'));
  }
}
