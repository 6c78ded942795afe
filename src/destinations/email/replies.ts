import type { NodemailerError, SentMessageInfo } from 'nodemailer';

/** What a send meant for a recipient. */
export type Fate =
  | 'accepted'
  /** Refused for good, through a fault of this recipient or this mail. */
  | 'refused'
  /** Put off, through a fault of this recipient or this mail. */
  | 'deferred'
  /** Refused or put off, and the reply does not say whether the mail or the account is at fault. */
  | 'unexplained'
  /** The server was given the whole mail and never answered, so it may have kept it. */
  | 'unconfirmed'
  /** Stopped by trouble with the server or the login, which stops any other mail too. */
  | 'blocked';

/** A fate, and the server's words for it. */
export interface Reply {
  fate: Fate;
  text: string;
  /** The server's place in the order of fail-over. */
  server: number;
  /** Present when the server answered with a 4xx or 5xx. */
  refusal?: Refusal;
  /** The server greeted us, and later hung up with a 421. */
  cutOff?: boolean;
}

export interface Refusal {
  /** The same for replies that differ only in addresses and ids. */
  kind: string;
  permanent: boolean;
  /** It answers `RCPT TO`, and so concerns one recipient. */
  ofRecipient: boolean;
  /** The enhanced status code (RFC 3463) without its class, as `1.1` of `5.1.1`, unless it is about the sender. */
  status: string | undefined;
  /** Its code is one that a server gives for too many recipients (RFC 5321, 4.5.3.1.10). */
  maybeTooMany: boolean;
}

/** How a send ended. After an error, `transmitted` says that the server was given the whole mail. */
export type Sent = { info: SentMessageInfo; error?: undefined } | { error: NodemailerError; transmitted: boolean };

const CLOSING_OR_LOGIN = /^(421|53[0458])\b/;
const CONNECTION_CODES = /^(TIMEOUT|E(CONNECTION|TIMEDOUT|SOCKET|DNS|TLS|PROTOCOL|AUTH|NOAUTH|OAUTH2|PROXY))$/;
/** The statuses that say that the recipient's address does not exist, is malformed, has moved or takes no mail. */
const BAD_ADDRESS = new Set(['1.1', '1.2', '1.3', '1.6', '1.10']);
const MAILBOX_FULL = '2.2';
const TOO_LARGE = new Set(['2.3', '3.4']);

/** Many servers check the sender only at `RCPT TO`, and some then use the codes that are meant for recipients. */
function namesOnlyTheSender({ response = '', recipient = '' }: NodemailerError, sender: string): boolean {
  const words = response
    .toLowerCase()
    .split(/[\s<>"(),;:]+/)
    .flatMap((word) => word.replace(/\.{1,3}$/, '') || []);
  return words.includes(sender.toLowerCase()) && !words.includes(recipient.toLowerCase());
}

function refusalOf(error: NodemailerError, sender: string): Refusal | undefined {
  const { command, response = '' } = error;
  const [, code, status] = /^([45]\d\d)(?:[ -][45]\.(\d+\.\d+)\b)?/.exec(response) ?? [];
  if (!code) return undefined;
  const words = response.split(/\s+/).filter((word) => !/[\d@]/.test(word));
  return {
    kind: [command, code, status, ...words.slice(0, 5)].join(' '),
    permanent: code.startsWith('5'),
    ofRecipient: command === 'RCPT TO',
    status: command === 'RCPT TO' && namesOnlyTheSender(error, sender) ? undefined : status,
    maybeTooMany: code.endsWith('52') || status === '5.3',
  };
}

/** Whether the refusal says that the address does not exist, whoever sends to it. */
export function isBadAddress({ ofRecipient, status = '' }: Refusal): boolean {
  return ofRecipient && BAD_ADDRESS.has(status);
}

/** Whether a refusal that is the mail's own would meet any later mail to that recipient too. */
export function isLasting({ permanent, ofRecipient, maybeTooMany, status = '' }: Refusal): boolean {
  return permanent && ofRecipient && !maybeTooMany && status !== MAILBOX_FULL && !TOO_LARGE.has(status);
}

/** The reply, once the fault is known to be the mail's own. */
export function blamedOnMail(reply: Reply): Reply {
  return { ...reply, fate: reply.refusal?.permanent ? 'refused' : 'deferred' };
}

function namesTheMail(refusal: Refusal): boolean {
  const { ofRecipient, permanent, status = '' } = refusal;
  if (isBadAddress(refusal) || TOO_LARGE.has(status)) return true;
  return ofRecipient && (status === MAILBOX_FULL || (!permanent && status === '2.0'));
}

function replyTo(error: NodemailerError, text: string, { server, sender, fixedSender }: Context): Reply {
  const { code = '', command, response = '', permanent } = error;
  if (CONNECTION_CODES.test(code) || CLOSING_OR_LOGIN.test(response)) {
    return { fate: 'blocked', text, server, cutOff: response.startsWith('421') && code !== 'EPROTOCOL' };
  }
  const refusal = refusalOf(error, sender);
  // A transport plug-in fails without an SMTP reply, and so does a mail that nodemailer cannot build.
  if (!refusal) return { fate: permanent ? 'refused' : 'deferred', text, server };
  const reply: Reply = { fate: 'unexplained', text, server, refusal };
  if (namesTheMail(refusal)) return blamedOnMail(reply);
  return command === 'MAIL FROM' && fixedSender ? { fate: 'blocked', text, server } : reply;
}

function commonReply(sent: Sent, context: Context): Reply {
  const { server } = context;
  if (!sent.error) return { fate: 'accepted', text: sent.info.response ?? 'Accepted', server };
  const { error, transmitted } = sent;
  if (transmitted && !error.response) {
    return { fate: 'unconfirmed', text: `Sent but not confirmed, so it may arrive twice: ${error.message}`, server };
  }
  const text = error.message.replace(/^Reached maximum number of retries after connection/, 'The connection');
  const hint = error.command === 'STARTTLS' && error.response ? ' (to do without TLS, set requireTLS: false)' : '';
  return replyTo(error, text + hint, context);
}

interface Context {
  server: number;
  /** The envelope's. */
  sender: string;
  /** Every mail of the handler has this sender, so a server that refuses the sender refuses them all. */
  fixedSender: boolean;
}

/** Reads what became of each recipient. */
export function repliesTo(recipients: string[], sent: Sent, context: Context): Reply[] {
  const { rejectedErrors = [] } = sent.error ?? sent.info;
  const own = new Map(
    rejectedErrors.map((error) => [
      error.recipient,
      replyTo(error, `${error.recipient}: ${error.response ?? error.message}`, context),
    ]),
  );
  const common = commonReply(sent, context);
  return recipients.map((address) => own.get(address) ?? common);
}
