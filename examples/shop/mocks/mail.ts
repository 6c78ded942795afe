import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { simpleParser } from 'mailparser';
import { SMTPServer } from 'smtp-server';

export interface Letter {
  to: string;
  subject: string;
  text: string;
}

/** A real SMTP server on loopback. It answers when `onMail` has finished: 250, or 451 if that throws. */
export async function startMail(onMail: (letter: Letter) => unknown) {
  const server = new SMTPServer({
    disabledCommands: ['AUTH', 'STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 1,
    onData(stream, { envelope }, done) {
      const to = envelope.rcptTo[0]!.address;
      simpleParser(stream)
        .then(({ subject = '', text = '' }) => onMail({ to, subject, text: text.trim() }))
        .then(
          () => done(),
          (error) => done(Object.assign(error, { responseCode: 451 })),
        );
    },
  });
  // A sender that hangs up is reported as an error.
  server.on('error', () => {});
  const socket = server.listen(0, '127.0.0.1');
  await once(socket, 'listening');
  return {
    url: `smtp://127.0.0.1:${(socket.address() as AddressInfo).port}`,
    stop: () => new Promise<void>((closed) => server.close(closed)),
  };
}
