import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { describe, expect } from 'vitest';
import { items } from '../support/post.js';
import { eachStore, onPostgres } from '../support/stores.js';
import { jobs, latch, outcomes, range, reach, scenario, sorted, sql, until } from './scene.js';

describe.concurrent("the application's transactions", () => {
  onPostgres("handlers that hold all of the application's pool", (store) => {
    scenario('keep their leases, and other outcomes are written', async (scene) => {
      const pool = new pg.Pool({ connectionString: await store.database(), max: 2 });
      scene.defer(() => pool.end());
      const queues = { jobs: { subscribe: 'job' }, quick: { subscribe: 'quick' } };
      const { post, errors } = await scene.open(pool, { queues });
      await post.publishMany(jobs(4));
      const release = latch();
      scene.defer(release.open);
      async function hold({ complete }) {
        const tx = await pool.connect();
        await tx.query('begin');
        await complete(tx);
        await release;
        await tx.query('commit');
        tx.release();
      }
      post.work({ jobs: hold, quick() {} }, { lease: '3s' });
      await until(() => expect(pool.waitingCount).toBe(2));
      await post.publish('quick', 1);
      await Promise.all([reach(post, 'delivered', 1), sleep(9000)]);
      release.open();
      expect((await reach(post, 'delivered', 5)).flatMap(outcomes)).toEqual(Array(5).fill('delivered'));
      expect(errors).toEqual([]);
    });
  });

  onPostgres('a transaction that commits late', (store) => {
    for (const ordered of [false, true]) {
      scenario(`is delivered after later ones have been${ordered ? ', on an ordered key' : ''}`, async (scene) => {
        const database = await store.database();
        const { post } = await scene.open(database, { queues: { jobs: { subscribe: 'job', ordered } } });
        const { tx, run } = await scene.connect(database);
        const got = [];
        post.work({ jobs: ({ data }) => got.push(data) });
        await run('begin');
        await post.publish('job', 'first', { tx, key: 'k' });
        await post.publish('job', 'second', { key: 'k' });
        // Long enough for its publisher to stop watching it.
        await Promise.all([reach(post, 'delivered', 1), sleep(2500)]);
        await run('commit');
        const since = scene.stopwatch();
        await reach(post, 'delivered', 2);
        expect(since('It was delivered')).toBeLessThan(10);
        expect(got).toEqual(['second', 'first']);
      });
    }

    scenario('is delivered while its lane is still busy with later ones', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { tx, run } = await scene.connect(database);
      await run('begin');
      await post.publish('job', 'late', { tx });
      await post.publishMany(jobs(5000));
      const [underWay, late] = [latch(), latch()];
      let count = 0;
      function handle({ data }) {
        if (++count === 100) underWay.open();
        if (data === 'late') late.open(count);
        return sleep(10);
      }
      post.work({ jobs: handle }, { fair: 1, burst: 2 });
      await underWay;
      await run('commit');
      expect(await late).toBeLessThan(2500);
    });
  });

  onPostgres('a caller with a stricter isolation', (store) => {
    for (const isolation of ['repeatable read', 'serializable']) {
      scenario(`publishes, replaces and completes under ${isolation}`, async (scene) => {
        const database = await store.database();
        const { post, errors } = await scene.open(database);
        const { tx, run } = await scene.connect(database);
        await run('create table effects (n integer)');
        await run(`begin isolation level ${isolation}; select from effects`);
        await post.queues.define('newer', { subscribe: 'other' });
        await post.publish('job', -1, { tx, key: 'k', replace: true });
        await post.publish('job', 0, { tx, key: 'k', replace: true, idempotencyKey: 'i' });
        expect((await post.publish('other', 1, { tx })).deliveries).toMatchObject([{ queue: 'newer' }]);
        await run('commit');
        await post.publishMany(jobs(8).slice(1));

        const all = latch();
        let inside = 0;
        post.work({
          async jobs({ data, complete }) {
            const { tx, run } = await scene.connect(database);
            await run(`begin isolation level ${isolation}; insert into effects values (${data})`);
            await complete(tx);
            if (++inside === 8) all.open();
            await all;
            await run('commit');
          },
        });
        expect((await reach(post, 'delivered', 8)).flatMap(outcomes)).toEqual(Array(8).fill('delivered'));
        expect(sorted((await sql(database, 'select n from effects')).map(({ n }) => n))).toEqual(range(8));
        expect(errors).toEqual([]);
      });
    }
  });

  eachStore('a process killed inside its transaction', (store) => {
    for (const moment of ['before', 'after']) {
      scenario(`has its effects exactly once, if killed ${moment} the commit`, async (scene) => {
        const database = await store.database();
        const { post } = await scene.open(database);
        await sql(database, 'create table effects (n integer)');
        await post.publish('job', 1);
        const script = async ({ open, connect, killed }) => {
          const [post, { tx, run }] = [await open(), await connect()];
          async function jobs({ complete }) {
            await run('begin');
            await run('insert into effects values (1)');
            await post.publish('next', 1, { tx });
            await complete(tx);
            if (killed !== 'before') await run('commit');
            process.kill(process.pid, 'SIGKILL');
          }
          post.work({ jobs }, { lease: '2s' });
        };
        await scene.spawn({ database, killed: moment }, script).exited;
        if (moment === 'before') await scene.spawn({ database, killed: 'after' }, script).exited;

        expect(await post.runDue({ jobs() {} })).toBe(0);
        expect(await items(post)).toMatchObject([{ state: 'delivered' }]);
        expect(await sql(database, 'select n from effects')).toEqual([{ n: 1 }]);
        expect(await post.statistics.unrouted()).toEqual([{ topic: 'next', count: 1 }]);
      });
    }
  });
});
