import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { pgbouncerProgram, startPgBouncer } from '../support/pgbouncer.js';
import { query } from '../support/postgres.js';
import { installed } from '../support/servers.js';
import { onPostgres } from '../support/stores.js';
import { useEveryFeature } from './every-feature.js';
import { jobs, range, reach, Scene, scenario, setDefault } from './scene.js';

/** The same database, as a new role with no rights but those that `grant` gives it. */
async function asRole(database, grant) {
  const url = new URL(database);
  url.username = `role_${randomBytes(4).toString('hex')}`;
  await query(
    database,
    `CREATE ROLE ${url.username} LOGIN; REVOKE TEMP ON DATABASE ${url.pathname.slice(1)} FROM PUBLIC`,
  );
  await query(database, grant(url.username));
  return url.href;
}

const SETTINGS = {
  'a serializable default': ["default_transaction_isolation = 'serializable'"],
  'a repeatable read default': ["default_transaction_isolation = 'repeatable read'"],
  'odd session defaults': [
    "search_path = ''",
    "timezone = 'Pacific/Chatham'",
    "datestyle = 'German'",
    "client_encoding = 'LATIN1'",
    'extra_float_digits = -10',
    'standard_conforming_strings = off',
    'array_nulls = off',
    'transform_null_equals = on',
  ],
};

onPostgres('every feature works', (store) => {
  for (const [name, settings] of Object.entries(SETTINGS)) {
    scenario(`with ${name}`, async (scene) => {
      const database = await store.database();
      for (const setting of settings) await setDefault(database, setting);
      await useEveryFeature(scene, database);
    });
  }

  scenario('for a role that owns only its schema', async (scene) => {
    const grant = (role) => `CREATE SCHEMA postrider AUTHORIZATION ${role}`;
    await useEveryFeature(scene, await asRole(await store.database(), grant));
  });

  scenario('for a role with no DDL rights, on a current schema', async (scene) => {
    const database = await store.database();
    await scene.open(database, { queues: {} });
    const grant = (role) => `GRANT USAGE ON SCHEMA postrider TO ${role};
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA postrider TO ${role};
      GRANT USAGE ON ALL SEQUENCES IN SCHEMA postrider TO ${role}`;
    await useEveryFeature(scene, await asRole(database, grant));
  });

  describe.concurrent.skipIf(!installed(pgbouncerProgram, 'pgbouncer'))('through PgBouncer', () => {
    async function pooled(scene, database, settings?) {
      const bouncer = await startPgBouncer(database, settings);
      scene.defer(() => bouncer.destroy());
      return bouncer;
    }

    for (const isolation of ['read committed', 'serializable']) {
      scenario(`with two server connections, under ${isolation}`, async (scene) => {
        const database = await store.database();
        await setDefault(database, `default_transaction_isolation = '${isolation}'`);
        await useEveryFeature(scene, (await pooled(scene, database, { default_pool_size: 2 })).url);
      });
    }

    scenario('and leaves nothing on the connections that others share', async (scene) => {
      const database = await store.database();
      const bouncer = await pooled(scene, database, { default_pool_size: 1 });
      const state = `SELECT array(SELECT pg_listening_channels()) AS channels,
        array(SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name') AS settings`;
      const { post } = await scene.open(bouncer.url);
      post.work({ jobs() {} });
      const { post: direct } = await scene.open(database);
      for (const n of range(5)) {
        await direct.publish('job', n);
        await reach(direct, 'delivered', n + 1);
      }
      await post.publishMany(jobs(1000));
      await reach(direct, 'delivered', 1005);
      await post.close();
      expect(bouncer.log()).not.toMatch(/WARNING.*not linked/);
      expect(await query(bouncer.url, state)).toEqual([{ channels: [], settings: [] }]);
    });
  });

  // Parsers are global, so this runs alone.
  test("with the application's pool and its own type parsers", async (context) => {
    const scene = new Scene(context);
    const url = await store.database();
    for (const oid of Object.values(pg.types.builtins).filter((oid) => oid !== pg.types.builtins.TEXT)) {
      const parser = pg.types.getTypeParser(oid);
      scene.defer(() => pg.types.setTypeParser(oid, parser));
      pg.types.setTypeParser(oid, () => Symbol('parsed'));
    }
    const pool = new pg.Pool({ connectionString: url, max: 1, query_timeout: 1 });
    scene.defer(() => pool.end());
    await useEveryFeature(scene, url, pool);
  });
});
