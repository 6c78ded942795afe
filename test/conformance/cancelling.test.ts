import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { eventually, states } from '../support/scenes.js';
import { aborted, begin, HOUR, MINUTE, spy, stalling, varied } from '../support/staging.js';
import { eachStore, onPostgres } from '../support/stores.js';

const queues = { q: { subscribe: 'a', cancelOn: 'stop', retry: { delay: 0 } } };

eachStore('cancelOn', (store) => {
  test('a refund cancels the promotion and the survey, and nothing else', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: {
        invoice: { subscribe: 'order/paid', delay: '1h' },
        promotion: { subscribe: 'order/paid', delay: '30m', cancelOn: 'order/refunded' },
        survey: { subscribe: 'order/paid', delay: '3h', cancelOn: ['user/left', 'order/re*'] },
      },
    });
    post.work({ '*'() {} });
    await post.publish('order/paid', 1, { key: '1234' });
    await clock.advance('29m');
    await post.publish('order/refunded', 1, { key: '1234' });
    await clock.advance('1d');
    expect((await items(post, { key: '1234' })).map(({ queue, state }) => [queue, state])).toEqual([
      ['invoice', 'delivered'],
      ['promotion', 'cancelled'],
      ['survey', 'cancelled'],
    ]);
  });

  test('takes only earlier deliveries with the same tenant and key, and none without a key', async () => {
    const { post } = await open(store, { queues });
    const same = { topic: 'a', data: 'same', tenant: 't', key: 'k' };
    const others = [{ tenant: 'u' }, { tenant: undefined }, { key: 'K' }, { key: undefined }];
    await post.publishMany([
      same,
      ...others.map((other) => ({ ...same, ...other, data: 'other' })),
      { ...same, topic: 'stop', key: undefined },
      { ...same, topic: 'stop' },
      { ...same, data: 'later' },
    ]);
    expect((await items(post, { state: 'cancelled' })).map(({ data }) => data)).toEqual(['same']);
  });

  test('a message that the queue also takes does not cancel itself, and an excluded one cancels nothing', async () => {
    const { post } = await open(store, { queues: { q: { subscribe: 'cart/*', cancelOn: ['cart/*', '!cart/seen'] } } });
    for (const topic of ['cart/filled', 'cart/changed', 'cart/seen']) await post.publish(topic, 1, { key: 'k' });
    expect(await states(post)).toEqual(['cancelled', 'waiting', 'waiting']);
  });

  test('cancels in its own commit, whatever its own delay', async () => {
    const { post, database } = await open(store, { queues });
    await post.publish('a', 1, { key: 'k' });
    for (const [end, state] of [
      ['rollback', 'waiting'],
      ['commit', 'cancelled'],
    ]) {
      const transaction = await begin(store, database);
      await post.publish('stop', 1, { key: 'k', delay: '1h', tx: transaction.tx });
      expect(await states(post)).toEqual(['waiting']);
      await transaction[end]();
      expect(await states(post)).toEqual([state]);
    }
  });

  test('a dead letter cancels too, and a cancelled delivery makes none', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: {
        charge: { subscribe: 'a', deadTopic: 'failed' },
        survey: { subscribe: 'a', delay: '1h', cancelOn: 'failed', deadTopic: 'failed' },
        letters: { subscribe: 'failed' },
      },
    });
    post.work({ charge: () => Promise.reject(new GiveUp('declined')) });
    await post.publish('a', 1, { key: 'k', tenant: 't' });
    await clock.advance(0);
    expect(await states(post)).toEqual(['dead', 'cancelled', 'waiting']);
  });
});

eachStore('deliveries.cancel', (store) => {
  test('counts the waiting and the running, aborts the running and never retries them', async () => {
    const { post, database } = await open(store, { queues: { q: { ...queues.q, deadTopic: 'dead' } } });
    const { post: operator } = await open(store, { database });
    const q = stalling();
    await post.publishMany(varied(6, 'a', (n) => ({ key: n === 3 ? 'spared' : 'k', delay: n < 4 ? 0 : '1h' })));
    post.work({ q });
    await q.call(4);
    expect(await operator.deliveries.cancel({ key: 'k' })).toEqual({ cancelled: 2, running: 3 });
    const [failing, hopeless, tooLate, spared] = q.calls.toSorted((a, b) => a.delivery.data - b.delivery.data);
    await Promise.all([failing, hopeless, tooLate].map(({ delivery }) => aborted(delivery)));
    expect(spared.delivery.signal.aborted).toBe(false);
    failing.fail(new Error('no'));
    hopeless.fail(new GiveUp('never'));
    tooLate.succeed();
    await eventually(async () =>
      expect(await states(post)).toEqual(['cancelled', 'cancelled', 'delivered', 'running', 'cancelled', 'cancelled']),
    );
    expect(await operator.deliveries.cancel({ key: 'k' })).toEqual({ cancelled: 0, running: 0 });
    expect(await post.statistics.unrouted()).toEqual([]);
    expect(q.calls).toHaveLength(4);
  });

  test("stands or falls with the caller's transaction, synchronously on SQLite", async () => {
    const { post, database } = await open(store, { queues });
    const { deliveries } = await post.publish('a', 1);
    for (const end of ['rollback', 'commit']) {
      const transaction = await begin(store, database);
      const result = post.deliveries.cancel({ id: deliveries[0].id }, { tx: transaction.tx });
      expect(store.kind === 'sqlite' ? result : await result).toEqual({ cancelled: 1, running: 0 });
      await transaction[end]();
    }
    expect(await states(post)).toEqual(['cancelled']);
  });

  test('no change takes an empty filter or an undefined value', async () => {
    const { post } = await open(store, { queues });
    await post.publish('a', 1);
    for (const filter of [undefined, {}, { key: undefined }, { queue: 'q', tenant: undefined }]) {
      const { deliveries } = post;
      const changes = [
        deliveries.cancel(filter),
        deliveries.reschedule(filter, { delay: 1 }),
        deliveries.discard(filter),
      ];
      await Promise.all(changes.map((change) => expect(change).rejects.toMatchObject({ code: 'INVALID_FILTER' })));
    }
    expect(await states(post)).toEqual(['waiting']);
  });
});

onPostgres('a cancellation in an open transaction', (store) => {
  test('holds up no other outcome, and takes effect at the commit', async () => {
    const { post, database } = await open(store, { queues });
    const q = stalling();
    await post.publishMany(varied(3, 'a', (n) => ({ key: n < 2 ? 'k' : 'other' })));
    post.work({ q });
    await q.call(3);
    const { tx, commit } = await begin(store, database);
    await post.publish('stop', 1, { key: 'k', tx });
    const delivered = events(post, 'delivered');
    for (const { delivery, fail, succeed } of q.calls) (delivery.data === 0 ? fail : succeed)();
    expect(await delivered).toMatchObject([{ key: 'other' }]);
    await commit();
    await eventually(async () => expect(await states(post)).toEqual(['cancelled', 'delivered', 'delivered']));
    expect(q.calls).toHaveLength(3);
  });
});

eachStore('deliveries.reschedule and discard', (store) => {
  test('reschedule moves waiting deliveries either way, and keeps attempts and deadlines', async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a', retry: { delays: ['1d'] } } } });
    const q = spy(clock, ({ data, attempt }) => {
      if (data === 'retry' && attempt === 1) throw new Error('no');
    });
    post.work({ q });
    const own = {
      done: {},
      retry: {},
      sooner: { delay: '1d' },
      later: { delay: '1m' },
      late: { delay: '1m', ttl: '1m' },
    };
    await post.publishMany(Object.entries(own).map(([key, options]) => ({ topic: 'a', data: key, key, ...options })));
    await clock.advance(0);
    expect(await post.deliveries.reschedule({ queue: 'q' }, { delay: '1h' })).toEqual({ count: 4, expiring: 1 });
    await post.deliveries.reschedule({ key: 'sooner' }, { at: new Date(clock.now().getTime() + MINUTE) });
    await post.deliveries.reschedule({ key: 'later' }, { delay: '2h' });
    await clock.advance('2d');
    expect(q.calls.slice(2)).toMatchObject([
      { data: 'sooner', at: MINUTE },
      { data: 'retry', at: HOUR, attempt: 2 },
      { data: 'later', at: 2 * HOUR },
    ]);
    expect(await states(post, { key: 'late' })).toEqual(['expired']);
  });

  test('reschedule leaves a running delivery alone, and takes exactly one time', async () => {
    const { post } = await open(store, { queues });
    const q = stalling();
    post.work({ q });
    await post.publish('a', 1);
    await q.call(1);
    expect(await post.deliveries.reschedule({ queue: 'q' }, { delay: '1h' })).toEqual({ count: 0 });
    for (const when of [undefined, {}, { delay: 1, at: new Date() }, { delay: 'soon' }, { at: new Date('x') }]) {
      await expect(post.deliveries.reschedule({ queue: 'q' }, when)).rejects.toMatchObject({ name: 'PostriderError' });
    }
  });

  test('discard deletes dead deliveries only, for good', async () => {
    const { post, clock } = await openAtRest(store, { queues: { q: { subscribe: 'a' }, other: { subscribe: 'a' } } });
    post.work({ q: ({ data }) => data > 0 && Promise.reject(new GiveUp('no')) });
    await post.publishMany(varied(3, 'a', (n) => ({ key: 'k', delay: n === 2 ? '1d' : 0 })));
    await clock.advance(0);
    expect(await post.deliveries.discard({ key: 'k' })).toEqual({ count: 1 });
    expect(await post.deliveries.discard({ key: 'k' })).toEqual({ count: 0 });
    expect(await post.deliveries.redrive({ key: 'k' })).toMatchObject({ count: 0 });
    await clock.advance('1h');
    expect(await post.queues.replay('q')).toEqual({ count: 0 });
    expect(await states(post, { queue: 'q' })).toEqual(['delivered', 'waiting']);
    expect((await items(post, { queue: 'other' })).map(({ data }) => data)).toEqual([0, 1, 2]);
  });
});
