import type { NodemailerError } from 'nodemailer';
import type { Sent } from './sender.js';

/**
 * What a send meant for a recipient: taken, refused for good, put off, or `blocked` by something that is wrong with
 * the server or our standing with it, and so would stop any other mail too.
 */
export type Fate = 'accepted' | 'refused' | 'deferred' | 'blocked';

/** A fate, and the server's words for it. */
export interface Reply {
  fate: Fate;
  text: string;
}

const CLOSING_OR_LOGIN = /^(421|53[0458])\b/;
const NOT_ALLOWED = /^5\d\d[ -]5\.7\.|relay(ing)? (access )?(denied|not (permitted|allowed))|unable to relay/i;
const TOO_LARGE = /^552\b/;
const CONNECTION_CODES = /^(TIMEOUT|E(CONNECTION|TIMEDOUT|SOCKET|DNS|TLS|PROTOCOL|AUTH|NOAUTH|OAUTH2|PROXY))$/;

function fateOf({ code = '', command, response = '', permanent }: NodemailerError): Fate {
  if (CONNECTION_CODES.test(code) || CLOSING_OR_LOGIN.test(response)) return 'blocked';
  if (command === 'MAIL FROM') return TOO_LARGE.test(response) ? 'refused' : 'blocked';
  if (command === 'RCPT TO' && NOT_ALLOWED.test(response)) return 'blocked';
  return permanent ? 'refused' : 'deferred';
}

function failure(error: NodemailerError, handedOver: boolean): Reply {
  if (handedOver && !error.response) {
    // Not an outage: those are probed without limit, and each probe might deliver another copy.
    return { fate: 'deferred', text: `Sent but not confirmed, so it may arrive twice: ${error.message}` };
  }
  const text = error.message.replace(/^Reached maximum number of retries after connection/, 'The connection');
  const hint = error.command === 'STARTTLS' && error.response ? ' (to do without TLS, set requireTLS: false)' : '';
  return { fate: fateOf(error), text: text + hint };
}

/** Reads what became of each recipient. */
export function repliesTo(recipients: string[], sent: Sent): Reply[] {
  const { rejectedErrors = [] } = sent.error ?? sent.info;
  const own = new Map(
    rejectedErrors.map((error) => [
      error.recipient,
      { fate: fateOf(error), text: `${error.recipient}: ${error.response ?? error.message}` },
    ]),
  );
  const common: Reply = sent.error
    ? failure(sent.error, sent.handedOver)
    : { fate: 'accepted', text: sent.info.response ?? 'Accepted' };
  return recipients.map((address) => own.get(address) ?? common);
}
