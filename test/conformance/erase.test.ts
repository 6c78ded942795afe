import { existsSync, readFileSync } from 'node:fs';
import { GiveUp, Throttled } from 'postrider';
import { Suppressions } from 'postrider/email';
import { httpApi } from 'postrider/http';
import { expect, test } from 'vitest';
import { serving } from '../destinations/serving.js';
import { caller, everyRow } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, holding, numbered, range, refused, states } from '../support/scenes.js';
import { eachStore, onSqlite } from '../support/stores.js';

const TRACE = /canary/i;
const table = (store, name) => `postrider${store.kind === 'sqlite' ? '_' : '.'}${name}`;

function bytes(database) {
  const files = [database, `${database}-wal`].filter((file) => existsSync(file));
  return files.map((file) => readFileSync(file, 'latin1')).join();
}

/** The text around each trace, so that a failure says where it is. */
const traces = (text) => text.match(new RegExp(`.{0,80}${TRACE.source}.{0,40}`, 'gi'))?.slice(0, 3) ?? [];

eachStore('erase', (store) => {
  test("takes all of a tenant's, leaves everybody else's, and can be repeated", async () => {
    const queues = {
      mail: { subscribe: 'job/mail', secrets: true, deadTopic: 'died', perTenant: { rate: '1000/s' } },
      line: { subscribe: 'job/line', ordered: true },
    };
    const { post, database, endpoints, create, clock, publish, errors } = await serving(store, { queues });
    const { sql } = await caller(store, database);
    const api = httpApi(post, { token: 't', endpoints, publicUrl: 'https://example.com' });
    for (const tenant of ['canary', 'other']) {
      await endpoints.remove((await create({ tenant })).id);
      await create({ tenant });
      await publish(tenant, tenant);
      const send = (topic, data, more = {}) => post.publish(topic, [data, tenant], { tenant, key: tenant, ...more });
      await send('job/mail', 'note', { idempotencyKey: tenant, secret: { code: tenant } });
      for (const what of ['result', 'die', 'throttle']) await send('job/mail', what);
      await send('job/line', 'later', { replace: true });
      await send('job/line', 'later');
      await send('unrouted', 0);
      const whenEnded = { topic: 'ended', tenant, data: tenant };
      await post.publishMany([{ topic: 'job/mail', data: tenant, tenant, delay: '1d' }], { whenEnded });
      await post.schedules.define(tenant, { cron: '@yearly', topic: 'job/mail', tenant });
      await post.tenants.set(tenant, { weight: 2 });
      await new Suppressions(post).add(`${tenant}@example.com`, { tenant });
      await api.portalSession({ tenant });
      await sql(
        `INSERT INTO ${table(store, 'audit_log')} (at, actor, action, tenant, details) VALUES (1, 'a', 'b', '${tenant}', '{}')`,
      );
    }
    post.work({
      mail(delivery) {
        const [what, tenant] = delivery.data;
        if (what === 'die') throw new GiveUp(tenant);
        if (what === 'throttle') throw new Throttled('1h');
        if (what === 'note') delivery.note(tenant);
        else delivery.result = tenant;
      },
    });
    await clock.advance('10ms');
    const others = async () => [
      await items(post, { tenant: 'other' }),
      (await everyRow(store, database)).match(/{[^{}]*other[^{}]*}/g).length,
    ];
    const before = await others();
    expect(await states(post, { tenant: 'canary' })).toEqual(expect.arrayContaining(['delivered', 'dead', 'waiting']));

    expect(await post.erase({ tenant: 'canary' })).toEqual({ messages: 10, running: 0 });
    expect(traces(await everyRow(store, database))).toEqual([]);
    if (store.kind === 'sqlite') expect(traces(bytes(database))).toEqual([]);
    expect(await others()).toEqual(before);
    expect((await endpoints.list()).map(({ tenant }) => tenant)).toEqual(['other']);
    expect(await post.erase({ tenant: 'canary' })).toEqual({ messages: 0, running: 0 });
    expect((await post.publish('order/paid', 1, { tenant: 'canary' })).deliveries).toEqual([]);
    await clock.advance();
    expect(errors).toEqual([]);
  });

  test("takes a person's key in one tenant or all, with its idempotency keys, and nothing else", async () => {
    const { post, database } = await openAtRest(store, { queues: { mail: { subscribe: 'mail' } } });
    const send = (tenant, key) => post.publish('mail', key, { tenant, key, idempotencyKey: `${key}@example.com` });
    for (const tenant of ['a', 'b', undefined]) for (const key of ['canary', 'kept']) await send(tenant, key);
    await post.runDue({ mail: (delivery) => delivery.note(delivery.key) });
    await post.tenants.set('a', { weight: 2 });
    await post.schedules.define('a', { cron: '@daily', topic: 'mail', tenant: 'a' });
    await post.schedules.define('p', { cron: '@daily', topic: 'mail', tenant: 'a', key: 'canary' });

    expect(await post.erase({ tenant: 'a', key: 'canary' })).toEqual({ messages: 1, running: 0 });
    expect((await send('b', 'canary')).duplicate).toBe(true);
    expect(await post.erase({ key: 'canary' })).toEqual({ messages: 2, running: 0 });
    expect(traces(await everyRow(store, database))).toEqual([]);
    expect((await items(post)).map(({ history }) => history[0].note)).toEqual(['kept', 'kept', 'kept']);
    expect((await send('a', 'kept')).duplicate).toBe(true);
    expect(await post.tenants.get('a')).toBeDefined();
    expect((await post.schedules.list()).items).toMatchObject([{ name: 'a' }]);
    for (const filter of [{}, undefined, { tenant: undefined, key: 'kept' }])
      await refused(post.erase(filter), 'INVALID_FILTER');
    await refused(post.erase({ tenant: 'a', queue: 'mail' }), 'INVALID_OPTION');
  });

  test.each([{ key: 'canary:7' }, { tenant: 'a', key: 'canary:7' }])(
    'takes the idempotency keys that name %o after their messages have been pruned',
    async (filter) => {
      const { post, clock, database } = await openAtRest(store, { queues: { mail: { subscribe: 'mail' } } });
      const send = (key, idempotencyKey) => post.publish('mail', 0, { tenant: 'a', key, idempotencyKey });
      for (const name of ['canary:7', 'hello:canary:7', 'canary:7/2', 'canary:77 to canary:7'])
        await send('canary:7', name);
      const others = ['hello:canary:77', 'xcanary:7'];
      for (const name of others) await send('other', name);
      post.work({ mail: () => Promise.reject(new GiveUp('No')) });
      await clock.advance();
      await post.deliveries.discard({ queue: 'mail' });
      await clock.advance('1m');
      await eventually(async () => expect((await post.messages.list()).items).toEqual([]));

      await post.erase(filter);
      expect(await everyRow(store, database)).not.toMatch(/\bcanary:7\b|u001fcanary:7\b/);
      for (const name of others) expect((await send('other', name)).duplicate).toBe(true);
    },
  );

  test("leaves another key's idempotency keys, however alike they are", async () => {
    const queues = { kept: { subscribe: 'kept' }, brief: { subscribe: 'brief', keep: '1s' } };
    const { post, clock } = await openAtRest(store, { queues });
    const messages = [
      { topic: 'kept', data: 0, key: 9, idempotencyKey: 7 },
      { topic: 'kept', data: 0, idempotencyKey: 'for:ann' },
      { topic: 'brief', data: 0, key: 9, idempotencyKey: 'order:7' },
      { topic: 'brief', data: 0, tenant: 'b', key: 'ann', idempotencyKey: 'for:bo' },
    ];
    await post.publishMany(messages);
    post.work({ '*': () => {} });
    await clock.advance('1m');
    await eventually(async () => expect((await post.messages.list()).items).toHaveLength(2));

    for (const filter of [{ key: 7 }, { key: 'ann' }, { tenant: 'a', key: 'bo' }]) await post.erase(filter);
    expect((await post.publishMany(messages)).map(({ duplicate }) => duplicate)).toEqual(Array(4).fill(true));
  });

  test('stores nothing of the attempts in flight, whose neighbours keep their lease and whose group ends', async () => {
    const queues = { jobs: { subscribe: 'job', deadTopic: 'died' }, ended: { subscribe: 'ended' } };
    const { post, database, logs } = await open(store, { queues });
    const { tx, sql } = await caller(store, database);
    const endings = {
      note: (delivery) => delivery.note('canary'),
      result: (delivery) => Object.assign(delivery, { result: 'canary' }),
      fail: () => Promise.reject(new Error('canary')),
      die: () => Promise.reject(new GiveUp('canary')),
      throttle: () => Promise.reject(new Throttled('1h')),
      async complete(delivery) {
        delivery.result = 'canary';
        await sql('BEGIN');
        await delivery.complete(tx);
        await sql('COMMIT');
      },
    };
    const theirs = Object.keys(endings).map((data) => ({ topic: 'job', data, key: 'canary' }));
    const waiting = { topic: 'job', data: 0, key: 'canary', delay: '1h' };
    await post.publishMany([...theirs, waiting, ...numbered(2, 'job')], { whenEnded: { topic: 'ended' } });
    const gate = holding();
    post.work({
      async jobs(delivery) {
        await gate(delivery);
        return endings[delivery.data]?.(delivery);
      },
    });
    await gate.settlesAt(8);
    const erased = gate.running.filter(({ delivery }) => delivery.key);
    const signals = erased.map(({ delivery }) => delivery.signal);

    expect(await post.erase({ key: 'canary' })).toEqual({ messages: 7, running: 6 });
    expect((await post.deliveries.count()).count).toBe(2);
    await eventually(() => expect(signals.every(({ aborted }) => aborted)).toBe(true));
    for (const { delivery } of erased) delivery.progress = 'canary';
    await gate.settlesAt(8);
    await gate.settlesAt(8);
    expect(traces(await everyRow(store, database))).toEqual([]);
    for (const { resolve } of erased) resolve();
    await eventually(async () => expect(await sql(`SELECT 1 FROM ${table(store, 'deliveries')}`)).toHaveLength(2));
    expect(gate.running.filter(({ delivery }) => !delivery.key && delivery.signal.aborted)).toEqual([]);
    gate.open();
    await eventually(async () => expect(await states(post)).toEqual(['delivered', 'delivered', 'waiting']));
    expect(gate.started).toHaveLength(8);
    expect((await post.deliveries.count()).count).toBe(3);
    expect(traces(await everyRow(store, database))).toEqual([]);
    if (store.kind === 'sqlite') expect(traces(bytes(database))).toEqual([]);
    expect(logs.filter(({ message }) => /lease/.test(message))).toEqual([]);
  });

  test('lets a pull consumer settle what it holds, and frees the ordered key', async () => {
    const { post, database } = await openAtRest(store, { queues: { line: { subscribe: 'job', ordered: true } } });
    await post.publishMany(numbered(2, 'job', { tenant: 'canary', key: 'k' }));
    const [{ receipt }] = await post.pull.claim('line');
    expect(await post.erase({ tenant: 'canary' })).toEqual({ messages: 2, running: 1 });
    expect(await post.pull.extend([receipt])).toEqual(['cancelled']);
    expect(await post.pull.settle([{ receipt, outcome: 'fail', error: 'canary' }])).toEqual(['cancelled']);
    expect(traces(await everyRow(store, database))).toEqual([]);
    await post.publish('job', 'again', { tenant: 'canary', key: 'k' });
    expect(await post.pull.claim('line')).toMatchObject([{ json: '"again"' }]);
  });

  test('ends a running delivery whose lease then lapses, and never gives it out again', async () => {
    const { post, database, errors } = await open(store, { queues: { jobs: { subscribe: 'job', deadTopic: 'job' } } });
    const { sql } = await caller(store, database);
    await post.publish('job', 'canary', { key: 'canary' });
    await post.pull.claim('jobs');
    expect((await post.erase({ key: 'canary' })).running).toBe(1);
    await sql(`UPDATE ${table(store, 'claims')} SET expires_at = 1`);
    expect(await post.pull.claim('jobs')).toEqual([]);
    expect(await sql(`SELECT 1 FROM ${table(store, 'deliveries')}`)).toEqual([]);
    expect((await post.deliveries.count()).count).toBe(0);
    expect(errors).toEqual([]);
  });

  test('takes many steps beside a busy worker, or all in one transaction', async () => {
    const { post, database, errors } = await open(store, { queues: { jobs: { subscribe: 'job' } } });
    const of = (n) => (n % 10 === 0 ? 'other' : 'canary');
    await post.publishMany(range(5000).map((n) => ({ topic: 'job', data: of(n), tenant: of(n), idempotencyKey: n })));
    const { tx, sql } = await caller(store, database);
    await sql('BEGIN');
    const erased = post.erase({ tenant: 'canary' }, { tx });
    expect(store.kind === 'sqlite' ? erased : await erased).toEqual({ messages: 4500, running: 0 });
    await sql('ROLLBACK');

    const ran = [];
    post.work({ jobs: ({ id, tenant }) => void (tenant === 'other' && ran.push(id)) });
    expect((await post.erase({ tenant: 'canary' })).messages).toBe(4500);
    await eventually(async () => expect(await states(post)).toEqual(Array(500).fill('delivered')));
    expect(ran).toHaveLength(500);
    expect(traces(await everyRow(store, database))).toEqual([]);
    expect(errors).toEqual([]);
  });
});

onSqlite('erase', (store) => {
  test.each([false, true])(
    "overwrites what pruning left in a file with the application's tables (tx: %s)",
    async (joined) => {
      const { post, clock, database } = await openAtRest(store, { queues: { jobs: { subscribe: 'job' } }, keep: '1s' });
      const { tx } = await caller(store, database);
      tx.exec("CREATE TABLE users (name TEXT); INSERT INTO users (rowid, name) VALUES (7, 'someone')");
      const message = { topic: 'job', data: 'canary '.repeat(1500), tenant: 'canary' };
      await post.publishMany([...Array(100).fill(message), { ...message, delay: '1d' }]);
      const worker = post.work({ jobs: () => {} });
      await clock.advance('1m');
      await worker.stop();
      expect(await states(post)).toEqual(['waiting']);
      if (joined) tx.transaction(() => post.erase({ tenant: 'canary' }, { tx }))();
      else await post.erase({ tenant: 'canary' });
      if (joined) await post.close();
      expect(tx.prepare('SELECT rowid FROM users').pluck().all()).toEqual([7]);
      expect(traces(bytes(database))).toEqual([]);
    },
  );
});
