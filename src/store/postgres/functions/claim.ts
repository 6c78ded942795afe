import { CLAIM_BYTES } from '../../records.js';
import { LIMIT_SENDING, NOW, REAL_NOW, WORKING } from './plans.js';

/** A delivery `d` and its message `m` as `decodeRow` reads them. A damaged one cannot run into the next record. */
export const RECORD = `replace(concat_ws(E'\\x1f', d.message, d.queue, d.due, coalesce(m.published_at, 0),
  d.tenant, coalesce(d.key, ''), coalesce(m.topic, ''),
  case when d.rank <> 0 or d.attempts <> 0 or d.head or d.stage <> 1 or coalesce(d.secret, d.trail, m.headers) is not null or d.expires is not null
    then json_build_array(d.rank, d.attempts, d.head, d.stage = 3, d.expires, d.secret, d.trail, m.headers)::text else '' end,
  coalesce(m.data, '')), E'\\x1e', E'\\x1f')`;

const ASKS = `jsonb_to_recordset(input->'asks')
  a(queue integer, version integer, tenant text, count integer, rank integer, due bigint, message bigint)`;

/** Up to `a.count` unclaimed rows of ask `a`'s lane, in the order of delivery. */
const lane = (s: string, suspects: boolean, lock = ''): string => `
  select d.ctid, d.size, d.message from ${s}.deliveries d
  where d.queue = a.queue and d.tenant = a.tenant and d.claim is null and ${
    suspects
      ? 'd.stage = 3'
      : `d.stage = 1 and d.due <= due_by
    and (d.rank, d.due, d.message) > (coalesce(a.rank, -2147483648), coalesce(a.due, 0), coalesce(a.message, 0))
  order by d.rank, d.due, d.message`
  } limit a.count ${lock}`;

const pick = (s: string, suspects: boolean): string => `
    select array_agg(d.ctid), array_agg(d.size), sum(d.size), min(d.message), max(d.message)
    into picked, sizes, total, low, high
    from ${ASKS}, lateral (${lane(s, suspects, 'for update skip locked')}) d;`;

const available = (s: string, suspects: boolean): string => `(select count(*) from (${lane(s, suspects)}) d)`;

/** Puts locked rows under a lease and gives their records. `messages` is where their messages are read from. */
const take = (s: string, name: string, settings: string, messages: string): string => `
create function ${s}.${name}(picked tid[], new_token bigint, header text, lease bigint, low bigint, high bigint) returns text
language plpgsql ${settings} as $$
declare
  records text;
begin
  with taken as (
    update ${s}.deliveries set claim = new_token where ctid = any(picked) returning *
  ), leased as (
    insert into ${s}.claims (token, until, queue, messages)
    select new_token, ${REAL_NOW} + lease, queue, array_agg(message) from taken group by queue
  )
  select string_agg(${RECORD}, E'\\x1e') into records from taken d left join ${messages} m on m.id = d.message;
  return coalesce((header || E'\\x1e') || records, header);
end $$;`;

/** The functions that take deliveries and keep hold of them. */
export const claim = (s: string): string => `
${take(s, 'take', '', `${s}.messages`)}

-- A backlog's ids lie close together, and one scan of their range costs half of what a look-up for each does.${take(s, 'take_range', 'set enable_hashjoin = on set enable_nestloop = off', `(select * from ${s}.messages where id between low and high)`)}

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
  low bigint;
  high bigint;
  new_token bigint;
  header text;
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
  header := concat_ws(E'\\x1e', ${NOW}, new_token, result);
  if cardinality(picked) >= 100 and high - low < 2 * cardinality(picked) and total < 1000 * cardinality(picked) then
    return ${s}.take_range(picked, new_token, header, (input->'lease')::bigint, low, high);
  end if;
  return ${s}.take(picked, new_token, header, (input->'lease')::bigint, low, high);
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
