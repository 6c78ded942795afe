import { formatOf, NO_FORMAT, needsMigration, type StoredFormat } from '../versions.js';
import type { Connection } from './connection.js';
import { LATEST, migrationSql } from './migrations/index.js';
import type { Session } from './session.js';

export function storedFormat(db: Session, schema: string): StoredFormat {
  if (!db.value('select 1 from sqlite_schema where name = ?', `${schema}_migrations`)) return NO_FORMAT;
  return formatOf(db.rows<{ version: number }>('select * from $migrations order by version desc limit 1')[0]!);
}

/** Brings the tables up to date. Current ones need no write lock. */
export async function migrate(connection: Connection, schema: string, allowed: boolean): Promise<void> {
  if (!needsMigration(schema, await connection.read((db) => storedFormat(db, schema)), LATEST, allowed)) return;
  await connection.write((db) => {
    const format = storedFormat(db, schema);
    if (needsMigration(schema, format, LATEST, allowed)) db.handle.exec(migrationSql(schema, format.version));
  });
}
