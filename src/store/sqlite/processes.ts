import { SILENCE, type StoredProcess } from '../reports.js';
import type { ProcessStore } from '../store.js';
import type { Connection } from './connection.js';

export function sqliteProcesses(connection: Connection): ProcessStore {
  return {
    register: (id, fingerprints) =>
      connection.write((db) => {
        const now = db.realNow();
        db.run('delete from $processes where seen_at <= ?', now - SILENCE);
        db.run(
          'replace into $processes (id, started_at, seen_at, fingerprints) values (?, ?, ?, ?)',
          id,
          now,
          now,
          fingerprints,
        );
      }),
    report: (id, live) =>
      connection.write(
        (db) => db.run('update $processes set seen_at = ? where id = ?', live ? db.realNow() : 0, id) > 0,
      ),
    list: () =>
      connection.read((db) => {
        const sql = 'select seen_at > ? as live, fingerprints from $processes order by started_at desc';
        return db.rows<StoredProcess>(sql, db.realNow() - SILENCE).map((row) => ({ ...row, live: Boolean(row.live) }));
      }),
  };
}
