import { SILENCE } from '../reports.js';
import type { ProcessStore } from '../store.js';
import { type Connections, type Timeouts, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { asJson, INPUT } from './filter.js';
import { REAL_NOW } from './functions/plans.js';

const LIVE = `seen_at > ${REAL_NOW} - ${SILENCE}`;
/** A report that is missed is soon made again. */
const REPORT: Timeouts = { deadline: 3000, retryFor: 0 };

export function postgresProcesses(connections: Connections, { s }: StoreContext): ProcessStore {
  return {
    async register(id, fingerprints) {
      await connections.run(
        { ...WRITE, repeatable: true },
        `with forgotten as (
           delete from ${s}.processes where id = any(array(
             select id from ${s}.processes, ${INPUT} where not ${LIVE} and id <> input->>'id' for update of processes skip locked))
         )
         insert into ${s}.processes (id, started_at, seen_at, fingerprints)
         select input->>'id', ${REAL_NOW}, ${REAL_NOW}, input->>'fingerprints' from ${INPUT}
         on conflict (id) do update set seen_at = excluded.seen_at`,
        JSON.stringify({ id, fingerprints }),
      );
    },
    async report(id, live) {
      const sql = `update ${s}.processes set seen_at = ${live ? REAL_NOW : 0} where id = $1 returning 1`;
      return (await connections.run(REPORT, sql, id)) === '1';
    },
    async list() {
      const sql = asJson(`select ${LIVE} as live, fingerprints from ${s}.processes order by started_at desc`);
      return JSON.parse(await connections.read(sql));
    },
  };
}
