import { DIRECT_HEADER } from '../../records.js';
import { COLUMNS, COMMON, type Column } from './columns.js';
import { REAL_NOW } from './plans.js';

const joined = (value: string): string =>
  `(select string_agg(coalesce((${value})::text, ''), E'\\x1c' order by q.id) from unnest(takers) q)`;

const FIELDS: Partial<Record<keyof typeof COMMON, string>> = {
  store: 'store.id',
  version: 'store.version',
  messages: '1',
  deliveries: 'coalesce(cardinality(takers), 0)',
  topic: 'topic',
  tenant: 'for_tenant',
  key: 'key',
  headers: 'headers',
  rank: 'coalesce(rank, 0)',
  size: 'size',
  at: 'at',
  wait: 'wait',
  life: 'wait + life',
  queues: 'array(select q.id from unnest(takers) q order by 1)',
  replaces: `case when (options->'replace')::boolean then concat_ws(E'\\x1f', 'replace', topic, for_tenant, key) end`,
  once: `'once' || E'\\x1f' || topic || E'\\x1f' || for_tenant || E'\\x1f' || (options->>'idempotencyKey')`,
  keep: 'remember',
  cancels: `nullif(cancelled, '{}')`,
  place: '1',
};

const LISTS: Partial<Record<Column, string>> = {
  queue: joined('q.id'),
  delay: joined('wait + q.delay'),
  span: joined('wait + least(life, q.delay + q.ttl)'),
  ordered: joined('q.ordered and key is not null'),
};

const refuse = (message: string, ...details: string[]): string =>
  `raise invalid_parameter_value using message = format(${[`'postrider: ${message}'`, ...details].join(', ')})`;

/** Options may be json, jsonb or text. One that is null, as from a nullable column, counts as left out. */
const entry = (s: string, type: string, json: string): string => `
create function ${s}.publish(topic text, data ${type}, options anycompatible default '{}'::text) returns text language sql
as $$ select ${s}.publish_json(topic, ${json}, jsonb_strip_nulls(coalesce(options::text::jsonb, '{}'))) $$;`;

/** `publish(topic, data, options)` for triggers and other languages. It routes by the matchers stored with each queue. */
export const publish = (s: string): string => `
create sequence ${s}.last_wake;

create function ${s}.milliseconds(options jsonb, name text) returns bigint language plpgsql immutable as $$
declare
  given text := options->>name;
  part constant text := '([0-9]+(?:[.][0-9]+)?) *(ms|s|m|h|d|w|(?:milli)?seconds?|m?secs?|minutes?|mins?|hours?|hrs?|days?|weeks?)(?![a-z])';
  length numeric;
begin
  if given is null then return null; end if;
  if jsonb_typeof(options->name) = 'number' then
    length := given;
  elsif given ~ '^([0-9]+ days? )?[0-9]+:[0-9]{2}:[0-9]{2}([.][0-9]+)?$' then
    -- An interval, as JSON shows one.
    length := extract(epoch from given::interval) * 1000;
  elsif given ~* ('^( *' || part || ')+ *$') and given !~ 'M(?![a-zA-Z])' then
    select sum(m[1]::numeric * extract(epoch from ('1' || m[2])::interval)::numeric) * 1000
    into length from regexp_matches(given, part, 'gi') m;
  end if;
  if length between 0 and 3155760000000 then return ceil(round(length, 3)); end if;
  ${refuse(`%s must be a duration from 0 to 100 years, as milliseconds or as text such as "30m"; got %s.`, 'name', 'options->name')};
end $$;

create function ${s}.check_message(topic text, data json, options jsonb, size integer) returns void language plpgsql as $$
declare
  name text;
  value jsonb;
begin
  if topic is null or octet_length(topic) > 250 or topic ~ '^$|^[!/ ]|[/ ]$|//|[*>\\x01-\\x1f\\x7f]' then
    ${refuse('%L is not a topic. Write up to 250 bytes of levels split by "/", with no wildcards.', 'left(topic, 60)')};
  end if;
  if data is null then ${refuse('data is SQL NULL. Pass a JSON value.')}; end if;
  if size > 1048576 then
    ${refuse('the message is over the limit of 1 MiB. Store the content elsewhere and publish a reference.')};
  end if;
  -- Only jsonb can be searched by depth, and it refuses some escapes, so those are swapped for a harmless one.
  if size > 200 and octet_length(data::text) - octet_length(replace(replace(data::text, '[', ''), '{', '')) > 100 then
    if replace(data::text, E'\\\\u', E'\\\\n')::jsonb @? 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")' then
      ${refuse('data is nested over 100 levels deep.')};
    end if;
  end if;
  if jsonb_typeof(options) <> 'object' then ${refuse('options must be a JSON object.')}; end if;
  for name, value in select * from jsonb_each(options) loop
    if name = 'secret' then
      ${refuse('SQL cannot encrypt a secret. Publish it through the library or the HTTP API.')};
    elsif name in ('tenant', 'key', 'idempotencyKey', 'queue') then
      if jsonb_typeof(value) not in ('string', 'number') or octet_length(value #>> '{}') not between 1 and 250
        or value #>> '{}' ~ '[\\x01-\\x1f\\x7f]' then
        ${refuse('%s must be a number, or a string of 1 to 250 bytes with no control characters.', 'name')};
      end if;
    elsif name = 'headers' then
      if jsonb_typeof(value) <> 'object' or value @? 'strict $.* ? (@.type() != "string")' then
        ${refuse('headers must be an object of strings.')};
      end if;
    elsif name = 'priority' then
      if value::text !~ '^-?[0-9]{1,9}$' then ${refuse('priority must be a whole number of up to nine digits.')}; end if;
    elsif name = 'replace' then
      if jsonb_typeof(value) <> 'boolean' or value::boolean and not options ? 'key' then
        ${refuse('replace must be true or false, and needs a key.')};
      end if;
    elsif name = 'at' then
      if options ? 'delay' or value::text !~ '^([0-9]{1,14}|"(19[7-9]|[2-9][0-9]{2})[0-9]-.*:.*(Z|[+-][0-9]{2}(:?[0-9]{2})?)")$' then
        ${refuse('at must be a timestamptz, ISO 8601 text with a zone or epoch milliseconds, and cannot be combined with delay.')};
      end if;
    elsif name not in ('delay', 'ttl', 'idempotencyWindow') then
      ${refuse('unknown option "%s". Use delay, at, ttl, tenant, key, replace, idempotencyKey, idempotencyWindow, priority, headers or queue.', 'name')};
    end if;
  end loop;
end $$;

-- Tells workers at the commit. "cancelling" is a key whose running attempts may have to be aborted.
create function ${s}.wake(routed boolean, cancelling text, for_tenant text) returns void language plpgsql as $$
begin
  if cancelling is not null and exists (
    select from ${s}.deliveries where key = cancelling and tenant = for_tenant and cancelled
  ) then
    perform pg_notify('${s.slice(1, -1)}', '["", {"pollIn": 0, "cancelled": true}]');
  -- NOTIFY slows every commit in the cluster, so it is sent sparingly, and a woken worker polls for a while.
  elsif routed and abs(${REAL_NOW} - (select last_value from ${s}.last_wake)) > 15 then
    perform setval('${s}.last_wake', ${REAL_NOW}), pg_notify('${s.slice(1, -1)}', '["", {"pollIn": 0}]');
  end if;
end $$;

-- It runs as its owner, so a publisher needs no right to the tables, which hold everybody's messages and secrets.
create function ${s}.publish_json(topic text, data json, options jsonb) returns text language plpgsql
security definer set search_path = pg_catalog, pg_temp
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
  for_tenant text := coalesce(options->>'tenant', '');
  key text := options->>'key';
  direct text := options->>'queue';
  wait bigint := coalesce(${s}.milliseconds(options, 'delay'), 0);
  life bigint := ${s}.milliseconds(options, 'ttl');
  remember bigint := coalesce(${s}.milliseconds(options, 'idempotencyWindow'), 86400000);
  headers text := nullif(options->'headers', '{}');
  size integer := octet_length(data::text) + coalesce(octet_length(headers), 0);
  at bigint;
  rank integer;
  prefixes text[] := array[''];
  level text;
  store ${s}.catalog;
  takers ${s}.queues[];
  cancelled integer[];
  result text;
begin
  perform ${s}.check_message(topic, data, options, size);
  at := case jsonb_typeof(options->'at') when 'number' then (options->>'at')::numeric
    else ceil(extract(epoch from (options->>'at')::timestamptz) * 1000) end;
  rank := -(options->>'priority')::integer;
  if direct is not null then
    headers := coalesce(headers, '{}')::jsonb || jsonb_build_object('${DIRECT_HEADER}', direct);
  end if;
  foreach level in array string_to_array(topic, '/') loop
    prefixes := prefixes || (prefixes[cardinality(prefixes)] || level || '/');
  end loop;
  -- An anchor is a queue's tenant, if it has one, then a literal start of its patterns.
  prefixes := array(select owner || E'\\x1f' || prefix from unnest(array['', for_tenant]) owner, unnest(prefixes) prefix);
  loop
    select * into store from ${s}.catalog;
    if direct is null then
      select array_agg(q) filter (where topic ~ q.accepts), array_agg(q.id) filter (where key is not null and topic ~ q.cancels)
      into takers, cancelled from ${s}.queues q where q.anchors && prefixes and not q.removed;
    else
      select array_agg(q) into takers from ${s}.queues q
      where q.name = direct and not q.removed and coalesce(q.tenant, for_tenant) = for_tenant;
      if takers is null then ${refuse('no queue "%s" takes the messages of this tenant. Check its name.', 'direct')}; end if;
    end if;
    result := ${s}.append(array_to_string(array[
      row(${Object.keys(COMMON).map((name) => FIELDS[name as Column] ?? 'null')})::text,
      ${COLUMNS.map((name) => LISTS[name] ?? 'null')}
    ], E'\\x1d', '') || E'\\x1e' || data::text);
    exit when result <> 'stale';
  end loop;
  perform ${s}.wake(takers is not null, case when cancelled is not null or options ? 'replace' then key end, for_tenant);
  return coalesce(nullif(split_part(result, '|', 3), ''), split_part(result, '|', 2));
end $$;
revoke execute on function ${s}.publish_json from public;

-- One function for json, jsonb, rows and plain values, and one for untyped literals and parameters, read as JSON text.
${entry(s, 'anyelement', 'to_json(data)')}
${entry(s, 'text', 'data::json')}
`;
