import { expect, test } from 'vitest';
import { sql } from '../faults/scene.js';
import { open } from '../support/post.js';
import { numbered, pause, queuesNamed } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

eachStore('a lease that pulled deliveries share', (store) => {
  test.each(['the same', 'another'])('is never shortened by an extension on %s instance', async (which) => {
    const { post, database } = await open(store, { queues: queuesNamed(['job']) });
    const extender = which === 'another' ? (await open(store, { database })).post : post;
    await post.publishMany(numbered(2, 'job'));
    const [a, b] = await post.pull.claim('job', { limit: 2, lease: '1h' });
    const end = async () => Number((await sql(database, 'select expires_at from $claims'))[0].expires_at);
    const claimedUntil = await end();
    expect(await extender.pull.extend([a.receipt], { lease: 100 })).toEqual(['extended']);
    await pause();
    await post.runDue({});
    expect([await end(), await post.pull.claim('job')]).toEqual([claimedUntil, []]);
    await extender.pull.extend([a.receipt], { lease: '3h' });
    expect(await end()).toBeGreaterThan(claimedUntil + 3_600_000);
    expect(await post.pull.settle([{ receipt: b.receipt, outcome: 'ack' }])).toEqual(['stored']);
  });
});

eachStore('consumers that pull one each at the same moment', (store) => {
  test('get different deliveries, each under a lease of its own', async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['job']) });
    await post.publishMany(numbered(5, 'job'));
    const claims = await Promise.all(Array.from({ length: 8 }, () => post.pull.claim('job', { lease: '1h' })));
    expect(claims.map(({ length }) => length).sort()).toEqual([0, 0, 0, 1, 1, 1, 1, 1]);
    const pulled = claims.flat();
    expect(new Set(pulled.map(({ id }) => id)).size).toBe(5);
    await post.pull.extend([pulled[0].receipt], { lease: '3h' });
    const ends = await sql(database, 'select expires_at from $claims');
    expect(ends.filter(({ expires_at }) => Number(expires_at) > Date.now() + 7_200_000)).toHaveLength(1);

    const settling = [...pulled, pulled[0]].map(({ receipt }) => post.pull.settle([{ receipt, outcome: 'give-up' }]));
    expect((await Promise.all(settling)).flat()).toEqual([...Array(5).fill('stored'), 'lost']);
    expect(await sql(database, 'select token from $claims')).toEqual([]);
  });
});
