import { z } from 'zod';
import { check, options } from '../../api/check.js';
import type { Handler } from '../../api/delivery.js';
import { GiveUp } from '../../api/verdicts.js';
import type { Duration } from '../../policy/duration.js';
import { timeout } from '../options.js';
import { connector } from './connector.js';
import { type NetworkOptions, networkShape } from './network-options.js';
import { Gone } from './reply.js';
import { Sender } from './sender.js';
import { keyOf, signingSecret } from './signature.js';
import { headers, targetOf, url } from './target.js';

/** The options of {@link webhook}. */
export interface WebhookOptions extends NetworkOptions {
  /** It is trusted, and may be a private address. For URLs from your users, see `Endpoints`. */
  url: string;
  /** A `whsec_…` secret. While changing it, give the new and the old: each request is signed with both. */
  signingSecret: string | string[];
  /** Extra request headers, such as `Authorization`. */
  headers?: Record<string, string> | undefined;
  /** The deadline of one request, from connecting to the end of the reply. Default `'15s'`. */
  timeout?: Duration | undefined;
}

/** The deadline of a request, unless the user sets one. */
export const requestTimeout = timeout.default(15_000);

/** The schema of {@link WebhookOptions}. Its output is valid input. */
export const webhookOptions = options({
  url,
  signingSecret: z.preprocess((given) => (Array.isArray(given) ? given : [given]), z.array(signingSecret).min(1)),
  headers: headers.optional(),
  timeout: requestTimeout,
  ...networkShape,
});

/** A queue's `retry` for webhooks: ten attempts over a little more than three days, as Standard Webhooks suggests. */
export const webhookRetry: { delays: Duration[] } = {
  delays: ['5s', '5m', '30m', '2h', '5h', '10h', '14h', '20h', '24h'],
};

/**
 * A handler that posts each delivery to a URL, signed as Standard Webhooks prescribes.
 *
 * @example
 * post.work({ fulfilment: webhook({ url: 'https://warehouse.example.com/orders', signingSecret }) });
 */
export function webhook(options: WebhookOptions): Handler {
  const given = check(webhookOptions, options, 'webhook()');
  const target = targetOf(given.url, given.headers);
  const keys = given.signingSecret.map(keyOf);
  const sender = new Sender(given.timeout, connector(given));

  const handler: Handler = (delivery) =>
    sender.post(delivery, target, keys).catch((error) => {
      throw error instanceof Gone ? new GiveUp(error.message) : error;
    });
  return Object.assign(handler, { close: () => sender.close() });
}
