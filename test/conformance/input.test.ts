import { RetryAfter, Snooze } from 'postrider';
import { TestClock } from 'postrider/testing';
import { expect, test } from 'vitest';
import { sql } from '../faults/scene.js';
import { items, open, openAtRest } from '../support/post.js';
import { refused } from '../support/scenes.js';
import { eachStore, onSqlite } from '../support/stores.js';

const queues = { q: { subscribe: 'a' } };

eachStore('keys and tenants', (store) => {
  test('whole numbers and BigInts stand for their text everywhere', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: { q: { subscribe: 'a', tenant: 7n } },
      schedules: { s: { cron: '0 * * * *', topic: 'a', tenant: 7 } },
    });
    await post.publish('a', 1, { tenant: 7, key: 9007199254740993n, idempotencyKey: 0 });
    const again = [{ topic: 'a', data: 1, tenant: '7', idempotencyKey: '0' }];
    expect(await post.publishMany(again)).toMatchObject([{ duplicate: true }]);
    await clock.advance('1h');
    expect(await items(post, { tenant: 7n })).toMatchObject([
      { tenant: '7', key: '9007199254740993' },
      { tenant: '7' },
    ]);
    expect(await post.deliveries.cancel({ key: 9007199254740993n, tenant: 7 })).toMatchObject({ cancelled: 1 });
    expect((await post.queues.route('a', 7)).queues).toHaveLength(1);
    expect((await post.queues.get('q')).options.tenant).toBe('7');
    for (const key of [1.5, Number.NaN, 2 ** 53, true]) {
      await refused(post.publish('a', 1, { key }), 'INVALID_OPTION', 'key');
      await refused(post.deliveries.cancel({ key }), 'INVALID_OPTION', 'key');
    }
  });
});

onSqlite('input', (store) => {
  test('times and durations are read in their usual forms', async () => {
    const { post } = await openAtRest(store, { queues });
    const times = [
      ...['2030-01-05 09:00:00+00:00', '2030-01-05T10:00:00+0100', '2030-01-05 10:00:00.000000+01'],
      ...['2030-01-05 10:00:00 +0100', '2030-01-05 09:00:00 UTC', '2030-01-05t09:00z'],
      ...['2030-01-05T10:00:00+01:00[Europe/Paris]', '2030-01-05T10:00[Europe/Paris][u-ca=iso8601]'],
    ];
    const options = [...times.map((at) => ({ at })), ...['P4DT9H', 'PT6300M'].map((delay) => ({ delay }))];
    await post.publishMany(options.map((one) => ({ topic: 'a', data: 1, ...one })));
    expect((await items(post)).map(({ dueAt }) => dueAt)).toEqual(options.map(() => new Date('2030-01-05T09:00Z')));
    const doubtful = ['2030-01-05', '2030-01-05 09:00', '2030-02-30T09:00Z', '2030-01-05T10:00+05:00[Europe/Paris]'];
    for (const at of doubtful) await refused(post.publish('a', 1, { at }), 'INVALID_OPTION', 'with a zone');
    await refused(post.publish('a', 1, { delay: 'P1M' }), 'INVALID_DURATION', 'Months');
    await refused(post.publish('a', 1, { delay: '5000' }), 'INVALID_DURATION', "'5000ms'");
  });

  test.each([
    [{ delay: '1893456000000' }, 'a point in time'],
    [{ delay: new Date('2030-01-01T00:00Z') }, 'a point in time'],
    [{ delay: '-PT1M' }, /"-PT1M"\.$/],
    [{ at: '1893456000000' }, 'as a number'],
    [{ at: '2030-07-05T10:00+01:00[Europe/Paris]' }, 'offset'],
    [{ at: '2030-03-31T02:30[Europe/Paris]' }, 'daylight saving'],
  ])('the refusal of %j names its cause', async (options, words) => {
    const { post } = await open(store, { queues });
    await expect(post.publish('a', 1, options)).rejects.toThrow(words);
  });

  test.each([undefined, '1995-06-01T00:00Z', '2030-01-01T00:00Z'])('wrong units are refused at %s', async (start) => {
    const clock = start && new TestClock(start);
    const { post } = await open(store, { queues, clock });
    const now = clock?.now().getTime() ?? Date.now();
    const seconds = Math.floor(now / 1000);
    for (const call of [
      () => post.publish('a', 1, { at: seconds }),
      () => post.deliveries.list({ since: seconds }),
      () => post.deliveries.cancel({ until: seconds + 0.5 }),
      () => post.deliveries.reschedule({ queue: 'q' }, { at: seconds }),
      () => post.queues.replay('q', { since: seconds }),
    ]) {
      await refused(call(), 'INVALID_OPTION', 'Unix seconds');
    }
    await refused(post.publish('a', 1, { at: 60_000 }), 'INVALID_OPTION', 'duration');
    for (const call of [
      () => post.publish('a', 1, { delay: now + 5000 }),
      () => post.publish('a', 1, { ttl: now }),
      () => post.deliveries.reschedule({ queue: 'q' }, { delay: now }),
    ]) {
      await refused(call(), 'INVALID_DURATION', 'timestamp');
    }
    expect(await items(post)).toEqual([]);
  });

  test('a timestamp is no wait anywhere, though a wait as long can be written as text', async () => {
    const { post } = await open(store, { queues });
    for (const Verdict of [RetryAfter, Snooze]) expect(() => new Verdict(Date.now())).toThrow('timestamp');
    await refused(post.queues.define('r', { subscribe: 'a', ttl: Date.now() }), 'INVALID_DURATION', 'timestamp');
    await refused(post.publish('a', 1, { at: new Date(Date.now() / 1000) }), 'INVALID_OPTION', 'Unix seconds');
    await post.publish('a', 1);
    const [{ receipt }] = await post.pull.claim('q');
    await refused(
      post.pull.settle([{ receipt, outcome: 'snooze', wait: Date.now() }]),
      'INVALID_DURATION',
      'timestamp',
    );
    await post.publish('a', 1, { delay: '20000d' });
    expect(await items(post)).toHaveLength(2);
  });

  test('a test clock may stand in 1970', async () => {
    const { post, clock } = await openAtRest(store, { queues, clock: new TestClock(0) });
    await clock.advance('20d');
    await post.publish('a', 1, { at: clock.now().getTime() + 1000, ttl: 20 * 86_400_000 });
    expect(await items(post, { since: 1000 })).toMatchObject([{ dueAt: new Date('1970-01-21T00:00:01Z') }]);
  });

  test.each([
    ['order/paid, order/sent', 'list'],
    ['order/{paid,sent}', 'list'],
    ['order/paid order/sent', 'list'],
    ['order/paid|order/sent', 'list'],
    ['order/(paid|sent)', 'list'],
    ['order/#', 'order/>'],
    ['#', 'order/>'],
    ['order.#', 'order/>'],
    ['order/+/paid', 'order/*'],
    ['order/.*', 'order/*'],
    ["'order/paid'", 'quotes'],
    ['order/paid\u00a0', 'invisible'],
  ])('the pattern %j is refused', async (pattern, words) => {
    const { post } = await open(store);
    await refused(post.queues.define('q', { subscribe: pattern }), 'INVALID_PATTERN', words);
    await refused(post.queues.define('q', { subscribe: 'a', cancelOn: [pattern] }), 'INVALID_PATTERN', words);
  });

  test('a stored definition that would now be refused still loads, routes and can be updated', async () => {
    const { post, database } = await open(store, { queues });
    await post.close();
    const stored = { subscribe: ['order/#', 'a, b'], ttl: 1_800_000_000_000 };
    await sql(database, `update $queues set options = '${JSON.stringify(stored)}'`);
    const { post: later } = await open(store, { database });
    expect((await later.publish('order/#', 1)).deliveries).toMatchObject([{ queue: 'q' }]);
    await later.queues.update('q', (options) => ({ ...options, concurrency: 1 }));
    expect((await later.queues.get('q')).options).toEqual({ ...stored, concurrency: 1 });
  });

  test('a hint names a near option, and otherwise all of them', async () => {
    const { post } = await open(store);
    await refused(post.deliveries.count({ limit: 1 }), 'INVALID_OPTION', /"limit"\. Expected one of: id, /);
    await refused(post.publish('a', 1, { idempotency_key: 'a' }), 'INVALID_OPTION', 'Did you mean "idempotencyKey"');
    await refused(post.publish('a', 1, { url: 'a' }), 'INVALID_OPTION', 'Expected one of');
  });
});
