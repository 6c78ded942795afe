/** Stands in for your own database library, so that one shop runs on both SQLite and PostgreSQL. */
import type { Transaction } from 'postrider';

/** Runs a statement with its values bound as parameters, and gives its rows. */
export type Sql = (text: readonly string[], ...values: string[]) => Promise<Record<string, unknown>[]>;

export interface Database {
  location: string;
  kind: 'SQLite' | 'PostgreSQL';
  sql: Sql;
  transaction<T>(work: (tx: Transaction, sql: Sql) => Promise<T>): Promise<T>;
  close(): Promise<unknown>;
}

/** Opens a `postgres://` URL or an SQLite file, and creates the shop's table. */
export async function openDatabase(location: string): Promise<Database> {
  const db = await (/^postgres(ql)?:/.test(location) ? postgres(location) : sqlite(location));
  await db.sql`CREATE TABLE IF NOT EXISTS shop_orders (id text PRIMARY KEY, state text NOT NULL)`;
  return db;
}

async function atomically<T>(sql: Sql, begin: string, work: () => Promise<T>): Promise<T> {
  await sql([begin]);
  try {
    const result = await work();
    await sql`COMMIT`;
    return result;
  } catch (error) {
    await sql`ROLLBACK`;
    throw error;
  }
}

async function postgres(location: string): Promise<Database> {
  const { Pool } = await import('pg');
  const pool = new Pool({ connectionString: location });
  // The pool drops an idle connection that breaks, and opens another when it needs one.
  pool.on('error', () => {});
  const on =
    (client: Pick<typeof pool, 'query'>): Sql =>
    async (text, ...values) => {
      const numbered = text.reduce((statement, part, n) => `${statement}$${n}${part}`);
      return (await client.query(numbered, values)).rows;
    };
  return {
    location,
    kind: 'PostgreSQL',
    sql: on(pool),
    async transaction(work) {
      const client = await pool.connect();
      return atomically(on(client), 'BEGIN', () => work(client, on(client))).finally(() => client.release());
    },
    close: () => pool.end(),
  };
}

async function sqlite(location: string): Promise<Database> {
  const { default: Sqlite } = await import('better-sqlite3');
  const handle = new Sqlite(location);
  const sql: Sql = async (text, ...values) => {
    const statement = handle.prepare<string[], Record<string, unknown>>(text.join('?'));
    if (statement.reader) return statement.all(...values);
    statement.run(...values);
    return [];
  };
  // One connection holds one transaction, so callers take turns.
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>): Promise<T> => {
    const turn = last.then(work);
    last = turn.catch(() => {});
    return turn;
  };
  return {
    location,
    kind: 'SQLite',
    sql: (text, ...values) => inTurn(() => sql(text, ...values)),
    transaction: (work) => inTurn(() => atomically(sql, 'BEGIN IMMEDIATE', () => work(handle, sql))),
    close: () => inTurn(async () => handle.close()),
  };
}
