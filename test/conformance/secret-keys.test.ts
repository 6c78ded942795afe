import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { query } from '../support/postgres.js';
import { range } from '../support/scenes.js';
import { varied } from '../support/staging.js';
import { eachStore } from '../support/stores.js';

const [OLD, NEW] = [randomBytes(32).toString('base64'), randomBytes(32)];
const CANARY = 'canary-7f3a9c';
const secret = { link: CANARY };
const queues = { q: { subscribe: 'a', secrets: true } };
const withSettings = { q: { subscribe: 'a', settings: { token: CANARY, nested: [1, null] } } };

/** Everything that the database holds, as text. */
async function dump(store, database) {
  if (store.kind === 'postgres') {
    return (await query(database, "SELECT schema_to_xml('postrider', true, false, '') AS text"))[0].text;
  }
  const files = [database, `${database}-wal`].filter(existsSync);
  return files.map((file) => readFileSync(file, 'latin1')).join();
}

/** Runs what is due, and gives one field of each delivery. */
async function received(post, field) {
  const values = [];
  await post.runDue({ q: (delivery) => void values.push(delivery[field]) });
  return values;
}

eachStore('secretKeys', (store) => {
  test.each([
    [undefined, true],
    [[OLD], false],
  ])('decide whether the database holds a secret in the clear (%#)', async (secretKeys, plain) => {
    const { post, database } = await open(store, { queues, secretKeys });
    const odd = { ...secret, '': '\0\ud83d"é' };
    await post.publish('a', 1, { secret: odd });
    expect((await dump(store, database)).includes(CANARY)).toBe(plain);
    expect(await post.statistics.inspect()).toMatchObject({ plainSecrets: Number(plain) });
    expect(await received(post, 'secret')).toEqual([odd]);
  });

  test('rotate: the first encrypts, and all decrypt', async () => {
    const { post: plain, database, clock } = await openAtRest(store, { queues });
    const using = async (...secretKeys) => (await openAtRest(store, { database, clock, secretKeys })).post;
    const [old, both, fresh] = [await using(OLD), await using(NEW, OLD), await using(NEW)];
    await plain.publish('a', 1, { secret: { by: 'plain' } });
    await old.publish('a', 1, { secret: { by: 'old' } });
    expect(await received(both, 'secret')).toEqual([{ by: 'plain' }, { by: 'old' }]);
    await both.publish('a', 1, { secret: { by: 'both' } });
    expect(await received(fresh, 'secret')).toEqual([{ by: 'both' }]);
  });

  test.each([
    ['another key', [OLD]],
    ['no key', undefined],
  ])('a worker with %s says so, spends nothing and leaves the delivery for one that has it', async (_, secretKeys) => {
    const { post, database, clock } = await openAtRest(store, { queues, secretKeys: [NEW] });
    const lacking = await openAtRest(store, { database, clock, secretKeys });
    await post.publishMany(varied(4, 'a', (n) => (n < 3 ? { secret } : {})));
    const got = [];
    const worker = lacking.post.work({ q: ({ data }) => void got.push(data) });
    await clock.advance('5m');
    await worker.stop();
    expect(got).toEqual([3]);
    expect(await items(post, { state: 'waiting' })).toMatchObject(
      Array(3).fill({ attempts: 0, secretState: 'present' }),
    );
    expect(lacking.logs).toContainEqual(
      expect.objectContaining({ level: 'warn', message: expect.stringContaining('secretKeys') }),
    );
    await clock.advance('1m');
    expect(await received(post, 'secret')).toEqual(Array(3).fill(secret));
  });

  test('a worker that lacks the key does not break the order of a key', async () => {
    const ordered = { q: { ...queues.q, ordered: true } };
    const { post, database, clock } = await openAtRest(store, { queues: ordered, secretKeys: [NEW] });
    await post.publishMany(varied(3, 'a', (n) => ({ key: 'k', secret: n === 0 ? secret : undefined })));
    expect(await received((await openAtRest(store, { database, clock })).post, 'data')).toEqual([]);
    await clock.advance('1m');
    expect(await received(post, 'data')).toEqual(range(3));
  });

  test('weak or missing keys are refused without being shown', async () => {
    const database = await store.database();
    for (const secretKeys of [[], [CANARY], [undefined], [OLD, ''], CANARY.repeat(3)]) {
      const error = await open(store, { database, secretKeys }).catch((error) => error);
      expect(error).toMatchObject({ code: 'INVALID_OPTION' });
      expect(inspect(error)).not.toContain(CANARY);
    }
  });
});

eachStore("a queue's settings", (store) => {
  test('reach its handler as they stand now, and are encrypted, unlisted and unlogged', async () => {
    const { post, database, clock, logs } = await openAtRest(store, { queues: withSettings, secretKeys: [OLD] });
    const server = await openAtRest(store, { database, clock, secretKeys: [OLD] });
    const deliveries = [];
    server.post.work({ q: (delivery) => void deliveries.push(delivery) });
    await post.publishMany(varied(2, 'a', (n) => ({ delay: n * 1000 })));
    await clock.advance(0);
    await post.queues.update('q', (old) => ({ ...old, settings: { token: `${old.settings.token}2` } }));
    await post.queues.update('q', (old) => ({ ...old, timeout: '1m' }));
    await clock.advance('1s');
    expect(deliveries.map(({ settings }) => settings)).toEqual([withSettings.q.settings, { token: `${CANARY}2` }]);
    expect((await server.post.queues.get('q')).settings).toEqual({ token: `${CANARY}2` });
    const visible = [logs, server.logs, deliveries, await post.queues.list(), await items(post)];
    expect(inspect(visible, { depth: 9 }) + JSON.stringify(visible) + (await dump(store, database))).not.toContain(
      CANARY,
    );
  });

  test('survive a process that lacks the key, and move to a new key when defined again', async () => {
    const { post, database, clock } = await openAtRest(store, { queues: withSettings, secretKeys: [OLD] });
    const { post: fresh } = await openAtRest(store, { database, clock, secretKeys: [NEW] });
    await fresh.queues.pause('q');
    await fresh.queues.resume('q');
    await expect(fresh.queues.update('q', (old) => old)).rejects.toThrow(/secretKeys/);
    await post.publish('a', 1);
    expect(await received(fresh, 'settings')).toEqual([]);
    await openAtRest(store, { database, clock, queues: withSettings, secretKeys: [NEW, OLD] });
    await clock.advance('1m');
    expect(await received(fresh, 'settings')).toEqual([withSettings.q.settings]);
  });

  test('are refused if JSON would spoil them', async () => {
    const { post } = await open(store);
    for (const settings of ['text', [], { n: Number.NaN }, { map: new Map() }]) {
      await expect(post.queues.define('q', { subscribe: 'a', settings })).rejects.toMatchObject({
        name: 'PostriderError',
      });
    }
  });
});
