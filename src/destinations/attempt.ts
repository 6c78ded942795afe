import type { Delivery } from '../api/delivery.js';

/** Messages published together share their time, which is slow to spell. */
let latest = { time: 0, text: '0' };

/**
 * Names a delivery to the outside world, alike on every attempt. Receivers drop what they have seen before, and
 * delivery ids start again in every database, so the time of publishing is part of it.
 */
export function outsideId(delivery: Pick<Delivery, 'id' | 'publishedAt'>): string {
  const time = delivery.publishedAt.getTime();
  if (latest.time !== time) latest = { time, text: time.toString(36) };
  return `${delivery.id.replace(/[^\w-]/g, '-')}_${latest.text}`;
}

/** Removes credentials from a server's reply, which may echo them. */
export function redact(reply: string, credentials: readonly string[]): string {
  return credentials.reduce((text, credential) => text.replaceAll(credential, '[redacted]'), reply);
}
