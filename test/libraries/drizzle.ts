import Database from 'better-sqlite3';
import { drizzle as onBetterSqlite } from 'drizzle-orm/better-sqlite3';
import { drizzle as onPg } from 'drizzle-orm/node-postgres';
import { pgTable, text as pgText } from 'drizzle-orm/pg-core';
import { drizzle as onPostgresJs } from 'drizzle-orm/postgres-js';
import { sqliteTable, text as sqliteText } from 'drizzle-orm/sqlite-core';
import { fromDrizzle } from '../../dist/adapters/index.js';
import { connected } from './library.js';

type TransactionOf<Db extends { transaction(work: never): unknown }> = Db['transaction'] extends (
  work: (tx: infer Tx) => never,
) => unknown
  ? Tx
  : never;

function drizzleOn(db: ReturnType<typeof onPg> | ReturnType<typeof onPostgresJs>) {
  const notes = pgTable('notes', { text: pgText() });
  return connected<TransactionOf<typeof db>>({
    root: db,
    transaction: (work) => db.transaction(async (tx) => work(tx)),
    nested: (tx, work) => tx.transaction(async (inner) => work(inner)),
    write: (tx, text) => tx.insert(notes).values({ text }),
    adapt: (tx) => fromDrizzle(tx),
    close: () => db.$client.end(),
  });
}

export const drizzlePg = (url: string) => drizzleOn(onPg(url));
export const drizzlePostgresJs = (url: string) => drizzleOn(onPostgresJs(url));

export function drizzleSqlite(path: string) {
  const notes = sqliteTable('notes', { text: sqliteText() });
  const db = onBetterSqlite(new Database(path));
  return connected<TransactionOf<typeof db>>({
    root: db,
    synchronous: true,
    transaction: (work) => db.transaction(work, { behavior: 'immediate' }),
    nested: (tx, work) => tx.transaction(work),
    write: (tx, text) => tx.insert(notes).values({ text }).run(),
    adapt: (tx) => fromDrizzle(tx),
    close: () => db.$client.close(),
  });
}
