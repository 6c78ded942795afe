import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { amqp, amqpOptions } from '../../brokers/amqp/relay.js';
import { nats, natsOptions } from '../../brokers/nats/relay.js';
import { email } from '../../destinations/email/email.js';
import { type EmailOptions, emailOptions } from '../../destinations/email/options.js';
import { webhook, webhookOptions } from '../../destinations/webhook/webhook.js';
import type { BatchHandler, Handler } from '../../index.js';
import { tlsFiles } from './certificates.js';
import type { ConfigFile } from './file.js';

/** What a destination may need besides its own options. */
export interface Surroundings {
  file: ConfigFile;
}

/** A kind of destination. `create` gets the options as they were written, once `schema` has passed them. */
interface Destination {
  schema: z.ZodType;
  create(options: never, surroundings: Surroundings): Handler | BatchHandler | Promise<Handler | BatchHandler>;
}

/** The schema of a queue's `email`. */
export const emailSection = emailOptions;

/** `email()` for the configuration file, in which the folder of templates is relative to that file. */
export function configuredEmail(options: z.input<typeof emailSection>, { file }: Surroundings): Handler {
  const templates = options.templates && resolve(dirname(file.name), options.templates);
  return email({ ...options, templates } as EmailOptions);
}

/** What a queue in the configuration can deliver to, by the key that names it there. */
export const destinations: Record<string, Destination> = {
  email: { schema: emailSection, create: configuredEmail },
  webhook: { schema: webhookOptions.extend({ tls: tlsFiles }), create: webhook },
  nats: { schema: natsOptions, create: nats },
  amqp: { schema: amqpOptions, create: amqp },
};
