import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { amqp, amqpOptions } from '../../brokers/amqp/relay.js';
import { nats, natsOptions } from '../../brokers/nats/relay.js';
import { email } from '../../destinations/email/email.js';
import { type EmailOptions, emailOptionsWith } from '../../destinations/email/options.js';
import { Suppressions } from '../../destinations/email/suppressions.js';
import { webhook, webhookOptions } from '../../destinations/webhook/webhook.js';
import type { BatchHandler, Handler, Postrider } from '../../index.js';
import { tlsFiles } from './certificates.js';
import type { ConfigFile } from './file.js';

/** What a destination may need besides its own options. */
export interface Surroundings {
  file: ConfigFile;
  /** Destinations are made before the database is opened, so only a running handler may call it. */
  post?: () => Postrider;
}

/** A kind of destination. `create` gets the options as they were written, once `schema` has passed them. */
interface Destination {
  schema: z.ZodType;
  create(options: never, surroundings: Surroundings): Handler | BatchHandler | Promise<Handler | BatchHandler>;
}

/** The schema of a queue's `email`. */
export const emailSection = emailOptionsWith(z.boolean().default(true));

/** `email()` for the configuration file, in which the folder of templates is relative to that file. */
export function configuredEmail(options: z.input<typeof emailSection>, { file, post }: Surroundings): Handler {
  const templates = options.templates && resolve(dirname(file.name), options.templates);
  const suppressions = post && options.suppressions !== false ? new Suppressions(post) : undefined;
  return email({ ...options, templates, suppressions } as EmailOptions);
}

/** What a queue in the configuration can deliver to, by the key that names it there. */
export const destinations: Record<string, Destination> = {
  email: { schema: emailSection, create: configuredEmail },
  webhook: { schema: webhookOptions.extend({ tls: tlsFiles }), create: webhook },
  nats: { schema: natsOptions, create: nats },
  amqp: { schema: amqpOptions, create: amqp },
};
