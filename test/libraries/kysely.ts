import Database from 'better-sqlite3';
import {
  CamelCasePlugin,
  type Dialect,
  Kysely,
  ParseJSONResultsPlugin,
  PostgresDialect,
  SqliteDialect,
  type Transaction,
} from 'kysely';
import pg from 'pg';
import { fromKysely } from '../../dist/adapters/index.js';
import { connected } from './library.js';

interface Tables {
  notes: { text: string };
}

function kyselyOn(dialect: Dialect) {
  const db = new Kysely<Tables>({ dialect, plugins: [new CamelCasePlugin(), new ParseJSONResultsPlugin()] });
  return connected<Transaction<Tables>>({
    root: db,
    transaction: (work) => db.transaction().execute(async (trx) => work(trx)),
    write: (trx, text) => trx.insertInto('notes').values({ text }).execute(),
    adapt: fromKysely,
    close: () => db.destroy(),
  });
}

export const kyselyPg = (url: string) =>
  kyselyOn(new PostgresDialect({ pool: new pg.Pool({ connectionString: url }) }));

export function kyselySqlite(path: string) {
  const database = new Database(path);
  return { ...kyselyOn(new SqliteDialect({ database })), database };
}
