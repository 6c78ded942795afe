import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import pg from 'pg';
import type { Transaction } from 'postrider';

/** Neither table has a unique key, so an effect that happens twice leaves two rows. */
export const TABLES = 'create table orders (ref text not null); create table payments (ref text not null)';

export interface Deal {
  table: 'orders' | 'payments';
  ref: string;
  /** Postrider's part. */
  join(tx: Transaction): unknown;
  ending: 'commit' | 'rollback';
  /** Milliseconds for which a PostgreSQL transaction stays open, so that later ones overtake it. */
  linger?: number;
}

/** Inserts a row and does Postrider's part, in one transaction on the application's own connection. */
export type Transact = (deal: Deal) => Promise<void>;

export function connect(database: string): Transact {
  return database.startsWith('postgres:') ? onPostgres(database) : onSqlite(database);
}

function onPostgres(connectionString: string): Transact {
  // Without these, a swallowed connection would hold its caller, and its locks, for ever.
  const deadlines = { query_timeout: 5000, connectionTimeoutMillis: 5000, idle_in_transaction_session_timeout: 10_000 };
  const pool = new pg.Pool({ connectionString, max: 4, ...deadlines });
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return async ({ table, ref, join, ending, linger }) => {
    const client = await pool.connect();
    try {
      await client.query('begin');
      await client.query(`insert into ${table} values ($1)`, [ref]);
      await join(client);
      if (linger) await sleep(linger);
      await client.query(ending);
      client.release();
    } catch (error) {
      client.release(true);
      throw error;
    }
  };
}

/** Takes SQLite's write lock, if it is free. */
export function tryToBegin(db: Database.Database): boolean {
  try {
    db.exec('begin immediate');
    return true;
  } catch (error) {
    if (/^SQLITE_(BUSY|PROTOCOL)/.test((error as { code: string }).code)) return false;
    throw error;
  }
}

function onSqlite(file: string): Transact {
  const db = new Database(file, { timeout: 0 });
  return async ({ table, ref, join, ending }) => {
    // The driver's own wait for a lock would stop the event loop.
    while (!tryToBegin(db)) await sleep(5);
    try {
      db.prepare(`insert into ${table} values (?)`).run(ref);
      join(db);
      db.exec(ending);
    } finally {
      if (db.inTransaction) db.exec('rollback');
    }
  };
}
