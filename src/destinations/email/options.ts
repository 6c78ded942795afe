import { z } from 'zod';
import { options } from '../../api/check.js';
import type { Delivery } from '../../api/delivery.js';
import type { Duration } from '../../policy/duration.js';
import { timeout } from '../options.js';
import { contentShape, type Mail } from './mail.js';
import { type Smtp, smtp } from './smtp.js';

/** A mail whose strings are Liquid templates over `data`, `secret`, `tenant`, `key`, `topic`, `headers` and `id`. */
export interface MailTemplates extends Omit<Mail, 'from' | 'to' | 'cc' | 'bcc' | 'replyTo'> {
  from?: string | undefined;
  /** Commas in the template separate recipients; commas in the data never do. */
  to?: string | string[] | undefined;
  cc?: string | string[] | undefined;
  bcc?: string | string[] | undefined;
  replyTo?: string | string[] | undefined;
  /** Values are escaped, unless their last filter is `raw`. */
  html?: string | undefined;
}

/** The options of {@link email}. */
export interface EmailOptions<D = Delivery> extends MailTemplates {
  /** Where mail is handed in. */
  smtp: Smtp;
  /** Builds the mail in code. The fields that it gives replace those from templates. */
  compose?: ((delivery: D) => Mail | Promise<Mail>) | undefined;
  /** The deadline of one send, from waiting for a connection to the last reply. Default `'2m'`. */
  timeout?: Duration | undefined;
}

const addresses = z.union([z.string(), z.array(z.string())], { error: 'Expected a template or a list of them.' });

/** The schema of {@link EmailOptions}. It transforms nothing but durations, so its output is valid input. */
export const emailOptions = options({
  smtp,
  from: z.string().optional(),
  to: addresses.optional(),
  cc: addresses.optional(),
  bcc: addresses.optional(),
  replyTo: addresses.optional(),
  ...contentShape,
  compose: z.custom<unknown>((value) => typeof value === 'function', 'Expected a function.').optional(),
  timeout: timeout.default(120_000),
})
  .refine((given) => given.compose || given.from, 'Give "from", or "compose".')
  .refine((given) => given.compose || given.to || given.cc || given.bcc, 'Give "to", or "compose".')
  .refine((given) => given.compose || given.text || given.html, 'Give "text" or "html", or "compose".');
