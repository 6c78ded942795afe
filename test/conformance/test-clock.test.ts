import { setTimeout as sleep } from 'node:timers/promises';
import { TestClock } from 'postrider/testing';
import { expect, test } from 'vitest';
import { openAtRest } from '../support/post.js';
import { pause, queuesNamed, refused, seconds, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

test('a test clock starts at the present, moves only forwards, and adds up calls that overlap', async () => {
  const before = Date.now();
  const clock = new TestClock();
  const start = clock.now().getTime();
  expect([start >= before, start <= Date.now()]).toEqual([true, true]);
  await refused(clock.advance(-1), 'INVALID_DURATION');
  await Promise.all([clock.advance('1h'), clock.advance('30m')]);
  expect(clock.now().getTime() - start).toBe(5_400_000);
});

eachStore('the test clock', (store) => {
  test('nothing falls due until it moves', async () => {
    const { post } = await openAtRest(store, { queues: queuesNamed(['a'], { delay: 1 }) });
    post.work({ a() {} });
    await post.publish('a', 1);
    await pause();
    expect(await states(post)).toEqual(['waiting']);
  });

  test('advance runs all that falls due on the way, in order, across services and chains of publishes', async () => {
    const queues = {
      ping: { subscribe: 'ping', delay: '10s' },
      pong: { subscribe: 'pong' },
      end: { subscribe: 'end' },
    };
    const { post, clock, database } = await openAtRest(store, { queues });
    const { post: other } = await openAtRest(store, { clock, database });
    const story = [];
    const step = (service, next) => async (delivery) => {
      await sleep(5);
      story.push(`${delivery.queue} ${seconds(clock)}`);
      if (next) await service.publish(next, 1);
    };
    post.work({ ping: step(post, 'pong') });
    other.work({ pong: step(other, 'ping'), end: step() });
    await post.publish('end', 1, { delay: '25s' });
    await post.publish('ping', 1);
    await clock.advance('35s');
    expect(story).toEqual(['ping 10', 'pong 10', 'ping 20', 'pong 20', 'end 25', 'ping 30', 'pong 30']);
    expect(seconds(clock)).toBe(35);
  });
});
