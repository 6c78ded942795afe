import { PostriderError } from '../../errors.js';
import { explain } from './connection.js';
import type { Handle } from './session.js';

type Driver = new (file: string, options: { timeout: number }) => Handle;

async function loadDriver(): Promise<Driver> {
  try {
    return (await import('better-sqlite3')).default;
  } catch (cause) {
    const message = 'SQLite needs the better-sqlite3 package. Run "npm install better-sqlite3@12".';
    throw new PostriderError('MISSING_DEPENDENCY', message, { cause });
  }
}

/** The file that a handle has open, as SQLite resolved it; empty for one in memory. */
export function fileOf(handle: Handle): string {
  return (handle.pragma('database_list') as { file: string }[])[0]!.file;
}

/** Opens a handle of our own, which reports a lock at once instead of blocking on it. */
export async function openHandle(database: string | Handle): Promise<Handle> {
  // Two copies of SQLite in one process do not see each other's locks, so a caller's handle lends its own.
  const [Driver, file] =
    typeof database === 'string' ? [await loadDriver(), database] : [database.constructor as Driver, fileOf(database)];
  try {
    return new Driver(file, { timeout: 0 });
  } catch (cause) {
    const explained = explain(cause, file);
    if (explained instanceof PostriderError) throw explained;
    throw new PostriderError('DATABASE_ERROR', `SQLite cannot open ${file}: ${(cause as Error).message}`, { cause });
  }
}
