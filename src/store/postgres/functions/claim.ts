import { CLAIM_BYTES } from '../../records.js';
import { LIMIT_SENDING, NOW, REAL_NOW, WORKING } from './plans.js';

/** A delivery `d` and its message `m` as `decodeRow` reads them. A damaged one cannot run into the next record. */
export const RECORD = `replace(concat(d.message, E'\\x1f', d.queue, E'\\x1f', d.due, E'\\x1f', m.published_at, E'\\x1f',
  d.tenant, E'\\x1f', d.key, E'\\x1f', m.topic, E'\\x1f',
  case when d.rank <> 0 or d.attempts <> 0 or d.head or d.stage <> 1 or num_nonnulls(d.expires, d.secret, d.trail, m.headers) > 0
    then json_build_array(d.rank, d.attempts, d.head, d.stage = 3, d.expires, d.secret, d.trail, m.headers) end,
  E'\\x1f', m.data), E'\\x1e', E'\\x1f')`;

const ASKS = `jsonb_to_recordset(input->'asks')
  a(queue integer, version integer, tenant text, count integer, rank integer, due bigint, message bigint)`;

/** Up to `a.count` unclaimed rows of ask `a`'s lane, in the order of delivery. */
const lane = (s: string, suspects: boolean, lock = ''): string => `
  select d.ctid, d.size from ${s}.deliveries d
  where d.queue = a.queue and d.tenant = a.tenant and d.claim is null and ${
    suspects
      ? 'd.stage = 3'
      : `d.stage = 1 and d.due <= due_by
    and (d.rank, d.due, d.message) > (coalesce(a.rank, -2147483648), coalesce(a.due, 0), coalesce(a.message, 0))
  order by d.rank, d.due, d.message`
  } limit a.count ${lock}`;

const pick = (s: string, suspects: boolean): string => `
    select array_agg(d.ctid), array_agg(d.size), sum(d.size) into picked, sizes, total
    from ${ASKS}, lateral (${lane(s, suspects, 'for update skip locked')}) d;`;

const available = (s: string, suspects: boolean): string => `(select count(*) from (${lane(s, suspects)}) d)`;

/** The functions that take deliveries and keep hold of them. */
export const claim = (s: string): string => `
-- Gives "now, token, result" and then a record for each delivery, all split by 0x1e.
create function ${s}.claim(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  gate jsonb := nullif(input->'gate', 'null');
  due_by bigint := coalesce((input->>'dueBy')::bigint, 9e18);
  budget bigint := ${CLAIM_BYTES};
  result text := 'whole';
  picked tid[];
  sizes integer[];
  total bigint;
  new_token bigint;
  records text;
begin
  perform from ${ASKS} where a.version <> (select q.version from ${s}.queues q where q.id = a.queue) limit 1;
  if found then return concat_ws(E'\\x1e', ${NOW}, 0, 'refused'); end if;

  if gate is not null then
    insert into ${s}.gates as g values ((gate->'queue')::integer, 1, (gate->'nextAt')::float8)
    on conflict (queue) do update set version = g.version % 1000000000 + 1, next_at = excluded.next_at
    where g.version = (gate->'version')::integer;
    if not found then return concat_ws(E'\\x1e', ${NOW}, 0, 'refused'); end if;
    insert into ${s}.tenant_gates
    select (gate->'queue')::integer, t->>0, (t->1)::float8 from jsonb_array_elements(gate->'tenants') t
    on conflict (queue, tenant) do update set next_at = excluded.next_at;
  end if;

  if (input->'suspects')::boolean then${pick(s, true)}
  else${pick(s, false)}
  end if;
  if picked is null then return concat_ws(E'\\x1e', ${NOW}, 0, result); end if;

  if total > budget then
    total := 0;
    for n in 1..cardinality(sizes) - 1 loop
      total := total + sizes[n];
      if total >= budget then picked := picked[:n]; result := 'partial'; exit; end if;
    end loop;
  end if;

  ${LIMIT_SENDING};
  new_token := nextval('${s}.claim_tokens');
  with taken as (
    update ${s}.deliveries set claim = new_token where ctid = any(picked) returning *
  ), by_queue as (
    select d.queue, array_agg(d.message) as messages, string_agg(${RECORD}, E'\\x1e') as records
    from taken d left join ${s}.messages m on m.id = d.message group by d.queue
  ), leased as (
    insert into ${s}.claims (token, until, queue, messages)
    select new_token, ${REAL_NOW} + (input->'lease')::bigint, queue, messages from by_queue
  )
  select string_agg(by_queue.records, E'\\x1e') into records from by_queue;
  return concat_ws(E'\\x1e', ${NOW}, new_token, result, records);
end $$;

-- The deliveries that claims hold. Callers narrow it by token or queue.
create view ${s}.running as
select c.token, c.queue, d.message, d.tenant, d.cancelled from ${s}.claims c, unnest(c.messages) u(message), lateral (
  select * from ${s}.deliveries d where d.message = u.message and d.queue = c.queue and d.claim = c.token offset 0
) d;

-- One statement, so that the counts are no older than the gate's version.
create function ${s}.gauge(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  gauged integer := input->'asks'->0->'queue';
  due_by bigint := 9e18;
begin
  return (
    with busy as (select tenant, count(*) from ${s}.running where queue = gauged group by 1)
    select json_build_object(
      'now', coalesce((input->>'now')::float8, date_part('epoch', clock_timestamp()) * 1000),
      'version', coalesce((select version from ${s}.gates where queue = gauged), 0),
      'nextAt', coalesce((select next_at from ${s}.gates where queue = gauged), 0),
      'running', (select coalesce(sum(count), 0) from busy),
      'lanes', json_agg(json_build_object(
        'available', case when (input->'suspects')::boolean then ${available(s, true)} else ${available(s, false)} end,
        'running', coalesce((select count from busy where busy.tenant = a.tenant), 0),
        'nextAt', coalesce((select next_at from ${s}.tenant_gates g where g.queue = gauged and g.tenant = a.tenant), 0))))
    from ${ASKS});
end $$;

create function ${s}.renew(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  tokens bigint[] := array(select jsonb_array_elements_text(input->'tokens'));
  renewed json;
begin
  with extended as (
    update ${s}.claims set until = ${REAL_NOW} + (input->'lease')::bigint
    where token = any(tokens) and until > 0 returning token
  )
  select coalesce(json_agg(distinct token::text), '[]') into renewed from extended;
  return json_build_object('renewed', renewed, 'cancelled', array(
    select json_build_object('message', message::text, 'queue', queue)
    from ${s}.running where token = any(tokens) and cancelled));
end $$;
`;
