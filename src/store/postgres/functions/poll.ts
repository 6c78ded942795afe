import { NOW, REAL_NOW, WORKING } from './plans.js';

const OF_KEY = 'd.key = nudge.key and d.tenant = nudge.tenant and d.queue = nudge.queue';
const IN_LINE = '(d.stage = 2 or d.stage = 0 and d.due <= due_by)';
const UNSTARTED = '(d.claim is null and not d.started)';

const firstInLine = (s: string): string =>
  `select d.ctid, d.message from ${s}.deliveries d where ${OF_KEY} and ${IN_LINE} order by d.message limit 1`;

/** The functions that make deliveries ready and find them. */
export const poll = (s: string): string => `
-- Gives each nudged key its head: the lowest due message, unless the present head has already started. Whoever changes
-- a key appends a nudge in the same commit, so each change is looked at after it can be seen.
create function ${s}.elect(due_by bigint) returns jsonb[] language plpgsql as $$
declare
  nudged ${s}.nudges[];
  lanes jsonb[];
begin
  perform from ${s}.nudges order by queue limit 1;
  if not found then return '{}'; end if;
  perform pg_advisory_xact_lock('${s}.nudges'::regclass::integer, 0);
  with taken as (
    delete from ${s}.nudges where ctid = any(array(select ctid from ${s}.nudges order by queue limit 2000)) returning *
  )
  select array(select (queue, tenant, key)::${s}.nudges from taken group by queue, tenant, key) into nudged;

  update ${s}.deliveries set head = false, stage = 2 where ctid = any(array(
    select overtaken.ctid from unnest(nudged) nudge, lateral (
      select d.ctid from ${s}.deliveries d where ${OF_KEY} and d.head and ${UNSTARTED}
        and d.message > (select message from (${firstInLine(s)}) first)
      for update skip locked) overtaken));

  -- A key whose rows somebody has locked is nudged again.
  with wanting as (
    select nudge.*, first.ctid as place, head.message is null as vacant from unnest(nudged) nudge
    left join lateral (
      select d.message, ${UNSTARTED} as yields from ${s}.deliveries d where ${OF_KEY} and d.head offset 0) head on true,
    lateral (select * from (${firstInLine(s)}) first where head.yields is not false offset 0) first
    where head.message is null or first.message < head.message
  ), elected as (
    update ${s}.deliveries set head = true, stage = 1 where ctid = any(array(
      select ctid from ${s}.deliveries d where ctid = any(array(select place from wanting where vacant)) and ${IN_LINE}
      for update skip locked))
    returning queue, tenant, key
  ), again as (
    insert into ${s}.nudges select queue, tenant, key from wanting except table elected
  )
  select array(select jsonb_build_array(queue, tenant) from elected group by queue, tenant) into lanes;
  return lanes;
end $$;

-- Promotes the oldest due timers. Behind a flood it also takes the newest of other lanes, so that they stay on time.
create function ${s}.promote(due_by bigint, out lanes jsonb[], out more boolean) language plpgsql as $$
declare
  picked tid[];
  flooded text[];
begin
  select array_agg(ctid), array_agg(distinct queue || ' ' || tenant) into picked, flooded from (
    select ctid, queue, tenant from ${s}.deliveries where stage = 0 and due <= due_by order by due limit 1000
    for update skip locked) oldest;
  more := coalesce(cardinality(picked), 0) = 1000;
  if picked is null then lanes := '{}'; return; end if;
  if more then
    picked := picked || array(
      select ctid from ${s}.deliveries where stage = 0 and due <= due_by and ctid = any(array(
        select ctid from (
          select ctid, queue, tenant from ${s}.deliveries where stage = 0 and due <= due_by order by due desc limit 200
        ) newest where queue || ' ' || tenant <> all(flooded)))
      for update skip locked);
  end if;
  with moved as (
    update ${s}.deliveries d set stage = case
      when d.key is not null and not d.head and (select ordered from ${s}.queues q where q.id = d.queue) then 2 else 1 end
    where ctid = any(picked) returning queue, tenant, key, stage
  ), nudged as (
    insert into ${s}.nudges select distinct queue, tenant, key from moved where stage = 2
  )
  select array(select jsonb_build_array(queue, tenant) from moved where stage = 1 group by queue, tenant) into lanes;
end $$;

-- Skips from lane to lane, backwards: a lane's last index entry is live even when its first million are dead.
create function ${s}.survey(request jsonb) returns json[] language plpgsql as $$
declare
  served integer[] := array(select jsonb_array_elements_text(request->'queues'));
  page integer := request->'page';
begin
  return array(
    with recursive busy(queue) as (
      select 2147483647
      union all
      select (select d.queue from ${s}.deliveries d where d.stage = 1 and d.queue < busy.queue order by d.queue desc limit 1)
      from busy where busy.queue is not null
    )
    select json_build_array(busy.queue, lane.tenant, lane.due) from busy, lateral (
      with recursive lanes(tenant, due, n) as (
        -- No tenant is this long, so all sort below it.
        select coalesce(request->'cursors'->>busy.queue::text, repeat(E'\\xf4\\x8f\\xbf\\xbf', 63)) collate "C", 0::bigint, 0
        union all
        select d.tenant, d.due, n + 1 from lanes, lateral (
          select d.tenant, d.due from ${s}.deliveries d
          where d.stage = 1 and d.queue = busy.queue and d.tenant < lanes.tenant and d.claim is null
          order by d.tenant desc limit 1
        ) d where n < page
      )
      select * from lanes where n > 0
    ) lane where busy.queue = any(served));
end $$;

create function ${s}.poll(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  now_ms bigint := ${NOW};
  -- The real clock is rounded down, so a timer waits out its whole millisecond.
  due_by bigint := now_ms - (input->>'now' is null)::integer;
  -- How much of that millisecond has gone already.
  spent float8 := case when input->>'now' is null then least(date_part('epoch', clock_timestamp()) * 1000 - now_ms, 0.99) else 0 end;
  promotion record;
  lanes jsonb[];
begin
  -- A promotion that a crash undoes is simply made again.
  perform set_config('synchronous_commit', 'off', true);
  promotion := ${s}.promote(due_by);
  lanes := promotion.lanes || ${s}.elect(due_by);
  return json_build_object(
    'now', now_ms,
    'version', (select version from ${s}.catalog),
    'promoted', lanes,
    'surveyed', case when input->>'survey' is null then '{}' else ${s}.survey(input->'survey') end,
    'suspects', array(
      select json_build_array(q.id, d.tenant) from (select distinct queue as id from ${s}.deliveries where stage = 3) q, lateral (
        select tenant from ${s}.deliveries where stage = 3 and queue = q.id and claim is null order by tenant limit 1) d),
    'nextIn', case when promotion.more then 0 else least(
      (select min(due) from ${s}.deliveries where stage = 0 and due > due_by) - due_by - spent,
      (select min(expires) from ${s}.deliveries where expires > now_ms) - now_ms) end,
    'overdue', (select min(until) from ${s}.claims) < ${REAL_NOW} is true
      or (select expires from ${s}.deliveries where expires <= now_ms and claim is null order by 1 limit 1) is not null);
end $$;
`;
