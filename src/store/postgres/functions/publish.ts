import { COLUMNS, type Column } from './append.js';
import { REAL_NOW } from './plans.js';

const joined = (value: string): string =>
  `(select string_agg(coalesce((${value})::text, ''), E'\\x1e' order by q.id) from unnest(takers) q)`;

const values = (channel: string): Partial<Record<Column, string>> => ({
  header: `concat_ws(E'\\x1e', store.id, store.version, 1, '', '', '${channel}', wake)`,
  topic: 'topic',
  tenant: 'for_tenant',
  key: 'key',
  headers: `nullif(options->'headers', '{}')::text`,
  data: 'data::text',
  rank: 'rank::text',
  at: 'at::text',
  wait: 'wait::text',
  life: '(wait + life)::text',
  queues: 'array(select q.id from unnest(takers) q order by 1)::text',
  replaces: `case when (options->'replace')::boolean then concat_ws(E'\\x1f', 'replace', topic, for_tenant, key) end`,
  once: `'once' || E'\\x1f' || topic || E'\\x1f' || for_tenant || E'\\x1f' || (options->>'idempotencyKey')`,
  window: `coalesce(options->>'idempotencyWindow', '86400000')`,
  cancels: `nullif(cancelled, '{}')::text`,
  'd.n': joined('1'),
  'd.queue': joined('q.id'),
  'd.tenant': joined('for_tenant'),
  'd.key': joined('key'),
  'd.rank': joined('rank'),
  'd.size': joined('octet_length(data::text)'),
  'd.at': joined('at'),
  'd.wait': joined('wait + q.delay'),
  'd.life': joined('wait + least(life, q.delay + q.ttl)'),
  'd.ordered': joined('case when q.ordered and key is not null then 1 end'),
});

const refuse = (message: string, ...details: string[]): string =>
  `raise invalid_parameter_value using message = format(${[`'postrider: ${message}'`, ...details].join(', ')})`;

/** `publish(topic, data, options)` for triggers and other languages. It routes by the matchers stored with each queue. */
export const publish = (s: string): string => `
create sequence ${s}.last_wake;

create function ${s}.milliseconds(options jsonb, name text) returns bigint language plpgsql immutable as $$
declare
  length numeric;
begin
  if not options ? name then return null; end if;
  if jsonb_typeof(options->name) = 'number' then
    length := options->name;
  elsif options->>name ~ '^( *[0-9]+([.][0-9]+)? *(ms|s|m|h|d|w|(milli)?seconds?|m?secs?|minutes?|mins?|hours?|hrs?|days?|weeks?) *)+$' then
    length := extract(epoch from (options->>name)::interval) * 1000;
  end if;
  if length between 0 and 3155760000000 then return ceil(length); end if;
  ${refuse(`%s must be a duration from 0 to 100 years, as milliseconds or as text such as "30m"; got %s.`, 'name', 'options->name')};
end $$;

create function ${s}.check_message(topic text, data json, options jsonb) returns void language plpgsql as $$
declare
  name text;
  value jsonb;
begin
  if topic is null or octet_length(topic) > 250 or topic ~ '^$|^[!/ ]|[/ ]$|//|[*>\\x01-\\x1f\\x7f]' then
    ${refuse('%L is not a topic. Write up to 250 bytes of levels split by "/", with no wildcards.', 'left(topic, 60)')};
  end if;
  if data is null then ${refuse('data is SQL NULL. Pass a JSON value.')}; end if;
  if octet_length(data::text) + coalesce(octet_length(options->>'headers'), 0) > 1048576 then
    ${refuse('the message is over the limit of 1 MiB. Store the content elsewhere and publish a reference.')};
  end if;
  if jsonb_typeof(options) <> 'object' then ${refuse('options must be a JSON object.')}; end if;
  for name, value in select * from jsonb_each(options) loop
    if name = 'secret' then
      ${refuse('SQL cannot encrypt a secret. Publish it through the library or the HTTP API.')};
    elsif name in ('tenant', 'key', 'idempotencyKey') then
      if jsonb_typeof(value) <> 'string' or octet_length(value #>> '{}') not between 1 and 250
        or value #>> '{}' ~ '[\\x01-\\x1f\\x7f]' then
        ${refuse('%s must be a string of 1 to 250 bytes with no control characters.', 'name')};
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
      if options ? 'delay' or value #>> '{}' !~ '^[0-9]{4}-.*:.*(Z|[+-][0-9]{2}(:?[0-9]{2})?)$' or value = 'null' then
        ${refuse('at must be an ISO 8601 time with a zone, and cannot be combined with delay.')};
      end if;
    elsif name not in ('delay', 'ttl', 'idempotencyWindow') then
      ${refuse('unknown option "%s". Use delay, at, ttl, tenant, key, replace, idempotencyKey, idempotencyWindow, priority or headers.', 'name')};
    end if;
  end loop;
end $$;

create function ${s}.publish_json(topic text, data json, options jsonb) returns text language plpgsql
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
  for_tenant text := coalesce(options->>'tenant', '');
  key text := options->>'key';
  wait bigint := coalesce(${s}.milliseconds(options, 'delay'), 0);
  life bigint := ${s}.milliseconds(options, 'ttl');
  at bigint;
  rank integer;
  prefixes text[] := array[''];
  level text;
  store ${s}.catalog;
  takers ${s}.queues[];
  cancelled integer[];
  wake text;
  result text;
begin
  perform ${s}.check_message(topic, data, options);
  at := ceil(extract(epoch from (options->>'at')::timestamptz) * 1000);
  rank := -(options->>'priority')::integer;
  options := options || jsonb_strip_nulls(jsonb_build_object('idempotencyWindow', ${s}.milliseconds(options, 'idempotencyWindow')));
  foreach level in array string_to_array(topic, '/') loop
    prefixes := prefixes || (prefixes[cardinality(prefixes)] || level || '/');
  end loop;
  -- An anchor is a queue's tenant, if it has one, then a literal start of its patterns.
  prefixes := array(select owner || E'\\x1f' || prefix from unnest(array['', for_tenant]) owner, unnest(prefixes) prefix);
  -- NOTIFY slows every commit in the cluster, so it is sent sparingly, and a woken worker polls for a while.
  if abs(${REAL_NOW} - (select last_value from ${s}.last_wake)) > 15 and setval('${s}.last_wake', ${REAL_NOW}) > 0 then
    wake := '["", {"pollIn": 0}]';
  end if;
  loop
    select * into store from ${s}.catalog;
    select array_agg(q) filter (where topic ~ q.accepts), array_agg(q.id) filter (where key is not null and topic ~ q.cancels)
    into takers, cancelled from ${s}.queues q where q.anchors && prefixes and not q.removed;
    result := ${s}.append(array_to_string(array[
      ${COLUMNS.map((name) => values(s.slice(1, -1))[name] ?? 'null').join(',\n      ')}
    ], E'\\x1d', ''));
    exit when result <> 'stale';
  end loop;
  return coalesce(nullif(split_part(result, '|', 3), ''), split_part(result, '|', 2));
end $$;

-- One function for json, jsonb, rows and plain values, and one for untyped literals and parameters, read as JSON text.
create function ${s}.publish(topic text, data anyelement, options jsonb default '{}') returns text language sql
as $$ select ${s}.publish_json(topic, to_json(data), coalesce(options, '{}')) $$;
create function ${s}.publish(topic text, data text, options jsonb default '{}') returns text language sql
as $$ select ${s}.publish_json(topic, data::json, coalesce(options, '{}')) $$;
`;
