import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { eachStore, onPostgres } from '../support/stores.js';
import { forever, jobs, latch, range, reach, scenario, sorted, until } from './scene.js';

/** Far more than the time-outs given here, and less than any deadline that would end the wait by itself. */
const LATE = 4.5;

describe.concurrent('shutdown', () => {
  eachStore('stop', (store) => {
    scenario('gives up on a hung handler by its default deadline, at no cost in attempts', async (scene) => {
      const { post } = await scene.open(await store.database());
      await post.publish('job', 1);
      const started = latch();
      const worker = post.work({ jobs: ({ signal }) => started.open(signal) ?? forever });
      const signal = await started;
      const since = scene.stopwatch();
      await worker.stop();
      expect(since('It stopped')).toSatisfy((seconds) => seconds > 24 && seconds < 25 + LATE);
      expect(signal.reason).toMatchObject({ code: 'STOPPED' });
      expect(await items(post)).toMatchObject([{ state: 'waiting', attempts: 0, history: [] }]);
    });

    scenario('gives back what was claimed and not started', async (scene) => {
      const { post, errors } = await scene.open(await store.database());
      await post.publishMany(jobs(2000));
      const [got, stopped] = [[], latch()];
      const worker = post.work({ jobs: ({ data }) => got.push(data) === 500 && stopped.open(worker.stop()) });
      await stopped;
      expect((await post.queues.list())[0].counts).toMatchObject({ running: 0, delivered: got.length });
      expect(got.length).toBeLessThan(2000);
      await post.runDue({ jobs: ({ data, attempt }) => attempt === 1 && got.push(data) });
      expect(sorted(got)).toEqual(range(2000));
      expect(errors).toEqual([]);
    });

    scenario('can be repeated, and the earlier deadline wins', async (scene) => {
      const { post } = await scene.open(await store.database());
      await post.publish('job', 1);
      const started = latch();
      const worker = post.work({ jobs: () => started.open() ?? forever });
      await started;
      const since = scene.stopwatch();
      await Promise.all([worker.stop(), worker.stop({ timeout: 500 }), post.close(), post.close()]);
      await worker.stop();
      expect(since('It stopped')).toBeLessThan(LATE);
    });

    scenario('strands nothing at any moment of the start', async (scene) => {
      const { post, errors } = await scene.open(await store.database());
      await post.publishMany(jobs(100));
      const got = [];
      const handlers = { jobs: ({ data }) => got.push(data) && sleep(5) };
      for (const wait of [undefined, 0, 1, 2, 4, 8, 16, 32]) {
        const worker = post.work(handlers, { fair: 2, burst: 2 });
        if (wait !== undefined) await sleep(wait);
        await worker.stop();
        expect((await post.queues.list())[0].counts).toMatchObject({ running: 0, delivered: got.length });
      }
      expect(await post.statistics.workers()).toEqual([]);
      expect(errors).toEqual([]);
    });

    scenario('lets the process exit, whatever was pending', async (scene) => {
      const queues = {
        jobs: { subscribe: 'job' },
        later: { subscribe: 'job', delay: '1h' },
        paced: { subscribe: 'job', rate: '1/h' },
      };
      const child = scene.spawn({ database: await store.database(), queues }, async ({ open, tell, forever }) => {
        const post = await open({ schedules: { daily: { cron: '0 0 * * *', topic: 'tick' } } });
        await post.publishMany([1, 2].map((data) => ({ topic: 'job', data })));
        await new Promise((started) => {
          const worker = post.work({ jobs: () => started() ?? forever, later() {}, paced() {} });
          worker.register('sweep', () => forever, { interval: '1h' });
        });
        await post.close({ timeout: 200 });
        tell('closed');
      });
      await child.hear('closed');
      const since = scene.stopwatch();
      expect(await child.exited).toBe(0);
      expect(since('It exited')).toBeLessThan(LATE);
    });
  });

  onPostgres('close', (store) => {
    for (const fault of ['close', 'swallow']) {
      scenario(
        `keeps its deadline, and the process exits, when the database is ${fault === 'close' ? 'down' : 'silent'}`,
        async (scene) => {
          const database = await store.database();
          const proxy = await scene.proxy(database);
          const child = scene.spawn({ database: proxy.url }, async ({ open, tell, cue, sleep }) => {
            const post = await open({ schedules: { often: { cron: '* * * * * *', topic: 'tick' } } });
            await post.publish('job', 1);
            const faulted = cue();
            post.work({ jobs: () => tell('started') ?? faulted });
            await faulted;
            await sleep(1100);
            // Only open connections fall silent, so this may get through on a new one.
            void Promise.allSettled([post.publish('tick', 2)]).then(([{ status }]) => tell('answered', status));
            tell('closing');
            await post.close({ timeout: '1s' });
            tell('closed');
          });
          await child.hear('started');
          await proxy[fault]();
          child.cue();
          await child.hear('closing');
          const since = scene.stopwatch();
          expect(await child.exited).toBe(0);
          expect(since('It exited')).toBeLessThan(LATE);
          expect(['closed', 'answered'].map((kind) => child.told(kind).length)).toEqual([1, 1]);
          if (fault === 'close') expect(child.told('answered')).toEqual(['rejected']);
          const { post } = await scene.open(database);
          post.work({ jobs() {} });
          await reach(post, 'delivered', 1);
        },
      );
    }

    scenario("keeps its deadline while a publish waits for another's open transaction", async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { tx, run } = await scene.connect(database);
      await run('begin');
      await post.publish('job', 1, { tx, idempotencyKey: 'held' });
      const waiting = post.publish('job', 1, { idempotencyKey: 'held' }).catch((error) => error);
      let closed = false;
      void post.close({ timeout: 500 }).then(() => (closed = true));
      await until(() => expect(closed).toBe(true));
      expect(await waiting).toMatchObject({ name: 'PostriderError' });
    });
  });
});
