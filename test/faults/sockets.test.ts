import { setTimeout as sleep } from 'node:timers/promises';
import { GiveUp } from 'postrider';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { query } from '../support/postgres.js';
import { onPostgres } from '../support/stores.js';
import { jobs, latch, outcomes, range, reach, scenario, setDefault, sorted, until } from './scene.js';

/** One instance behind a proxy, and one that reaches the same database directly. */
async function behindProxy(scene, database, options = {}) {
  const proxy = await scene.proxy(database);
  const { post: direct } = await scene.open(database, options);
  return { proxy, direct, ...(await scene.open(proxy.url, options)) };
}

const LISTENERS = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'listen%'";
const listening = (database) => until(async () => expect(await query(database, `SELECT ${LISTENERS}`)).toHaveLength(1));

describe.concurrent('sockets', () => {
  onPostgres('connections that fall silent', (store) => {
    scenario('while the worker is idle', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      await direct.publishMany(jobs(200).map((job) => ({ ...job, tenant: `t${job.data}` })));
      post.work({ jobs() {} });
      await reach(direct, 'delivered', 200);
      proxy.swallow();
      const since = scene.stopwatch();
      await direct.publish('job', 1);
      await reach(direct, 'delivered', 201);
      expect(since('Delivery resumed')).toBeLessThan(30);
    });

    for (const isolation of ['read committed', 'serializable']) {
      for (const step of ['claim', 'settle']) {
        scenario(`once the database has been asked to ${step}, under ${isolation}`, async (scene) => {
          const database = await store.database();
          await setDefault(database, `default_transaction_isolation = '${isolation}'`);
          const { proxy, direct, post } = await behindProxy(scene, database);
          await direct.publishMany(jobs(20));
          const swallowed = proxy.swallowAfter(`_${step}(`);
          const got = [];
          post.work({ jobs: ({ data }) => got.push(data) });
          await swallowed;
          const since = scene.stopwatch();
          await reach(direct, 'delivered', 20);
          expect(since('All were delivered')).toBeLessThan(30);
          expect(sorted(got)).toEqual(range(20));
        });
      }
    }

    scenario('while a lease is being renewed', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      await direct.publish('job', 1);
      const signals = [];
      const handlers = { jobs: ({ signal }) => signals.push(signal) && sleep(19_000) };
      post.work(handlers);
      await proxy.swallowAfter('_renew(');
      direct.work(handlers);
      expect((await reach(direct, 'delivered', 1)).map(outcomes)).toEqual([['delivered']]);
      expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
    });

    scenario('under a publisher, who is told and carries on', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      await Promise.all(range(6).map(() => post.queues.list()));
      proxy.swallow();
      const since = scene.stopwatch();
      await expect(post.publish('job', 1)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      await post.publish('job', 2);
      expect(since('Publishing resumed')).toBeLessThan(30);
      expect(await items(direct)).toMatchObject([{ data: 2 }]);
    });

    scenario('under a reader, who only waits', async (scene) => {
      const { proxy, post } = await behindProxy(scene, await store.database());
      proxy.swallow();
      const since = scene.stopwatch();
      expect(await post.queues.list()).toMatchObject([{ name: 'jobs' }]);
      expect(since('It was answered')).toBeLessThan(30);
    });
  });

  onPostgres('a reply that is lost after the commit', (store) => {
    scenario('of a publish leaves one copy, and each caller is told', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      void proxy.cutAfter('_append(');
      const results = await Promise.allSettled(range(3).map((n) => post.publish('job', n)));
      expect(results.map(({ reason }) => reason?.code)).toEqual(Array(3).fill('OUTCOME_UNKNOWN'));
      expect((await items(direct)).map(({ data }) => data)).toEqual(range(3));
    });

    scenario('of a long list leaves all of it or none', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      void proxy.cutAfter('_append_part(');
      await expect(post.publishMany(jobs(1000))).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      expect([0, 1000]).toContain((await items(direct)).length);
    });

    scenario('of a publish with an idempotency key is mended by repeating it', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      const cut = proxy.cutAfter('_append_one(');
      const publish = () => post.publish('job', 1, { idempotencyKey: 'once' });
      const { id } = await publish().catch(publish);
      await cut;
      expect(await items(direct)).toMatchObject([{ messageId: id }]);
    });

    for (const ending of ['delivered', 'dead']) {
      scenario(`of an outcome (${ending}) repeats nothing, and spares the rest of its claim`, async (scene) => {
        const queues = { jobs: { subscribe: 'job', deadTopic: 'dead' } };
        const { proxy, direct, post, errors } = await behindProxy(scene, await store.database(), { queues });
        await direct.publishMany(jobs(4));
        const [got, events, recorded] = [[], [], latch()];
        post.on(ending, ({ id }) => events.push(id) && recorded.open());
        const cut = proxy.cutAfter('_settle(');
        post.work({
          async jobs({ data }) {
            if (got.push(data) > 1) await recorded;
            if (ending === 'dead') throw new GiveUp('no');
          },
        });
        await cut;
        const ended = await reach(direct, ending, 4);
        await post.close();
        expect(sorted(got)).toEqual(range(4));
        expect(events.sort()).toEqual(ended.map(({ id }) => id));
        expect(await direct.statistics.unrouted()).toEqual(ending === 'dead' ? [{ topic: 'dead', count: 4 }] : []);
        expect(errors.map(({ code }) => code)).not.toContain('LEASE_LOST');
      });
    }

    scenario('of a claim costs a lease, and no attempt', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      await direct.publish('job', 1);
      void proxy.cutAfter('_claim(');
      const attempts = [];
      post.work({ jobs: ({ attempt }) => attempts.push(attempt) }, { lease: '3s' });
      expect((await reach(direct, 'delivered', 1)).map(outcomes)).toEqual([['lost', 'delivered']]);
      expect(attempts).toEqual([1]);
    });
  });

  onPostgres('wake-ups', (store) => {
    scenario('are listened for again when their connection is ended', async (scene) => {
      const database = await store.database();
      const { direct, post } = await behindProxy(scene, database);
      post.work({ jobs() {} });
      await listening(database);
      await query(database, `SELECT pg_terminate_backend(pid, 10000) ${LISTENERS}`);
      await direct.publish('job', 1);
      await reach(direct, 'delivered', 1);
      await listening(database);
    });

    scenario('are done without, quietly, while LISTEN is refused for 20 s', async (scene) => {
      const database = await store.database();
      const { proxy, direct, post, logs } = await behindProxy(scene, database);
      let refusals = 0;
      let refusing = true;
      const refuse = () => proxy.cutAfter('listen "').then(() => ++refusals && refusing && refuse());
      void refuse();
      post.work({ jobs() {} });
      for (const n of range(10)) {
        await direct.publish('job', n);
        await Promise.all([reach(direct, 'delivered', n + 1), sleep(2000)]);
      }
      expect(refusals).toBeGreaterThan(2);
      expect(refusals).toBeLessThan(15);
      expect(logs.length).toBeLessThan(5);
      refusing = false;
      await until(async () =>
        expect(await query(database, `SELECT ${LISTENERS} AND now() - query_start > '1s'`)).toHaveLength(1),
      );
    });

    scenario('that are nonsense harm nothing', async (scene) => {
      const database = await store.database();
      const { post, errors } = await scene.open(database);
      post.work({ jobs() {} });
      await listening(database);
      const hints = [
        null,
        { lanes: 1 },
        {
          lanes: [
            [1, null],
            [1, {}],
            [1, '\0'],
            [1, '\ud800'],
            [99, ''],
          ],
        },
        { pollIn: 'x' },
      ];
      for (const payload of ['', '{', ...hints.map((hint) => JSON.stringify(['', hint]))]) {
        await query(database, "SELECT pg_notify('postrider', $1)", [payload]);
      }
      await post.publish('job', 1, { delay: 200 });
      await reach(post, 'delivered', 1);
      expect(errors).toEqual([]);
    });
  });

  onPostgres('a server that takes no new connections', (store) => {
    scenario('is still served through those that are open', async (scene) => {
      const { proxy, direct, post } = await behindProxy(scene, await store.database());
      await direct.publish('job', 1);
      post.work({ jobs: () => sleep(5) });
      await reach(direct, 'delivered', 1);
      proxy.refuse();
      await direct.publishMany(jobs(200).map((job) => ({ ...job, tenant: `t${job.data}` })));
      await reach(direct, 'delivered', 201);
    });
  });
});
