import type { Delivery } from '../api/delivery.js';

/** Messages published together share their time, which is slow to spell. */
let latest = { time: 0, text: '0' };

/**
 * Names a delivery to the outside world, alike on every attempt. Receivers drop what they have seen before, and
 * delivery ids start again in every database, so the time of publishing is part of it. So is a digest's size, since a
 * digest that has gained members is news.
 */
export function outsideId(delivery: Pick<Delivery, 'id' | 'publishedAt'> & Partial<Pick<Delivery, 'digest'>>): string {
  const time = delivery.publishedAt.getTime();
  if (latest.time !== time) latest = { time, text: time.toString(36) };
  const id = `${delivery.id.replace(/[^\w-]/g, '-')}_${latest.text}`;
  return delivery.digest ? `${id}-${delivery.digest.length}` : id;
}

/** Removes credentials from a server's reply, which may echo them. */
export function redact(reply: string, credentials: readonly string[]): string {
  return credentials.reduce((text, credential) => text.replaceAll(credential, '[redacted]'), reply);
}
