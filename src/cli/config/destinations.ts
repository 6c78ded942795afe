import type { z } from 'zod';
import { amqp, amqpOptions } from '../../brokers/amqp/relay.js';
import { nats, natsOptions } from '../../brokers/nats/relay.js';
import { email } from '../../destinations/email/email.js';
import { emailOptions } from '../../destinations/email/options.js';
import { webhook, webhookOptions } from '../../destinations/webhook/webhook.js';
import type { BatchHandler, Handler } from '../../index.js';

/** A kind of destination. `create` gets the options as they were written, once `schema` has passed them. */
interface Destination {
  schema: z.ZodType;
  create(options: never): Handler | BatchHandler | Promise<Handler | BatchHandler>;
}

/** What a queue in the configuration can deliver to, by the key that names it there. */
export const destinations: Record<string, Destination> = {
  email: { schema: emailOptions, create: email },
  webhook: { schema: webhookOptions, create: webhook },
  nats: { schema: natsOptions, create: nats },
  amqp: { schema: amqpOptions, create: amqp },
};
