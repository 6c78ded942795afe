import type { PortalSessionStore } from '../portal-sessions.js';
import type { Connection } from './connection.js';

export function sqlitePortalSessions(connection: Connection): PortalSessionStore {
  return {
    create: (tokenHash, tenant, lifetime) =>
      connection.write((db) => {
        const now = db.now();
        db.run('delete from $portal_sessions where expires_at <= ?', now);
        db.run(
          'insert into $portal_sessions (token_hash, tenant, expires_at) values (?, ?, ?)',
          tokenHash,
          tenant,
          now + lifetime,
        );
        return now + lifetime;
      }),
    tenantOf: (tokenHash) =>
      connection.read((db) =>
        db.value<string>(
          'select tenant from $portal_sessions where token_hash = ? and expires_at > ?',
          tokenHash,
          db.now(),
        ),
      ),
  };
}
