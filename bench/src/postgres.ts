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
