import postgres from 'postgres';
import { fromPostgresJs } from '../../dist/adapters/index.js';
import { connected } from './library.js';

export function postgresJs(url: string) {
  const sql = postgres(url, { transform: postgres.camel });
  return connected<postgres.TransactionSql>({
    root: sql,
    transaction: (work) => sql.begin(async (tx) => work(tx)),
    nested: (tx, work) => tx.savepoint(async (inner) => work(inner)),
    write: (tx, text) => tx`insert into notes values (${text})`,
    adapt: fromPostgresJs,
    close: () => sql.end(),
  });
}
