import { statSync } from 'node:fs';
import { Endpoints } from 'postrider/webhook';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LOOPBACK } from '../destinations/serving.js';
import { client } from '../http/client.js';
import { everyRow, tables } from '../support/caller.js';
import { items, open } from '../support/post.js';
import { eventually, queuesNamed, refused } from '../support/scenes.js';
import { eachStore, onPostgres, onSqlite } from '../support/stores.js';

const queues = queuesNamed(['reset'], { secrets: true });
const secret = { link: 'canary' };
const [RIGHT, WRONG] = ['r', 'w'].map((letter) => letter.repeat(32));
const NEEDS_A_KEY = /needs secretKeys.*openssl rand -base64 32/;

beforeEach(() => void vi.stubEnv('POSTRIDER_SECRET_KEYS', undefined));
afterEach(() => void vi.unstubAllEnvs());

onPostgres('with no secretKeys', (store) => {
  test('a queue with secrets is refused before anything is written', async () => {
    const database = await store.database();
    await refused(open(store, { database, queues }), 'INVALID_OPTION', NEEDS_A_KEY);
    vi.stubEnv('POSTRIDER_SECRET_KEYS', '');
    await refused(open(store, { database, queues }), 'INVALID_OPTION', /secretKeys|POSTRIDER_SECRET_KEYS/);
    expect(await tables(store, database)).toEqual([]);
  });

  test('so is every other way to store a secret, but one that is stored is delivered', async () => {
    const { post: plain, database } = await open(store, {
      queues: { ...queues, other: { subscribe: 'other' } },
      secretKeys: 'none',
    });
    await plain.publish('reset', 1, { secret });
    const { post } = await open(store, { database });
    const ways = [
      () => post.publish('reset', 2, { secret }),
      () =>
        post.publishMany([
          { topic: 'other', data: 3 },
          { topic: 'reset', data: 3, secret },
        ]),
      () => post.queues.define('new', queues.reset),
      () => post.queues.update('other', (options) => ({ ...options, secrets: true })),
      () => new Endpoints(post, LOOPBACK).create({ url: 'http://127.0.0.1/', subscribe: 'a', tenant: 't' }),
    ];
    for (const way of ways) await refused(way, 'INVALID_OPTION', NEEDS_A_KEY);
    const got = [];
    await post.runDue({ reset: (delivery) => got.push(delivery.secret) });
    expect([got, (await items(post)).length]).toEqual([[secret], 1]);
  });
});

onSqlite('with no secretKeys', (store) => {
  test('a secret is stored, in a file for its owner alone', async () => {
    const { post, database } = await open(store, { queues });
    await post.publish('reset', 1, { secret });
    expect(['', '-wal'].map((suffix) => statSync(database + suffix).mode & 0o777)).toEqual([0o600, 0o600]);
  });
});

eachStore('keys from the environment', (store) => {
  test('encrypt, and a wrong one shows in the log, the health and /healthz before any delivery is due', async () => {
    vi.stubEnv('POSTRIDER_SECRET_KEYS', `${RIGHT}, ${WRONG}`);
    const right = await open(store, { queues });
    await right.post.publish('reset', 1, { secret, delay: '1h' });
    expect(await everyRow(store, right.database)).not.toContain('canary');

    vi.stubEnv('POSTRIDER_SECRET_KEYS', WRONG);
    const { post, logs } = await open(store, { database: right.database, queues });
    expect(logs).toMatchObject([
      { level: 'error', message: expect.stringContaining('secretKeys lacks'), queues: ['reset'] },
    ]);
    const [worker, sound] = [post, right.post].map((one) => one.work({ reset() {} }));
    await eventually(() =>
      expect(worker.health()).toMatchObject({
        healthy: false,
        problems: [expect.stringContaining('secretKeys lacks')],
      }),
    );
    expect((await client(post, { worker }).call('GET /healthz')).status).toBe(503);
    expect([sound.health().healthy, right.logs]).toEqual([true, []]);
  });
});
