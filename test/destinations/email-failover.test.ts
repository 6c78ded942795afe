import { fork } from 'node:child_process';
import { once } from 'node:events';
import { email } from 'postrider/email';
import { expect, onTestFinished, test } from 'vitest';
import { events, items, openAtRest } from '../support/post.js';
import { freePort } from '../support/servers.js';
import { loopbackCertificate, startFaultySmtp, startSmtp } from '../support/smtp.js';
import { attempt, closing, deliveryOf } from './attempts.js';

const letter = { from: 'shop@example.com', to: 'customer@example.com', subject: 'Hello', text: 'Hello' };
const mailer = (smtp, options = {}) => closing(email({ smtp, ...letter, ...options }));
const secured = (port: number, password: string) => ({
  url: `smtp://shop:${password}@127.0.0.1:${port}`,
  tls: { ca: loopbackCertificate() },
});

async function startProcess(port: number) {
  const env = { PORT: String(port), PEM: loopbackCertificate(), PASSWORD: 'one' };
  const child = fork(new URL('../support/smtp-process.mjs', import.meta.url), { env, execArgv: [] });
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child, 'message');
  return child;
}

test('a server that is killed mid-send is replaced by the second, until it is back', async () => {
  const queues = { mail: { subscribe: 'mail', secrets: true, retry: { attempts: 1 } } };
  const { post, clock } = await openAtRest(undefined!, { database: ':memory:', queues });
  const port = await freePort();
  let first = await startProcess(port);
  const second = await startSmtp({ password: 'two', tls: true });
  const smtp = [secured(port, 'one'), secured(second.port, 'two')];
  post.work({ mail: email({ smtp, ...letter, subject: '{{ data }}', text: '{{ secret.code }}' }) });
  const send = (subject: string) =>
    Promise.all([events(post, 'delivered'), post.publish('mail', subject, { secret: { code: 'canary' } })]);

  const [[before]] = await Promise.all([once(first, 'message'), send('Before')]);
  expect(before).toMatchObject({ subject: 'Before', secure: true, user: 'shop' });
  const sending = send('Hang');
  const [unconfirmed] = await once(first, 'message');
  first.kill('SIGKILL');
  await Promise.all([once(first, 'exit'), sending]);
  await send('During');
  expect(second.received).toMatchObject([
    { secure: true, user: 'shop', mail: { messageId: unconfirmed.messageId, text: expect.stringMatching(/canary/) } },
    { mail: { subject: 'During' } },
  ]);

  first = await startProcess(port);
  await clock.advance('30s');
  for (const subject of ['After', 'Still']) {
    expect((await Promise.all([once(first, 'message'), send(subject)]))[0][0]).toMatchObject({ subject });
  }
  expect(second.received).toHaveLength(2);
  expect(await items(post)).toMatchObject(Array(5).fill({ state: 'delivered', attempts: 1 }));
});

test('a spent quota passes on only the recipients who lack the mail, and an unknown address is not passed on', async () => {
  const [first, second] = [await startSmtp(), await startSmtp()];
  let quota = 1;
  first.replies.RCPT = ({ address }) =>
    address.startsWith('gone') ? '550 5.1.1 Unknown' : quota-- > 0 ? undefined : '550 5.4.5 Quota';
  const to = 'gone@example.net, a@example.net, b@example.net, c@example.net';
  expect(await attempt(mailer([first.url, second.url], { to }))).toBe('delivered');
  expect(first.received).toMatchObject([{ recipients: ['a@example.net'] }]);
  expect(second.received).toMatchObject([{ recipients: ['b@example.net', 'c@example.net'] }]);
});

test.each([
  [['greeting', '421 Busy'], ['MAIL', 'hang-up'], /^Outage/],
  [['dot', 'hang-up'], ['greeting', '421 Busy'], /^Error: Sent but not confirmed/],
  [['greeting', '421 Busy'], ['dot', '550 5.4.5 Quota'], /^Snooze/],
] as const)('when the first fails with %j and the second with %j, it ends as %s', async (one, two, outcome) => {
  const servers = [await startFaultySmtp(...one), await startFaultySmtp(...two)];
  expect(await attempt(mailer(servers.map(({ url }) => url)), deliveryOf())).toMatch(outcome);
});
