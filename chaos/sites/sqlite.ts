import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { TABLES, tryToBegin } from '../application/business.js';
import { CANARY } from '../workload.js';
import type { Site } from './site.js';

/** The files of a folder that hold a secret anywhere in their bytes. */
export function leakyFiles(folder: string, suffix: RegExp): string[] {
  return readdirSync(folder).filter((name) => suffix.test(name) && readFileSync(join(folder, name)).includes(CANARY));
}

export class SqliteSite implements Site {
  readonly database: string;

  constructor(private readonly folder: string) {
    this.database = join(folder, 'shop.db');
    this.#use((db) => db.exec(TABLES));
  }

  /** Whether somebody holds the write lock. */
  isLocked(): boolean {
    return !this.#use(tryToBegin);
  }

  async inspect() {
    // The files come first, since opening and closing the database would checkpoint it.
    const leaks = leakyFiles(this.folder, /\.db(-wal)?$/);
    const refs = (table: string) => this.#use((db) => db.prepare(`select ref from ${table}`).pluck().all() as string[]);
    return { leaks, orders: refs('orders'), payments: refs('payments') };
  }

  async close(): Promise<void> {}

  #use<T>(work: (db: Database.Database) => T): T {
    const db = new Database(this.database, { timeout: 0 });
    try {
      return work(db);
    } finally {
      db.close();
    }
  }
}
