import { expect, test } from 'vitest';
import { sql } from '../faults/scene.js';
import { items, openAtRest } from '../support/post.js';
import { numbered } from '../support/scenes.js';
import { onPostgres } from '../support/stores.js';

onPostgres('under a publication of all tables', (store) => {
  test('every table has a replica identity, and messages are delivered in order and pruned', async () => {
    const database = await store.database();
    await sql(database, 'create publication debezium for all tables');
    const queues = { plain: { subscribe: 'job' }, ordered: { subscribe: 'job', ordered: true, rate: '100/s' } };
    const { post, clock, errors } = await openAtRest(store, { database, queues, keep: '1m' });
    const lacking = `select relname from pg_class c where relnamespace = 'postrider'::regnamespace and relkind = 'r'
      and relreplident <> 'f' and not exists (select from pg_index where indrelid = c.oid and indisprimary)`;
    expect(await sql(database, lacking)).toEqual([]);

    const got = [];
    post.work({ plain() {}, ordered: ({ data }) => got.push(data) });
    await post.publishMany(numbered(3, 'job', { key: 'k' }));
    await clock.advance('1s');
    expect([got, (await items(post, { state: 'delivered' })).length]).toEqual([[0, 1, 2], 6]);
    await clock.advance('2m');
    expect([await sql(database, 'select id from $messages'), errors]).toEqual([[], []]);
  });
});
