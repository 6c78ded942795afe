import { expect, test } from 'vitest';
import { z } from 'zod';
import { run } from '../cli/command.js';
import { sql } from '../faults/scene.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, queuesNamed } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const V1 = { mail: { subscribe: ['order/paid'], concurrency: 8 } };
const V2 = { mail: { subscribe: ['order/paid', 'order/shipped'], concurrency: 8 } };

const optionsOf = async (post) => (await post.queues.get('mail')).options;

eachStore('a rolling deploy', (store) => {
  const starter = async () => {
    const database = await store.database();
    return Object.assign(async (queues, more = {}) => (await open(store, { database, queues, ...more })).post, {
      database,
    });
  };

  test('keeps the newer declaration while its process lives, and gives way to a rollback by itself', async () => {
    const start = await starter();
    await (await start(V1)).close();
    const [newer, sibling] = [await start(V2), await start(V2)];
    const older = await start(V1);
    expect((await newer.publish('order/shipped', 1)).deliveries).toHaveLength(1);
    await newer.close();
    await (await start(V1)).close();
    expect(await optionsOf(older)).toEqual(V2.mail);

    await sibling.close();
    await eventually(async () => expect(await optionsOf(older)).toEqual(V1.mail));
    await start(V2);
    expect(await optionsOf(older)).toEqual(V2.mail);
  });

  test('gives way to the older declaration once a newer process that was killed has been silent', async () => {
    const start = await starter();
    await (await start(V1)).close();
    await (await start(V2)).close();
    // A process that is killed leaves its last report behind.
    await sql(start.database, `update $processes set seen_at = ${Date.now()}`);
    const older = await start(V1);
    expect(await optionsOf(older)).toEqual(V2.mail);
    await sql(start.database, 'update $processes set seen_at = seen_at - 20000');
    await eventually(async () => expect(await optionsOf(older)).toEqual(V1.mail));
  });

  test("keeps an operator's change and a pause until the declaration itself changes", async () => {
    const start = await starter();
    const first = await start(V1);
    await first.queues.update('mail', (options) => ({ ...options, concurrency: 2 }));
    await first.queues.pause('mail');
    await first.close();
    const reordered = await start({
      mail: { concurrency: 8, subscribe: ['order/paid'] },
      other: { subscribe: 'other' },
    });
    expect(await optionsOf(reordered)).toMatchObject({ concurrency: 2 });
    expect(await (await start(V2)).queues.get('mail')).toMatchObject({ options: V2.mail, paused: true });
  });

  test("keeps an operator's change through a rotation of keys", async () => {
    const start = await starter();
    const queues = { mail: { ...V1.mail, settings: { password: 'canary' } } };
    const [a, b] = ['a', 'b'].map((letter) => letter.repeat(32));
    const first = await start(queues, { secretKeys: [a] });
    await first.queues.update('mail', (options) => ({ ...options, concurrency: 2 }));
    await first.close();
    await (await start(queues, { secretKeys: [b, a] })).close();
    const last = await start(queues, { secretKeys: [b] });
    expect(await last.queues.get('mail')).toMatchObject({
      options: { concurrency: 2 },
      settings: queues.mail.settings,
    });
  });

  test('leaves a topic that a worker does not know for one that does', async () => {
    const paid = { 'order/paid': z.object({ id: z.number() }) };
    const { post: older, database, clock } = await openAtRest(store, { queues: V1, topics: paid });
    const { post: newer } = await open(store, {
      database,
      clock,
      queues: V2,
      topics: { ...paid, 'order/shipped': z.string() },
    });
    await newer.publishMany([
      { topic: 'order/shipped', data: 'parcel' },
      { topic: 'order/paid', data: { id: 1 } },
    ]);
    const got = [];
    await older.runDue({ mail: ({ topic }) => got.push(`older ${topic}`) });
    expect(await items(newer, { topic: 'order/shipped' })).toMatchObject([
      { state: 'waiting', history: [{ outcome: 'failed', error: expect.stringContaining('lacks "order/shipped"') }] },
    ]);
    await clock.advance('1m');
    await newer.runDue({ mail: ({ topic }) => got.push(`newer ${topic}`) });
    expect(got).toEqual(['older order/paid', 'newer order/shipped']);
  });

  test.each([
    ['order/*', '*/paid', 'order/shipped'],
    ['*/paid', 'order/>', 'invoice/paid'],
    ['eu/>', '*/order/pa*', 'eu/order/shipped'],
    ['order/pa*', '*/paid*', 'order/packed'],
  ])('leaves it too where the queue has %j and the topics %j', async (subscribe, known, unknown) => {
    const queues = { mail: { subscribe } };
    const { post: older, database, clock } = await openAtRest(store, { queues, topics: { [known]: z.number() } });
    const { post: newer } = await open(store, { database, clock });
    await newer.publish(unknown, 'unchecked');
    expect(await older.runDue({ mail() {} })).toBe(0);
    expect(await items(newer)).toMatchObject([{ state: 'waiting', history: [{ outcome: 'failed' }] }]);
  });

  test('names a queue that no code declares any more, at start and in doctor', async () => {
    const start = await starter();
    await start(queuesNamed(['theirs']));
    const before = await start(queuesNamed(['mail', 'dropped']));
    await before.queues.define('dynamic', { subscribe: 'dynamic' });
    await before.close();
    const { post, logs } = await open(store, { database: start.database, queues: queuesNamed(['mail']) });
    expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([
      { name: 'dropped', hint: expect.stringContaining('queues.remove') },
    ]);
    const { findings } = JSON.parse((await run(['doctor', '--json', '-d', start.database])).stdout);
    expect(findings.filter(({ check }) => check === 'undeclared')).toMatchObject([
      { text: expect.stringContaining('"dropped"') },
    ]);
    await post.queues.remove('dropped');
    expect((await post.statistics.inspect()).undeclaredQueues).toEqual([]);
  });
});
