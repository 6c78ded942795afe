import { existsSync } from 'node:fs';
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

onSqlite('stopping', (store) => {
  test('SIGTERM ends waiting claims, lets a running delivery finish, and exits with 0', async () => {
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

    child.kill('SIGTERM');
    await prints(/Stopping/);
    expect(await (await claim).json()).toEqual({ items: [] });
    expect((await fetch(`${url}/readyz`)).status).toBe(503);
    expect((await publish(url, 'shop', 'c')).status).toBe(201);
    answers[0].end();
    expect((await ended).code).toBe(0);
    expect(await items((await open(store, { database })).post)).toMatchObject([{ state: 'delivered', attempts: 1 }]);
  });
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
