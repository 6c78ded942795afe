import { RECORD } from './claim.js';
import { LIMIT_SENDING, NOW, REAL_NOW, WORKING } from './plans.js';

/** The functions by which any worker looks after the store. */
export const upkeep = (s: string): string => `
-- Gives pairs of a token and a record, all split by 0x1e.
create function ${s}.held(request text) returns text language plpgsql ${WORKING} as $$
begin
  return coalesce((
    select string_agg(concat(d.claim, E'\\x1e', ${RECORD}), E'\\x1e')
    from json_to_recordset(request::json) h(message bigint, queue integer, token bigint), lateral (
      select * from ${s}.deliveries d
      where d.message = h.message and d.queue = h.queue and d.claim is not distinct from h.token offset 0
    ) d left join ${s}.messages m on m.id = d.message), '');
end $$;

create function ${s}.overdue(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  now_ms bigint := ${NOW};
  real_ms bigint := ${REAL_NOW};
  lapsed bigint[];
begin
  ${LIMIT_SENDING};
  perform ${s}.vacate(array(select token from ${s}.claims where until < real_ms order by until limit 200));
  -- At random, so that claims whose rows stay locked cannot keep the others waiting.
  lapsed := array(select token from ${s}.claims where until < real_ms group by 1 order by random() limit 8);
  with revoked as (
    update ${s}.claims set until = 0 where ctid = any(array(
      select ctid from ${s}.claims where token = any(lapsed) and until < real_ms for update skip locked))
    returning token
  )
  select array_agg(distinct token) into lapsed from revoked;
  return ${s}.held(coalesce(json_agg(h), '[]')::text) from (
    select message, queue, token from ${s}.running where token = any(lapsed)
    union all
    select message, queue, null from (
      select message, queue, sum(size) over (rows unbounded preceding) - size as before from (
        select message, queue, size from ${s}.deliveries where expires <= now_ms and claim is null
        order by expires limit 1000 for update skip locked) d
    ) d where before < 8e6
  ) h;
end $$;

create function ${s}.report(request text) returns void language plpgsql ${WORKING} as $$
declare
  worker ${s}.workers := json_populate_record(null::${s}.workers, request::json);
begin
  delete from ${s}.workers where id = worker.id;
  if worker.report is not null then
    insert into ${s}.workers values (worker.id, ${REAL_NOW}, worker.breakers, worker.report);
  end if;
end $$;

-- One pruner at a time: two could each remove one of a message's last deliveries, and both keep the message.
create function ${s}.prune(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  now_ms bigint := ${NOW};
  cutoff bigint := now_ms - (input->'keep')::bigint;
  freed bigint[];
  scopes integer;
begin
  if not pg_try_advisory_xact_lock('${s}.messages'::regclass::integer, 0) then return 'false'; end if;
  with stories as (
    delete from ${s}.ended where ctid = any(array(
      select ctid from ${s}.ended where state <> 'dead' and ended_at <= cutoff order by ended_at limit 1000
      for update skip locked))
    returning message
  ), clean as (
    delete from ${s}.receipts where ctid = any(array(
      select ctid from (
        select ctid, sum(cardinality(messages)) over (order by ended_at rows unbounded preceding) as total
        from ${s}.receipts where ended_at <= cutoff order by ended_at limit 1000) r where total <= 2000))
    returning messages
  )
  select array(
    select message from stories
    union all select unnest(messages) from clean
    union all (select id from ${s}.messages where cardinality(queues) = 0 and published_at <= cutoff and due <= cutoff
      order by published_at limit 1000)
  ) into freed;
  delete from ${s}.messages m where id = any(freed)
    and (select true from ${s}.deliveries where message = m.id limit 1) is null
    and (select true from ${s}.ended where message = m.id limit 1) is null
    and (select true from ${s}.receipts where bucket = m.id >> 6 and m.id = any(messages) limit 1) is null;

  delete from ${s}.scopes where ctid = any(array(
    select ctid from ${s}.scopes where expires < now_ms order by expires limit 1000 for update skip locked));
  get diagnostics scopes = row_count;
  delete from ${s}.tenant_gates where ctid = any(array(
    select ctid from ${s}.tenant_gates where next_at < now_ms - 1000 limit 10000 for update skip locked));
  delete from ${s}.workers where seen_at < ${REAL_NOW} - 3600000;
  return (cardinality(freed) >= 1000 or scopes = 1000)::text;
end $$;
`;
