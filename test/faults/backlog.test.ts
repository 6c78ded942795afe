import { existsSync, readFileSync } from 'node:fs';
import { TestClock } from 'postrider/testing';
import { describe, expect, test } from 'vitest';
import { items, open } from '../support/post.js';
import { query } from '../support/postgres.js';
import { eachStore } from '../support/stores.js';
import { forever, isPostgres, jobs, queues, range, reach, sql, until } from './scene.js';

/** BACKLOG=1000000 runs these at full size. */
const SIZE = Number(process.env.BACKLOG ?? 40_000);
const SMALL = 3000;
const timeout = 60_000 + SIZE;

/** Publishes messages `from` to `to`, each with the options that `shape` gives for its number. */
async function fill(store, options, from, to, shape = (_) => ({})) {
  const { post } = await open(store, { queues, ...options });
  for (let at = from; at < to; at += 10_000) {
    await post.publishMany(range(Math.min(10_000, to - at)).map((n) => ({ topic: 'job', data: n, ...shape(at + n) })));
  }
  // Each message is read once for the history, by whichever process comes first.
  await post.statistics.history();
  await post.close();
}

/** Leaves PostgreSQL's planner believing that every table is empty. */
async function emptyDatabase(store) {
  const database = await store.database();
  await fill(store, { database }, 0, 0);
  if (isPostgres(database)) {
    for (const { tablename } of await query(
      database,
      "SELECT tablename FROM pg_tables WHERE schemaname = 'postrider'",
    )) {
      await query(database, `ALTER TABLE postrider.${tablename} SET (autovacuum_enabled = off)`);
    }
  }
  await sql(database, isPostgres(database) ? 'vacuum analyze' : 'analyze');
  return database;
}

/** Pages read so far: PostgreSQL's buffers, or what this process has read from files. */
async function pagesRead(database) {
  if (!isPostgres(database)) return /rchar: (\d+)/.exec(readFileSync('/proc/self/io', 'utf8'))[1] / 4096;
  // A session hands in its counts as it ends.
  const others = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'postrider'";
  await until(async () => expect(await query(database, others)).toEqual([]));
  const [{ pages }] = await query(
    database,
    `SELECT sum(heap_blks_read + heap_blks_hit + coalesce(idx_blks_read + idx_blks_hit, 0))::integer AS pages
     FROM pg_statio_user_tables WHERE schemaname = 'postrider'`,
  );
  return pages;
}

/** The pages that a new instance reads to do something. */
async function cost(store, database, work) {
  const before = await pagesRead(database);
  const { post, errors } = await open(store, { database, queues });
  await work(post);
  await post.close();
  expect(errors).toEqual([]);
  return Math.round((await pagesRead(database)) - before);
}

/** What a backlog is made of. The first messages are always due. */
const SHAPES = {
  due: () => ({}),
  'due, of many tenants': (n) => ({ tenant: `t${n % 100_000}` }),
  'delayed, of many tenants': (n) => (n < 200 ? {} : { tenant: `t${n % 100_000}`, delay: '1d', ttl: '1d' }),
};

describe.skipIf(!existsSync('/proc/self/io'))('the pages read', () => {
  eachStore('to publish, poll and claim', (store) => {
    for (const [name, shape] of Object.entries(SHAPES)) {
      test(`hardly grow with a backlog that is ${name}`, { timeout }, async ({ annotate }) => {
        const database = await emptyDatabase(store);
        const costs = async () => ({
          deliver: await cost(store, database, async (post) =>
            expect(await post.runDue({ jobs() {} }, { limit: 50 })).toBe(50),
          ),
          publish: await cost(store, database, (post) => post.publish('job', 1, { key: 'k', replace: true })),
        });
        await fill(store, { database }, 0, SMALL, shape);
        const small = await costs();
        await fill(store, { database }, SMALL, SIZE, shape);
        const large = await costs();
        await annotate(JSON.stringify({ small, large }));
        // Deeper indexes cost a little more. One scan of the backlog would cost a page for every 100 rows or so.
        expect(large.deliver).toBeLessThan(small.deliver * 2 + 100);
        expect(large.publish).toBeLessThan(small.publish * 2 + 50);
      });
    }
  });
});

eachStore('a backlog', (store) => {
  test('that the planner knows nothing of is claimed no further than there are slots', async () => {
    const database = await emptyDatabase(store);
    await fill(store, { database }, 0, SMALL, (n) => ({ tenant: `t${n % 3}` }));
    const { post } = await open(store, { database });
    const worker = post.work({ jobs: () => forever }, { fair: 4, burst: 6 });
    await until(() => expect(worker.health().running).toBeGreaterThanOrEqual(6));
    await until(async () => expect((await post.queues.list())[0].counts.running).toBe(worker.health().running));
    expect(worker.health().running).toBeLessThanOrEqual(10);
  });

  test('is counted up to a cap, which is stated', async () => {
    const many = Object.fromEntries(range(90).map((n) => [`jobs${n}`, { subscribe: 'job' }]));
    const { post } = await open(store, { queues: { idle: { subscribe: 'other' }, ...many } });
    await post.publishMany(jobs(SMALL));
    const [idle, ...rest] = await post.queues.list();
    expect([idle.capped, rest.at(-1).capped]).toEqual([false, true]);
    expect(rest.at(-1).counts.waiting).toBeLessThan(SMALL);
  });

  test('of old history is pruned in small batches by three workers, who spare what has not ended', {
    timeout,
  }, async () => {
    const database = await store.database();
    const all = {
      ...queues,
      late: { subscribe: 'both', delay: '60d' },
      now: { subscribe: ['both', 'doomed'], retry: { attempts: 1 } },
    };
    const then = { database, queues: all, clock: new TestClock('2030-01-01T00:00:00Z') };
    await fill(store, then, 0, SIZE);
    const { post: old } = await open(store, then);
    await old.publishMany(['both', 'doomed', 'unrouted'].map((topic) => ({ topic, data: topic })));
    await old.publish('job', 'delayed', { delay: '60d' });
    await old.runDue({ jobs() {}, now: ({ data }) => data === 'doomed' && Promise.reject(new Error('no')) });
    await old.close();

    if (isPostgres(database)) {
      await query(
        database,
        `CREATE FUNCTION small() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN ASSERT (SELECT count(*) FROM gone) <= 5000, 'a large batch'; RETURN NULL; END $$;
         CREATE TRIGGER small AFTER DELETE ON postrider.messages REFERENCING OLD TABLE AS gone EXECUTE FUNCTION small()`,
      );
    }
    const clock = new TestClock('2030-02-01T00:00:00Z');
    const workers = await Promise.all(range(3).map(() => open(store, { database, clock })));
    for (const { post } of workers) post.work({ jobs() {}, late() {} });
    const { post } = workers[0];
    await post.publish('job', 'new');
    await until(async () => expect(await sql(database, 'select 1 from $messages limit 5')).toHaveLength(4), timeout);
    await reach(post, 'delivered', 1);
    expect((await items(post)).map(({ data, state }) => [data, state])).toEqual([
      ['both', 'waiting'],
      ['doomed', 'dead'],
      ['delayed', 'waiting'],
      ['new', 'delivered'],
    ]);
    expect(workers.flatMap(({ errors }) => errors)).toEqual([]);
  });
});
