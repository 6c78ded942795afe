import { RetryAfter, Snooze } from 'postrider';
import { describe, expect, test } from 'vitest';
import { items, open, openAtRest } from '../support/post.js';
import { eachStore } from '../support/stores.js';
import { outcomes, reach, scenario, setDefault, sql } from './scene.js';

const DAY = 86_400_000;

describe.concurrent('a wrong clock', () => {
  eachStore('in the process', (store) => {
    for (const skew of [-600_000, 600_000]) {
      scenario(`(${skew / 60_000} minutes, in another zone) makes nothing early, late or expired`, async (scene) => {
        const database = await store.database();
        if (store.kind === 'postgres') await setDefault(database, "timezone = 'America/St_Johns'");
        const queues = { jobs: { subscribe: 'job', delay: 500, ttl: '1m', retry: { delays: ['1s'] } } };
        const child = scene.spawn({ database, queues, skew }, async ({ open, tell, sleep, skew }) => {
          const now = Date.now;
          process.env.TZ = 'Pacific/Kiritimati';
          globalThis.Date = class extends Date {
            static now = () => now() + skew;
            constructor(...given) {
              super(...(given.length > 0 ? given : [now() + skew]));
            }
          };
          const post = await open();
          async function jobs({ data, attempt }) {
            tell('started', { data, at: now() });
            if (attempt === 1) throw new Error('once');
            await sleep(3500);
          }
          const worker = post.work({ jobs }, { lease: '3s' });
          post.on('delivered', () => tell('health', worker.health().problems));
          tell('published', now());
          await post.publish('job', 'soon', { delay: 500 });
          await post.publish('job', 'in five minutes', { at: now() + 300_000 });
          await post.publish('job', 'in thirty days', { delay: '30d' });
        });
        expect(await child.hear('health')).toEqual([[]]);
        const [[published], [first, second, ...others]] = ['published', 'started'].map(child.told);
        expect([first.data, second.data, others]).toEqual(['soon', 'soon', []]);
        expect(first.at - published).toBeGreaterThanOrEqual(1000);
        expect(second.at - first.at).toBeGreaterThanOrEqual(1000);
        const [item] = await reach((await scene.open(database, { queues })).post, 'delivered', 1);
        expect(outcomes(item)).toEqual(['failed', 'delivered']);
        for (const at of [item.publishedAt, ...item.history.map(({ at }) => at)]) {
          expect(Math.abs(at - published)).toBeLessThan(60_000);
        }
        expect(child.told('log').map(({ message }) => message)).toEqual(['An attempt failed']);
      });
    }
  });
});

eachStore('long times', (store) => {
  test("beyond what Node's timers hold neither fire at once nor warn", async ({ onTestFinished }) => {
    const warnings = [];
    const warn = ({ name }) => warnings.push(name);
    process.on('warning', warn);
    onTestFinished(() => void process.off('warning', warn));
    const queues = {
      jobs: { subscribe: 'job', timeout: '30d', ttl: '36500d' },
      paced: { subscribe: 'paced', rate: '1/30d' },
    };
    const { post, errors } = await open(store, { queues, keep: '36500d' });
    await post.publish('job', 'far', { at: '9999-12-31T00:00:00Z' });
    await post.publish('job', 'delayed', { delay: '30d' });
    await post.publishMany(['paced', 'paced', 'job'].map((topic) => ({ topic, data: topic })));
    const got = [];
    const handle = async ({ data, signal }) =>
      got.push([data, await new Promise((done) => setTimeout(() => done(signal.aborted), 200))]);
    const worker = post.work({ '*': handle }, { lease: '30d' });
    worker.register('rare', () => got.push('task'), { initialDelay: '30d', interval: '30d' });
    await reach(post, 'delivered', 2);
    await worker.stop({ timeout: '30d' });
    expect(got.sort()).toEqual([
      ['job', false],
      ['paced', false],
    ]);
    expect([warnings, errors]).toEqual([[], []]);
  });

  test('are kept to the millisecond', async () => {
    const { post, clock } = await openAtRest(store, { queues: { jobs: { subscribe: 'job' } } });
    await post.publish('job', 1, { delay: '30d' });
    await clock.advance(30 * DAY - 1);
    expect(await post.runDue({ jobs() {} })).toBe(0);
    await clock.advance(1);
    expect(await post.runDue({ jobs() {} })).toBe(1);
  });

  test('do not come of attempt 10,000', async () => {
    const queues = { jobs: { subscribe: 'job', retry: { attempts: 20_000, jitter: 0 } } };
    const { post, clock, database } = await openAtRest(store, { queues });
    await post.publish('job', 1);
    await sql(database, 'update $deliveries set attempts = 9999');
    await post.runDue({ jobs: () => Promise.reject(new Error('again')) });
    const dueAt = new Date(clock.now().getTime() + 3_600_000);
    expect(await items(post)).toMatchObject([{ state: 'waiting', attempts: 10_000, dueAt }]);
  });

  test('that are no times are refused, wherever they are given', async () => {
    const { post } = await open(store, { queues: { jobs: { subscribe: 'job' } } });
    for (const bad of [Number.NaN, Number.POSITIVE_INFINITY, -1, 1e300, '', 'soon', '5', '1M', '-1s', null, {}]) {
      const uses = [
        ...['delay', 'ttl', 'at'].map((name) => () => post.publish('job', 1, { [name]: bad })),
        ...['delay', 'ttl', 'timeout'].map((name) => () => post.queues.define('q', { subscribe: 'q', [name]: bad })),
        () => post.queues.define('q', { subscribe: 'q', retry: { delays: [bad] } }),
        () => post.deliveries.reschedule({ queue: 'jobs' }, { delay: bad }),
        () => post.work({}, { lease: bad }),
        () => new RetryAfter(bad),
        () => new Snooze(bad),
      ];
      for (const use of uses)
        await expect(async () => use(), `${use} with ${bad}`).rejects.toMatchObject({ name: 'PostriderError' });
    }
    expect(await items(post)).toEqual([]);
  });
});
