// An SMTP server with STARTTLS and a login, in a process that a test can kill. It reports each mail to its parent,
// and never answers one whose subject is "Hang".
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';

const { PORT, PEM, PASSWORD } = process.env;
const server = new SMTPServer({
  key: PEM,
  cert: PEM,
  disableReverseLookup: true,
  onAuth: ({ username, password }, _, done) =>
    done(password === PASSWORD ? null : new Error('Wrong'), { user: username }),
  async onData(stream, { secure, user }, done) {
    const raw = await text(stream);
    const header = (name) => new RegExp(`^${name}: (.*)$`, 'm').exec(raw)[1];
    process.send({ subject: header('Subject'), messageId: header('Message-ID'), secure, user });
    if (header('Subject') !== 'Hang') done();
  },
});
server.on('error', () => {}).listen(Number(PORT), '127.0.0.1', () => process.send('listening'));
