import type { SqliteDatabase } from '../api/transaction.js';
import { PostriderError } from '../errors.js';
import type { Store, StoreOptions } from './store.js';

/** A `pg.Pool`. Postrider copies its settings and opens connections of its own. */
export interface PgPool {
  readonly options: object;
  readonly totalCount: number;
}

/** An SQLite file's path, `':memory:'`, a `postgres://` URL, a `pg.Pool`, or a better-sqlite3 Database. */
export type Database = string | PgPool | SqliteDatabase;

/** Loads only the driver that the database needs. */
export async function openStore(database: Database, options: StoreOptions): Promise<Store> {
  const scheme = typeof database === 'string' ? /^\s*["']?([a-z][a-z\d+.-]+):/i.exec(database) : null;
  if (scheme && !/^postgres(ql)?:$/i.test(scheme[0])) {
    throw new PostriderError(
      'INVALID_OPTION',
      `database starts with ${JSON.stringify(scheme[0])}. Give a URL that starts with postgres://, or a plain path to an SQLite file.`,
    );
  }
  if (scheme || (typeof database === 'object' && 'totalCount' in database)) {
    const { openPostgres } = await import('./postgres/index.js');
    return openPostgres(database as string | PgPool, options);
  }
  const { openSqlite } = await import('./sqlite/index.js');
  return openSqlite(database, options);
}
