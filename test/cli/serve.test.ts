import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { generateSigningSecret } from 'postrider/webhook';
import { expect, test, vi } from 'vitest';
import { startReceiver, verify } from '../destinations/receiver.js';
import { items, open } from '../support/post.js';
import { findProgram, installed } from '../support/servers.js';
import { startSmtp } from '../support/smtp.js';
import { eachStore, onSqlite } from '../support/stores.js';
import { folderWith, launch, run, serve } from './command.js';

const EXAMPLE = fileURLToPath(new URL('../../examples/server/', import.meta.url));
const hasTools = ['python3', 'curl'].every((name) => installed(findProgram(name), name));

function publish(url: string, token: string, topic: string) {
  const headers = { authorization: `Bearer ${token}` };
  return fetch(`${url}/v1/messages`, { method: 'POST', headers, body: JSON.stringify({ topic, data: 1 }) });
}

test('the starter works as it is: on loopback, behind a token that is made and shown', async () => {
  const cwd = folderWith();
  expect((await run(['init'], { cwd })).code).toBe(0);
  const { url, output } = await serve([], { cwd });
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(output.stdout).toContain(`Database: ${join(cwd, 'postrider.db')} (newly created)`);
  const token = /Token: (\w{48})/.exec(output.stdout)[1];
  expect((await publish(url, 'wrong', 'order/paid')).status).toBe(401);
  expect(await (await publish(url, token, 'order/paid')).json()).toMatchObject({ deliveries: [{ queue: 'orders' }] });

  const [again, taken] = await Promise.all([run(['init'], { cwd }), run(['serve', '-p', new URL(url).port])]);
  expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining('exists already') });
  expect(taken).toMatchObject({ code: 1, stderr: expect.stringContaining('EADDRINUSE') });
});

test('with no configuration it says which database it uses, and a broken one makes no database', async () => {
  const cwd = folderWith({ 'broken.yaml': 'queues:\n  a: { subscribe: a, dealy: 1s }' });
  expect(await run(['serve', '-c', 'broken.yaml'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('broken.yaml:2:22: queues.a.dealy'),
  });
  expect(existsSync(join(cwd, 'postrider.db'))).toBe(false);
  const { output } = await serve([], { cwd, env: { POSTRIDER_TOKEN: 'hunter2' } });
  expect(output.stdout).toContain('postrider.db (the default, as none was named; newly created)');
  expect(output.stdout).not.toContain('hunter2');
});

test('init makes a key for its owner alone, and leaves an existing .env as it is', async () => {
  const [fresh, shared] = [folderWith(), folderWith({ '.env': 'A=1' })];
  const [, { stdout }] = await Promise.all([run(['init'], { cwd: fresh }), run(['init'], { cwd: shared })]);
  expect(readFileSync(join(fresh, '.env'), 'utf8')).toMatch(/^POSTRIDER_SECRET_KEYS=[\w-]{43}\n$/);
  expect(statSync(join(fresh, '.env')).mode & 0o777).toBe(0o600);
  expect(readFileSync(join(shared, '.env'), 'utf8')).toBe('A=1');
  expect(stdout).toContain('add POSTRIDER_SECRET_KEYS');
});

test('a .env beside the configuration gives the variables that the environment lacks', async () => {
  const folder = folderWith({
    'c.yaml': 'keep: 1d',
    '.env': '\ufeff# Ours\r\nOTHERS=a#b\r\nexport POSTRIDER_DATABASE=shop.db # live\r\n',
  });
  const migrate = (env = {}) => run(['migrate', '-c', join(folder, 'c.yaml')], { env });
  expect((await migrate()).stdout).toContain(join(folder, 'shop.db'));
  expect((await migrate({ POSTRIDER_DATABASE: join(folder, 'own.db') })).stdout).toContain('own.db');
  writeFileSync(join(folder, '.env'), 'POSTRIDER_DATABASE=shop#2.db');
  expect(await migrate()).toMatchObject({ code: 2, stderr: expect.stringContaining('in quotes') });
});

onSqlite('starting', (store) => {
  test('a start that fails changes nothing in the store', async () => {
    const { post, database } = await open(store, { queues: { a: { subscribe: 'old' } } });
    const taken = new URL((await startReceiver()).url).port;
    const changed = { database, server: { port: 0 }, queues: { a: { subscribe: 'new' }, b: { subscribe: 'new' } } };
    const email = { smtp: 'smtp://127.0.0.1', from: 'a@example.com', to: '{{ data', subject: 'a', text: 'a' };
    const failing = [
      { server: { port: Number(taken) } },
      { queues: { ...changed.queues, c: { subscribe: 'new', email } } },
      { endpoints: { allow: ['not a range'] } },
      { schedules: { s: { cron: '0 9 * * *', timeZone: 'BST', topic: 'new' } } },
    ].map((part) => run(['serve'], { cwd: folderWith({ 'postrider.json': JSON.stringify({ ...changed, ...part }) }) }));
    expect((await Promise.all(failing)).map(({ code }) => code)).toEqual([1, 2, 2, 2]);
    expect(await post.queues.definitions()).toMatchObject([{ name: 'a', options: { subscribe: 'old' } }]);
  });
});

onSqlite('stopping', (store) => {
  test.each(['SIGTERM', 'SIGHUP'])(
    '%s ends waiting claims, lets a delivery finish, and exits with 0',
    async (signal) => {
      const answers = [];
      const receiver = await startReceiver((response) => answers.push(response));
      const database = await store.database();
      const hook = { subscribe: 'a', webhook: { url: receiver.url, signingSecret: generateSigningSecret() } };
      const config = {
        database,
        server: { tokens: [{ token: 'shop', scopes: ['publish', 'consume'] }] },
        queues: { hook, idle: { subscribe: 'b' } },
      };
      const { url, child, ended, prints } = await serve([], {
        cwd: folderWith({ 'postrider.json': JSON.stringify(config) }),
      });
      const claim = fetch(`${url}/v1/queues/idle/claim`, {
        method: 'POST',
        headers: { authorization: 'Bearer shop' },
        body: '{"wait":"5m"}',
      });
      await publish(url, 'shop', 'a');
      await vi.waitFor(() => expect(answers).toHaveLength(1), 30_000);

      child.kill(signal);
      await prints(/Stopping/);
      expect(await (await claim).json()).toEqual({ items: [] });
      expect((await fetch(`${url}/readyz`)).status).toBe(503);
      expect((await publish(url, 'shop', 'c')).status).toBe(201);
      answers[0].end();
      expect((await ended).code).toBe(0);
      expect(await items((await open(store, { database })).post)).toMatchObject([{ state: 'delivered', attempts: 1 }]);
    },
  );
});

eachStore('the example', (store) => {
  test.runIf(hasTools)("runs the shop's fan-out from its file, with curl and Python", async () => {
    const [warehouse, smtp, secret] = [await startReceiver(), await startSmtp(), generateSigningSecret()];
    const database = await store.database();
    const services = { WAREHOUSE_URL: warehouse.url, WAREHOUSE_SECRET: secret, SMTP_URL: smtp.url };
    const { url } = await serve([], {
      cwd: EXAMPLE,
      env: { ...services, DATABASE_URL: database, POSTRIDER_TOKEN: 'shop', PROMOTION_DELAY: '200ms' },
    });
    const client = { cwd: EXAMPLE, env: { POSTRIDER_URL: url, POSTRIDER_TOKEN: 'shop' } };
    const curl = async (...args) =>
      expect(await launch('sh', ['publish.sh', ...args], client).ended).toMatchObject({ code: 0 });
    const order = (card) =>
      `{"id": 9007199254740993, "email": "customer@example.com", "item": "teapot", "card": "${card}"}`;
    launch('python3', ['consumer.py'], client);

    await curl('order/placed', 'A1', order('good'));
    await curl('order/placed', 'A1', order('good'));
    await curl('order/placed', 'A2', order('declined'));
    await vi.waitFor(() => expect([smtp.received.length, warehouse.requests.length]).toEqual([3, 1]), 40_000);
    expect(smtp.received.map(({ mail }) => mail.subject).sort()).toEqual([
      'Goes well with your teapot',
      'Order A2 did not go through',
      'Thank you for order A1',
    ]);
    expect(verify(secret, warehouse.requests[0])).toMatchObject({ type: 'order/paid' });
    expect(warehouse.requests[0].body).toContain('9007199254740993');

    await curl('order/refunded', 'A1', '{}');
    // The operator's commands need none of the destinations' variables.
    const { stdout } = await run(['show', 'A1'], { cwd: EXAMPLE, env: { DATABASE_URL: database } });
    expect(stdout).toMatch(/order\/placed.*authorize: delivered.*order\/paid.*survey: cancelled/s);
  });
});
