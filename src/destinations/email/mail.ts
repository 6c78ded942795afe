import { domainToASCII } from 'node:url';
import type { SendMailOptions } from 'nodemailer';
import { z } from 'zod';
import { options } from '../../api/check.js';
import { GiveUp } from '../../api/verdicts.js';
import { headers } from '../options.js';
import { type Address, type Contact, contact } from './address.js';

/** A file from memory. Paths and URLs are never read. */
export interface Attachment {
  filename: string;
  content: string | Uint8Array;
  /** Says that a string `content` is base64, not the text of the file. */
  encoding?: 'base64' | undefined;
  /** By default it follows from the file name. */
  contentType?: string | undefined;
  /** Embeds an image that the HTML shows with `src="cid:…"`. */
  cid?: string | undefined;
}

/** One e-mail, as `compose` gives it. Several recipients are a list, never one string. */
export interface Mail {
  from?: Address | undefined;
  to?: Address | Address[] | undefined;
  cc?: Address | Address[] | undefined;
  bcc?: Address | Address[] | undefined;
  replyTo?: Address | Address[] | undefined;
  subject?: string | undefined;
  text?: string | undefined;
  html?: string | undefined;
  headers?: Record<string, string> | undefined;
  attachments?: Attachment[] | undefined;
  /** The URL for `List-Unsubscribe`. An https one is offered as one-click. */
  unsubscribe?: string | undefined;
}

/** A checked mail, in the form that nodemailer takes. */
export interface Outgoing extends SendMailOptions {
  from: Contact;
  to: Contact[];
  cc: Contact[];
  bcc: Contact[];
  replyTo: Contact[];
  subject: string | undefined;
  text: string | undefined;
  html: string | undefined;
  headers: { key: string; value: string }[];
  attachments: (Attachment & { content: string | Buffer })[];
  messageId: string;
}

/** What is remembered of this many recipients fits in a delivery's `progress`. */
const MOST_RECIPIENTS = 1000;

/** The fields that templates and composed mail have alike. */
export const contentShape = {
  subject: z.string().optional(),
  text: z.string().optional(),
  html: z.string().optional(),
  unsubscribe: z.string().optional(),
  headers: headers(/^(from|to|cc|bcc|message-id|mime-version|content-(type|transfer-encoding))$/i).optional(),
  attachments: z
    .array(
      options({
        filename: z.string().min(1),
        content: z.union([z.string(), z.instanceof(Uint8Array)], { error: 'Expected a string or bytes.' }),
        encoding: z.literal('base64').optional(),
        contentType: z.string().optional(),
        cid: z.string().optional(),
      }),
    )
    .optional(),
};

const address = z.union([z.string(), options({ name: z.string().optional(), address: z.string() })]);
const addresses = z.union([address, z.array(address)], { error: 'Expected an address or a list of them.' }).optional();

/** What `compose` may give. */
export const composedMail: z.ZodType<Mail> = options({
  from: address.optional(),
  to: addresses,
  cc: addresses,
  bcc: addresses,
  replyTo: addresses,
  ...contentShape,
});

function listHeaders(link: string): SendMailOptions['list'] {
  const url = URL.parse(link);
  if (!url || !/^(https?|mailto):$/.test(url.protocol)) throw new GiveUp('"unsubscribe" is no https or mailto URL.');
  return { unsubscribe: url.href, unsubscribePost: url.protocol === 'https:' };
}

/** Everyone who gets the mail, once each. */
export function recipientsOf({ to, cc, bcc }: Outgoing): string[] {
  return [...new Set([...to, ...cc, ...bcc].map((entry) => entry.address))];
}

/** Checks a mail, and gives it a Message-ID made of `id`. A fault here lies in the data, so no retry would help. */
export function outgoing(mail: Mail, id: string): Outgoing {
  const listed = (field: 'to' | 'cc' | 'bcc' | 'replyTo'): Address[] => ([] as Address[]).concat(mail[field] ?? []);
  const count = listed('to').length + listed('cc').length + listed('bcc').length;
  if (count === 0) throw new GiveUp('The mail has no recipient: "to", "cc" and "bcc" are all empty.');
  if (count > MOST_RECIPIENTS) {
    throw new GiveUp(`A mail has at most ${MOST_RECIPIENTS} recipients: publish one message for each.`);
  }
  const contacts = (field: 'to' | 'cc' | 'bcc' | 'replyTo'): Contact[] =>
    listed(field).map((entry) => contact(field, entry));
  const from = contact('from', mail.from ?? '');
  const domain = from.address.slice(from.address.lastIndexOf('@') + 1);
  return {
    from,
    to: contacts('to'),
    cc: contacts('cc'),
    bcc: contacts('bcc'),
    replyTo: contacts('replyTo'),
    subject: mail.subject,
    text: mail.text,
    html: mail.html,
    headers: Object.entries(mail.headers ?? {}).map(([key, value]) => ({ key, value })),
    attachments: (mail.attachments ?? []).map(({ content, ...rest }) => ({
      ...rest,
      content: typeof content === 'string' ? content : Buffer.from(content),
    })),
    list: mail.unsubscribe ? listHeaders(mail.unsubscribe) : undefined,
    messageId: `<${id}@${domainToASCII(domain) || 'postrider.invalid'}>`,
  };
}
