import {
  createTransport,
  type NodemailerError,
  type SendMailOptions,
  type SentMessageInfo,
  type Transporter,
} from 'nodemailer';
import type { Delivery } from '../../api/delivery.js';
import { Connections } from '../connections.js';
import { Deadline } from '../deadline.js';
import { type Watched, watchHandover } from './handover.js';
import type { Outgoing } from './mail.js';
import { isTransport, poolOptions, type Smtp } from './smtp.js';

/** How a send ended. After an error, `handedOver` says that the server was given the whole mail and may have kept it. */
export type Sent = { info: SentMessageInfo; error?: undefined } | { error: NodemailerError; handedOver: boolean };

/** nodemailer does the work of a header even for an empty list. */
const ifAny = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

/** Hands mail to one server, over a pool of connections that opens on first use. */
export class Sender {
  /** What must not be repeated from the server's replies. */
  readonly credentials: string[];
  readonly #connections: Connections<Transporter>;
  readonly #timeout: number;
  /** Making one costs as much as a template, so nodemailer's own pool, which lets go of them, gets them again. */
  readonly #spare: AbortController[] | undefined;

  constructor(smtp: Smtp, timeout: number) {
    const { pool, credentials } = isTransport(smtp) ? { pool: smtp, credentials: [] } : poolOptions(smtp);
    this.#connections = new Connections(
      () => watchHandover(createTransport(pool), !isTransport(pool) && !pool.dkim),
      (transporter) => transporter.close(),
    );
    this.credentials = credentials;
    this.#timeout = timeout;
    this.#spare = isTransport(pool) ? undefined : [];
  }

  /** Sends to the given recipients only, whatever the headers say. Throws only if the attempt is aborted. */
  async send(mail: Outgoing, recipients: string[], delivery: Delivery): Promise<Sent> {
    const stop = this.#spare?.pop() ?? new AbortController();
    const deadline = new Deadline(this.#timeout, delivery, (reason) => stop.abort(reason));
    let handedOver = false;
    // Spelt out, since spreading the mail here slows sending by about 3%.
    const watched: SendMailOptions & Watched = {
      from: mail.from,
      to: ifAny(mail.to),
      cc: ifAny(mail.cc),
      bcc: ifAny(mail.bcc),
      replyTo: ifAny(mail.replyTo),
      subject: mail.subject,
      text: mail.text,
      html: mail.html,
      headers: mail.headers,
      attachments: mail.attachments,
      list: mail.list,
      messageId: mail.messageId,
      envelope: { from: mail.from, to: recipients.map((address) => ({ name: '', address })) },
      disableFileAccess: true,
      disableUrlAccess: true,
      signal: stop.signal,
      onHandedOver: () => {
        handedOver = true;
      },
    };
    try {
      return { info: await this.#connections.use((transporter) => transporter.sendMail(watched)) };
    } catch (thrown) {
      delivery.signal.throwIfAborted();
      return { error: stop.signal.reason ?? thrown, handedOver };
    } finally {
      deadline.clear();
      if (!stop.signal.aborted) this.#spare?.push(stop);
    }
  }

  /** Closes the connections. The next send opens new ones. */
  close(): void {
    this.#connections.close();
  }
}
