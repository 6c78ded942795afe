import { z } from 'zod';
import { options, positiveDuration } from '../../api/check.js';
import type { Duration, RetryOptions } from '../../index.js';
import { requestTimeout, webhookRetry } from './webhook.js';

/** The options of `Endpoints`. `retry`, `timeout` and `ttl` are stored with each endpoint when it is created. */
export interface EndpointsOptions {
  /** Address ranges that may be reached besides the public internet, as `'10.1.0.0/16'` or `'127.0.0.1/32'`. */
  allow?: string[] | undefined;
  /** Default: `webhookRetry`. */
  retry?: RetryOptions | undefined;
  /** The deadline of one request. Default `'15s'`. */
  timeout?: Duration | undefined;
  /** How long a message may wait for an endpoint, a disabled one included. By default there is no limit. */
  ttl?: Duration | undefined;
  /** What the names of their queues start with. Default `'endpoint:'`. */
  prefix?: string | undefined;
}

/** The schema of {@link EndpointsOptions}. Its output is valid input. */
export const endpointsOptions = options({
  allow: z.array(z.union([z.cidrv4(), z.cidrv6()], { error: 'Expected a range such as "10.1.0.0/16".' })).default([]),
  // Checked when a queue is defined with it.
  retry: z.custom<RetryOptions>().default(webhookRetry),
  timeout: requestTimeout,
  ttl: positiveDuration.optional(),
  prefix: z
    .string()
    .regex(/^[\w.:-]{1,60}$/, 'Expected up to 60 letters, digits and "_ . : -".')
    .default('endpoint:'),
});
