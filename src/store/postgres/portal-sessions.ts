import type { PortalSessionStore } from '../portal-sessions.js';
import { type Connections, READ, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { INPUT } from './filter.js';
import { NOW } from './functions/plans.js';

export function postgresPortalSessions(connections: Connections, { s, now }: StoreContext): PortalSessionStore {
  // Rows that another statement is deleting are skipped, so that two of these never wait for each other.
  const create = `
    with asked as (select input, ${NOW} as now_ms from ${INPUT}), expired as (
      delete from ${s}.portal_sessions where token_hash in (
        select token_hash from ${s}.portal_sessions where expires_at <= (select now_ms from asked) for update skip locked)
    )
    insert into ${s}.portal_sessions (token_hash, tenant, expires_at)
    select input->>'tokenHash', input->>'tenant', now_ms + (input->'lifetime')::bigint from asked
    returning expires_at`;
  const tenantOf = `
    select coalesce((select tenant from ${s}.portal_sessions where token_hash = input->>'tokenHash' and expires_at > ${NOW}), '')
    from ${INPUT}`;
  const argument = (input: object): string => JSON.stringify({ ...input, now: now() });
  return {
    create: async (tokenHash, tenant, lifetime) =>
      Number(await connections.run(WRITE, create, argument({ tokenHash, tenant, lifetime }))),
    tenantOf: async (tokenHash) => (await connections.run(READ, tenantOf, argument({ tokenHash }))) || undefined,
  };
}
