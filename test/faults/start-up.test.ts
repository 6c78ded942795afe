import { randomBytes } from 'node:crypto';
import { describe, expect } from 'vitest';
import { query } from '../support/postgres.js';
import { eachStore, onPostgres } from '../support/stores.js';
import { range, reach, scenario, setDefault, sql } from './scene.js';

describe.concurrent('start-up', () => {
  eachStore('opening', (store) => {
    scenario('works for 20 processes at once on an empty database', async (scene) => {
      const database = await store.database();
      const children = range(20).map((n) =>
        scene.spawn({ database, n }, async ({ open, connect, tell, cue, n }) => {
          // Loading the driver first brings the starts closer together.
          await (await connect()).close();
          await cue(tell('ready'));
          const post = await open({ queues: { jobs: { subscribe: 'job' }, [`own${n}`]: { subscribe: 'other' } } });
          await post.publish('job', n);
          await post.close();
        }),
      );
      await Promise.all(children.map((child) => child.hear('ready')));
      for (const child of children) child.cue();
      expect(await Promise.all(children.map(({ exited }) => exited))).toEqual(Array(20).fill(0));
      const { post } = await scene.open(database, { migrate: false });
      expect(await post.queues.list()).toHaveLength(21);
      await reach(post, 'waiting', 20);
    });

    scenario('refuses a newer schema, and a missing one that it may not create', async (scene) => {
      const database = await store.database();
      await expect(scene.open(database, { migrate: false })).rejects.toMatchObject({ code: 'SCHEMA_OUTDATED' });
      await scene.open(database);
      await sql(database, 'insert into $migrations (version) values (999)');
      for (const migrate of [true, false]) {
        await expect(scene.open(database, { migrate })).rejects.toMatchObject({
          code: 'SCHEMA_TOO_NEW',
          message: expect.stringMatching(/999.*Upgrade/),
        });
      }
    });
  });

  onPostgres('opening', (store) => {
    scenario('races safely where the default isolation is serializable, in several schemas', async (scene) => {
      const database = await store.database();
      await setDefault(database, "default_transaction_isolation = 'serializable'");
      const schemas = ['one', 'One', 'user'];
      const opened = await Promise.all(range(9).map((n) => scene.open(database, { schema: schemas[n % 3] })));
      await Promise.all(opened.map(({ post }) => post.publish('job', 1)));
      for (const { post } of opened) await reach(post, 'waiting', 3);
    });

    scenario('is not blocked by open transactions that have published', async (scene) => {
      const database = await store.database();
      const { post } = await scene.open(database);
      const { tx, run } = await scene.connect(database);
      await run('begin');
      await post.publish('job', 1, { tx });
      const changed = await scene.open(database, { queues: { jobs: { subscribe: 'job', delay: 1 } } });
      expect(await changed.post.queues.list()).toMatchObject([{ options: { delay: 1 } }]);
    });

    scenario('leaves a whole schema or none when its connection breaks', async (scene) => {
      const proxy = await scene.proxy(await store.database());
      const cut = proxy.cutAfter('create table');
      await Promise.all([cut, scene.open(proxy.url).catch(({ name }) => expect(name).toBe('PostriderError'))]);
      const { post } = await scene.open(proxy.url);
      await post.publish('job', 1);
      expect(await post.runDue({ jobs() {} })).toBe(1);
    });

    scenario('says why it cannot, without showing the password', async (scene) => {
      const url = new URL(await store.database());
      url.password = 'hunter2';
      url.username = `role_${randomBytes(4).toString('hex')}`;
      const refusal = () => scene.open(url.href).catch(({ code, message }) => `${code}: ${message}`);
      expect(await refusal()).toMatch(/^DATABASE_ERROR: .*role .* does not exist/);
      await query(await store.database(), `CREATE ROLE ${url.username} LOGIN`);
      expect(await refusal()).toMatch(/^DATABASE_ERROR: .*permission denied/);
      const proxy = await scene.proxy(url.href);
      proxy.refuse();
      url.port = String(proxy.port);
      expect(await refusal()).toMatch(/^DATABASE_UNAVAILABLE: (?!.*hunter2).*ECONNREFUSED/);
    });
  });
});
