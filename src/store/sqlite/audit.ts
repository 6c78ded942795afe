import { type AuditRow, type AuditStore, auditSql } from '../audit.js';
import type { Connection } from './connection.js';

export function sqliteAudit(connection: Connection): AuditStore {
  return {
    add: (row, keep) =>
      connection.write((db) => {
        const now = db.now();
        const insert = `insert into $audit_log (at, actor, action, tenant, details) values (@now, @actor, @action, @tenant, @details)`;
        db.run(insert, { ...row, now });
        db.run(
          'delete from $audit_log where id in (select id from $audit_log order by id limit 2) and at < ?',
          now - keep,
        );
      }),
    list: (page) =>
      connection.read((db) =>
        db.rows<AuditRow>(
          auditSql('$audit_log', page, (field) => `@${field}`),
          page,
        ),
      ),
  };
}
