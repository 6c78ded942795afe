import type { Delivery } from '../api/delivery.js';

/**
 * Names a delivery to the outside world, alike on every attempt. Receivers drop what they have seen before, and
 * delivery ids start again in every database, so the time of publishing is part of it.
 */
export function outsideId(delivery: Delivery): string {
  return `${delivery.id.replace(/[^\w-]/g, '-')}_${delivery.publishedAt.getTime().toString(36)}`;
}

/** Removes credentials from a server's reply, which may echo them. */
export function redact(reply: string, credentials: readonly string[]): string {
  return credentials.reduce((text, credential) => text.replaceAll(credential, '[redacted]'), reply);
}
