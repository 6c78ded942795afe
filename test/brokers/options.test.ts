import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { amqp, amqpSource } from 'postrider/amqp';
import { nats, natsSource } from 'postrider/nats';
import { describe, expect, it, onTestFinished } from 'vitest';
import { scratchFolder } from '../support/servers.js';

const [toNats, toAmqp] = ['nats', 'amqp'].map((scheme) => ({ url: `${scheme}://broker.invalid`, service: 'shop' }));

describe('options', () => {
  it.each([
    [() => nats({ url: toNats.url }), /nats\(\), at service: Give this store a name/],
    [() => nats({ ...toNats, prefx: 'a' }), /Did you mean "prefix"/],
    [() => nats({ ...toNats, prefix: 'shop.>' }), /at prefix/],
    [() => nats({ ...toNats, url: undefined }), /Expected a URL such as nats:/],
    [() => nats({ ...toNats, url: [] }), /at url/],
    [
      () => amqp({ ...toAmqp, exchange: 'x', url: 'http://user:hunter2@broker.invalid' }),
      /^(?!.*hunter2).*Expected a URL/,
    ],
    ...['#', '/', '?'].map((sign) => [
      () => amqp({ ...toAmqp, exchange: 'x', url: `amqp://user:2024${sign}hunter2@broker.invalid` }),
      /^(?!.*hunter2).*Percent-encode/,
    ]),
    [() => nats({ ...toNats, url: 'nats://to/ken@broker.invalid' }), /Percent-encode/],
    [() => nats({ ...toNats, url: 'nats://a.invalid,nats://b.invalid' }), /a list/],
    [() => amqp(toAmqp), /at exchange/],
    [() => natsSource(null, { ...toNats, stream: 'a.b' }), /at stream/],
    [() => natsSource(null, { ...toNats, stream: 'S', subscribe: 'ord*' }), /whole levels only/],
    [() => natsSource(null, { ...toNats, stream: 'S', subscribe: '*.created' }), /levels are split by/],
    [() => amqpSource(null, { ...toAmqp, exchange: 'x', subscribe: ['>', '!a'] }), /cannot exclude/],
    [() => amqpSource(null, { ...toAmqp, subscribe: '>' }), /both subscribe and exchange/],
    [() => amqpSource(null, { ...toAmqp, queu: 'q' }), /Did you mean "queue"/],
  ])('are refused with the cause: %#', async (call, reason) => {
    await expect(async () => call()).rejects.toMatchObject({
      name: 'PostriderError',
      message: expect.stringMatching(reason),
    });
  });
});

it('names the install command when a client is missing', () => {
  const folder = scratchFolder('no-clients');
  onTestFinished(() => folder.remove());
  for (const name of ['package.json', 'dist']) cpSync(name, join(folder.path, name), { recursive: true });
  for (const name of Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).dependencies)) {
    const link = join(folder.path, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(resolve('node_modules', name), link);
  }
  const script = `
    import { amqp, amqpSource } from 'postrider/amqp';
    import { nats, natsSource } from 'postrider/nats';
    const [toNats, toAmqp] = ${JSON.stringify([toNats, toAmqp])};
    const calls = [
      async () => nats(toNats),
      () => natsSource(null, { ...toNats, stream: 'S' }),
      async () => amqp({ ...toAmqp, exchange: 'x' }),
      () => amqpSource(null, toAmqp),
    ];
    for (const call of calls) await call().catch((error) => console.log(error.code, error.message.split('Run ')[1]));`;
  const options = { cwd: folder.path, env: {}, encoding: 'utf8' };
  const forNats = 'MISSING_DEPENDENCY "npm install @nats-io/transport-node@3.4 @nats-io/jetstream@3.4".\n';
  const forAmqp = 'MISSING_DEPENDENCY "npm install amqplib@2".\n';
  expect(execFileSync(process.execPath, ['--input-type=module', '-e', script], options)).toBe(
    forNats + forNats + forAmqp + forAmqp,
  );
});
