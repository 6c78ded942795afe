import { GiveUp } from 'postrider';
import { TestClock } from 'postrider/testing';
import { expect, test } from 'vitest';
import { run } from '../cli/command.js';
import { sql } from '../faults/scene.js';
import { client } from '../http/client.js';
import { items, open } from '../support/post.js';
import { holding, queuesNamed } from '../support/scenes.js';
import { eachStore, onPostgres } from '../support/stores.js';

const queues = {
  survey: { subscribe: 'order/paid', cancelOn: 'order/refunded', retry: { attempts: 1 } },
  ...queuesNamed(['price', 'offer', 'old']),
  ...queuesNamed(['code'], { secrets: true }),
};
const giveUp = () => Promise.reject(new GiveUp('No'));
const skipped = { expired: 1, superseded: 2, secretErased: 1, queueRemoved: 1 };

eachStore('a redrive', (store) => {
  test.each([
    ['the library', ({ post }) => post.deliveries.redrive({ state: 'dead' })],
    ['HTTP', async ({ post }) => (await client(post).call('POST /v1/deliveries/redrive', { state: 'dead' })).body],
    [
      'the command',
      async ({ database }) => {
        const { code, stdout, stderr } = await run(['redrive', '--state', 'dead', '--yes', '--json', '-d', database]);
        expect([code, stderr]).toEqual([
          1,
          expect.stringMatching(/Left dead: 1 past the ttl; 2 superseded.*1 without the secret.*1 in a queue/),
        ]);
        return JSON.parse(stdout);
      },
    ],
  ])('through %s leaves dead what must not be sent, and says why', async (_, redrive) => {
    // They die in the past, so that the ttl has run out by the command's real clock.
    const { post: past, database } = await open(store, { queues, clock: new TestClock(Date.now() - 3_600_000) });
    await past.publishMany([
      { topic: 'order/paid', data: 'refunded', key: 'a' },
      { topic: 'order/paid', data: 'wanted', key: 'a', tenant: 'south' },
      { topic: 'price', data: 'old price', key: 'a' },
      { topic: 'offer', data: 'too late', ttl: '1m' },
      { topic: 'offer', data: 'in time', ttl: '1d' },
      { topic: 'code', data: 'erased', secret: { code: 'canary' } },
      { topic: 'old', data: 'removed' },
    ]);
    await past.runDue({ '*': giveUp });
    await past.publishMany([
      { topic: 'order/refunded', data: 0, key: 'a' },
      { topic: 'price', data: 'new price', key: 'a', replace: true },
    ]);
    await past.queues.remove('old');
    await past.close();

    const { post } = await open(store, { database });
    expect(await redrive({ post, database })).toEqual({ count: 2, skipped });
    const sent = [];
    post.work({ '*': ({ data }) => sent.push(data) });
    await expect.poll(() => sent.sort(), { timeout: 30_000 }).toEqual(['in time', 'new price', 'wanted']);
    expect(await items(post, { state: 'dead' })).toHaveLength(5);
  });

  test('remembers a later message that has since been pruned', async () => {
    const { post, database } = await open(store, { queues, keep: 0 });
    await post.publish('price', 'old', { key: 'a' });
    await post.runDue({ price: giveUp });
    await post.publish('price', 'new', { key: 'a', replace: true });
    for (const _ of [1, 2]) await post.runDue({ price() {} });
    expect(await sql(database, 'select data from $messages')).toEqual([{ data: '"old"' }]);
    expect(await post.deliveries.redrive({ queue: 'price' })).toMatchObject({ count: 0, skipped: { superseded: 1 } });
  });

  test('finds nothing to send of a delivery that was cancelled during its last attempt', async () => {
    const { post } = await open(store, { queues });
    await post.publish('order/paid', 1, { key: 'a' });
    const survey = holding();
    const worker = post.work({ survey });
    await survey.settlesAt(1);
    await post.publish('order/refunded', 1, { key: 'a' });
    survey.running[0].reject(new GiveUp('No'));
    await worker.stop();
    expect(await post.deliveries.redrive({ queue: 'survey' })).toMatchObject({ count: 0 });
  });
});

onPostgres('a redrive', (store) => {
  test('leaves dead what a publish from SQL has superseded', async () => {
    const { post, database } = await open(store, { queues });
    await post.publishMany(['order/paid', 'price'].map((topic) => ({ topic, data: 1, key: 'a' })));
    await post.runDue({ '*': giveUp });
    await sql(
      database,
      `select postrider.publish('order/refunded', 2, '{"key":"a"}'), postrider.publish('price', 2, '{"key":"a","replace":true}')`,
    );
    expect(await post.deliveries.redrive({ key: 'a' })).toMatchObject({ count: 0, skipped: { superseded: 2 } });
  });
});
