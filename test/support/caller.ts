import Sqlite from 'better-sqlite3';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import type { Store } from './stores.js';

/** The application's own connection, until the test ends. `tx` is the driver's handle, and `sql` gives rows. */
export async function caller(store: Store, database: string) {
  if (store.kind === 'sqlite') {
    const tx = new Sqlite(database);
    onTestFinished(() => void tx.close());
    const sql = async (text: string) => {
      const statement = tx.prepare(text === 'BEGIN' ? 'BEGIN IMMEDIATE' : text);
      return statement.reader ? statement.all() : void statement.run();
    };
    return { tx, sql };
  }
  const tx = new pg.Client(database).on('error', () => {});
  await tx.connect();
  onTestFinished(() => tx.end());
  return { tx, sql: async (text: string) => (await tx.query(text)).rows };
}

/** The names of all tables outside the system's own, with their schema on PostgreSQL. */
export async function tables(store: Store, database: string): Promise<string[]> {
  const { sql } = await caller(store, database);
  const rows = await sql(
    store.kind === 'sqlite'
      ? "SELECT name FROM sqlite_schema WHERE type = 'table'"
      : "SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables WHERE schemaname !~ '^(pg_|information)'",
  );
  return rows.map(({ name }) => name);
}

/** Every row of every table, as one text to search. */
export async function everyRow(store: Store, database: string): Promise<string> {
  const { sql } = await caller(store, database);
  let text = '';
  for (const table of await tables(store, database)) text += JSON.stringify(await sql(`SELECT * FROM ${table}`));
  return text;
}
