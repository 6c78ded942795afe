import { Outage, RetryAfter, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { eventually, numbered, range, states } from '../support/scenes.js';
import { aborted, begin, spy, stalling } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const queues = { q: { subscribe: '>', retry: { delay: 0 } } };
const newest = { key: 'k', replace: true };

eachStore('replace', (store) => {
  test('debounces: only the last of a run is delivered, at its own time', async () => {
    const { post, clock } = await openAtRest(store, { queues });
    const q = spy(clock);
    post.work({ q });
    for (const n of range(3)) {
      await post.publish('a', n, { ...newest, delay: '10s' });
      await clock.advance('9s');
    }
    await clock.advance('1m');
    await post.publishMany(numbered(2, 'a', newest));
    await clock.advance(0);
    expect(q.seen('at')).toEqual([28_000, 87_000]);
    expect(await states(post)).toEqual(['cancelled', 'cancelled', 'delivered', 'cancelled', 'delivered']);
  });

  test('cancels in every queue, but only the same topic, tenant and key', async () => {
    const { post } = await open(store, { queues: { ...queues, second: { subscribe: 'a' } } });
    const same = { topic: 'a', data: 'same', tenant: 't', key: 'k' };
    const others = [{ topic: 'b' }, { tenant: 'u' }, { tenant: undefined }, { key: 'K' }, { key: undefined }];
    await post.publishMany([same, ...others.map((other) => ({ ...same, ...other, data: 'other' }))]);
    await post.publishMany([
      { ...same, data: 'new', replace: true },
      { ...same, data: 'later' },
    ]);
    expect((await items(post, { state: 'cancelled' })).map(({ queue, data }) => [queue, data])).toEqual([
      ['q', 'same'],
      ['second', 'same'],
    ]);
  });

  test('needs a key', async () => {
    const { post } = await open(store, { queues });
    await expect(post.publish('a', 1, { replace: true })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringContaining('key'),
    });
  });

  test('a replacement that rolls back replaces nothing', async () => {
    const { post, database } = await open(store, { queues });
    await post.publish('a', 'old', newest);
    const { tx, rollback } = await begin(store, database);
    await post.publish('a', 'new', { ...newest, tx });
    await rollback();
    expect(await states(post)).toEqual(['waiting']);
  });

  test('of several that race, the newest alone survives', async () => {
    const { post, database } = await open(store, { queues });
    const posts = [post, (await open(store, { database })).post, (await open(store, { database })).post];
    for (const key of range(15).map(String)) {
      await Promise.all(range(6).map((n) => posts[n % 3].publish('a', n, { key, replace: true })));
      expect(await states(post, { key })).toEqual([...Array(5).fill('cancelled'), 'waiting']);
    }
  });

  test('an old code in flight is aborted and never retried, however its attempt fails', async () => {
    const { post, database } = await open(store, { queues });
    const { post: publisher } = await open(store, { database });
    const q = stalling();
    post.work({ q });
    const failures = [new Error('no'), new RetryAfter(0), new Snooze(0), new Outage('down')];
    await publisher.publish('a', 0, newest);
    for (const [n, failure] of failures.entries()) {
      const old = await q.call(n + 1);
      await publisher.publish('a', n + 1, newest);
      expect(await aborted(old.delivery)).toMatchObject({ code: 'CANCELLED' });
      await q.call(n + 2);
      old.fail(failure);
    }
    q.calls.at(-1).succeed();
    await eventually(async () => expect(await states(post)).toEqual([...Array(4).fill('cancelled'), 'delivered']));
    expect(q.seen()).toEqual(range(5));
  });

  test('an old code is not given back for another try when its worker stops', async () => {
    const { post } = await open(store, { queues });
    const q = stalling();
    const worker = post.work({ q });
    await post.publish('a', 'old', newest);
    await q.call(1);
    await post.publish('a', 'new', { ...newest, delay: '1h' });
    await worker.stop({ timeout: 0 });
    await eventually(async () => expect(await states(post)).toEqual(['cancelled', 'waiting']));
  });

  test('an old code that has failed already is not sent after the new one', async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a' } } });
    const q = spy(clock, ({ data }) => {
      if (data === 'old') throw new Error('no');
    });
    post.work({ q });
    await post.publish('a', 'old', newest);
    await clock.advance('1s');
    await post.publish('a', 'new', newest);
    await clock.advance('1h');
    expect(q.seen()).toEqual(['old', 'new']);
    expect((await items(post))[0].history.map(({ outcome }) => outcome)).toEqual(['failed', 'cancelled']);
  });
});

onPostgres('replace in open transactions', (store) => {
  test('the one that commits last survives, and other keys do not wait', async () => {
    const { post, database } = await open(store, { queues });
    const [first, second] = await Promise.all([begin(store, database), begin(store, database)]);
    await post.publish('a', 'first', { ...newest, tx: first.tx });
    const racing = post.publish('a', 'second', { ...newest, tx: second.tx });
    await post.publish('a', 'other', { key: 'other', replace: true });
    await first.commit();
    await racing.then(second.commit);
    expect((await items(post, { key: 'k', state: 'waiting' })).map(({ data }) => data)).toEqual(['second']);
  });

  test('publishes that pile up behind a held key are stored in their order once it is free', async () => {
    const { post, database } = await open(store, { queues });
    const holder = await begin(store, database);
    await post.publish('a', 'held', { ...newest, tx: holder.tx });
    const blocked = [];
    for (const n of range(30)) {
      blocked.push(post.publish('a', n, newest));
      await post.publish('a', 'unrelated', { key: `other-${n}`, replace: true });
    }
    await holder.commit();
    await Promise.all(blocked);
    expect((await items(post, { key: 'k', state: 'waiting' })).map(({ data }) => data)).toEqual([29]);
  });
});
