import { SILENCE } from '../reports.js';
import { INPUT } from './filter.js';
import { NOW, REAL_NOW } from './functions/plans.js';

const alive = `seen_at > ${REAL_NOW} - ${SILENCE}`;

const QUEUES = `(select id::integer, ${NOW} as now_ms, (input->'cap')::integer as cap, input
  from ${INPUT}, jsonb_array_elements_text(input->'queues') id) q`;

const asJson = (sql: string): string => `select coalesce(json_agg(item), '[]') from (${sql}) item`;

/**
 * Statements that read at most `cap` index entries for each figure, however large the store is. Each names the order
 * of the index that it is meant for, since under a limit the planner would take any.
 */
export const statistics = (s: string) => {
  const ended = (state: string): string =>
    `(select count(*) from (select from ${s}.ended
      where (queue, state) between (q.id, '${state}') and (q.id, '${state}') order by queue, state limit cap) e)`;
  return {
    tally: asJson(`
      select q.id as queue, ready.waiting + unready.waiting as waiting,
        (select count(*) from ${s}.running where queue = q.id) as running,
        ${ended('delivered')} + clean.delivered as delivered,
        ${ended('dead')} as dead, ${ended('expired')} as expired, ${ended('cancelled')} as cancelled,
        now_ms::float8 - least(ready.oldest, unready.oldest) as "oldestDueAge",
        exists (select from ${s}.workers where q.id = any(breakers) and ${alive}) as "breakerOpen"
      from ${QUEUES}, lateral (
        select count(*) as waiting, min(due) as oldest from (
          select due from ${s}.deliveries where stage = 1 and queue = q.id and claim is null order by tenant, rank, due limit cap) d
      ) ready, lateral (
        select count(*) as waiting, min(due) filter (where due <= now_ms) as oldest from (
          select due from ${s}.deliveries where stage <> 1 and queue = q.id and claim is null order by stage, due limit cap) d
      ) unready, lateral (
        select coalesce(sum(cardinality(messages)), 0) as delivered from (
          select messages from ${s}.receipts where queue between q.id and q.id order by queue, bucket limit cap) r
      ) clean`),

    backlogs: asJson(`
      select q.id as queue, tenant, count(*) as due from ${QUEUES}, lateral (
        (select tenant from ${s}.deliveries where stage = 1 and queue = q.id and claim is null order by tenant, rank, due limit cap) union all
        (select tenant from ${s}.deliveries where stage <> 1 and queue = q.id and stage in (0, 2) and due <= now_ms
          order by stage, due limit cap)) d
      group by 1, 2 order by 3 desc limit ($1::text::jsonb->'limit')::integer`),

    upcoming: asJson(`
      select q.id as queue, due - due % (input->'step')::bigint as at, count(*) from ${QUEUES}, lateral (
        select due from ${s}.deliveries where stage <> 1 and queue = q.id and stage = 0
          and due between now_ms and now_ms + (input->'span')::bigint order by due limit cap) d
      group by 1, 2 order by 2, 1`),

    unrouted: asJson(`
      select topic, count(*) from (
        select topic from ${s}.messages where cardinality(queues) = 0 order by published_at desc
        limit ($1::text::jsonb->'cap')::integer) m
      group by 1 order by 2 desc, 1 limit 100`),

    workers: asJson(
      `select id, ${REAL_NOW} - seen_at as age, report from ${INPUT}, ${s}.workers where ${alive} order by id`,
    ),

    inspect: `select json_build_object(
      'plainSecrets', (select count(*) from (
        select from ${s}.deliveries where secret like '{%' limit ($1::text::jsonb->'cap')::integer) d),
      'oldestSnapshotAge', (select round(date_part('epoch', clock_timestamp() - min(xact_start)) * 1000)
        from pg_stat_activity where datname = current_database() and coalesce(backend_xmin, backend_xid) is not null
          and backend_type = 'client backend' and pid <> pg_backend_pid()))`,
  };
};
