import { setTimeout as sleep } from 'node:timers/promises';
import { GiveUp } from 'postrider';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { query } from '../support/postgres.js';
import { onPostgres } from '../support/stores.js';
import { forever, jobs, latch, outcomes, range, reach, scenario, until } from './scene.js';

describe.concurrent('what a worker leaves behind on the server', () => {
  onPostgres('a worker that is cut off', (store) => {
    scenario('in the middle of a large claim does not keep its rows locked', async (scene) => {
      const database = await store.database();
      const proxy = await scene.proxy(database);
      const [{ post }, { post: direct }] = [await scene.open(proxy.url), await scene.open(database)];
      await direct.publishMany(range(6).map((n) => ({ topic: 'job', data: 'x'.repeat(990_000), tenant: `t${n}` })));
      post.work({ jobs() {} });
      await proxy.stallAfter('_claim(');
      const since = scene.stopwatch();
      direct.work({ jobs() {} });
      await reach(direct, 'delivered', 6);
      expect(since('All were delivered')).toBeLessThan(30);
    });

    scenario('raises no event for an outcome that was never stored', async (scene) => {
      const database = await store.database();
      const proxy = await scene.proxy(database);
      const [{ post, errors }, { post: direct }] = [await scene.open(proxy.url), await scene.open(database)];
      await direct.publish('job', 1);
      const [started, cutOff, deaths] = [latch(), latch(), []];
      post.on('dead', (event) => deaths.push(event));
      const fail = () => Promise.reject(new GiveUp('no'));
      const worker = post.work({ jobs: () => started.open() ?? cutOff.then(fail) }, { lease: '3s' });
      await started;
      await proxy.close();
      await until(() => expect(errors).not.toEqual([]));
      cutOff.open();
      direct.work({ jobs() {} });
      expect((await reach(direct, 'delivered', 1)).map(outcomes)).toEqual([['lost', 'delivered']]);
      await proxy.accept();
      await worker.stop();
      expect(errors.map(({ code }) => code)).toContain('LEASE_LOST');
      expect(deaths).toEqual([]);
    });

    scenario('inside its own transaction holds up that delivery alone', async (scene) => {
      const database = await store.database();
      const proxy = await scene.proxy(database);
      const [{ post }, { post: direct, errors }] = [await scene.open(proxy.url), await scene.open(database)];
      const { tx, run } = await scene.connect(database);
      await direct.publishMany(jobs(4));
      const locked = latch();
      async function hang({ data, complete }) {
        if (data === 0) locked.open(await run('begin').then(() => complete(tx)));
        await forever;
      }
      post.work({ jobs: hang }, { lease: '3s' });
      await Promise.all([locked, reach(direct, 'running', 4)]);
      await proxy.close();
      direct.work({ jobs() {} });
      await reach(direct, 'delivered', 3);
      expect(await items(direct, { state: 'running' })).toMatchObject([{ data: 0 }]);
      await run('rollback');
      await reach(direct, 'delivered', 4);
      expect(errors).toEqual([]);
    });
  });

  onPostgres('a table that an operator keeps locked', (store) => {
    scenario('does not fill the server with sessions that workers have given up on', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { run } = await scene.connect(database);
      await post.publish('job', 1);
      const released = latch();
      post.work({ jobs: () => released });
      await reach(post, 'running', 1);
      await run('begin; lock table postrider.deliveries');
      await sleep(14_000);
      const waiting = await query(
        database,
        "SELECT left(query, 40) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
      );
      // One poll and one renewal are in flight at most.
      expect(waiting.length, JSON.stringify(waiting)).toBeLessThanOrEqual(2);
      await run('commit');
      released.open();
      await reach(post, 'delivered', 1);
    });
  });
});
