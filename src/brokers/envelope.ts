import type { Delivery } from '../api/delivery.js';
import { outsideId } from '../destinations/attempt.js';
import { addressOf } from './addresses.js';
import { escapeValue, type Headers, ID, KEY, pack, SOURCE, TENANT, TOPIC, VIA } from './headers.js';

/** A delivery as it goes to a broker. */
export interface Envelope {
  /** Names this hop, alike on every attempt, for the broker and its other consumers to de-duplicate on. */
  id: string;
  address: string;
  headers: Headers;
  body: Buffer;
}

/** Who relays, and where to. */
export interface Sender {
  service: string;
  prefix?: string | undefined;
  /** The broker, and on RabbitMQ the exchange. */
  place: string;
}

/** Gives nothing for a message that would go back to the very address that it came from. */
export function envelopeOf(delivery: Delivery, { service, prefix, place }: Sender): Envelope | undefined {
  const { topic, tenant, key, messageId, publishedAt } = delivery;
  const address = addressOf(topic, prefix);
  // A dead letter or a reply may carry its cause's headers, but under another topic it is a new message.
  const past: Headers = delivery.headers[TOPIC] === topic ? delivery.headers : {};
  if (past[SOURCE] === `${place} ${address}`) return undefined;

  const headers = pack(delivery.headers);
  headers[ID] = escapeValue(past[ID] ?? `${service}:${messageId}_${publishedAt.getTime().toString(36)}`);
  headers[VIA] = past[VIA] ? `${escapeValue(past[VIA])},${service}` : service;
  if (tenant !== undefined) headers[TENANT] = escapeValue(tenant);
  if (key !== undefined) headers[KEY] = escapeValue(key);
  return { id: `${service}:${outsideId(delivery)}`, address, headers, body: Buffer.from(delivery.json) };
}
