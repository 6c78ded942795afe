import { Readable, Writable } from 'node:stream';
import type { Transporter } from 'nodemailer';
import type MimeNode from 'nodemailer/lib/mime-node';
import type { Outgoing } from './mail.js';

/** A mail that says when the transport has read all of it. */
export interface Watched extends Pick<Outgoing, 'attachments' | 'text' | 'html'> {
  onHandedOver(): void;
}

/** More might not fit in the socket's buffer, and would count as handed over before it had left. */
const LARGEST_PIECE = 32_768;

/** One write to the socket, where nodemailer's own chain of streams makes one for each part and costs as much again. */
function inOnePiece(message: MimeNode): Readable {
  const parts: Buffer[] = [];
  const whole = new Readable({ read() {} });
  const collector = new Writable({
    write(part, _, next) {
      parts.push(part);
      next();
    },
  });
  message.stream(collector, {}, (error) => {
    if (error) return void whole.destroy(error);
    whole.push(Buffer.concat(parts));
    whole.push(null);
  });
  return whole;
}

/**
 * nodemailer reports a lost connection alike at every step, so the mail's own stream has to tell how far it got.
 * `untouched` says that nothing, such as DKIM or a plug-in, rewrites that stream.
 */
export function watchHandover(transporter: Transporter, untouched: boolean): Transporter {
  return transporter.use('stream', ({ message, data }, done) => {
    const { attachments, text = '', html = '', onHandedOver } = data as Watched;
    const small = attachments.length === 0 && text.length + html.length <= LARGEST_PIECE;
    const open = untouched && small ? () => inOnePiece(message!) : message!.createReadStream.bind(message);
    message!.createReadStream = (options) => open(options).once('end', onHandedOver);
    done();
  });
}
