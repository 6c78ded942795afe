import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { GiveUp, RetryAfter, Snooze } from 'postrider';
import { expect, test } from 'vitest';
import { items, open } from '../support/post.js';
import { eventually, fail, queuesNamed, states } from '../support/scenes.js';
import { eachStore } from '../support/stores.js';

const seed = Number(process.env.SEED ?? 1);

/** What a call of the handler can do, and how the history records it. The third failure is death. */
const ACTS = {
  succeed: ['delivered', () => {}],
  dawdle: ['delivered', () => sleep(15)],
  fail: ['failed', fail],
  defer: ['failed', () => Promise.reject(new RetryAfter(3))],
  snooze: ['snoozed', () => Promise.reject(new Snooze(2))],
  giveUp: ['dead', () => Promise.reject(new GiveUp('No'))],
};

function historyOf(script: string[]): string[] {
  const history = [];
  for (let failures = 0; !['delivered', 'dead'].includes(history.at(-1)); ) {
    const [outcome] = ACTS[script[history.length] ?? 'succeed'];
    history.push(outcome === 'failed' && ++failures === 3 ? 'dead' : outcome);
  }
  return history;
}

const message = fc.record({
  topic: fc.constantFrom('a', 'b', 'c'),
  tenant: fc.oneof(fc.constant('big'), fc.nat(40).map(String)),
  delay: fc.oneof(fc.constant(0), fc.nat(100)),
  data: fc.array(fc.constantFrom(...Object.keys(ACTS)), { maxLength: 4 }),
});
const round = fc.record({
  messages: fc.array(message, { maxLength: 150, size: 'max' }),
  size: fc.record({ fair: fc.integer({ min: 1, max: 8 }), burst: fc.nat(12) }),
  pause: fc.nat(40),
});

eachStore('on the real clock, with workers coming and going', (store) => {
  test(`every delivery takes exactly the course that its handler sets (seed ${seed})`, async () => {
    const first = await open(store, { queues: queuesNamed(['a', 'b', 'c'], { retry: { attempts: 3, delay: 1 } }) });
    const services = [first, await open(store, { database: first.database })];
    const calls = new Map();
    const running = new Set();
    const faults = [];
    const work = ({ post }, size) => {
      let slots = 0;
      const handler = async ({ id, data }) => {
        if (running.has(id)) faults.push(`${id} runs twice at once`);
        if (++slots > size.fair + size.burst) faults.push(`${slots} run in ${JSON.stringify(size)}`);
        running.add(id);
        calls.set(id, (calls.get(id) ?? 0) + 1);
        try {
          await ACTS[data[calls.get(id) - 1] ?? 'succeed'][1]();
        } finally {
          running.delete(id);
          slots--;
        }
      };
      return post.work({ '*': handler }, size);
    };

    const workers = [];
    for (const [n, { messages, size, pause }] of fc.sample(round, { seed, numRuns: 20, unbiased: true }).entries()) {
      workers.push(work(services[n % 2], size));
      await services[n % 3 ? 0 : 1].post.publishMany(messages);
      await sleep(pause);
      if (workers.length > 2) await workers.shift().stop();
    }
    await eventually(async () =>
      expect(await states(first.post, { state: ['waiting', 'running'], limit: 1 })).toEqual([]),
    );

    const all = await items(first.post);
    expect(all.length).toBeGreaterThan(500);
    expect(all.map(({ id, history }) => [calls.get(id), history.map(({ outcome }) => outcome)])).toEqual(
      all.map(({ data }) => [historyOf(data).length, historyOf(data)]),
    );
    expect([...faults, ...services.flatMap(({ errors }) => errors)]).toEqual([]);
  });
});
