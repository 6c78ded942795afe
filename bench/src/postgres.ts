import { readFileSync } from 'node:fs';
import type pg from 'pg';

/** A connection of the benchmark's own. The driver loads late, to stay out of the memory figures. */
export async function connect(url: string): Promise<pg.Client> {
  const { Client } = await import('pg');
  const client = new Client(url);
  await client.connect();
  return client;
}

export async function inTransaction(client: pg.Client, work: () => Promise<unknown>): Promise<void> {
  await client.query('BEGIN');
  await work();
  await client.query('COMMIT');
}

/** What a server on this Linux machine has used so far. Its CPU time is that of the processes that it has now. */
export async function serverUsage(client: pg.Client): Promise<Record<string, number>> {
  const { rows } = await client.query(`SELECT array(SELECT pid FROM pg_stat_activity) AS pids,
    (pg_current_wal_insert_lsn() - '0/0')::float AS wal,
    (SELECT sum(pg_total_relation_size(relid))::float FROM pg_stat_user_tables WHERE schemaname <> 'public') AS disk`);
  const { pids, wal, disk } = rows[0];
  const nanoseconds = (pid: number) => Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10);
  const cpu = pids.reduce((sum: number, pid: number) => sum + nanoseconds(pid) / 1000, 0);
  return { 'CPU µs': cpu, 'WAL bytes': wal, 'disk bytes': disk ?? 0 };
}
