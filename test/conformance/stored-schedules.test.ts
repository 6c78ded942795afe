import { expect, test } from 'vitest';
import { z } from 'zod';
import { caller } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, range, refused, START } from '../support/scenes.js';
import { eachStore, onPostgres, onSqlite } from '../support/stores.js';

const queues = { reports: { subscribe: 'report/due' } };
const hourly = { cron: '0 * * * *', topic: 'report/due' };
const slots = async (post) => (await items(post)).map(({ headers }) => headers['postrider-slot']);
const hour = (n) => new Date(START + n * 3_600_000);

eachStore('stored schedules', (store) => {
  test("publish each customer's weekly report at their own time, until they are removed", async () => {
    const { post, clock } = await openAtRest(store, { queues });
    const seen = [];
    post.work({
      reports: ({ tenant, key, data, headers }) => void seen.push([tenant, key, data, headers, clock.now()]),
    });
    const weekly = {
      cron: '30 9 * * MON',
      timeZone: 'Asia/Tokyo',
      topic: 'report/due',
      data: [1],
      tenant: 'acme',
      key: 7,
    };
    const nextAt = new Date('2030-01-07T00:30:00Z');
    const item = { name: 'report:acme', ...weekly, key: '7', json: '[1]', nextAt };
    expect(await post.schedules.define('report:acme', weekly)).toEqual(item);
    expect(await post.schedules.get('report:acme')).toEqual(item);
    expect(await post.statistics.schedules()).toMatchObject([{ name: 'report:acme', nextAt, stored: true }]);
    await post.schedules.define('report:acme', { ...weekly, cron: '0 1 * * *', timeZone: 'UTC' });
    await clock.advance('1h');
    const headers = { 'postrider-schedule': 'report:acme', 'postrider-slot': hour(1).toISOString() };
    expect(seen).toEqual([['acme', '7', [1], headers, hour(1)]]);
    expect((await post.schedules.get('report:acme')).nextAt).toEqual(hour(25));
    expect([await post.schedules.remove('report:acme'), await post.schedules.remove('report:acme')]).toEqual([
      true,
      false,
    ]);
    expect(await post.schedules.get('report:acme')).toBeUndefined();
    expect(await post.statistics.schedules()).toEqual([]);
  });

  test('keep a due slot when defined again, and publish only the latest after a gap, in runDue and for pulls', async () => {
    const { post, clock } = await openAtRest(store, { queues });
    await post.schedules.define('a', hourly);
    await clock.advance('210m');
    expect((await post.schedules.define('a', { ...hourly, data: 'new' })).nextAt).toEqual(hour(1));
    expect(await post.runDue({ reports: () => {} })).toBe(1);
    await clock.advance('1h');
    expect(await post.pull.claim('reports')).toMatchObject([{ json: '"new"' }]);
    expect(await slots(post)).toEqual([hour(3).toISOString(), hour(4).toISOString()]);
  });

  test('are each published once by several instances, also to a queue that they have yet to learn of', async () => {
    const { post, clock, database, errors } = await openAtRest(store);
    const others = [await open(store, { clock, database }), await open(store, { clock, database })];
    const { tx, sql } = await caller(store, database);
    await sql('BEGIN');
    for (const n of range(1100)) await post.schedules.define(`s${n}`, { ...hourly, key: n }, { tx });
    await sql('COMMIT');
    await clock.advance('1h');
    await post.queues.define('reports', queues.reports);
    await Promise.all(others.map((other) => other.post.runDue({})));
    const keys = (await items(post)).map(({ key }) => Number(key));
    expect(keys.sort((a, b) => a - b)).toEqual(range(1100));
    expect([errors, ...others.map((other) => other.errors)].flat()).toEqual([]);
  });

  test('run on the real clock', async () => {
    const { post } = await open(store, { queues });
    post.work({ reports: () => {} });
    await post.schedules.define('often', { ...hourly, cron: '* * * * * *' });
    await eventually(async () => expect(await items(post, { state: 'delivered' })).not.toEqual([]));
  });

  test('are defined and removed with the transaction, and listed by page and tenant', async () => {
    const { post, database } = await openAtRest(store, { queues });
    const { tx, sql } = await caller(store, database);
    for (const name of ['c', 'a', 'b']) await post.schedules.define(name, { ...hourly, tenant: name === 'b' ? 2 : 1 });
    await sql('BEGIN');
    await post.schedules.define('d', hourly, { tx });
    expect(await post.schedules.remove('a', { tx })).toBe(true);
    await sql('ROLLBACK');
    const page = async (options) => {
      const { items, next } = await post.schedules.list(options);
      return [items.map(({ name }) => name).join(''), next];
    };
    expect(await page({ limit: 2 })).toEqual(['ab', 'b']);
    expect(await page({ limit: 2, after: 'b' })).toEqual(['c', undefined]);
    expect(await page({ tenant: 1 })).toEqual(['ac', undefined]);
    await refused(post.schedules.list({ tenant: undefined }), 'INVALID_FILTER');
  });

  test('are not held up by one that cannot be read', async () => {
    const { post, clock, database, errors } = await openAtRest(store, { queues });
    for (const name of ['bad', 'good']) await post.schedules.define(name, hourly);
    const table = store.kind === 'sqlite' ? 'postrider_schedules' : 'postrider.schedules';
    await (await caller(store, database)).sql(`UPDATE ${table} SET time_zone = 'Mars/Olympus' WHERE name = 'bad'`);
    await clock.advance('1h');
    expect(await post.runDue({ reports: () => {} })).toBe(1);
    expect(errors).toHaveLength(1);
  });
});

onSqlite('stored schedules', (store) => {
  test('answer at once in a synchronous transaction, and refuse bad definitions', async () => {
    const { post, database } = await openAtRest(store, { queues, topics: { 'report/due': z.number() } });
    const { tx } = await caller(store, database);
    const good = { ...hourly, data: 1 };
    tx.transaction(() => {
      expect(post.schedules.define('a', good, { tx }).nextAt).toEqual(hour(1));
      expect(post.schedules.remove('a', { tx })).toBe(true);
      expect(() => post.schedules.define('a', hourly, { tx })).toThrow('does not fit the schema');
    })();
    await refused(post.schedules.define('a', { ...good, cron: '61 * * * *' }), 'INVALID_OPTION', 'Schedule "a": cron');
    await refused(
      post.schedules.define('a', { ...good, timezone: 'UTC' }),
      'INVALID_OPTION',
      'Did you mean "timeZone"',
    );
    await refused(post.schedules.define('a', { ...good, topic: 'other' }), 'INVALID_TOPIC');
    await refused(post.schedules.define('', good), 'INVALID_OPTION');
  });
});

onPostgres('stored schedules', (store) => {
  test('are not held up by one that an open transaction is changing', async () => {
    const { post, clock, database } = await openAtRest(store, { queues });
    for (const name of ['held', 'free']) await post.schedules.define(name, hourly);
    await clock.advance('1h');
    const { tx, sql } = await caller(store, database);
    await sql('BEGIN');
    await post.schedules.define('held', hourly, { tx });
    expect(await post.runDue({ reports: () => {} })).toBe(1);
    await sql('COMMIT');
    expect(await post.runDue({ reports: () => {} })).toBe(1);
  });
});
