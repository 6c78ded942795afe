import { Postrider } from 'postrider';
import { published } from 'postrider/testing';
import { afterEach, expect, test, vi } from 'vitest';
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
});
