import { COLUMNS, COMMON, type Column } from './columns.js';
import { FIXED_PLANS, REAL_NOW } from './plans.js';

type Read = (name: Column) => string;

const PARTS = `string_to_array(split_part(request, E'\\x1e', 1), E'\\x1d', '')`;
const ROWS = `unnest(ids) as id, unnest((string_to_array(request, E'\\x1e'))[2:]) as data`;
const part: Read = (name) => `part[${COLUMNS.indexOf(name) + 2}]`;
const list: Read = (name) => `string_to_array(${part(name)}, E'\\x1c', '')`;
const given: Read = (name) => `(${part(name)} is not null or same.${name} is not null)`;

/** A column's value: where all rows agree, and in a select from `cells`. */
const common: Read = (name) => `same.${name}`;
const cell: Read = (name) => `coalesce(r.${name}::${COMMON[name]}, same.${name})`;

/** The named columns side by side, as `r`. `lead` gives as many rows as there are to be. */
const cells = (lead: string, ...names: Column[]): string =>
  `(select ${[lead, ...names.map((name) => `unnest(${list(name)}) as ${name}`)].join(', ')}) r`;

/** What a delivery copies from its message. */
const INHERITED: Column[] = ['tenant', 'key', 'rank', 'size', 'at'];
const PLACE = `coalesce(${cell('place')}, r.n)`;
const inherited: Read = (name) => `coalesce(every_${name}[${PLACE}], same.${name})`;
const DELIVERIES = cells(
  'generate_series(1, same.deliveries) as n',
  'place',
  'queue',
  'delay',
  'span',
  'ordered',
  'secret',
);

const STORED_NOW = `coalesce(same.now, ${REAL_NOW})`;
const LIMIT_WAITING = `if same.lock_timeout is not null then perform set_config('lock_timeout', same.lock_timeout, true); end if;`;
const NOTIFY = 'if same.wake is not null then perform pg_notify(same.channel, same.wake); end if;';

const insertMessages = (s: string, read: Read, id: string, data: string): string => `
  insert into ${s}.messages (id, published_at, due, expires, rank, replaces, queues, topic, tenant, key, headers, data)
  select ${id}, now_ms, coalesce(${read('at')}, now_ms) + ${read('wait')}, coalesce(${read('at')}, now_ms) + ${read('life')},
    ${read('rank')}, ${read('replaces')} is not null, ${read('queues')}, ${read('topic')}, coalesce(${read('tenant')}, ''),
    ${read('key')}, ${read('headers')}, ${data}`;

/** An ordered delivery starts as a timer even when it is due: promotion puts it in line, so publishers take no lock. */
function insertDeliveries(s: string, read: Read, inherit: Read, message: string): string {
  const base = `coalesce(${inherit('at')}, now_ms)`;
  return `
  insert into ${s}.deliveries (message, queue, tenant, key, rank, size, due, expires, stage, secret)
  select ${message}, ${read('queue')}, coalesce(${inherit('tenant')}, ''), ${inherit('key')}, ${inherit('rank')}, ${inherit('size')},
    ${base} + ${read('delay')}, ${base} + ${read('span')},
    case when ${read('ordered')} or ${base} + ${read('delay')} > now_ms then 0::smallint else 1::smallint end, ${read('secret')}`;
}

/** The functions that store messages, from the text that `columns.ts` describes. */
export const append = (s: string): string => `
create type ${s}.common as (${Object.entries(COMMON).map((field) => field.join(' '))});

-- Takes idempotency keys in sorted order, so that crossing batches cannot deadlock, and gives each message's first id.
create function ${s}.first_ids(same ${s}.common, part text[], ids bigint[], now_ms bigint) returns bigint[]
language plpgsql ${FIXED_PLANS} as $$
begin
  insert into ${s}.scopes as held (scope, message, expires)
  select distinct on (1) ${cell('once')}, r.id, now_ms + ${cell('keep')} from ${cells('unnest(ids) as id', 'once', 'keep')}
  where ${cell('once')} is not null order by 1, 2
  on conflict (scope) do update set message = excluded.message, expires = excluded.expires where held.expires <= now_ms;
  return array(
    select coalesce((select message from ${s}.scopes held where held.scope = ${cell('once')}), r.id)
    from ${cells('unnest(ids) as id', 'once')});
end $$;

create function ${s}.cancel_earlier(same ${s}.common, part text[], ids bigint[], now_ms bigint) returns void
language plpgsql ${FIXED_PLANS} as $$
begin
  perform ${s}.cancel(array_agg(message), array_agg(queue), now_ms) from (
    select distinct d.message, d.queue from (
      select max(r.id) as id, ${cell('topic')} as topic, coalesce(${cell('tenant')}, '') as tenant, ${cell('key')} as key,
        ${cell('replaces')} as replaces, ${cell('cancels')} as cancels
      from ${cells('unnest(ids) as id', 'topic', 'tenant', 'key', 'replaces', 'cancels')}
      where r.id > 0 and (${cell('replaces')} is not null or ${cell('cancels')} is not null) group by 2, 3, 4, 5, 6
    ) m, lateral (select * from ${s}.deliveries d where d.key = m.key and d.tenant = m.tenant offset 0) d
    where d.message < m.id and (
      d.queue = any(m.cancels) or m.replaces is not null and (select topic from ${s}.messages where id = d.message) = m.topic)
  ) earlier having count(*) > 0;
end $$;

-- Gives "transaction|ids|first ids". With "wanted", only the messages at those positions are stored.
create function ${s}.append(request text, wanted integer[] default null) returns text language plpgsql
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
  part text[] := ${PARTS};
  same ${s}.common := part[1]::${s}.common;
  ${INHERITED.map((name) => `every_${name} ${COMMON[name]}[] := ${list(name)};`).join('\n  ')}
  now_ms bigint := ${STORED_NOW};
  refusal text;
  ids bigint[];
  firsts bigint[];
begin
  ${LIMIT_WAITING}
  select case when id <> same.store then 'foreign' when version > same.version then 'stale' end
  into refusal from ${s}.catalog limit 1;
  if refusal is not null then return refusal; end if;

  -- Ids are drawn after this lock, so of two replacements that race, the one that commits later is the newer.
  if ${given('replaces')} then
    insert into ${s}.scopes (scope, expires)
    select distinct scope, now_ms from unnest(${list('replaces')} || same.replaces) scope where scope is not null order by 1
    on conflict (scope) do update set expires = excluded.expires;
  end if;

  ids := array(select nextval('${s}.message_ids') from generate_series(1, same.messages));
  -- An id of 0 marks a message that is left out.
  if ${given('once')} then
    firsts := ${s}.first_ids(same, part, ids, now_ms);
    ids := array(select case when id = first then id else 0 end from unnest(ids, firsts) u(id, first));
  elsif wanted is not null then
    ids := array(select case when n = any(wanted) then id else 0 end from unnest(ids) with ordinality u(id, n));
  end if;

  -- Each list costs something for every row, even if it is empty, and many batches differ in nothing but their payloads.
  if num_nonnulls(${COLUMNS.filter((name) => name !== 'size').map(part)}, same.place) = 0 then
    ${insertMessages(s, common, 'r.id', 'r.data')} from (select ${ROWS}) r where r.id > 0;
    ${insertDeliveries(s, common, (name) => (name === 'size' ? cell(name) : common(name)), 'r.id')}
    from ${cells('unnest(ids[:same.deliveries]) as id', 'size')} where r.id > 0;
  else
    ${insertMessages(s, cell, 'r.id', 'r.data')}
    from ${cells(ROWS, 'topic', 'tenant', 'key', 'headers', 'rank', 'at', 'wait', 'life', 'queues', 'replaces')}
    where r.id > 0;
    ${insertDeliveries(s, cell, inherited, `ids[${PLACE}]`)} from ${DELIVERIES} where ids[${PLACE}] > 0;
  end if;

  if ${given('replaces')} or ${given('cancels')} then perform ${s}.cancel_earlier(same, part, ids, now_ms); end if;
  ${NOTIFY}
  return concat(pg_current_xact_id(), '|', array_to_string(ids, ','), '|', array_to_string(firsts, ','));
end $$;

-- One of several calls in a transaction that is sent without waiting for their answers. So a refusal, or the empty
-- request of a client that has thought better of it, has to undo them all.
create function ${s}.append_part(request text) returns text language plpgsql as $$
declare
  result text := case when request <> '' then ${s}.append(request) else 'withdrawn' end;
begin
  if result in ('withdrawn', 'stale', 'foreign') then
    raise lock_not_available using message = 'postrider: batch rolled back (' || result || ')';
  end if;
  -- No time-out covers the wait for the next part, so a client that has vanished is found by probing.
  perform set_config('tcp_keepalives_idle', '10', true), set_config('tcp_keepalives_interval', '2', true);
  return result;
end $$;

-- The same as append for one message that takes no key and cancels nothing, as in most business transactions.
-- There, setting up each expression costs more than the inserts do.
create function ${s}.append_one(request text) returns text language plpgsql as $$
declare
  same ${s}.common := split_part(request, E'\\x1d', 1)::${s}.common;
  part text[];
  new_id bigint := nextval('${s}.message_ids');
  now_ms bigint := ${STORED_NOW};
begin
  ${LIMIT_WAITING}
${insertMessages(s, common, 'new_id', `split_part(request, E'\\x1e', 2)`)}
  from ${s}.catalog where id = same.store and version <= same.version;
  if not found then return ${s}.append(request); end if;
  if same.queue is not null then${insertDeliveries(s, common, common, 'new_id')};
  else
    part := ${PARTS};${insertDeliveries(s, cell, common, 'new_id')}
    from ${DELIVERIES};
  end if;
  ${NOTIFY}
  return concat(pg_current_xact_id(), '|', new_id, '|');
end $$;
`;
