import { setTimeout as sleep } from 'node:timers/promises';
import { Outage } from 'postrider';
import { describe, expect } from 'vitest';
import { eachStore, onPostgres } from '../support/stores.js';
import { forever, jobs, latch, reach, scenario, until } from './scene.js';

const ONE_SLOT = { fair: 1, burst: 0 };
const impatient = { maxDueAge: '1s' };

describe.concurrent('health', () => {
  eachStore('a worker', (store) => {
    scenario('is healthy while idle, and not once stopped', async (scene) => {
      const { post } = await scene.open(await store.database());
      await post.publish('job', 1, { delay: '1h' });
      const worker = post.work({ jobs() {} });
      const first = worker.health();
      expect(first).toMatchObject({ healthy: true, problems: [], oldestDueAge: 0, running: 0 });
      await until(() => expect(worker.health().lastClaimRound - first.lastClaimRound).toBeGreaterThan(1000));
      expect(worker.health(impatient)).toMatchObject({ healthy: true, fair: { used: 0, size: 16 } });
      expect(() => worker.health({ maxSilence: 'soon' })).toThrow(/maxSilence/);
      await worker.stop();
      expect(worker.health()).toMatchObject({ healthy: false, problems: ['The worker has been stopped'] });
    });

    for (const limit of [{}, { concurrency: 100 }]) {
      scenario(
        `is healthy while a long handler keeps due work waiting${limit.concurrency ? ', far below a cap' : ''}`,
        async (scene) => {
          const { post } = await scene.open(await store.database(), {
            queues: { jobs: { subscribe: 'job', ...limit } },
          });
          await post.publishMany(jobs(3));
          const release = latch();
          const worker = post.work({ jobs: () => release }, ONE_SLOT);
          await until(() => expect(worker.health().oldestDueAge).toBeGreaterThan(1500));
          expect(worker.health(impatient)).toMatchObject({ healthy: true, running: 1, fair: { used: 1, size: 1 } });
          release.open();
          await reach(post, 'delivered', 3);
          await until(() => expect(worker.health(impatient)).toMatchObject({ healthy: true, oldestDueAge: 0 }));
        },
      );
    }

    scenario('forgets due work in a long handler once others have taken the rest', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      await post.publishMany(jobs(3));
      const busy = post.work({ jobs: () => forever }, ONE_SLOT);
      await until(() => expect(busy.health().oldestDueAge).toBeGreaterThan(1000));
      (await scene.open(database)).post.work({ jobs() {} });
      await reach(post, 'delivered', 2);
      await until(() => expect(busy.health(impatient)).toMatchObject({ healthy: true, oldestDueAge: 0 }));
    });

    scenario('is healthy while it waits on purpose, or works through an old backlog', async (scene) => {
      const queues = {
        paused: { subscribe: 'job' },
        paced: { subscribe: 'job', rate: '1/h' },
        down: { subscribe: 'job' },
        behind: { subscribe: 'job' },
      };
      const { post } = await scene.open(await store.database(), { queues });
      await post.queues.pause('paused');
      await post.publishMany(jobs(500, { at: Date.now() - 3_600_000 }));
      const handlers = { '*'() {}, down: () => Promise.reject(new Outage('down')), behind: () => sleep(100) };
      const worker = post.work(handlers, { fair: 4, burst: 0 });
      await until(async () => expect((await post.deliveries.count({ state: 'delivered' })).count).toBeGreaterThan(50));
      const { problems, oldestDueAge } = worker.health({ maxDueAge: '4s' });
      expect(problems).toEqual([]);
      expect(oldestDueAge).toBeGreaterThanOrEqual(3_600_000);
    });

    scenario('goes bad when it can poll but not claim, and recovers when nothing is left to claim', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { run } = await scene.connect(database);
      await post.publish('job', 1);
      await run(
        store.kind === 'sqlite'
          ? "create trigger broken before insert on postrider_claims begin select raise(abort, 'broken'); end"
          : 'alter table postrider.claims add constraint broken check (false)',
      );
      const worker = post.work({ jobs() {} });
      await until(() => expect(worker.health({ maxSilence: '3s' }).problems.join()).toMatch(/No claim round/));
      await post.queues.pause('jobs');
      await until(() => expect(worker.health({ maxSilence: '3s' }).problems).toEqual([]));
    });
  });

  onPostgres('a worker whose connections fall silent', (store) => {
    scenario('answers at once that it is stalled, and recovers', async (scene) => {
      const proxy = await scene.proxy(await store.database());
      const { post } = await scene.open(proxy.url);
      const worker = post.work({ jobs() {} });
      await proxy.swallowAfter('_poll(');
      await until(() => expect(worker.health({ maxSilence: '3s' }).healthy).toBe(false));
      expect(Date.now() - worker.health().lastClaimRound).toBeGreaterThan(2900);
      await until(() => expect(worker.health({ maxSilence: '3s' }).healthy).toBe(true));
    });
  });
});
