import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { caller } from '../support/caller.js';
import { items, open, openAtRest } from '../support/post.js';
import { numbered, range, refused } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const queues = { exports: { subscribe: 'export' } };
const publish = async (post, data, options = {}) => (await post.publish('export', data, options)).deliveries[0].id;

eachStore('deliveries.wait', (store) => {
  test('gives the listed item, with its result, however and wherever the delivery ends', async () => {
    const { post, database } = await open(store, { queues });
    const ids = [await publish(post, 'result'), await publish(post, 'plain'), await publish(post, 'dead')];
    ids.push(await publish(post, 'cancelled', { delay: '1h' }));
    const waits = Promise.all(ids.map((id) => post.deliveries.wait(id, { timeout: '30s' })));
    const { post: other } = await open(store, { database });
    other.work({
      exports(delivery) {
        if (delivery.data === 'dead') throw new GiveUp('No such account');
        if (delivery.data === 'result') delivery.result = { url: 'here' };
      },
    });
    await other.deliveries.cancel({ id: ids[3] });
    const ended = await waits;
    expect(ended.map(({ state }) => state)).toEqual(['delivered', 'delivered', 'dead', 'cancelled']);
    expect(ended[0].result).toEqual({ url: 'here' });
    expect(ended).toEqual(await items(post));
    expect(await post.deliveries.wait(ids[1], { timeout: 0 })).toEqual(ended[1]);
  });

  test('waits through retries, and times out, by the test clock', async () => {
    const { post, clock } = await openAtRest(store, {
      queues: { exports: { subscribe: 'export', retry: { delays: ['1m'] } } },
    });
    post.work({ exports: ({ attempt }) => (attempt === 1 ? Promise.reject(new Error('Busy')) : undefined) });
    const id = await publish(post, 1);
    const short = refused(post.deliveries.wait(id, { timeout: '10s' }), 'TIMEOUT', id);
    const long = post.deliveries.wait(id, { timeout: '5m' });
    await refused(post.deliveries.wait(id, { timeout: 0 }), 'TIMEOUT');
    await clock.advance('10m');
    await short;
    expect(await long).toMatchObject({ state: 'delivered', attempts: 2 });
  });

  test('ends on an abort, on close, and when there is no such delivery any more', async () => {
    const { post } = await open(store, { queues });
    const [id, erased] = [await publish(post, 1), await publish(post, 2, { key: 'k' })];
    const controller = new AbortController();
    const aborted = post.deliveries.wait(id, { signal: controller.signal });
    const closed = refused(post.deliveries.wait(id), 'CLOSED');
    controller.abort(new Error('Enough'));
    await expect(aborted).rejects.toThrow('Enough');
    await expect(post.deliveries.wait(id, { signal: controller.signal })).rejects.toThrow('Enough');
    for (const unknown of ['999-1', '1', '']) await refused(post.deliveries.wait(unknown), 'UNKNOWN_DELIVERY');
    await Promise.all([refused(post.deliveries.wait(erased), 'UNKNOWN_DELIVERY'), post.erase({ key: 'k' })]);
    await post.close();
    await closed;
  });

  test('serves a thousand waiters on the connections that one needs', async () => {
    const { post, database } = await open(store, { queues });
    const ids = (await post.publishMany(numbered(1000, 'export'))).map(({ deliveries }) => deliveries[0].id);
    const { sql } = await caller(store, database);
    const sessions = () =>
      store.kind === 'postgres' &&
      sql(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'",
      );
    await refused(post.deliveries.wait(ids[0], { timeout: 0 }), 'TIMEOUT');
    const before = await sessions();
    const waits = Promise.all(ids.map((id) => post.deliveries.wait(id)));
    await refused(post.deliveries.wait(ids[0], { timeout: 50 }), 'TIMEOUT');
    expect(await sessions()).toEqual(before);
    post.work({ exports: () => {} });
    expect((await waits).map(({ data }) => data)).toEqual(range(1000));
  });
});
