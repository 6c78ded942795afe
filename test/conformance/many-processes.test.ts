import { beforeAll, expect, test } from 'vitest';
import { groupedBy, machineTime, mostAtOnce, startFleet } from '../support/fleet.js';
import { open } from '../support/post.js';
import { range } from '../support/scenes.js';
import { varied } from '../support/staging.js';
import { eachStore } from '../support/stores.js';

eachStore('three worker processes', (store) => {
  let database: string;
  let fleet: Awaited<ReturnType<typeof startFleet>>;
  beforeAll(async () => {
    database = await store.database();
    fleet = await startFleet(database);
    return fleet.stop;
  });

  /** Defines a queue that takes the topic of its own name. */
  async function served(name, options, settings) {
    const retry = { attempts: 100, delay: 5, factor: 1 };
    const { post } = await open(store, {
      database,
      queues: { [name]: { subscribe: name, retry, settings, ...options } },
    });
    return { post, successes: (count) => fleet.successes(count, ({ queue }) => queue === name) };
  }

  test('never run 9 at a concurrency of 8, nor 4 of a tenant at 3', async () => {
    const limits = { concurrency: 8, perTenant: { concurrency: 3 } };
    const { post, successes } = await served('capped', limits, { duration: 20, failures: 0.2 });
    await post.publishMany(varied(400, 'capped', (n) => ({ tenant: `t${n % 4}` })));
    const spans = await successes(400);
    expect(mostAtOnce(spans)).toBe(8);
    expect(Math.max(...groupedBy('tenant', spans).map(mostAtOnce))).toBe(3);
  });

  test('never get ahead of a rate', async () => {
    const { post, successes } = await served('paced', { rate: '200/s' }, { failures: 0.2 });
    const published = machineTime();
    await post.publishMany(varied(200, 'paced', (n) => ({ tenant: `t${n % 4}` })));
    const spans = await successes(200);
    // The stores keep whole milliseconds.
    expect(spans.filter(({ start }, n) => start < published + n * 5 - 1)).toEqual([]);
  });

  test('run 12 messages of one key one at a time and in order, though the first fails once', async () => {
    const { post, successes } = await served('one-key', { ordered: true }, { duration: 5, failOnce: 0 });
    for (const n of range(12)) await post.publish('one-key', n, { key: 'k' });
    const spans = await successes(12);
    expect(spans.map(({ data }) => data)).toEqual([0, ...range(12)]);
    expect(mostAtOnce(spans)).toBe(1);
  });

  test('keep the order of 1,000 keys through random failures, and run them in parallel', async () => {
    const { post, successes } = await served('many-keys', { ordered: true }, { duration: 4, failures: 0.2 });
    const messages = varied(5000, 'many-keys', (n) => ({
      key: `k${n % 1000}`,
      tenant: `t${n % 10}`,
      priority: n % 7,
    }));
    while (messages.length > 0) await post.publishMany(messages.splice(0, 250));
    const spans = await successes(5000);
    const keys = groupedBy('key', spans);
    const outOfTurn = keys.flatMap((ofKey) =>
      ofKey.filter(({ data, start }, n) => {
        const last = ofKey[n - 1];
        return last ? start < last.end || data !== last.data + (last.failed ? 0 : 1000) : data >= 1000;
      }),
    );
    expect([keys.length, outOfTurn]).toEqual([1000, []]);
    expect(spans.filter(({ failed }) => failed).length).toBeGreaterThan(500);
    expect(mostAtOnce(spans)).toBeGreaterThan(16);
  });
});
