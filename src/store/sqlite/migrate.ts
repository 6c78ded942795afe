import { needsMigration } from '../versions.js';
import type { Connection } from './connection.js';
import { LATEST, migrationSql } from './migrations.js';
import type { Session } from './session.js';

function storedVersion(db: Session, schema: string): number {
  const exists = db.value('select 1 from sqlite_schema where name = ?', `${schema}_migrations`);
  return exists ? db.value<number>('select max(version) from $migrations')! : 0;
}

/** Brings the tables up to date. Current ones need no write lock. */
export async function migrate(connection: Connection, schema: string, allowed: boolean): Promise<void> {
  if (!needsMigration(schema, await connection.read((db) => storedVersion(db, schema)), LATEST, allowed)) return;
  await connection.write((db) => {
    const version = storedVersion(db, schema);
    if (needsMigration(schema, version, LATEST, allowed)) db.handle.exec(migrationSql(schema, version));
  });
}
