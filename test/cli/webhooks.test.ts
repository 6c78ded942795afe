import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, onTestFinished, test } from 'vitest';
import { loopbackCertificate } from '../support/smtp.js';
import { folderWith, run, serve } from './command.js';

const config = (ca: string) => `
server:
  publicUrl: https://hooks.example.com/postrider/
  tokens:
    - { name: North, token: north-token, scopes: [admin], tenant: 7 }
endpoints:
  allow: [127.0.0.1/32]
  disableAfter: 2d
  tls: { ca: ${ca} }
  events:
    invoice/paid: { description: Paid, example: { id: 1 } }
    invoice/sent:
`;

test('the configuration gives a catalogue, a limited token and a certificate file', async () => {
  const pem = loopbackCertificate();
  const receiver = createServer({ key: pem, cert: pem });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => receiver.close().closeAllConnections());
  const { url } = await serve([], { cwd: folderWith({ 'postrider.yaml': config('./ca.pem'), 'ca.pem': pem }) });
  const call = (path: string, body?: object) =>
    fetch(`${url}/v1/${path}`, {
      method: body ? 'POST' : 'GET',
      headers: { authorization: 'Bearer north-token' },
      body: JSON.stringify(body),
    }).then((response) => response.json());

  expect(await call('token')).toMatchObject({ name: 'North', tenant: '7' });
  expect((await call('events')).items).toMatchObject([{ description: 'Paid' }, { topic: 'invoice/sent' }]);
  await call('endpoints', { url: `https://127.0.0.1:${receiver.address().port}/in`, subscribe: '>' });
  const received = once(receiver, 'request');
  await call('messages', { topic: 'invoice/paid', data: 1 });
  expect((await received)[0].url).toBe('/in');
});

test.each([
  ['./absent.pem', /endpoints.tls.ca.*no file that can be read \(ENOENT\)/s],
  ['./postrider.yaml', /endpoints.tls.ca.*Expected PEM text/s],
])('a certificate at %s is refused before the start', async (ca, message) => {
  const { stderr } = await run(['serve', '--check'], { cwd: folderWith({ 'postrider.yaml': config(ca) }) });
  expect(stderr).toMatch(message);
});
