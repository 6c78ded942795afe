import { GiveUp } from 'postrider';
import { expect, test } from 'vitest';
import { everyRow } from '../support/caller.js';
import { items, openAtRest } from '../support/post.js';
import { numbered, queuesNamed, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('pruning', (store) => {
  test('ended deliveries stay for 7 days, dead ones until they are discarded', async () => {
    const { post, clock, database } = await openAtRest(store, { queues: queuesNamed(['a']) });
    await post.publish('a', 'payload-delivered');
    await post.publish('a', 'payload-dead');
    await post.publish('a', 'payload-expired', { at: 0, ttl: 1 });
    await post.publish('a', 'payload-cancelled', { key: 'k' });
    await post.publish('unrouted', 'payload-unrouted');
    await post.deliveries.cancel({ key: 'k' });
    post.work({ a: ({ data }) => data === 'payload-dead' && Promise.reject(new GiveUp('No')) });
    await clock.advance('6d23h');
    expect(await states(post)).toEqual(['delivered', 'dead', 'expired', 'cancelled']);
    expect(await post.statistics.unrouted()).toHaveLength(1);
    await clock.advance('2h');
    expect(await states(post)).toEqual(['dead']);
    await clock.advance('400d');
    expect((await everyRow(store, database)).match(/payload-\w+/g)).toEqual(['payload-dead']);
    expect(await post.deliveries.discard({ queue: 'a' })).toEqual({ count: 1 });
    await clock.advance('8d');
    expect(await everyRow(store, database)).not.toContain('payload-');
  });

  test('keep counts from the end, and a message stays while any queue needs it', async () => {
    const queues = { now: { subscribe: 'x' }, later: { subscribe: 'x', delay: '60d' } };
    const { post, clock } = await openAtRest(store, { queues, keep: '1h' });
    await post.publish('x', 'kept');
    post.work({ '*'() {} });
    await clock.advance('2h');
    expect(await items(post)).toMatchObject([{ queue: 'later', state: 'waiting' }]);
    await clock.advance('59d22h30m');
    expect(await items(post)).toMatchObject([{ queue: 'later', state: 'delivered', data: 'kept' }]);
    await clock.advance('1h');
    expect(await items(post)).toEqual([]);
  });

  test('runDue prunes too, so a store with no standing worker does not grow', async () => {
    const { post, clock } = await openAtRest(store, { queues: queuesNamed(['a']), keep: '1h' });
    await post.publishMany(numbered(3500, 'a'));
    await post.runDue({ a() {} });
    await clock.advance('2h');
    await post.runDue({ a() {} });
    expect(await items(post)).toEqual([]);
  });
});
