import { Postrider } from 'postrider';
import { published, TestClock } from 'postrider/testing';
import { afterEach, expect, test, vi } from 'vitest';
import { events, open } from '../support/post.js';
import { eachStore } from '../support/stores.js';

const queues = { jobs: { subscribe: 'job' } };

/** Vitest cannot fake `process.nextTick` in a child process. The packaging checks do that, under Jest. */
const fakeTimers = () =>
  vi.useFakeTimers({
    toFake: [
      'setTimeout',
      'clearTimeout',
      'setInterval',
      'clearInterval',
      'setImmediate',
      'clearImmediate',
      'queueMicrotask',
      'performance',
      'hrtime',
      'Date',
    ],
  });

afterEach(() => void vi.useRealTimers());

eachStore('under fake timers', (store) => {
  test('open, publish and close end, and leave no fake timer behind', async () => {
    const database = await store.database();
    fakeTimers();
    const post = await Postrider.open({ database, queues });
    await post.publish('job', 1);
    await Promise.all([post.publish('job', 2), post.publishMany([{ topic: 'job', data: 3 }])]);
    expect(await published(post)).toHaveLength(3);
    expect(vi.getTimerCount()).toBe(0);
    await post.close();
  });

  test('a worker, runDue and a waiting pull deliver', async () => {
    const database = await store.database();
    fakeTimers();
    const { post } = await open(store, { database, queues });
    await post.publish('job', 1);
    expect(await post.runDue({ jobs() {} })).toBe(1);
    await post.publish('job', 2, { delay: 50 });
    expect(await post.pull.claim('jobs', { wait: '30s' })).toMatchObject([{ json: '2' }]);
    post.work({ jobs() {} });
    await Promise.all([events(post, 'delivered'), post.publish('job', 3, { delay: 50 })]);
    await post.close();
  });

  test('a TestClock runs delays and retries', async () => {
    const database = await store.database();
    fakeTimers();
    const clock = new TestClock();
    const jobs = { subscribe: 'job', delay: '1h', retry: { attempts: 2, delay: '1m' } };
    const { post } = await open(store, { database, clock, queues: { jobs } });
    const attempts = [];
    post.work({ jobs: ({ attempt }) => attempts.push(attempt) && Promise.reject(new Error('no')) });
    await post.publish('job', 1);
    await clock.advance('2h');
    expect(attempts).toEqual([1, 2]);
  });
});
