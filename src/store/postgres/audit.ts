import { type AuditStore, auditSql } from '../audit.js';
import { type Connections, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { asJson, INPUT } from './filter.js';
import { NOW } from './functions/plans.js';

export function postgresAudit(connections: Connections, { s, now }: StoreContext): AuditStore {
  return {
    async add(row, keep) {
      await connections.run(
        WRITE,
        `with pruned as (
           delete from ${s}.audit_log where id = any(array(
             select id from ${INPUT}, ${s}.audit_log where id = any(array(select id from ${s}.audit_log order by id limit 2))
               and at < ${NOW} - (input->'keep')::bigint for update of audit_log skip locked))
         )
         insert into ${s}.audit_log (at, actor, action, tenant, details)
         select ${NOW}, input->>'actor', input->>'action', input->>'tenant', input->>'details' from ${INPUT}`,
        JSON.stringify({ ...row, keep, now: now() }),
      );
    },
    async list(page) {
      const sql = auditSql(`${s}.audit_log`, page, (field) => `($1::text::jsonb->>'${field}')`);
      return JSON.parse(await connections.read(asJson(sql), JSON.stringify(page)));
    },
  };
}
