import { PostriderError } from '../../errors.js';
import { needsMigration } from '../versions.js';
import type { Connections, Run } from './connections.js';
import { LATEST, migrationSql } from './migrations.js';

async function storedVersion(run: Run, schema: string): Promise<number> {
  // Read from the catalog's table, since a cached look-up can miss what another process has just created.
  const exists = await run(`select count(*) from pg_tables where schemaname = $1 and tablename = 'migrations'`, schema);
  return exists === '0' ? 0 : Number(await run(`select max(version) from "${schema}".migrations`));
}

/** Brings the schema up to date and gives the store's id. A current schema needs no lock and no DDL rights. */
export async function migrate(connections: Connections, schema: string, allowed: boolean): Promise<string> {
  const { read } = connections;
  const encoding = await read('show server_encoding');
  if (encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new PostriderError(
      'INVALID_OPTION',
      `The database's encoding is ${encoding}, which cannot hold every message. Use a UTF8 database.`,
    );
  }
  if (needsMigration(schema, await storedVersion(read, schema), LATEST, allowed)) {
    await connections.transaction(async (run) => {
      await run(`select pg_advisory_xact_lock(hashtext('postrider'), hashtext($1))`, schema);
      const version = await storedVersion(run, schema);
      if (needsMigration(schema, version, LATEST, allowed)) await run(migrationSql(schema, version));
    });
  }
  return read(`select id from "${schema}".catalog`);
}
