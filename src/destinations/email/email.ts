import { createHash } from 'node:crypto';
import { check } from '../../api/check.js';
import type { Delivery, Handler } from '../../api/delivery.js';
import { GiveUp, Outage } from '../../api/verdicts.js';
import { outsideId, redact } from '../attempt.js';
import { composedMail, type Outgoing, outgoing, recipientsOf } from './mail.js';
import { type EmailOptions, emailOptions } from './options.js';
import { type Fate, type Reply, repliesTo } from './replies.js';
import { Sender } from './sender.js';
import { compileMail } from './templates.js';

/** The recipients that earlier attempts are done with. */
interface Progress {
  accepted: string[];
  refused: string[];
}

/** Progress is stored in clear and is small, while an address may be long and come from a secret. */
function fingerprint(address: string): string {
  return createHash('sha256').update(address).digest('base64url').slice(0, 11);
}

/** Refusals come first, since a long line is cut. */
function summary(replies: Reply[], ...fates: Fate[]): string {
  const lines = new Set<string>();
  for (const wanted of fates) for (const { fate, text } of replies) if (fate === wanted) lines.add(text);
  return [...lines].join('; ');
}

async function deliver(delivery: Delivery, mail: Outgoing, sender: Sender): Promise<void> {
  const { accepted = [], refused = [] } = (delivery.progress ?? {}) as Partial<Progress>;
  const done = new Set([...accepted, ...refused]);
  const recipients = recipientsOf(mail).filter((address) => done.size === 0 || !done.has(fingerprint(address)));
  const replies = recipients.length > 0 ? repliesTo(recipients, await sender.send(mail, recipients, delivery)) : [];

  const met = (wanted: Fate): string[] => recipients.filter((_, index) => replies[index]!.fate === wanted);
  const say = (...fates: Fate[]): string => redact(summary(replies, ...fates), sender.credentials);
  const unfinished = met('deferred').length + met('blocked').length;

  if (unfinished === 0 && accepted.length + met('accepted').length === 0) {
    // Nobody has it, so a redrive should try everybody again.
    delivery.progress = undefined;
    throw new GiveUp(say('refused') || 'Every recipient was refused.');
  }
  const settled = say('refused', 'accepted');
  if (settled) delivery.note(settled);
  if (unfinished === 0) return;
  if (unfinished < recipients.length) {
    delivery.progress = {
      accepted: [...accepted, ...met('accepted').map(fingerprint)],
      refused: [...refused, ...met('refused').map(fingerprint)],
    } satisfies Progress;
  }
  throw met('blocked').length === recipients.length
    ? new Outage(say('blocked'))
    : new Error(say('deferred', 'blocked'));
}

/**
 * A handler that sends each delivery as an e-mail. Wrong options and broken templates are refused at once.
 *
 * @example
 * post.work({
 *   thanks: email({ smtp, from: 'shop@example.com', to: '{{ data.email }}', subject: 'Thank you', text: '…' }),
 * });
 */
export function email<D extends Delivery = Delivery>(options: EmailOptions<D>): Handler<D> {
  const { smtp, timeout, ...templates } = check(emailOptions, options, 'email()');
  const { compose } = options;
  const render = compileMail(templates);
  const sender = new Sender(smtp, timeout);

  const handler = async (delivery: D): Promise<void> => {
    const composed = compose && check(composedMail, await compose(delivery), 'The result of compose');
    // Composing may have outlasted the attempt, as when a newer sign-in code replaced this one.
    if (compose) delivery.signal.throwIfAborted();
    await deliver(delivery, outgoing({ ...render(delivery), ...composed }, outsideId(delivery)), sender);
  };
  return Object.assign(handler, { close: () => sender.close() });
}
