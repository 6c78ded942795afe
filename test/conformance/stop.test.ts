import { expect, test } from 'vitest';
import { items, open } from '../support/post.js';
import { holding, numbered, pause, queuesNamed, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const queues = queuesNamed(['a']);

eachStore('worker.stop', (store) => {
  test('stops claiming, and lets running handlers finish', async () => {
    const { post } = await open(store, { queues });
    await post.publishMany(numbered(4, 'a'));
    const a = holding();
    const worker = post.work({ a }, { fair: 1, burst: 1 });
    await a.settlesAt(2);
    const stopped = worker.stop();
    expect(await Promise.race([stopped, pause().then(() => 'waiting')])).toBe('waiting');
    a.open();
    await stopped;
    expect(a.started.map(({ signal }) => signal.aborted)).toEqual([false, false]);
    expect(await states(post)).toEqual(['delivered', 'delivered', 'waiting', 'waiting']);
  });

  test('at its time-out it aborts the rest, and releases them at no cost', async () => {
    const { post } = await open(store, { queues });
    await post.publish('a', 1);
    const a = holding();
    const worker = post.work({ a });
    await a.settlesAt(1);
    await worker.stop({ timeout: 100 });
    expect(a.started[0].signal.reason.code).toBe('STOPPED');
    a.open();
    await expect.poll(() => items(post), { timeout: 10_000 }).toMatchObject([{ state: 'waiting', attempts: 0 }]);
    expect(await post.runDue({ a })).toBe(1);
  });

  test('workers that stop in mid-flow lose nothing and double nothing', async () => {
    const { post, errors } = await open(store, { queues });
    await post.publishMany(numbered(6000, 'a'));
    const got = [];
    for (const target of [1, 50, 700, 2500, 4000]) {
      await new Promise((stopped) => {
        const worker = post.work({ a: ({ data }) => got.push(data) >= target && stopped(worker.stop()) });
      });
      expect(await states(post, { state: 'running' })).toEqual([]);
    }
    await post.runDue({ a: ({ data }) => got.push(data) });
    expect([got.length, new Set(got).size, errors]).toEqual([6000, 6000, []]);
  });

  test('close stops every worker, whose handlers may publish to the last', async () => {
    const { post, database } = await open(store, { queues });
    await post.publish('a', 'first');
    const a = holding();
    for (const _ of [1, 2]) post.work({ a: (delivery) => a(delivery).then(() => post.publish('a', 'next')) });
    await a.settlesAt(1);
    const closed = post.close();
    await pause();
    a.open();
    await closed;
    expect(await states((await open(store, { database })).post)).toEqual(['delivered', 'waiting']);
  });
});
