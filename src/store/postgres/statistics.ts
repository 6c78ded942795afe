import { SILENCE } from '../reports.js';
import { PARKED, READY, TIMER } from '../stages.js';
import { asJson, INPUT } from './filter.js';
import { running } from './functions/fragments.js';
import { NOW, REAL_NOW } from './functions/plans.js';

const alive = `seen_at > ${REAL_NOW} - ${SILENCE}`;

const QUEUES = `(select id::integer, ${NOW} as now_ms, (input->'cap')::integer as cap, input
  from ${INPUT}, jsonb_array_elements_text(input->'queues') id) q`;

/**
 * Statements that read at most `cap` index entries for each figure, however large the store is. Each names the order
 * of the index that it is meant for, since under a limit the planner would take any.
 */
export const statistics = (s: string) => {
  const ended = (state: string): string =>
    `(select count(*) from (select from ${s}.ended_deliveries
      where (queue_id, state) between (q.id, '${state}') and (q.id, '${state}') order by queue_id, state limit cap) e)`;
  return {
    queueCounts: asJson(`
      select q.id as queue, ready.waiting + unready.waiting as waiting,
        (select count(*) from ${running(s)} where queue_id = q.id) as running,
        ${ended('delivered')} + batched.delivered as delivered,
        ${ended('dead')} as dead, ${ended('expired')} as expired, ${ended('cancelled')} as cancelled,
        now_ms::float8 - least(ready.oldest, unready.oldest) as "oldestDueAge",
        exists (select from ${s}.workers where q.id = any(open_breakers) and ${alive}) as "breakerOpen"
      from ${QUEUES}, lateral (
        select count(*) as waiting, min(due_at) as oldest from (
          select due_at from ${s}.deliveries where stage = ${READY} and queue_id = q.id and claim_token is null order by tenant, priority_rank, due_at limit cap) d
      ) ready, lateral (
        select count(*) as waiting, min(due_at) filter (where due_at <= now_ms) as oldest from (
          select due_at from ${s}.deliveries where stage <> ${READY} and queue_id = q.id and claim_token is null order by stage, due_at limit cap) d
      ) unready, lateral (
        select coalesce(sum(cardinality(message_ids)), 0) as delivered from (
          select message_ids from ${s}.delivered_batches where queue_id between q.id and q.id order by queue_id, id_block limit cap) r
      ) batched`),

    backlogs: asJson(`
      select q.id as queue, tenant, count(*) as due from ${QUEUES}, lateral (
        (select tenant from ${s}.deliveries where stage = ${READY} and queue_id = q.id and claim_token is null order by tenant, priority_rank, due_at limit cap) union all
        (select tenant from ${s}.deliveries where stage <> ${READY} and queue_id = q.id and stage in (${TIMER}, ${PARKED}) and due_at <= now_ms
          order by stage, due_at limit cap)) d
      group by 1, 2 order by 3 desc limit ($1::text::jsonb->'limit')::integer`),

    upcoming: asJson(`
      select q.id as queue, due_at - due_at % (input->'step')::bigint as at, count(*) from ${QUEUES}, lateral (
        select due_at from ${s}.deliveries where stage <> ${READY} and queue_id = q.id and stage = ${TIMER}
          and due_at between now_ms and now_ms + (input->'span')::bigint order by due_at limit cap) d
      group by 1, 2 order by 2, 1`),

    unrouted: asJson(`
      select topic, count(*) from (
        select topic from ${s}.messages where cardinality(queue_ids) = 0 order by published_at desc
        limit ($1::text::jsonb->'cap')::integer) m
      group by 1 order by 2 desc, 1 limit 100`),

    workers: asJson(
      `select id, ${REAL_NOW} - seen_at as age, report from ${INPUT}, ${s}.workers where ${alive} order by id`,
    ),

    secretKeyIds: `select coalesce(json_agg(distinct jsonb_build_array(q.id, split_part(secret, '.', 1))), '[]') from ${QUEUES}, lateral (
        (select secret from ${s}.deliveries where stage = ${READY} and queue_id = q.id order by tenant, priority_rank, due_at limit cap) union all
        (select secret from ${s}.deliveries where stage <> ${READY} and queue_id = q.id order by stage, due_at limit cap)) d
      where secret not like '{%'`,

    inspect: `select json_build_object(
      'plainSecrets', (select count(*) from (
        select from ${s}.deliveries where secret like '{%' limit ($1::text::jsonb->'cap')::integer) d),
      'oldestSnapshotAge', (select round(date_part('epoch', clock_timestamp() - min(xact_start)) * 1000)
        from pg_stat_activity where datname = current_database() and coalesce(backend_xmin, backend_xid) is not null
          and backend_type = 'client backend' and pid <> pg_backend_pid()))`,
  };
};
