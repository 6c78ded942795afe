import connect, { type Knex } from 'knex';
import { fromKnex } from '../../dist/adapters/index.js';
import { connected } from './library.js';

function knexOn(config: Knex.Config) {
  const knex = connect(config);
  return connected<Knex.Transaction>({
    root: knex,
    transaction: (work) => knex.transaction(async (trx) => work(trx)),
    nested: (trx, work) => trx.transaction(async (inner) => work(inner)),
    write: (trx, text) => trx('notes').insert({ text }),
    adapt: fromKnex,
    close: () => knex.destroy(),
  });
}

export const knexPg = (url: string) => knexOn({ client: 'pg', connection: url });
export const knexPgUnwrapping = (url: string) =>
  knexOn({ client: 'pg', connection: url, postProcessResponse: (reply) => reply?.rows ?? reply });
export const knexSqlite = (filename: string) =>
  knexOn({ client: 'better-sqlite3', connection: { filename }, useNullAsDefault: true });
