import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import Sqlite from 'better-sqlite3';
import pg from 'pg';
import * as postgres from '../../dist/store/postgres/migrations/002-lasting-names.js';
import * as sqlite from '../../dist/store/sqlite/migrations/002-lasting-names.js';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const isPostgres = (database: string): boolean => database.startsWith('postgres');

async function connect(database: string): Promise<{ run(sql: string): unknown; close(): unknown }> {
  if (!isPostgres(database)) {
    const file = new Sqlite(database, { timeout: 600_000 });
    return { run: (sql) => file.exec(sql), close: () => file.close() };
  }
  const client = new pg.Client(database);
  await client.connect();
  return { run: (sql) => client.query(sql), close: () => client.end() };
}

async function secondsOf(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return Math.round(performance.now() - start) / 1000;
}

/** The migration's statements, slowest first. The closing block on PostgreSQL, which only grants, is left out. */
export async function timeSteps(database: string): Promise<{ seconds: number; statement: string }[]> {
  const text = isPostgres(database) ? postgres.lastingNames('postrider') : sqlite.lastingNames('postrider_');
  const statements = text.split('do $$')[0]!.replace(/--.*/g, '').split(';');
  const { run, close } = await connect(database);
  const steps = [];
  await run('begin');
  for (const sql of statements)
    steps.push({ seconds: await secondsOf(() => run(sql)), statement: sql.trim().replace(/\s+/g, ' ').slice(0, 90) });
  await run('rollback');
  await close();
  return steps.sort((a, b) => b.seconds - a.seconds);
}

/** Runs `postrider migrate` beside a publisher in SQL. On SQLite, the publisher only takes the write lock. */
export async function timeMigration(database: string): Promise<Record<string, number>> {
  const publish = isPostgres(database) ? `select postrider.publish('order/paid', 1)` : 'begin immediate; commit';
  const { run, close } = await connect(database);
  let migrating = true;
  const migration = secondsOf(() => promisify(execFile)(process.execPath, [COMMAND, 'migrate', '-d', database]));
  const ended = migration.finally(() => (migrating = false));
  let longest = 0;
  for (; migrating; await sleep(10)) longest = Math.max(longest, await secondsOf(() => run(publish)));
  await close();
  return { 'seconds for the command': await ended, "seconds of a publisher's longest wait": longest };
}
