import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { caller, everyRow } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, fail, impatientClock, numbered, range, states } from '../support/scenes.js';
import { begin, spy, stalling, varied } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const debounce = { wait: '30s', maxWait: '100s' };

async function debouncing(store, queue = {}, options = {}) {
  const queues = { q: { subscribe: 'a', debounce, retry: { delays: ['1h'] }, ...queue }, audit: { subscribe: 'a' } };
  const opened = await openAtRest(store, { queues, ...options });
  const { post, clock } = opened;
  return {
    ...opened,
    edit: (data, more = {}) => post.publish('a', data, { key: 'k', ...more }),
    /** Starts a worker, and gives a function that lists each call's second and data. */
    work(act = undefined) {
      const q = spy(clock, act);
      post.work({ q });
      return () => q.calls.map(({ at, data }) => [at / 1000, data]);
    },
  };
}

eachStore('debouncing', (store) => {
  test('delivers only the latest of a key, `wait` after it came, and touches no other queue', async () => {
    const { post, clock, edit, work } = await debouncing(store);
    const calls = work();
    for (const n of range(3)) {
      await edit(n);
      await clock.advance('20s');
    }
    await clock.advance('1h');
    expect(calls()).toEqual([[70, 2]]);
    expect(await states(post, { queue: 'q' })).toEqual(['cancelled', 'cancelled', 'delivered']);
    expect(await states(post, { queue: 'audit' })).toEqual(Array(3).fill('waiting'));
  });

  test('delivers a key that never settles at each `maxWait`', async () => {
    const { clock, edit, work } = await debouncing(store);
    const calls = work();
    for (const n of range(14)) {
      await edit(n);
      await clock.advance('18s');
    }
    await clock.advance('1h');
    expect(calls()).toEqual([
      [100, 5],
      [208, 11],
      [264, 13],
    ]);
  });

  test('keeps tenants and keys apart, only delays a message with no key, and spares one whose time has not come', async () => {
    const { post, clock, work } = await debouncing(store);
    const options = [{ key: 'k', delay: '1m' }, { key: 'k' }, { key: 'l' }, { key: 'k', tenant: 't' }, {}, {}];
    await post.publishMany(varied(6, 'a', (n) => options[n]));
    const calls = work();
    await clock.advance('1h');
    expect(calls().sort()).toEqual([...[1, 2, 3, 4, 5].map((n) => [30, n]), [90, 0]]);
  });

  test('lets a slow run finish before the latest starts', async () => {
    const { post, clock, edit } = await debouncing(store, {}, { clock: impatientClock() });
    const q = stalling();
    post.work({ q });
    for (const n of range(3)) {
      await edit(n);
      await clock.advance('30s');
    }
    const { delivery, succeed } = await q.call(1);
    expect([q.seen(), delivery.signal.aborted]).toEqual([[0], false]);
    succeed();
    await q.call(2);
    expect(q.seen()).toEqual([0, 2]);
  });

  test('drops a retry for a later message, and erases its secret', async () => {
    const { post, database, clock, edit, work } = await debouncing(store, { secrets: true });
    const calls = work(({ data }) => data === 0 && fail());
    await edit(0, { secret: { code: 'hush-hush' } });
    await clock.advance('40s');
    await edit(1);
    await clock.advance('2h');
    expect(calls()).toEqual([
      [30, 0],
      [70, 1],
    ]);
    expect(await states(post, { queue: 'q' })).toEqual(['cancelled', 'delivered']);
    expect(await everyRow(store, database)).not.toContain('hush-hush');
  });

  test('redrives a dead delivery only if nothing later has come', async () => {
    const { post, clock, edit, work } = await debouncing(store);
    const calls = work(() => Promise.reject(new GiveUp('No')));
    for (const n of range(2)) {
      await edit(n);
      await clock.advance('1m');
    }
    expect(await post.deliveries.redrive({ queue: 'q' })).toMatchObject({ count: 1, skipped: { superseded: 1 } });
    await clock.advance();
    expect(calls().map(([, data]) => data)).toEqual([0, 1, 1]);
  });

  test('gives only the latest after a pause, to `runDue`, to a pull and in a replay', async () => {
    const { post, clock, edit } = await debouncing(store);
    await post.queues.pause('q');
    const q = spy(clock);
    for (const n of range(3)) {
      await edit(n);
      await clock.advance('1m');
      await post.runDue({ q });
    }
    await post.queues.resume('q');
    expect([await post.runDue({ q }), q.seen()]).toEqual([1, [2]]);
    await post.queues.define('late', { subscribe: 'a', debounce });
    await post.queues.replay('late', { since: new Date('2029-01-01') });
    expect(await post.pull.claim('late', { limit: 10 })).toMatchObject([{ json: '2' }]);
  });

  test('is not set off by a message that was rolled back, and runs the latest when that is rescheduled', async () => {
    const { post, database, clock, edit, work } = await debouncing(store);
    const calls = work();
    await edit(0);
    const { id } = await edit(1);
    const { tx, rollback } = await begin(store, database);
    await edit(2, { tx });
    await rollback();
    await post.deliveries.reschedule({ messageId: id, queue: 'q' }, { delay: '1s' });
    await clock.advance('1h');
    expect(calls()).toEqual([[1, 1]]);
  });

  test('thins a backlog when the queue gains `debounce`, and delivers all that waits when it loses it', async () => {
    const { post, clock, work } = await debouncing(store, { debounce: undefined });
    await post.publishMany(numbered(1500, 'a', { key: 'k' }));
    await post.queues.define('q', { subscribe: 'a', debounce });
    const calls = work();
    await clock.advance();
    await post.publishMany(numbered(2, 'a', { key: 'k' }));
    await post.queues.define('q', { subscribe: 'a' });
    await clock.advance('1h');
    expect(calls().sort()).toEqual([
      [0, 1499],
      [30, 0],
      [30, 1],
    ]);
  });

  test.each([
    ['`wait` is shortened', { debounce: { wait: '10m' } }],
    ['`delay` is taken away', { delay: '10m' }],
    ['`debounce` replaces a `delay`', { debounce: undefined, delay: '10m' }],
  ])('supersedes an earlier message that falls due later because %s', async (_, before) => {
    const { post, clock, edit, work } = await debouncing(store, before);
    const calls = work();
    await edit(0);
    await clock.advance('5s');
    await post.queues.define('q', { subscribe: 'a', debounce });
    await edit(1);
    await clock.advance('1h');
    expect(calls()).toEqual([[35, 1]]);
    expect(await states(post, { queue: 'q' })).toEqual(['cancelled', 'delivered']);
  });

  test('supersedes an earlier message that has been put off, and none that the queue still delays', async () => {
    const { post, clock, edit, work } = await debouncing(store, { delay: '5m' });
    const calls = work();
    const { id } = await edit(0);
    await post.deliveries.reschedule({ messageId: id, queue: 'q' }, { delay: '30m' });
    await edit(1);
    await clock.advance('2m');
    await edit(2);
    await clock.advance('1h');
    expect(calls()).toEqual([
      [330, 1],
      [450, 2],
    ]);
  });

  test('ends on the latest of each key, and never goes back, with three workers', async () => {
    const queues = { q: { subscribe: 'a', debounce: { wait: '10ms', maxWait: '30ms' } } };
    const { post, database, errors } = await open(store, { queues });
    const seen = range(5).map(() => []);
    for (const _ of range(3))
      (await open(store, { database })).post.work({ q: ({ key, data }) => void seen[key].push(data) });
    for (const data of range(60)) await post.publishMany(range(5).map((key) => ({ topic: 'a', data, key })));
    await eventually(async () => expect(await items(post, { state: ['waiting', 'running'] })).toEqual([]));
    expect(seen.map((list) => list.at(-1))).toEqual(Array(5).fill(59));
    expect(seen).toEqual(seen.map((list) => [...new Set(list)].sort((a, b) => a - b)));
    expect(errors).toEqual([]);
  });
});

onPostgres('debouncing', (store) => {
  test('takes messages from SQL', async () => {
    const { post, database } = await open(store, { queues: { q: { subscribe: 'a', debounce: { wait: '50ms' } } } });
    const { sql } = await caller(store, database);
    await sql(`select postrider.publish('a', n, '{"key": "k"}') from generate_series(1, 4) n`);
    expect(await post.pull.claim('q', { wait: '20s', limit: 10 })).toMatchObject([{ json: '4' }]);
  });

  test('delivers no superseded message while a transaction has locked one of its key', async () => {
    const { post, database, clock, edit, work } = await debouncing(store);
    const [, second] = [await edit(0), await edit(1), await edit(2)];
    const { tx, rollback } = await begin(store, database);
    await post.deliveries.cancel({ messageId: second.id, queue: 'q' }, { tx });
    const calls = work();
    await clock.advance('31s');
    await rollback();
    await clock.advance();
    expect(calls()).toEqual([[31, 2]]);
  });

  test('holds up no other key while a transaction has locked the group of what it would cancel', async () => {
    const { post, database, clock, edit, work, errors } = await debouncing(store);
    const [first] = await post.publishMany(numbered(2, 'a', { key: 'k' }), { whenEnded: { topic: 'ended' } });
    await edit(2, { key: 'other' });
    const { tx, commit } = await begin(store, database);
    await post.deliveries.cancel({ messageId: first.id, queue: 'audit' }, { tx });
    const calls = work();
    await clock.advance('31s');
    await commit();
    await clock.advance();
    expect([calls(), errors]).toEqual([
      [
        [30, 2],
        [31, 1],
      ],
      [],
    ]);
  });
});
