import { beforeAll, expect, test } from 'vitest';
import { compile, install } from '../support/packages.js';
import { onPostgres, onSqlite } from '../support/stores.js';
import { adapterSuite } from './suite.js';

let folder: string;
beforeAll(async () => {
  folder = await install('libraries');
}, 300_000);

for (const [on, file, name] of [
  [onPostgres, 'drizzle', 'drizzlePg'],
  [onPostgres, 'drizzle', 'drizzlePostgresJs'],
  [onPostgres, 'kysely', 'kyselyPg'],
  [onPostgres, 'knex', 'knexPg'],
  [onPostgres, 'knex', 'knexPgUnwrapping'],
  [onPostgres, 'prisma', 'prismaPg'],
  [onPostgres, 'prisma8', 'prisma8Pg'],
  [onPostgres, 'sequelize', 'sequelizePg'],
  [onPostgres, 'typeorm', 'typeOrmPg'],
  [onPostgres, 'postgres-js', 'postgresJs'],
  [onSqlite, 'drizzle', 'drizzleSqlite'],
  [onSqlite, 'kysely', 'kyselySqlite'],
  [onSqlite, 'knex', 'knexSqlite'],
  [onSqlite, 'typeorm', 'typeOrmSqlite'],
] as const) {
  // The libraries can be imported only once they are installed.
  on(name, (store) => adapterSuite(store, async (database) => (await import(`${folder}/${file}.ts`))[name](database)));
}

test("the adapters take each library's own transaction type, and not its other objects", async () => {
  expect(await compile(folder)).toBe('');
});
