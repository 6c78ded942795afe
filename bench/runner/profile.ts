import { readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { query } from '../../test/support/postgres.js';
import { table } from './report.js';

/** Prints the functions with the most time of their own. */
export function printHotFunctions(file: string): void {
  const { nodes, samples = [], timeDeltas = [] }: Profiler.Profile = JSON.parse(readFileSync(file, 'utf8'));
  const frames = new Map(nodes.map((node) => [node.id, node.callFrame]));
  const spent = new Map<string, number>();
  samples.forEach((id, index) => {
    const { functionName, url, lineNumber } = frames.get(id)!;
    const name = `${functionName || '(anonymous)'} ${url && `${url.split('/').slice(-3).join('/')}:${lineNumber + 1}`}`;
    spent.set(name, (spent.get(name) ?? 0) + timeDeltas[index]! / 1000);
  });
  const hottest = [...spent].sort((a, b) => b[1] - a[1]).slice(0, 20);
  console.error(`\n${table([[file, 'own ms'], ...hottest])}\n`);
}

/** Prints the statements that took longest, those inside functions included. */
export async function printHotStatements(database: string): Promise<void> {
  const rows = await query(
    database,
    `SELECT left(regexp_replace(query, '[\\s|]+', ' ', 'g'), 100), calls::float, total_exec_time, rows::float,
            (shared_blks_hit + shared_blks_read)::float AS buffers, wal_bytes::float / 1024 AS wal
     FROM pg_stat_statements ORDER BY total_exec_time DESC LIMIT 12`,
  );
  const head = ['statement', 'calls', 'ms', 'rows', 'buffers', 'WAL kB'];
  console.error(`${table([head, ...rows.map(Object.values)])}\n`);
}
