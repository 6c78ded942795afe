import { AsyncLocalStorage } from 'node:async_hooks';
import { batch } from 'postrider';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { open } from '../support/post.js';
import { eventually, numbered, queuesNamed, range } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

/** `see(who)` notes the context that it runs in, and then leaves its own for whoever might inherit it. */
function contexts() {
  const storage = new AsyncLocalStorage();
  onTestFinished(() => storage.disable());
  const seen = {};
  const see = (who) => {
    seen[who] ??= new Set();
    seen[who].add(storage.getStore());
    storage.enterWith(`left by ${who}`);
  };
  return { storage, see, seen: () => Object.fromEntries(Object.entries(seen).map(([who, all]) => [who, [...all]])) };
}

eachStore('async context', (store) => {
  test('of no request reaches a handler, task or listener, and none of them passes its own on', async () => {
    const { storage, see, seen } = contexts();
    const logger = { info() {}, warn: () => see('logger'), error() {} };
    const queues = { one: { subscribe: 'job', retry: { delay: 1 } }, many: { subscribe: 'job' } };
    const { post } = await storage.run('open', () => open(store, { queues, logger }));
    let delivered = 0;
    storage.run('on', () => {
      post.on('delivered', () => see('listener', delivered++));
      post.on('delivered', () => see('next listener'));
    });
    const worker = storage.run('work', () =>
      post.work({
        one({ data, attempt }) {
          see('handler');
          if (data % 50 === 0 && attempt === 1) throw new Error('Once');
        },
        many: batch({ size: 10 }, () => see('batch')),
      }),
    );
    let runs = 0;
    storage.run('a request', () => worker.register('task', () => see('task', runs++), { interval: 1 }));

    const after = await Promise.all(
      range(200).map((n) => storage.run(n, () => post.publish('job', n).then(() => storage.getStore()))),
    );
    await eventually(() => expect([delivered, runs > 2]).toEqual([400, true]));
    expect(after).toEqual(range(200));
    expect(seen()).toEqual({
      handler: ['work'],
      batch: ['work'],
      task: ['work'],
      listener: ['open'],
      'next listener': ['open'],
      logger: ['open'],
    });
  });

  test('of runDue is that of each handler, also after a schema that waits', async () => {
    const { storage, see, seen } = contexts();
    const topics = { job: z.number().refine(async () => true) };
    const { post } = await open(store, { queues: queuesNamed(['job'], { concurrency: 1 }), topics });
    await post.publishMany(numbered(5, 'job'));
    const after = await storage.run('cron', async () => [
      await post.runDue({ job: () => see('handler') }),
      storage.getStore(),
    ]);
    expect([after, seen()]).toEqual([[5, 'cron'], { handler: ['cron'] }]);
  });

  test('of a cancelling request does not reach the listeners of a signal', async () => {
    const { storage, see, seen } = contexts();
    const { post } = await open(store, { queues: queuesNamed(['job']) });
    await post.publishMany(numbered(2, 'job', { key: 'k' }));
    let [started, ended] = [0, 0];
    const job = ({ signal }) =>
      new Promise((resolve) =>
        signal.addEventListener('abort', () => resolve(see('abort', ended++)), { once: ++started }),
      );
    storage.run('work', () => post.work({ job }));
    await eventually(() => expect(started).toBe(2));
    await storage.run('a request', () => post.deliveries.cancel({ key: 'k' }));
    await eventually(() => expect(ended).toBe(2));
    expect(seen()).toEqual({ abort: ['work'] });
  });
});
