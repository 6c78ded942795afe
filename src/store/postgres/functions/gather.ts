import { CLAIM_BYTES, MEMBER_BYTES } from '../../claims.js';
import { IN_DIGEST, PARKED, READY, SUSPECT, TIMER } from '../../stages.js';
import type { Names } from '../context.js';
import { OF_KEY } from './fragments.js';
import { FIXED_PLANS } from './plans.js';

/** A parked delivery was found due by a transaction that may have read the time later than this one did. */
const FOUND_DUE = `d.stage = ${PARKED}`;
/** The message's own time has come, whatever is left of the queue's wait. */
const ARRIVED = `(d.due_at - q.gather_wait_ms <= now_ms or ${FOUND_DUE})`;

/**
 * An earlier delivery can fall due after the latest, if it was rescheduled or the queue's wait has been shortened.
 * Adding 0 keeps the planner from looking for the maximum along the primary key.
 */
const overtaken = (s: string): string => `d.message_id < (
    select max(d.message_id + 0) from ${s}.deliveries d where ${OF_KEY} and d.claim_token is null and (d.holds_key or ${ARRIVED}))
  and (select m.due_at from ${s}.messages m where m.id = d.message_id) <= now_ms`;

/**
 * The functions behind `debounce` and `digest`. They run while electing, so publishers take no lock for them. Each gives
 * null if somebody has locked one of the key's rows, and the key then has to be looked at again.
 */
export const gather = ({ s, f }: Names): string => `
-- A digest may fill up before any of its timers falls due, so a publish has to point out its keys.
create or replace function ${f}note_digest_keys(ids bigint[]) returns void language plpgsql ${FIXED_PLANS} as $$
begin
  insert into ${s}.changed_keys (queue_id, tenant, key)
  select distinct d.queue_id, d.tenant, d.key from ${s}.deliveries d
  where d.message_id = any(ids) and d.key is not null and (select gather from ${s}.queues q where q.id = d.queue_id) = 'digest';
end $$;

-- Cancels all but the latest of a key's waiting deliveries, and brings that one forward to honour maxWait.
create or replace function ${f}debounce(k ${f}ordered_key, q ${s}.queues, now_ms bigint) returns boolean language plpgsql as $$
declare
  ids bigint[];
  first_due bigint;
  group_ids bigint[];
  all_locked boolean;
  latest bigint;
begin
  select array_agg(d.message_id order by d.message_id), min(coalesce(d.first_due_at, d.due_at)), bool_and(locked.ctid is not null),
    array_agg(distinct d.group_id) filter (where d.group_id is not null)
  into ids, first_due, all_locked, group_ids from ${s}.deliveries d
  left join lateral (select ctid from ${s}.deliveries l where l.ctid = d.ctid and l.claim_token is null for update skip locked) locked on true
  where ${OF_KEY} and d.claim_token is null and (d.holds_key or ${ARRIVED} or ${overtaken(s)});
  if not all_locked then return null; end if;
  latest := ids[cardinality(ids)];
  if cardinality(ids) > 1 then
    -- Cancelling counts against groups, whose rows a caller's transaction may hold for long.
    if cardinality(group_ids) > cardinality(array(
      select 1 from ${s}.message_groups where id = any(group_ids) for update skip locked)) then return null; end if;
    perform ${f}cancel(trim_array(ids, 1), array_fill(k.queue_id, array[cardinality(ids) - 1]), now_ms,
      array[jsonb_build_object('byMessage', latest::text)]);
    update ${s}.deliveries set first_due_at = first_due, due_at = least(due_at, first_due + q.gather_max_wait_ms - q.gather_wait_ms)
    where message_id = latest and queue_id = k.queue_id;
  end if;
  update ${s}.ended_deliveries set superseded = true where ctid = any(array(
    select ctid from ${s}.ended_deliveries d where ${OF_KEY} and d.state = 'dead' and not d.superseded and d.message_id < latest
    for update skip locked));
  return true;
end $$;

-- Closes a key's next digest if it is full or due, and lets the first member of the open one hold the key. A digest
-- keeps its members through retries, and waits until all of them are due. True if that has made one ready.
create or replace function ${f}digest(k ${f}ordered_key, q ${s}.queues, due_by bigint, now_ms bigint) returns boolean language plpgsql as $$
declare
  members tid[];
  first_id bigint;
  last_due bigint;
  closes boolean;
  new_stage smallint;
begin
  perform from ${s}.deliveries d where ${OF_KEY} and d.holds_key;
  if found then return false; end if;
  select min(d.message_id), max(d.due_at), bool_and(d.claim_token is null) into first_id, last_due, closes from ${s}.deliveries d
  where ${OF_KEY} and d.digest_id is not null;
  if not closes then return false; end if;

  if first_id is null then
    select array_agg(ctid) filter (where before < ${CLAIM_BYTES}), min(message_id),
      count(*) = q.gather_size or bool_or(is_due) or max(before) >= ${CLAIM_BYTES}
    into members, first_id, closes from (
      select ctid, message_id, is_due,
        coalesce(sum(size_bytes + ${MEMBER_BYTES}) over (order by message_id rows between unbounded preceding and 1 preceding), 0) as before
      from (
        select d.ctid, d.message_id, d.due_at <= due_by or ${FOUND_DUE} as is_due, d.size_bytes from ${s}.deliveries d
        where ${OF_KEY} and d.stage in (${TIMER}, ${PARKED}) and ${ARRIVED} order by d.message_id limit q.gather_size) d) d;
    if closes is not true then return false; end if;
    if cardinality(members) > cardinality(array(
      select 1 from ${s}.deliveries where ctid = any(members) for update skip locked)) then return null; end if;
    update ${s}.deliveries set digest_id = first_id, stage = ${IN_DIGEST}, due_at = least(due_at, due_by) where ctid = any(members);
  end if;

  update ${s}.deliveries set holds_key = true, has_started = true, due_at = coalesce(last_due, due_at),
    stage = case when suspicion > 0 then ${SUSPECT} when last_due > due_by then ${TIMER} else ${READY} end
  where ctid = (select ctid from ${s}.deliveries where message_id = first_id and queue_id = k.queue_id for update skip locked)
  returning stage into new_stage;
  return new_stage = ${READY};
end $$;
`;
