import { DAY } from '../../../policy/duration.js';
import { DIRECT_HEADER } from '../../records.js';
import { refuse } from './checks.js';
import { COLUMNS, COMMON, type Column } from './columns.js';
import { REAL_NOW } from './plans.js';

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
  queues: `coalesce(takers, '{}')`,
  replaces: `case when (options->'replace')::boolean then concat_ws(E'\\x1f', 'replace', topic, for_tenant, key) end`,
  once: `'once' || E'\\x1f' || topic || E'\\x1f' || for_tenant || E'\\x1f' || (options->>'idempotencyKey')`,
  keep: 'remember',
  cancels: `nullif(cancelled, '{}')`,
  place: '1',
};

/** What each queue `q` that takes the message gives to its delivery. */
const TAKEN: Partial<Record<Column, string>> = {
  queue: 'q.id',
  delay: 'wait + q.delay',
  span: 'wait + least(life, q.delay + q.ttl)',
  ordered: 'q.ordered and key is not null',
};

/** The ids of the queues that meet a condition, and the lists of their deliveries. */
function taking(condition: string): string {
  const all = (value: string): string => `array_agg(${value}) filter (where ${condition})`;
  const lists = COLUMNS.map((name) => (TAKEN[name] ? `array_to_string(${all(TAKEN[name])}, E'\\x1c', '')` : 'null'));
  return `${all('q.id')}, array[${lists}]`;
}

/** Even a call that finds nothing to read shows in a short transaction. */
const duration = (s: string, name: string): string =>
  `case when options ? '${name}' then ${s}.milliseconds(options, '${name}') end`;

/** Options may be json, jsonb or text. One that is null, as from a nullable column, counts as left out. */
const entry = (s: string, type: string, json: string): string => `
create function ${s}.publish(topic text, data ${type}, options anycompatible default '{}'::text) returns text language sql
as $$ select ${s}.publish_json(topic, ${json}, jsonb_strip_nulls(coalesce(options::text::jsonb, '{}'))) $$;`;

/** `publish(topic, data, options)` for triggers and other languages. It routes by the matchers stored with each queue. */
export const publish = (s: string): string => `
create sequence ${s}.last_wake;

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
  wait bigint := coalesce(${duration(s, 'delay')}, 0);
  life bigint := ${duration(s, 'ttl')};
  remember bigint := coalesce(${duration(s, 'idempotencyWindow')}, ${DAY});
  headers text := nullif(options->'headers', '{}');
  size integer := octet_length(data::text) + coalesce(octet_length(headers), 0);
  at bigint;
  rank integer;
  prefix text;
  anchors text[];
  level text;
  store ${s}.catalog;
  takers integer[];
  lists text[];
  request text;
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
  -- An anchor is a queue's tenant, if it has one, then a literal start of its patterns.
  foreach level in array ''::text || string_to_array(topic, '/') loop
    prefix := coalesce(prefix || level || '/', E'\\x1f');
    anchors := anchors || array[prefix, for_tenant || prefix];
  end loop;
  loop
    select * into store from ${s}.catalog;
    if direct is null then
      select ${taking('topic ~ q.accepts')}, array_agg(q.id) filter (where key is not null and topic ~ q.cancels)
      into takers, lists, cancelled from ${s}.queues q where q.anchors && anchors and not q.removed;
    else
      select ${taking('true')} into takers, lists from ${s}.queues q
      where q.name = direct and not q.removed and coalesce(q.tenant, for_tenant) = for_tenant;
      if takers is null then ${refuse('no queue "%s" takes the messages of this tenant. Check its name.', 'direct')}; end if;
    end if;
    request := concat(row(${Object.keys(COMMON).map((name) => FIELDS[name as Column] ?? 'null')}),
      E'\\x1d', array_to_string(lists, E'\\x1d', ''), E'\\x1e', data);
    if cancelled is null and not options ?| '{replace,idempotencyKey}' then result := ${s}.append_one(request);
    else result := ${s}.append(request);
    end if;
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
