import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { events, items, open, openAtRest } from '../support/post.js';
import { eventually, numbered, range, states } from '../support/scenes.js';
import { aborted, spy, stalling, varied } from '../support/staging.js';
import { eachStore } from '../support/stores.js';

const queues = { q: { subscribe: 'a' } };
const routedTo = async (publishing) => (await publishing).deliveries.map(({ queue }) => queue);

/** Two instances on one database and one test clock. */
async function pair(store, options = { queues }) {
  const { post, clock, database, logs } = await openAtRest(store, options);
  return { post, clock, database, logs, other: (await openAtRest(store, { database, clock })).post };
}

eachStore('defining queues at run time', (store) => {
  test('a publish that starts after define returns reaches the queue, and a running worker serves it', async () => {
    const { post, database } = await open(store);
    const [{ post: publisher }, { post: server }] = [await open(store, { database }), await open(store, { database })];
    const delivered = events(server, 'delivered', 10);
    server.work({ 'hook/*'() {} });
    for (const n of range(10)) {
      expect(await routedTo(publisher.publish(`t${n}`, n))).toEqual([]);
      await post.queues.define(`hook/${n}`, { subscribe: `t${n}` });
      expect(await routedTo(publisher.publish(`t${n}`, n))).toEqual([`hook/${n}`]);
    }
    expect(new Set((await delivered).map(({ queue }) => queue)).size).toBe(10);
  });

  test('routing and due time stay as published, while retries follow the latest definition', async () => {
    const { post, other, clock } = await pair(store, { queues: { q: { subscribe: 'a', delay: '1s' } } });
    const q = spy(clock, () => Promise.reject(new Error('no')));
    other.work({ q });
    await other.publish('a', 1);
    await post.queues.define('q', { subscribe: 'b', delay: '1h', ttl: 1, retry: { delays: ['2s'] } });
    expect(await routedTo(other.publish('a', 2))).toEqual([]);
    await clock.advance('1h');
    expect([q.seen('at'), await states(post)]).toEqual([[1000, 3000], ['dead']]);
  });

  test('definitions and updates that race are all kept', async () => {
    const { post, other } = await pair(store, { queues: { q: { subscribe: 'a', concurrency: 1 } } });
    await Promise.all(
      range(10).flatMap((n) => [
        [post, other][n % 2].queues.define(`new${n}`, { subscribe: 'b' }),
        [other, post][n % 2].queues.update('q', (old) => ({ ...old, concurrency: old.concurrency + 1 })),
      ]),
    );
    expect((await post.queues.get('q')).options).toEqual({ subscribe: 'a', concurrency: 11 });
    expect(await other.queues.definitions('new')).toHaveLength(10);
  });

  test('a bad definition or update changes nothing', async () => {
    const { post } = await open(store, { queues });
    await expect(post.queues.define('q', { subscribe: 'b', orderd: true })).rejects.toThrow(/ordered/);
    await expect(post.queues.update('q', () => ({ subscribe: '*.created' }))).rejects.toThrow(/\*\.created/);
    await expect(post.queues.update('q', () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
    await expect(post.queues.update('q', () => undefined)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    expect(await post.queues.get('q')).toMatchObject({ options: { subscribe: 'a' } });
  });

  test.each(['update', 'pause', 'resume', 'replay', 'remove'])('%s suggests the right name', async (call) => {
    const { post } = await open(store, { queues: { thanks: { subscribe: 'a' } } });
    await expect(post.queues[call]('thank', call === 'update' ? (old) => old : undefined)).rejects.toMatchObject({
      code: 'UNKNOWN_QUEUE',
      message: expect.stringContaining('thanks'),
    });
  });

  test("a queue with a tenant takes only that tenant's messages", async () => {
    const { post, other } = await pair(store);
    await post.queues.define('mine', { subscribe: '>', tenant: 't' });
    const routes = ['t', 'T', 'u', undefined].map((tenant) => routedTo(other.publish('a', 1, { tenant })));
    expect(await Promise.all(routes)).toEqual([['q', 'mine'], ['q'], ['q'], ['q']]);
    await post.queues.update('mine', (old) => ({ ...old, tenant: 'u' }));
    expect(await routedTo(other.publish('a', 1, { tenant: 't' }))).toEqual(['q']);
    expect((await other.queues.route('a', 'u')).queues.map(({ name }) => name)).toEqual(['q', 'mine']);
  });
});

eachStore('pause and resume', (store) => {
  test('a paused queue receives, expires and starts nothing, and no definition lifts the pause', async () => {
    const { post, other, clock, database } = await pair(store);
    const q = spy(clock);
    other.work({ q });
    await clock.advance(0);
    await post.queues.pause('q');
    await other.publishMany(varied(2, 'a', (n) => ({ ttl: n ? '1d' : '1m' })));
    await other.queues.define('q', { subscribe: ['a', 'b'] });
    await other.queues.update('q', (old) => ({ ...old, timeout: '1m' }));
    await openAtRest(store, { database, clock, queues });
    await clock.advance('5m');
    expect(await other.runDue({ q })).toBe(0);
    expect(await states(post)).toEqual(['expired', 'waiting']);
    await post.queues.resume('q');
    await clock.advance(0);
    expect(q.seen()).toEqual([1]);
  });

  test('what is running finishes, and what was claimed ahead goes back unspent', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(2000, 'a'));
    const hanging = stalling();
    let calls = 0;
    post.work({ q: (delivery) => ++calls === 500 && hanging(delivery) }, { fair: 1, burst: 0 });
    const { delivery, succeed } = await hanging.call(1);
    await post.queues.pause('q');
    expect(delivery.signal.aborted).toBe(false);
    succeed();
    const counts = async () => (await post.queues.list())[0].counts;
    await eventually(async () => expect(await counts()).toMatchObject({ delivered: 500, waiting: 1500, running: 0 }));
    await post.queues.resume('q');
    await eventually(async () => expect(await counts()).toMatchObject({ delivered: 2000 }));
    expect([calls, (await items(post)).every(({ attempts }) => attempts === 1)]).toEqual([2000, true]);
  });
});

eachStore('removing a queue', (store) => {
  test('is refused while deliveries wait or run, and force cancels both', async () => {
    const { post, database } = await open(store, { queues });
    const { post: other } = await open(store, { database });
    const q = stalling();
    other.work({ q });
    await other.publish('a', 1);
    const { delivery, fail } = await q.call(1);
    await expect(post.queues.remove('q')).rejects.toMatchObject({ code: 'QUEUE_NOT_EMPTY' });
    await other.publish('a', 2, { delay: '1h' });
    await post.queues.remove('q', { force: true });
    await aborted(delivery);
    fail(new Error('aborted'));
    expect(await routedTo(other.publish('a', 3))).toEqual([]);
    expect([await other.queues.list(), await other.queues.get('q')]).toEqual([[], undefined]);
    await eventually(async () => expect(await states(post, { queue: 'q' })).toEqual(['cancelled', 'cancelled']));
  });

  test('keeps its dead deliveries for the day when it is defined again', async () => {
    const { post, other, clock } = await pair(store);
    other.work({ q: spy(clock, (_, at) => at === 0 && Promise.reject(new GiveUp('no'))) });
    await post.publish('a', 1);
    await clock.advance('1s');
    await post.queues.remove('q');
    expect(await post.deliveries.redrive({ queue: 'q' })).toMatchObject({ count: 0 });
    await post.queues.define('q', queues.q);
    await post.deliveries.redrive({ queue: 'q' });
    await post.publish('a', 2);
    await clock.advance('1m');
    expect(await states(post)).toEqual(['delivered', 'delivered']);
  });
});
