import type { Delivery } from '../api/delivery.js';
import { PostriderError } from '../errors.js';

/**
 * Names a delivery to the outside world, alike on every attempt. Receivers drop what they have seen before, and
 * delivery ids start again in every database, so the time of publishing is part of it.
 */
export function outsideId(delivery: Delivery): string {
  return `${delivery.id.replace(/[^\w-]/g, '-')}_${delivery.publishedAt.getTime().toString(36)}`;
}

/** A delivery's signal is made on first use, at a cost that shows beside a quick exchange. So those go without. */
const UNWATCHED = 100;

/** Calls `stop` when `timeout` milliseconds have passed or the attempt is aborted. Gives a function that calls it off. */
export function deadline(timeout: number, delivery: Delivery, stop: (reason: Error) => void): () => void {
  const unwatched = Math.min(timeout, UNWATCHED);
  let signal: AbortSignal | undefined;
  const abort = (): void => stop(signal!.reason);
  const expire = (): void => stop(new PostriderError('TIMEOUT', `No answer within ${timeout} ms`));
  let timer = setTimeout(() => {
    timer = setTimeout(expire, timeout - unwatched);
    signal = delivery.signal;
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
  }, unwatched);
  return () => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  };
}

/** Removes credentials from a server's reply, which may echo them. */
export function redact(reply: string, credentials: readonly string[]): string {
  return credentials.reduce((text, credential) => text.replaceAll(credential, '[redacted]'), reply);
}
