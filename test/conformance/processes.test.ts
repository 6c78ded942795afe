import { fork } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { open } from '../support/post.js';
import { queuesNamed, range } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const TOTAL = 100_000;

eachStore('four worker processes', (store) => {
  test('deliver 100,000 messages with none lost and none doubled', { timeout: 120_000 }, async () => {
    const { post, database } = await open(store, { queues: queuesNamed(['a', 'b']) });
    const workers = range(4).map(() => fork(new URL('../support/tallying-worker.js', import.meta.url), [database]));
    onTestFinished(() => workers.forEach((worker) => void worker.kill()));
    const replies = () => Promise.all(workers.map(async (worker) => (await once(worker, 'message'))[0]));
    await replies();

    // Half go to one lane, over which all four contend. The rest are spread over tenants, and some are timers.
    const message = (data) =>
      data % 2 ? { topic: 'a', data } : { topic: 'b', data, tenant: `t${data % 50}`, delay: data % 10 ? 0 : 100 };
    for (const part of range(10)) await post.publishMany(range(TOTAL / 10).map((n) => message(n * 10 + part)));
    const unfinished = async () => (await post.deliveries.list({ state: ['waiting', 'running'], limit: 1 })).items;
    await expect.poll(unfinished, { timeout: 100_000, interval: 200 }).toEqual([]);

    for (const worker of workers) worker.send('stop');
    const reports = await replies();
    const got = reports.flatMap((report) => report.got);
    expect([got.length, new Set(got).size]).toEqual([TOTAL, TOTAL]);
    expect(reports.flatMap(({ errors }) => errors)).toEqual([]);
    expect(reports.filter((report) => report.got.length > 0).length).toBeGreaterThan(1);
    expect((await post.queues.list()).map(({ counts }) => counts.delivered)).toEqual([TOTAL / 2, TOTAL / 2]);
  });
});
