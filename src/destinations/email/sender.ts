import { createTransport, type NodemailerError, type SentMessageInfo, type Transporter } from 'nodemailer';
import type { Delivery } from '../../api/delivery.js';
import { deadline } from '../attempt.js';
import { Connections } from '../connections.js';
import type { Outgoing } from './mail.js';
import { isTransport, poolOptions, type Smtp } from './smtp.js';

/** How a send ended. After an error, `handedOver` says that the server was given the whole mail and may have kept it. */
export type Sent = { info: SentMessageInfo; error?: undefined } | { error: NodemailerError; handedOver: boolean };

interface Watched extends Outgoing {
  onHandedOver(): void;
}

/** nodemailer reports a lost connection alike at every step, so the mail's own stream has to tell how far it got. */
function watchHandover(transporter: Transporter): Transporter {
  return transporter.use('stream', ({ message, data }, done) => {
    const open = message!.createReadStream.bind(message);
    message!.createReadStream = (options) => open(options).once('end', (data as Watched).onHandedOver);
    done();
  });
}

/** Hands mail to one server, over a pool of connections that opens on first use. */
export class Sender {
  /** What must not be repeated from the server's replies. */
  readonly credentials: string[];
  readonly #connections: Connections<Transporter>;
  readonly #timeout: number;

  constructor(smtp: Smtp, timeout: number) {
    const { pool, credentials } = isTransport(smtp) ? { pool: smtp, credentials: [] } : poolOptions(smtp);
    this.#connections = new Connections(
      () => watchHandover(createTransport(pool)),
      (transporter) => transporter.close(),
    );
    this.credentials = credentials;
    this.#timeout = timeout;
  }

  /** Sends to the given recipients only, whatever the headers say. Throws only if the attempt is aborted. */
  async send(mail: Outgoing, recipients: string[], delivery: Delivery): Promise<Sent> {
    const stop = new AbortController();
    const callOff = deadline(this.#timeout, delivery, (reason) => stop.abort(reason));
    let handedOver = false;
    const watched: Watched = {
      ...mail,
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
      callOff();
    }
  }

  /** Closes the connections. The next send opens new ones. */
  close(): void {
    this.#connections.close();
  }
}
