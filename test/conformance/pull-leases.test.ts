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
