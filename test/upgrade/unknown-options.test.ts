import { expect, test } from 'vitest';
import { sql } from '../faults/scene.js';
import { client } from '../http/client.js';
import { items, open } from '../support/post.js';
import { refused } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const NOVELTY = { overrides: { north: [1, { deep: true }] } };

eachStore('stored options from a newer release', (store) => {
  /** Gives a process that opens a store whose queue `q` a newer release has written. */
  async function written(options) {
    const { database } = await open(store, { queues: { q: { subscribe: 'job' } } });
    await sql(database, `update $queues set options = '${JSON.stringify(options)}'`);
    const stored = async () => JSON.parse((await sql(database, 'select options from $queues'))[0].options);
    return { ...(await open(store, { database })), stored };
  }

  test.each([
    ['at the top', NOVELTY],
    ['in perTenant', { perTenant: { concurrency: 2, ...NOVELTY } }],
    ['alone in perTenant', { perTenant: NOVELTY }],
    ['in retry and perWorker', { retry: { attempts: 2, ...NOVELTY }, perWorker: { concurrency: 1, ...NOVELTY } }],
    ['in debounce', { debounce: { wait: 1, ...NOVELTY } }],
  ])('%s stop nothing, and outlast a pause, a resume and an update', async (_, part) => {
    const options = { subscribe: 'job', ...part };
    const { post, stored } = await written(options);
    expect((await post.publish('job', 1)).deliveries).toHaveLength(1);
    await post.queues.pause('q');
    await post.queues.resume('q');
    expect(await stored()).toEqual(options);
    await post.queues.update('q', (current) => ({ ...current, timeout: '1m' }));
    expect(await stored()).toEqual({ ...options, timeout: '1m' });
    expect((await post.publish('job', 2)).deliveries).toHaveLength(1);
    post.work({ q() {} });
    await expect.poll(() => items(post, { state: 'delivered' }), { timeout: 30_000 }).toHaveLength(2);
  });

  test('do not bring back an option that an update has removed', async () => {
    const { post, stored } = await written({ subscribe: 'job', debounce: { wait: 1, ...NOVELTY } });
    await post.queues.update('q', ({ debounce: _, ...rest }) => rest);
    expect(await stored()).toEqual({ subscribe: 'job' });
  });

  test('are listed over HTTP', async () => {
    const { post } = await written({ subscribe: 'job', perTenant: NOVELTY });
    const response = await client(post).api(
      new Request('http://localhost/v1/queues', { headers: { authorization: 'Bearer token-for-tests' } }),
    );
    expect(await response.json()).toMatchObject({ items: [{ options: { perTenant: NOVELTY } }] });
  });

  test('with a value that it cannot read, the queue collects and is left to the newer workers', async () => {
    const options = { subscribe: 'job', rate: { perSecond: 5 } };
    const { post, stored } = await written(options);
    expect((await post.publish('job', 1)).deliveries).toHaveLength(1);
    await post.queues.pause('q');
    await post.queues.resume('q');
    expect([await post.runDue({ q() {} }), await stored()]).toEqual([0, options]);
  });

  test('with routing that it cannot read, nothing is written over them', async () => {
    const options = { subscribe: { topics: ['job'] } };
    const { post, stored } = await written(options);
    await refused(post.queues.pause('q'), 'INVALID_OPTION', 'cannot read the stored definition');
    await refused(
      post.queues.update('q', (current) => current),
      'INVALID_OPTION',
    );
    expect(await stored()).toEqual(options);
  });
});
