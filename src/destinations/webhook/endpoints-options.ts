import { z } from 'zod';
import { options, positiveDuration } from '../../api/check.js';
import type { Duration, RetryOptions } from '../../index.js';
import { queueOptions } from '../../queues/options.js';
import { type EventOptions, events } from './catalogue.js';
import { ttl } from './endpoint.js';
import { type NetworkOptions, networkShape } from './network-options.js';
import { requestTimeout } from './webhook.js';

/** The options of `Endpoints`. `retry`, `timeout` and `ttl` are stored with each endpoint when it is created. */
export interface EndpointsOptions extends NetworkOptions {
  /** The catalogue of events, by topic. With it, endpoints get no other topic. */
  events?: Record<string, EventOptions> | undefined;
  /** Address ranges that may be reached besides the public internet, as `'10.1.0.0/16'` or `'127.0.0.1/32'`. */
  allow?: string[] | undefined;
  /** Default: `webhookRetry`. */
  retry?: RetryOptions | undefined;
  /** The deadline of one request. Default `'15s'`. */
  timeout?: Duration | undefined;
  /** How long a message may wait for an endpoint, a disabled one included. Default `'7d'`. */
  ttl?: Duration | undefined;
  /** An endpoint that has had deliveries and no success for this long is disabled. Default `'5d'`. */
  disableAfter?: Duration | undefined;
  /** The most endpoints that one tenant may have. Default 100. */
  maxPerTenant?: number | undefined;
  /** What the names of their queues start with. Default `'endpoint:'`. */
  prefix?: string | undefined;
}

/** The schema of {@link EndpointsOptions}. */
export const endpointsOptions = options({
  events: events.optional(),
  allow: z.array(z.union([z.cidrv4(), z.cidrv6()], { error: 'Expected a range such as "10.1.0.0/16".' })).default([]),
  retry: queueOptions.in.shape.retry.unwrap().optional(),
  timeout: requestTimeout,
  ttl: ttl.optional(),
  disableAfter: positiveDuration.prefault('5d'),
  maxPerTenant: z.int().min(1).default(100),
  prefix: z
    .string()
    .regex(/^[\w.:-]{1,60}$/, 'Expected up to 60 letters, digits and "_ . : -".')
    .default('endpoint:'),
  ...networkShape,
});
