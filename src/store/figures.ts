import { IN_DIGEST, PARKED, READY, SUSPECT, TIMER } from './stages.js';

/** Statements for operators, in the dialect that both stores share. Each is given the SQL for its tables and values. */

export const deadGroupsSql = (matching: string): string => `
  select d.queue_id as queue, coalesce(d.error_group, '') as error, count(*) as count, max(d.ended_at) as "lastAt"
  from ${matching} group by 1, 2 order by 3 desc, 1, 2`;

export const newestDeadSql = (matching: string, limit: number): string => `
  select cast(d.message_id as text) as message, d.queue_id as queue, coalesce(d.error_group, '') as error
  from ${matching} order by d.message_id desc, d.queue_id desc limit ${limit}`;

export const ungroupedDeadSql = (ended: string, limit: number): string => `
  select cast(message_id as text) as message, queue_id as queue, attempt_log as "attemptLog"
  from ${ended} where state = 'dead' and error_group is null limit ${limit}`;

/** `ready`, `timers` and `unready` each give the deliveries' table, to be read by the index of that name. */
export const backlogsSql = (
  tables: Record<'ready' | 'timers' | 'unready', string>,
  now: string,
  limit: string,
): string => `
  select queue_id as queue, tenant, sum(due) as due from (
    select queue_id, tenant, count(*) as due from ${tables.ready} where stage = ${READY} and claim_token is null group by 1, 2
    union all
    select queue_id, tenant, count(*) from ${tables.timers} where stage = ${TIMER} and due_at <= ${now} group by 1, 2
    union all
    select queue_id, tenant, count(*) from ${tables.unready} where stage <> ${READY} and stage in (${PARKED}, ${SUSPECT}, ${IN_DIGEST})
      and claim_token is null and due_at <= ${now} group by 1, 2
  ) lanes group by 1, 2 order by 3 desc, 1, 2 limit ${limit}`;

export const tenantBacklogsSql = (deliveries: string, tenant: string, now: string): string => `
  select queue_id as queue, count(*) - count(claim_token) as waiting, count(claim_token) as running,
    count(*) filter (where claim_token is null and due_at <= ${now}) as due,
    ${now} - min(due_at) filter (where claim_token is null and due_at <= ${now}) as "oldestDueAge"
  from ${deliveries} where tenant = ${tenant} group by 1`;

/** `lanes` gives rows of `queue` and `tenant`. A setting for one queue wins over that for all. */
export const laneStatesSql = (prefix: string, lanes: string, now: string): string => `
  select lane.queue, lane.tenant, coalesce(own.paused, common.paused, false) as paused, throttle.expires_at as "throttledUntil",
    coalesce(own.rate, common.rate) is not null or coalesce(own.concurrency, common.concurrency) is not null as limited
  from (${lanes}) lane
  left join ${prefix}tenant_settings own on own.tenant = lane.tenant and own.queue_id = lane.queue
  left join ${prefix}tenant_settings common on common.tenant = lane.tenant and common.queue_id = 0
  left join ${prefix}lane_throttles throttle on throttle.tenant = lane.tenant and throttle.queue_id = lane.queue and throttle.expires_at > ${now}`;

/** The other delivery that holds the ordered key of delivery `d`, whose message is `m`. */
export const keyHolderSql = (deliveries: string): string => `(
  select cast(holder.message_id as text) from ${deliveries} holder
  where holder.holds_key and holder.key = m.key and holder.tenant = m.tenant and holder.queue_id = d.queue_id
    and holder.message_id <> d.message_id)`;
