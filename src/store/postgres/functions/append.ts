import { FIXED_PLANS, REAL_NOW } from './plans.js';

/** The positions of a publication's columns in its text. */
export const COLUMNS = [
  'header',
  ...['topic', 'tenant', 'key', 'headers', 'data', 'rank', 'at', 'wait', 'life', 'queues'],
  ...['replaces', 'once', 'window', 'cancels'],
  ...['d.n', 'd.queue', 'd.tenant', 'd.key', 'd.rank', 'd.size', 'd.at', 'd.wait', 'd.life', 'd.ordered', 'd.secret'],
] as const;

export type Column = (typeof COLUMNS)[number];

const part = (name: Column): string => `part[${COLUMNS.indexOf(name) + 1}]`;
const list = (name: Column): string => `string_to_array(${part(name)}, E'\\x1e', '')`;
const each = (name: Column): string => `unnest(${list(name)})`;
const given = (name: Column): string => `${part(name)} is not null`;

/** The header holds the store's id, catalog version, number of messages, test time, lock time-out, channel and wake-up. */
const PARTS = `part text[] := string_to_array(request, E'\\x1d', '');
  header text[] := ${list('header')};`;
const STORED_NOW = `coalesce(header[4]::bigint, ${REAL_NOW})`;
const LIMIT_WAITING = `if header[5] is not null then perform set_config('lock_timeout', header[5], true); end if;`;
const NOTIFY = `if header[7] is not null then perform pg_notify(header[6], header[7]); end if;`;

const insertMessages = (s: string, read: typeof each, id: string): string => `
  insert into ${s}.messages (id, published_at, due, expires, rank, replaces, queues, topic, tenant, key, headers, data)
  select id, now_ms, coalesce(at::bigint, now_ms) + coalesce(wait::bigint, 0), coalesce(at::bigint, now_ms) + life::bigint,
    coalesce(rank::integer, 0), replaces is not null, queues::integer[], topic, coalesce(tenant, ''), key, headers, data
  from (
    select ${id} as id, ${read('topic')} as topic, ${read('tenant')} as tenant, ${read('key')} as key,
      ${read('headers')} as headers, ${read('data')} as data, ${read('rank')} as rank, ${read('at')} as at,
      ${read('wait')} as wait, ${read('life')} as life, ${read('queues')} as queues, ${read('replaces')} as replaces
  ) m where id > 0;`;

/** An ordered delivery starts as a timer even when it is due: promotion puts it in line, so publishers take no lock. */
const insertDeliveries = (s: string, read: typeof each): string => `
  insert into ${s}.deliveries (message, queue, tenant, key, rank, size, due, expires, stage, secret)
  select message, queue::integer, coalesce(tenant, ''), key, coalesce(rank::integer, 0), size::integer,
    base + wait, base + life::bigint, (base + wait <= now_ms and ordered is null)::integer, secret
  from (
    select ids[n::integer] as message, coalesce(at::bigint, now_ms) as base, coalesce(delay::bigint, 0) as wait, *
    from (
      select ${read('d.n')} as n, ${read('d.queue')} as queue, ${read('d.tenant')} as tenant, ${read('d.key')} as key,
        ${read('d.rank')} as rank, ${read('d.size')} as size, ${read('d.at')} as at, ${read('d.wait')} as delay,
        ${read('d.life')} as life, ${read('d.ordered')} as ordered, ${read('d.secret')} as secret
    ) d
  ) d where message > 0;`;

/**
 * The function that stores messages. Its text holds columns split by 0x1d, of values split by 0x1e: neither can occur
 * in JSON or a name, so payloads are never escaped or parsed. A column that nobody uses is empty and costs nothing.
 */
export const append = (s: string): string => `
-- Takes idempotency keys in sorted order, so that crossing batches cannot deadlock, and gives each message's first id.
create function ${s}.first_ids(part text[], ids bigint[], now_ms bigint) returns bigint[]
language plpgsql ${FIXED_PLANS} as $$
begin
  insert into ${s}.scopes as held (scope, message, expires)
  select distinct on (scope) scope, id, now_ms + keep::bigint
  from (select ${each('once')} as scope, ${each('window')} as keep, unnest(ids) as id) m
  where scope is not null order by scope, id
  on conflict (scope) do update set message = excluded.message, expires = excluded.expires where held.expires <= now_ms;
  return array(
    select coalesce((select message from ${s}.scopes held where held.scope = m.scope), id)
    from (select ${each('once')} as scope, unnest(ids) as id) m);
end $$;

create function ${s}.cancel_earlier(part text[], ids bigint[], now_ms bigint) returns void
language plpgsql ${FIXED_PLANS} as $$
begin
  perform ${s}.cancel(array_agg(message), array_agg(queue), now_ms) from (
    select distinct d.message, d.queue from (
      select max(id) as id, topic, coalesce(tenant, '') as tenant, key, replaces, cancels from (
        select unnest(ids) as id, ${each('topic')} as topic, ${each('tenant')} as tenant,
          ${each('key')} as key, ${each('replaces')} as replaces, ${each('cancels')} as cancels
      ) m where id > 0 and (replaces is not null or cancels is not null) group by 2, 3, 4, 5, 6
    ) m, lateral (select * from ${s}.deliveries d where d.key = m.key and d.tenant = m.tenant offset 0) d
    where d.message < m.id and (
      d.queue = any(m.cancels::integer[])
      or m.replaces is not null and (select topic from ${s}.messages where id = d.message) = m.topic)
  ) earlier having count(*) > 0;
end $$;

-- Gives "transaction|ids|first ids". With "wanted", only the messages at those positions are stored.
create function ${s}.append(request text, wanted integer[] default null) returns text language plpgsql
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
  ${PARTS}
  now_ms bigint := ${STORED_NOW};
  refusal text;
  ids bigint[];
  firsts bigint[];
begin
  ${LIMIT_WAITING}
  select case when id <> header[1] then 'foreign' when version > header[2]::integer then 'stale' end
  into refusal from ${s}.catalog limit 1;
  if refusal is not null then return refusal; end if;

  -- Ids are drawn after this lock, so of two replacements that race, the one that commits later is the newer.
  if ${given('replaces')} then
    insert into ${s}.scopes (scope, expires)
    select distinct scope, now_ms from ${each('replaces')} scope where scope is not null order by 1
    on conflict (scope) do update set expires = excluded.expires;
  end if;

  ids := array(select nextval('${s}.message_ids') from generate_series(1, header[3]::integer));
  -- An id of 0 marks a message that is left out.
  if ${given('once')} then
    firsts := ${s}.first_ids(part, ids, now_ms);
    ids := array(select case when id = first then id else 0 end from unnest(ids, firsts) u(id, first));
  elsif wanted is not null then
    ids := array(select case when n = any(wanted) then id else 0 end from unnest(ids) with ordinality u(id, n));
  end if;

${insertMessages(s, each, 'unnest(ids)')}
${insertDeliveries(s, each)}

  if ${given('replaces')} or ${given('cancels')} then perform ${s}.cancel_earlier(part, ids, now_ms); end if;
  ${NOTIFY}
  return concat(pg_current_xact_id(), '|', array_to_string(ids, ','), '|', array_to_string(firsts, ','));
end $$;

-- The same for one message that takes no key and cancels nothing, as in most business transactions. There, setting up
-- each expression costs more than the inserts do.
create function ${s}.append_one(request text) returns text language plpgsql as $$
declare
  ${PARTS}
  now_ms bigint;
  ids bigint[];
begin
  ${LIMIT_WAITING}
  select ${STORED_NOW}, array[nextval('${s}.message_ids')] into now_ms, ids
  from ${s}.catalog where id = header[1] and version <= header[2]::integer;
  if not found then return ${s}.append(request); end if;
${insertMessages(s, part, 'ids[1]')}
  if ${part('d.n')} = '1' then${insertDeliveries(s, part)}
  else${insertDeliveries(s, each)}
  end if;
  ${NOTIFY}
  return concat(pg_current_xact_id(), '|', ids[1], '|');
end $$;
`;
