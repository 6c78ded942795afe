import type { SuppressionRow, SuppressionStore } from '../suppressions.js';
import { type Connections, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { INPUT } from './filter.js';
import { NOW } from './functions/plans.js';

const COLUMNS = 'address, tenant, reason, created_at as "createdAt"';

export function postgresSuppressions(connections: Connections, { s, now }: StoreContext): SuppressionStore {
  const rows = async (select: string, input: object): Promise<SuppressionRow[]> => {
    const sql = `select coalesce(json_agg(found order by address, tenant), '[]') from (${select}) found`;
    return JSON.parse(await connections.read(sql, JSON.stringify(input)));
  };
  const change = async (statement: string, input: object): Promise<number> => {
    const sql = `with changed as (${statement} returning 1) select count(*) from changed`;
    return Number(await connections.run(WRITE, sql, JSON.stringify(input)));
  };

  return {
    async add(addresses, tenant, reason) {
      // Rows are written in order, so that two overlapping lists cannot deadlock.
      await change(
        `insert into ${s}.suppressions (address, tenant, reason, created_at)
         select address, input->>'tenant', input->>'reason', ${NOW}
         from ${INPUT}, jsonb_array_elements_text(input->'addresses') address order by address
         on conflict (address, tenant) do update set reason = excluded.reason`,
        { addresses, tenant, reason, now: now() },
      );
    },
    async remove(key) {
      const where = `address = input->>'address' and tenant = input->>'tenant'`;
      return (await change(`delete from ${s}.suppressions using ${INPUT} where ${where}`, key)) > 0;
    },
    // The limit keeps the planner to one probe of the index for each key, whatever its statistics say.
    find: (keys) =>
      rows(
        `select one.* from json_to_recordset($1::text::json) wanted (address text, tenant text), lateral (
           select ${COLUMNS} from ${s}.suppressions where address = wanted.address and tenant = wanted.tenant limit 1
         ) one`,
        keys,
      ),
    list: (page) =>
      rows(
        `select ${COLUMNS} from ${s}.suppressions, ${INPUT}
         where (address, tenant) > (input->'after'->>'address', input->'after'->>'tenant')
           ${page.address === null ? '' : `and address = input->>'address'`}
           ${page.tenant === null ? '' : `and tenant = input->>'tenant'`}
         order by address, tenant limit ${page.limit}`,
        page,
      ),
  };
}
