import type { SMTPPoolOptions, Transport } from 'nodemailer';
import { parseConnectionUrl } from 'nodemailer/lib/shared';
import { z } from 'zod';
import { options } from '../../api/check.js';

// The messages never show the value, which may hold a password.
const URL_EXPECTED = 'Expected a URL such as smtp://user:password@host:587 or smtps://host, its password URL-encoded.';
const url = z.string({ error: URL_EXPECTED }).refine((text) => {
  const parsed = URL.parse(text);
  return parsed !== null && /^smtps?:$/.test(parsed.protocol) && parsed.hostname !== '';
}, URL_EXPECTED);
const count = z.int().positive();
const group = z.record(z.string(), z.unknown());

const serverShape = {
  url,
  service: z.string(),
  host: z.string().min(1),
  port: count.max(65_535),
  secure: z.boolean(),
  requireTLS: z.boolean(),
  ignoreTLS: z.boolean(),
  tls: group,
  auth: group,
  authMethod: z.string(),
  dkim: group,
  name: z.string(),
  localAddress: z.string(),
  proxy: z.string(),
  lmtp: z.boolean(),
  pool: z.literal(true),
  maxConnections: count,
  maxMessages: count,
  idleTimeout: count,
  connectionTimeout: count,
  greetingTimeout: count,
  socketTimeout: count,
};

const server = options(serverShape)
  .partial()
  .refine((given) => given.url || given.host || given.service, 'Give "url", "host" or "service".');

/** A mail server, described with nodemailer's options for a pooled transport. */
export type SmtpOptions = Pick<SMTPPoolOptions, keyof typeof serverShape>;

/** A mail server's URL or options, a `Mailbox` from `postrider/testing`, or any other nodemailer transport plug-in. */
export type Smtp = string | SmtpOptions | Transport;

/** Whether mail goes to a plug-in, not to a server. */
export function isTransport(given: unknown): given is Transport {
  return typeof (given as Transport | undefined)?.send === 'function';
}

/** The schema of {@link Smtp}. A union would blur the message, so the form is chosen first. */
export const smtp = z.custom<Smtp>().superRefine((given, context) => {
  if (isTransport(given)) return;
  const { error } = (typeof given === 'object' ? server : url).safeParse(given);
  for (const issue of error?.issues ?? []) context.addIssue({ ...issue });
});

/** The user's settings with safe defaults, and the credentials among them. */
export function poolOptions(given: string | SmtpOptions): { pool: SMTPPoolOptions; credentials: string[] } {
  const own = typeof given === 'string' ? { url: given } : given;
  const inUrl = parseConnectionUrl(own.url) as SmtpOptions;
  const { user, pass, accessToken } = { ...own.auth, ...inUrl.auth };
  const clearAllowed = [own, inUrl].some(({ requireTLS, ignoreTLS }) => requireTLS === false || ignoreTLS);
  const encoded = pass ? [`\0${user}\0${pass}`, pass].map((text) => Buffer.from(text).toString('base64')) : [];
  return {
    pool: {
      connectionTimeout: 15_000,
      ...own,
      // Otherwise the password goes in clear to a server that offers no STARTTLS, or to whoever strips the offer.
      ...((own.auth || inUrl.auth) && !clearAllowed && { requireTLS: true }),
      pool: true,
      // Retries belong to the queue, which records them.
      maxRequeues: 0,
    },
    credentials: [...encoded, pass, accessToken].filter((text): text is string => Boolean(text)),
  };
}
