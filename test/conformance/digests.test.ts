import { batch, GiveUp, RetryAfter } from 'postrider';
import { TestClock } from 'postrider/testing';
import { expect, test } from 'vitest';
import { caller, everyRow } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, numbered, outcomes, range, refused, seconds, states } from '../support/scenes.js';
import { begin, varied } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const digest = { wait: '10s', size: 3 };
const dataOf = (deliveries) => deliveries.map(({ data }) => data);

/** A digest queue whose batch handler does `act`. `calls` holds each call's second and data. */
async function digesting(store, queue = {}, act = (_deliveries) => {}) {
  const opened = await openAtRest(store, {
    queues: { q: { subscribe: 'a', digest, retry: { delays: ['30s'] }, ...queue } },
  });
  const { post, clock } = opened;
  const calls = [];
  const q = batch({ size: 3 }, (deliveries) => {
    calls.push([seconds(clock), dataOf(deliveries)]);
    return act(deliveries);
  });
  const add = (...list) => post.publishMany(list.map((data) => ({ topic: 'a', data, key: 'k' })));
  return { ...opened, calls, add, q, work: () => post.work({ q }) };
}

const failOnce = ([{ attempt }]) => {
  if (attempt === 1) throw new Error('Not yet');
};

eachStore('a digest', (store) => {
  test('goes `wait` after its first, or once it is full, and what comes later starts the next', async () => {
    const { post, clock, calls, add, work } = await digesting(store);
    work();
    for (const [data, wait] of [
      [[0], '4s'],
      [[1], '7s'],
      [[2, 3], '1s'],
      [[4, 5], '1m'],
    ]) {
      await add(...data);
      await clock.advance(wait);
    }
    expect(calls).toEqual([
      [10, [0, 1]],
      [12, [2, 3, 4]],
      [22, [5]],
    ]);
    expect(await states(post)).toEqual(Array(6).fill('delivered'));
  });

  test('keeps tenants and keys apart, only delays a message with no key, and waits for a delayed one', async () => {
    const { post, clock, calls, work } = await digesting(store);
    const options = [
      { key: 'k' },
      { key: 'l' },
      { key: 'k', tenant: 't' },
      {},
      {},
      { key: 'k', delay: '1m' },
      { key: 'k' },
    ];
    await post.publishMany(varied(7, 'a', (n) => options[n]));
    work();
    await clock.advance('2m');
    expect(calls.sort()).toEqual([
      [10, [0, 6]],
      [10, [1]],
      [10, [2]],
      [10, [3]],
      [10, [4]],
      [70, [5]],
    ]);
  });

  test('keeps its members through a retry, and holds back the next of its key', async () => {
    const { clock, calls, add, work } = await digesting(store, {}, (all) => all[0].data === 0 && failOnce(all));
    work();
    await add(0, 1);
    await clock.advance('11s');
    await add(2);
    await clock.advance('1m');
    expect(calls).toEqual([
      [10, [0, 1]],
      [40, [0, 1]],
      [40, [2]],
    ]);
  });

  test('retries only the members that failed, once all of them are due', async () => {
    const results = [new RetryAfter('5s'), undefined, new RetryAfter('1m')];
    const act = (all) => (all[0].attempt === 1 ? results : undefined);
    const { clock, calls, add, work } = await digesting(store, {}, act);
    work();
    await add(0, 1, 2);
    await clock.advance('5m');
    expect(calls).toEqual([
      [0, [0, 1, 2]],
      [60, [0, 2]],
    ]);
  });

  test.each([0, 1])('goes on without member %i when that is cancelled, expires or is put off', async (n) => {
    const { post, clock, calls, work } = await digesting(store, {}, failOnce);
    const published = {};
    for (const key of ['cancel', 'expire', 'later']) {
      const ttl = (place) => (key === 'expire' && place === n ? '20s' : undefined);
      published[key] = await post.publishMany(
        range(3).map((place) => ({ topic: 'a', data: `${key}${place}`, key, ttl: ttl(place) })),
      );
    }
    work();
    await clock.advance('1s');
    await post.deliveries.cancel({ messageId: published.cancel[n].id });
    await post.deliveries.reschedule({ messageId: published.later[n].id }, { delay: '99s' });
    await clock.advance('5m');
    const rest = (key) => [30, [`${key}${1 - n}`, `${key}2`]];
    expect(calls.slice(3).sort()).toEqual([[100, [`later${n}`]], rest('cancel'), rest('expire'), rest('later')]);
    expect((await states(post)).filter((state) => state !== 'delivered')).toEqual(['cancelled', 'expired']);
  });

  test('is not filled by what `cancelOn` or `replace` has ended, or by a repeat', async () => {
    const { post, clock, calls, add, work } = await digesting(store, { cancelOn: 'read' });
    work();
    await add(0, 1);
    expect(await post.publish('read', {}, { key: 'k' })).toMatchObject({ cancelled: 2 });
    await add(2);
    for (const data of [3, 4, 5]) await post.publish('a', data, { key: 'k', replace: true, idempotencyKey: 'i' });
    await clock.advance('1m');
    expect(calls).toEqual([[10, [3]]]);
  });

  test('leaves a dead letter for each member, and gathers them again after a redrive or a replay', async () => {
    let broken = true;
    const { post, clock, calls, add, q } = await digesting(store, { deadTopic: 'dead' }, () => {
      if (broken) throw new GiveUp('No');
    });
    await post.queues.define('letters', { subscribe: 'dead' });
    post.work({ 'q*': q });
    await add(0, 1);
    await clock.advance('1m');
    expect(dataOf(await items(post, { queue: 'letters' })).sort()).toEqual([0, 1]);
    broken = false;
    expect(await post.deliveries.redrive({ queue: 'q' })).toMatchObject({ count: 2 });
    await clock.advance('1m');
    await post.queues.define('q2', { subscribe: 'a', digest });
    await post.queues.replay('q2', { since: new Date('2029-01-01') });
    await clock.advance('1m');
    expect(calls).toEqual([
      [10, [0, 1]],
      [60, [0, 1]],
      [120, [0, 1]],
    ]);
  });

  test('gives a plain handler the latest, with all in `digest`, and `complete` ends them all', async () => {
    const { post, database, clock, add } = await digesting(store);
    const { tx, sql } = await caller(store, database);
    const seen = [];
    post.work({
      async q(delivery) {
        seen.push([delivery.data, dataOf(delivery.digest)]);
        await sql('BEGIN');
        await delivery.complete(tx);
        await sql(delivery.attempt === 1 ? 'ROLLBACK' : 'COMMIT');
      },
    });
    await add(0, 1, 2, 3);
    await clock.advance('5m');
    expect(seen).toEqual([
      [2, [0, 1, 2]],
      [2, [0, 1, 2]],
      [3, [3]],
      [3, [3]],
    ]);
    expect((await items(post)).map(outcomes)).toEqual(Array(4).fill(['failed', 'delivered']));
  });

  test('can be completed member by member', async () => {
    const { post, database, add } = await digesting(store);
    const { tx, sql } = await caller(store, database);
    await add(0, 1, 2);
    await post.runDue({
      async q({ digest }) {
        await sql('BEGIN');
        for (const { complete } of digest) await complete(tx);
        await sql('COMMIT');
      },
    });
    expect(await states(post)).toEqual(Array(3).fill('delivered'));
  });

  test("keeps every member's secret out of errors, and erases them all", async () => {
    const { post, database, clock, logs, work } = await digesting(store, { secrets: true }, (all) => {
      if (all[0].attempt === 1) throw new Error(all.map(({ secret }) => secret.code).join());
    });
    await post.publishMany(varied(2, 'a', (n) => ({ key: 'k', secret: { code: `hush-${n}` } })));
    work();
    await clock.advance('1m');
    expect((await items(post)).map(({ history }) => history[0].error)).toEqual(Array(2).fill('[secret],[secret]'));
    expect(JSON.stringify(logs) + (await everyRow(store, database))).not.toContain('hush-');
  });

  test.each([{ rate: '1/m' }, { perTenant: { rate: '1/m' } }])('counts as one against %o', async (limit) => {
    const { post, clock, calls, work } = await digesting(store, { ...limit, concurrency: 1 });
    await post.publishMany(varied(6, 'a', (n) => ({ key: n % 2 })));
    work();
    await clock.advance('5m');
    expect(calls.map(([at, data]) => [at, data.length])).toEqual([
      [0, 3],
      [60, 3],
    ]);
  });

  test('holds nothing of a transaction that rolls back, and fills at a commit', async () => {
    const { post, database, clock, calls, work } = await digesting(store);
    work();
    for (const ending of ['rollback', 'commit']) {
      const open = await begin(store, database);
      await post.publishMany(
        range(3).map(() => ({ topic: 'a', data: ending, key: 'k' })),
        { tx: open.tx },
      );
      await open[ending]();
      await clock.advance();
    }
    expect(calls).toEqual([[0, Array(3).fill('commit')]]);
  });

  test('comes whole to a consumer that pulls, and to `runDue`', async () => {
    const { post, clock, calls, add, q } = await digesting(store);
    await add(0, 1, 2, 3, 4);
    const pulled = await post.pull.claim('q');
    expect(pulled.map(({ json, digest }) => [json, digest])).toEqual(
      ['0', '1', '2'].map((json) => [json, pulled[0].id]),
    );
    await post.pull.settle([{ receipt: pulled[0].receipt, outcome: 'ack' }]);
    await clock.advance('10s');
    expect(await post.pull.claim('q', { limit: 10 })).toEqual([]);
    await post.pull.settle(pulled.slice(1).map(({ receipt }) => ({ receipt, outcome: 'ack' })));
    expect(await post.runDue({ q })).toBe(2);
    expect(calls).toEqual([[10, [3, 4]]]);
  });

  test('comes back whole after a lost lease, as a suspect too, and is convicted whole', async () => {
    const { post } = await open(store, { queues: { q: { subscribe: 'a', digest: { wait: '1h', size: 3 } } } });
    await post.publishMany(numbered(4, 'a', { key: 'k' }));
    for (const _ of range(5)) {
      const pulled = await post.pull.claim('q', { lease: '100ms', wait: '20s' });
      expect(pulled.map(({ json }) => json)).toEqual(['0', '1', '2']);
    }
    await eventually(async () => {
      await post.pull.claim('q');
      expect((await states(post)).slice(0, 3)).toEqual(Array(3).fill('dead'));
    });
  });

  test('takes in a backlog when the queue gains `digest`, and drops no member when it loses it', async () => {
    const { post, clock, add } = await digesting(store, { digest: undefined });
    await add(0, 1);
    await post.queues.update('q', (options) => ({ ...options, digest }));
    const seen = [];
    post.work({
      q(delivery) {
        seen.push(delivery.digest ? dataOf(delivery.digest) : delivery.data);
        if (delivery.digest) throw new Error('Not yet');
      },
    });
    await clock.advance('1s');
    await add(2);
    await post.queues.define('q', { subscribe: 'a' });
    await clock.advance('1m');
    expect(seen.shift()).toEqual([0, 1]);
    expect(seen.sort()).toEqual([0, 1, 2]);
    expect(await states(post)).toEqual(Array(3).fill('delivered'));
  });

  test('closes early when its members are large', async () => {
    const { post, clock, calls, work } = await digesting(store, { digest: { wait: '10s', size: 100 } });
    await post.publishMany(range(12).map(() => ({ topic: 'a', data: 'x'.repeat(1_000_000), key: 'k' })));
    work();
    await clock.advance('1m');
    expect(calls.map(([at]) => at)).toEqual([0, 0, 10]);
    expect(calls.flatMap(([, data]) => data)).toHaveLength(12);
  });

  test('has each message once, in order, with three workers', async () => {
    const queues = { q: { subscribe: 'a', digest: { wait: '20ms', size: 7 } } };
    const { post, database, errors } = await open(store, { queues });
    const seen = range(5).map(() => []);
    const q = ({ key, digest }) => void seen[key].push(...dataOf(digest));
    for (const _ of range(3)) (await open(store, { database })).post.work({ q });
    for (const round of range(20))
      await post.publishMany(range(25).map((n) => ({ topic: 'a', data: round * 25 + n, key: n % 5 })));
    await eventually(async () =>
      expect(await post.deliveries.count({ state: 'delivered' })).toMatchObject({ count: 500 }),
    );
    expect(seen).toEqual(range(5).map((key) => range(100).map((n) => n * 5 + key)));
    expect(errors).toEqual([]);
  });

  test('is refused with options that make no sense', async () => {
    const { post } = await open(store);
    const define = (options) => post.queues.define('q', { subscribe: 'a', ...options });
    await refused(define({ digest, debounce: { wait: 1 } }), 'INVALID_OPTION', 'not both');
    await refused(define({ digest: { wait: 1, size: 0 } }), 'INVALID_OPTION', 'size');
    await refused(define({ debounce: { wait: '1m', maxWait: '1s' } }), 'INVALID_OPTION', 'maxWait');
  });
});

onPostgres('a digest', (store) => {
  test('fills from SQL, for a role with only the two grants', async () => {
    const queues = { q: { subscribe: 'a', digest: { wait: '1h', size: 3 } } };
    const { post, database } = await open(store, { queues });
    const { sql } = await caller(store, database);
    const role = `digests_${process.pid}`;
    await sql(`create role ${role}; grant usage on schema postrider to ${role};
      grant execute on function postrider.publish_json to ${role}; set role ${role}`);
    await sql(`select postrider.publish('a', n, '{"key": "k"}') from generate_series(1, 4) n`);
    expect((await post.pull.claim('q', { wait: '20s' })).map(({ json }) => json)).toEqual(['1', '2', '3']);
  });

  test('waits for a transaction that has locked a member, and no other key does', async () => {
    const { post, database, clock, calls, add, work } = await digesting(store);
    const [, second] = await add(0, 1);
    await post.publish('a', 2, { key: 'other' });
    const { tx, rollback } = await begin(store, database);
    await post.deliveries.cancel({ messageId: second.id }, { tx });
    work();
    await clock.advance('11s');
    await rollback();
    await clock.advance();
    expect(calls).toEqual([
      [10, [2]],
      [11, [0, 1]],
    ]);
  });

  test('is never claimed in part, though a member is locked after it has closed', async () => {
    const { post, database, clock, add } = await digesting(store);
    const claimOne = async (wait = 0) => (await post.pull.claim('q', { limit: 1, wait })).map(({ json }) => json);
    await post.publish('a', 10, { key: 'before' });
    const [, second] = await add(0, 1);
    await post.publish('a', 20, { key: 'after' });
    await clock.advance('11s');
    expect(await claimOne()).toEqual(['10']);
    const { tx, rollback } = await begin(store, database);
    await post.deliveries.cancel({ messageId: second.id }, { tx });
    const meanwhile = [await claimOne(), await claimOne()];
    await rollback();
    expect(meanwhile).toEqual([['20'], []]);
    expect(await claimOne('20s')).toEqual(['0', '1']);
  });
});

eachStore('a digest that falls due while the one before it is being settled', (store) => {
  test('is not forgotten, though the settling read the time earlier', async () => {
    const queues = { q: { subscribe: 'a', digest: { wait: '1m' } } };
    const [earlier, later] = [new TestClock('2030-01-01T00:00:00Z'), new TestClock('2030-01-01T00:05:00Z')];
    const { post, database } = await open(store, { queues, clock: earlier });
    await post.publish('a', 'first', { key: 'k' });
    await earlier.advance('1m');
    const [first] = await post.pull.claim('q');
    await post.publish('a', 'second', { key: 'k' });
    const { post: other } = await open(store, { database, queues, clock: later });
    expect(await other.pull.claim('q')).toEqual([]);
    await post.pull.settle([{ receipt: first.receipt, outcome: 'ack' }]);
    expect((await other.pull.claim('q')).map(({ json }) => json)).toEqual(['"second"']);
  });
});
