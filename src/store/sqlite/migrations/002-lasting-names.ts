/** Renames a table's columns. `names` maps each old name to the new one. */
const renameColumns = (table: string, names: Record<string, string>): string =>
  Object.entries(names)
    .map(([from, to]) => `alter table ${table} rename column ${from} to ${to};`)
    .join('\n');

const addColumns = (table: string, ...columns: string[]): string =>
  columns.map((column) => `alter table ${table} add column ${column};`).join('\n');

const DELIVERY = {
  message: 'message_id',
  queue: 'queue_id',
  due: 'due_at',
  expires: 'expires_at',
  claim: 'claim_token',
};

/** Whether the topic of message `later` matches `pattern`. Counting levels keeps GLOB's * from spanning a slash. */
const matches = (pattern: string): string => `
  later.topic glob replace(replace(replace(${pattern}, '[', '[[]'), '?', '[?]'), '>', '?*') and (${pattern} glob '*>'
    or length(later.topic) - length(replace(later.topic, '/', '')) = length(${pattern}) - length(replace(${pattern}, '/', '')))`;

const CANCEL_ON = `json_each(iif(json_valid(q.options), q.options, '{}'), '$.cancelOn')`;

/** Format 2, with the table prefix `p`. The PostgreSQL migration of the same name says what the new columns hold. */
export const lastingNames = (p: string): string => `
${addColumns(`${p}migrations`, 'oldest_compatible integer')}

create table ${p}store (
  catalog_version integer not null,
  purged_version integer not null default 0,
  tenants_version integer not null default 0,
  counted_message_id integer not null,
  last_message_id integer not null,
  last_claim_token integer not null,
  last_queue_id integer not null
) strict;
insert into ${p}store (catalog_version, counted_message_id, last_message_id, last_claim_token, last_queue_id)
select version, last_message, last_message, last_token, (select coalesce(max(id), 0) from ${p}queues) from ${p}catalog;
drop table ${p}catalog;

${renameColumns(`${p}queues`, { version: 'catalog_version' })}
${addColumns(
  `${p}queues`,
  'removed_at integer',
  'keep_ms integer',
  'default_keep_ms integer',
  'declarations text',
  'gather text',
  'gather_wait_ms integer',
  'gather_max_wait_ms integer',
  'gather_size integer',
)}
update ${p}queues set removed_at = unixepoch() * 1000 where removed;
create index ${p}queues_removed on ${p}queues (removed_at) where removed;

${renameColumns(`${p}messages`, { due: 'due_at', expires: 'expires_at', rank: 'priority_rank', queues: 'queue_ids' })}

${renameColumns(`${p}deliveries`, {
  ...DELIVERY,
  rank: 'priority_rank',
  head: 'holds_key',
  started: 'has_started',
  cancelled: 'cancel_requested',
  trail: 'attempt_log',
})}
${addColumns(`${p}deliveries`, 'suspicion integer', 'group_id integer', 'digest_id integer', 'first_due_at integer')}
update ${p}deliveries set suspicion = 2 where stage = 3;
create index ${p}digests on ${p}deliveries (key, tenant, queue_id, message_id) where digest_id is not null;

${renameColumns(`${p}secrets`, { message: 'message_id', queue: 'queue_id' })}

${renameColumns(`${p}claims`, { until: 'expires_at' })}
${addColumns(`${p}claims`, 'permits integer')}

alter table ${p}ended rename to ${p}ended_deliveries;
${renameColumns(`${p}ended_deliveries`, { ...DELIVERY, trail: 'attempt_log' })}
drop index ${p}ended_prunable;
drop index ${p}ended_by_queue;
${addColumns(`${p}ended_deliveries`, 'tenant text', 'key text', 'superseded integer not null default 0', 'error_group text', 'duration_ms integer')}
-- The last message that supersedes is found once for each key, since a key may have thousands of dead deliveries.
with dead as materialized (
  select d.queue_id, d.message_id, m.tenant, m.key, m.topic
  from ${p}ended_deliveries d join ${p}messages m on m.id = d.message_id where d.state = 'dead' and m.key is not null
), superseding as materialized (
  select k.*, (select max(later.id) from ${p}messages later indexed by ${p}messages_by_key
    where later.key = k.key and later.tenant = k.tenant and (later.replaces and later.topic = k.topic
      or exists (select 1 from ${CANCEL_ON} where ${matches('value')})
        and not exists (select 1 from ${CANCEL_ON} where value glob '!*' and ${matches('substr(value, 2)')}))) as last_id
  from (select distinct queue_id, tenant, key, topic from dead) k join ${p}queues q on q.id = k.queue_id
)
update ${p}ended_deliveries as d set tenant = dead.tenant, key = dead.key, superseded = coalesce(dead.message_id < last_id, 0)
from dead join superseding using (queue_id, tenant, key, topic) where d.message_id = dead.message_id and d.queue_id = dead.queue_id;
create index ${p}ended_by_queue on ${p}ended_deliveries (queue_id, state, ended_at);
create index ${p}ended_by_error on ${p}ended_deliveries (queue_id, error_group) where state = 'dead';
create index ${p}ended_supersedable on ${p}ended_deliveries (key, tenant) where state = 'dead' and key is not null and not superseded;

alter table ${p}scopes rename to ${p}publish_keys;
${renameColumns(`${p}publish_keys`, { message: 'message_id', expires: 'expires_at' })}

alter table ${p}gates rename to ${p}queue_limiters;
${renameColumns(`${p}queue_limiters`, { queue: 'queue_id', next_at: 'next_start_at' })}
alter table ${p}tenant_gates rename to ${p}lane_limiters;
${renameColumns(`${p}lane_limiters`, { queue: 'queue_id', next_at: 'next_start_at' })}

alter table ${p}schedules rename to ${p}schedule_slots;
${renameColumns(`${p}schedule_slots`, { last: 'last_slot_at' })}

${renameColumns(`${p}workers`, { breakers: 'open_breakers' })}

create table ${p}lane_throttles (
  queue_id integer not null,
  tenant text not null,
  expires_at integer not null,
  primary key (queue_id, tenant)
) strict, without rowid;
create index ${p}lane_throttles_by_expiry on ${p}lane_throttles (expires_at);

create table ${p}tenant_settings (
  tenant text not null,
  queue_id integer not null,
  weight real,
  concurrency integer,
  rate text,
  paused integer,
  primary key (tenant, queue_id)
) strict, without rowid;

create table ${p}processes (id text primary key, started_at integer not null, seen_at integer not null, fingerprints text not null) strict;

create table ${p}message_groups (
  id integer primary key,
  remaining integer not null,
  delivered integer not null default 0,
  dead integer not null default 0,
  expired integer not null default 0,
  cancelled integer not null default 0,
  topic text not null,
  tenant text not null,
  key text,
  data text not null
) strict;

create table ${p}schedules (
  name text primary key,
  next_at integer not null,
  cron text not null,
  time_zone text not null,
  topic text not null,
  tenant text not null,
  key text,
  data text not null
) strict;
create index ${p}schedules_due on ${p}schedules (next_at);
create index ${p}schedules_by_tenant on ${p}schedules (tenant, name) where tenant <> '';

create table ${p}suppressions (
  address text not null,
  tenant text not null,
  reason text not null,
  created_at integer not null,
  primary key (address, tenant)
) strict, without rowid;

create table ${p}portal_sessions (token_hash text primary key, tenant text not null, expires_at integer not null) strict, without rowid;
create index ${p}portal_sessions_by_expiry on ${p}portal_sessions (expires_at);

create table ${p}queue_history (
  step_ms integer not null,
  starts_at integer not null,
  queue_id integer not null,
  metric text not null,
  value real not null,
  primary key (step_ms, starts_at, queue_id, metric)
) strict, without rowid;
create index ${p}queue_history_by_queue on ${p}queue_history (queue_id, step_ms, starts_at);

create table ${p}audit_log (
  id integer primary key,
  at integer not null,
  actor text not null,
  action text not null,
  tenant text not null,
  details text not null
) strict;
`;
