import type { TenantStore } from '../store.js';
import { type Connections, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { asJson, INPUT } from './filter.js';

const SETTINGS = { weight: 'float8', concurrency: 'integer', rate: 'text', paused: 'boolean' };

export function postgresTenants(connections: Connections, { s }: StoreContext): TenantStore {
  const names = Object.keys(SETTINGS);
  const given = Object.entries(SETTINGS).map(([name, type]) => `(input->>'${name}')::${type}`);
  /** The waits that a tenant's old rate imposed no longer hold. */
  const resetRate = `delete from ${s}.lane_limiters using ${INPUT}
    where tenant = input->>'tenant' and queue_id = any(array(select queue_id from ${s}.queue_limiters))`;
  const write = (sql: string, input: object): Promise<string> => connections.run(WRITE, sql, JSON.stringify(input));
  return {
    async save(change) {
      const changed = names.filter((name) => name in change).map((name) => `${name} = excluded.${name}`);
      await write(
        `with saved as (
           insert into ${s}.tenant_settings (tenant, queue_id, ${names})
           select input->>'tenant', (input->'queue')::integer, ${given} from ${INPUT}
           on conflict (tenant, queue_id) do update set ${['queue_id = excluded.queue_id', ...changed]}
         ), reset as (
           ${resetRate} and input ? 'rate' and input->>'rate' is distinct from (
             select rate from ${s}.tenant_settings t where t.tenant = input->>'tenant' and t.queue_id = (input->'queue')::integer)
         )
         update ${s}.store set tenants_version = tenants_version % 1000000000 + 1`,
        change,
      );
    },
    async remove(tenant, queue) {
      const removed = await write(
        `with removed as (
           delete from ${s}.tenant_settings using ${INPUT}
           where tenant = input->>'tenant' and coalesce(queue_id = (input->>'queue')::integer, true) returning rate
         ), reset as (${resetRate} and exists (select from removed where rate is not null))
         update ${s}.store set tenants_version = tenants_version % 1000000000 + 1 where exists (table removed) returning 1`,
        { tenant, queue },
      );
      return removed === '1';
    },
    async list(from, limit) {
      const sql = asJson(`select tenant, queue_id as queue, ${names} from ${s}.tenant_settings where tenant = any(array(
        select distinct tenant from ${s}.tenant_settings where tenant >= $1 order by 1 limit ${limit})) order by 1, 2`);
      return JSON.parse(await connections.read(sql, from));
    },
  };
}
