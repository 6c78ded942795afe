/** Renames a table's columns. `names` maps each old name to the new one. */
const renameColumns = (table: string, names: Record<string, string>): string =>
  Object.entries(names)
    .map(([from, to]) => `alter table ${table} rename column ${from} to ${to};`)
    .join('\n');

const DELIVERY = {
  message: 'message_id',
  queue: 'queue_id',
  due: 'due_at',
  expires: 'expires_at',
  claim: 'claim_token',
};

/** Format 2, in schema `s`. Times are epoch milliseconds, and no tenant is ''. */
export const lastingNames = (s: string): string => `
-- Publishers in SQL queue for the first of these locks. The rest are in the order in which publishers take them.
lock table ${s}.migrations, ${s}.catalog, ${s}.queues, ${s}.scopes, ${s}.messages, ${s}.deliveries, ${s}.claims,
  ${s}.ended, ${s}.receipts, ${s}.nudges, ${s}.gates, ${s}.tenant_gates, ${s}.schedules, ${s}.workers;

-- Format 1 installed its functions under plain names. The two that users call, and their grants, stay.
drop view if exists ${s}.running;
drop function if exists ${s}.finish, ${s}.cancel, ${s}.complete, ${s}.first_ids, ${s}.cancel_earlier, ${s}.append,
  ${s}.append_part, ${s}.append_one, ${s}.milliseconds, ${s}.check_message, ${s}.wake, ${s}.take, ${s}.take_range,
  ${s}.claim, ${s}.gauge, ${s}.renew, ${s}.elect, ${s}.promote, ${s}.survey, ${s}.poll, ${s}.vacate, ${s}.settle,
  ${s}.held, ${s}.overdue, ${s}.report, ${s}.prune, ${s}.publish_format_1;
drop type if exists ${s}.ending, ${s}.common, ${s}.outcome;

alter table ${s}.migrations add column oldest_compatible integer;

alter table ${s}.catalog rename to store;
${renameColumns(`${s}.store`, { version: 'catalog_version' })}
alter table ${s}.store
  add primary key (id),
  -- The catalog version at which removed queues were last deleted. A copy that is older has to be read afresh.
  add column purged_version integer not null default 0,
  add column tenants_version integer not null default 0,
  -- Messages up to this id have been counted in queue_history.
  add column counted_message_id bigint not null default 0;
update ${s}.store set counted_message_id = (select coalesce(max(id), 0) from ${s}.messages);

${renameColumns(`${s}.queues`, {
  version: 'catalog_version',
  anchors: 'route_keys',
  accepts: 'subscribe_regex',
  cancels: 'cancel_on_regex',
  delay: 'delay_ms',
  ttl: 'ttl_ms',
})}
alter table ${s}.queues
  add column removed_at bigint,
  add column keep_ms bigint,
  add column default_keep_ms bigint,
  add column declarations text,
  -- Either 'debounce' or 'digest', followed by that option's values.
  add column gather text,
  add column gather_wait_ms bigint,
  add column gather_max_wait_ms bigint,
  add column gather_size integer;
update ${s}.queues set removed_at = date_part('epoch', now()) * 1000 where removed;
create index queues_removed on ${s}.queues (removed_at) where removed;

${renameColumns(`${s}.messages`, { due: 'due_at', expires: 'expires_at', rank: 'priority_rank', queues: 'queue_ids' })}

${renameColumns(`${s}.deliveries`, {
  ...DELIVERY,
  rank: 'priority_rank',
  size: 'size_bytes',
  head: 'holds_key',
  started: 'has_started',
  cancelled: 'cancel_requested',
  trail: 'attempt_log',
})}
alter table ${s}.deliveries
  -- For a suspect, the number of leases that it has lost in a row.
  add column suspicion smallint,
  add column group_id bigint,
  -- The id of the first message in its digest.
  add column digest_id bigint,
  -- When the first of the deliveries that this one has debounced fell due.
  add column first_due_at bigint;
update ${s}.deliveries set suspicion = 2 where stage = 3;
alter index ${s}.deliveries_heads rename to deliveries_key_holders;
create index deliveries_digests on ${s}.deliveries (key, tenant, queue_id, message_id) where digest_id is not null;

${renameColumns(`${s}.claims`, { until: 'expires_at', queue: 'queue_id', messages: 'message_ids' })}
-- How many of its deliveries may run at once, and so count against a cap. Null stands for all of them.
alter table ${s}.claims add column permits integer;

alter table ${s}.ended rename to ended_deliveries;
${renameColumns(`${s}.ended_deliveries`, { ...DELIVERY, trail: 'attempt_log' })}
-- A dead delivery keeps its tenant and key, by which a later message that would have cancelled it marks it superseded.
alter table ${s}.ended_deliveries
  add column tenant text collate "C",
  add column key text collate "C",
  add column superseded boolean not null default false,
  -- For a dead delivery, its last error with the ids and numbers taken out.
  add column error_group text collate "C";
-- The last message that supersedes is found once for each key, since a key may have thousands of dead deliveries.
with dead as materialized (
  select d.queue_id, d.message_id, m.tenant, m.key, m.topic
  from ${s}.ended_deliveries d join ${s}.messages m on m.id = d.message_id where d.state = 'dead' and m.key is not null
), superseding as materialized (
  select k.*, (select max(later.id) from ${s}.messages later where later.key = k.key and later.tenant = k.tenant
    and (later.replaces and later.topic = k.topic or later.topic ~ q.cancel_on_regex)) as last_id
  from (select distinct queue_id, tenant, key, topic from dead) k join ${s}.queues q on q.id = k.queue_id
)
update ${s}.ended_deliveries d set tenant = dead.tenant, key = dead.key, superseded = coalesce(dead.message_id < last_id, false)
from dead join superseding using (queue_id, tenant, key, topic) where d.message_id = dead.message_id and d.queue_id = dead.queue_id;
create index ended_supersedable on ${s}.ended_deliveries (key, tenant) where state = 'dead' and key is not null and not superseded;
create index ended_by_error on ${s}.ended_deliveries (queue_id, error_group) where state = 'dead';
drop index ${s}.ended_prunable;
create index ended_prunable on ${s}.ended_deliveries (queue_id, ended_at) where state <> 'dead';

alter table ${s}.receipts rename to delivered_batches;
${renameColumns(`${s}.delivered_batches`, { bucket: 'id_block', queue: 'queue_id', messages: 'message_ids', dues: 'due_times' })}
alter table ${s}.delivered_batches add column durations_ms integer[];
drop index ${s}.receipts_ended_at_idx;
alter index ${s}.receipts_bucket_queue_idx rename to delivered_batches_by_block;
alter index ${s}.receipts_queue_bucket_idx rename to delivered_batches_by_queue;
create index delivered_batches_prunable on ${s}.delivered_batches (queue_id, ended_at);

alter table ${s}.nudges rename to changed_keys;
${renameColumns(`${s}.changed_keys`, { queue: 'queue_id' })}

-- These two have no key, and a publication of all tables refuses to delete from a table with no replica identity.
alter table ${s}.delivered_batches replica identity full;
alter table ${s}.changed_keys replica identity full;

alter table ${s}.scopes rename to publish_keys;
${renameColumns(`${s}.publish_keys`, { message: 'message_id', expires: 'expires_at' })}

alter table ${s}.gates rename to queue_limiters;
${renameColumns(`${s}.queue_limiters`, { queue: 'queue_id', next_at: 'next_start_at' })}
alter table ${s}.tenant_gates rename to lane_limiters;
${renameColumns(`${s}.lane_limiters`, { queue: 'queue_id', next_at: 'next_start_at' })}

alter table ${s}.schedules rename to schedule_slots;
alter index ${s}.schedules_pkey rename to schedule_slots_pkey;
${renameColumns(`${s}.schedule_slots`, { last: 'last_slot_at' })}

${renameColumns(`${s}.workers`, { breakers: 'open_breakers' })}

create table ${s}.lane_throttles (
  queue_id integer not null,
  tenant text collate "C" not null,
  expires_at bigint not null,
  primary key (queue_id, tenant)
);
create index on ${s}.lane_throttles (expires_at);

-- A queue_id of 0 stands for every queue, and a null for a setting that is not given.
create table ${s}.tenant_settings (
  tenant text collate "C" not null,
  queue_id integer not null,
  weight double precision,
  concurrency integer,
  rate text,
  paused boolean,
  primary key (tenant, queue_id)
);
create index tenant_settings_paused on ${s}.tenant_settings (tenant) where paused;

-- The open processes that have declared queues in their code, with the fingerprints of those declarations.
create table ${s}.processes (id text primary key, started_at bigint not null, seen_at bigint not null, fingerprints text not null);

-- The deliveries of one publishMany with whenEnded, and the message to publish when none remains.
create table ${s}.message_groups (
  id bigint generated always as identity primary key,
  remaining integer not null,
  delivered integer not null default 0,
  dead integer not null default 0,
  expired integer not null default 0,
  cancelled integer not null default 0,
  topic text not null,
  tenant text collate "C" not null,
  key text collate "C",
  data text not null
) with (fillfactor = 50);

create table ${s}.schedules (
  name text collate "C" primary key,
  next_at bigint not null,
  cron text not null,
  time_zone text not null,
  topic text not null,
  tenant text collate "C" not null,
  key text collate "C",
  data text not null
);
create index schedules_due on ${s}.schedules (next_at);
create index schedules_by_tenant on ${s}.schedules (tenant, name) where tenant <> '';

-- A tenant of '' suppresses the address for every tenant.
create table ${s}.suppressions (
  address text collate "C" not null,
  tenant text collate "C" not null,
  reason text not null,
  created_at bigint not null,
  primary key (address, tenant)
);

create table ${s}.portal_sessions (token_hash text primary key, tenant text collate "C" not null, expires_at bigint not null);
create index on ${s}.portal_sessions (expires_at);

-- Sums of each metric over a span of step_ms. A step_ms of 0 holds the totals of all time.
create table ${s}.queue_history (
  step_ms integer not null,
  starts_at bigint not null,
  queue_id integer not null,
  metric text collate "C" not null,
  value double precision not null,
  primary key (step_ms, starts_at, queue_id, metric)
) with (fillfactor = 70);
create index queue_history_by_queue on ${s}.queue_history (queue_id, step_ms, starts_at);

create table ${s}.audit_log (
  id bigint generated always as identity primary key,
  at bigint not null,
  actor text not null,
  action text not null,
  tenant text collate "C" not null,
  details text not null
);

-- The new tables take the owner and the grants of the deliveries, so that an application's role can use them at once.
do $$
declare
  model pg_class := (select c from pg_class c where oid = '${s}.deliveries'::regclass);
  name text;
  given record;
begin
  foreach name in array array[
    'lane_throttles', 'tenant_settings', 'processes', 'message_groups', 'schedules', 'suppressions', 'portal_sessions',
    'queue_history', 'audit_log'
  ] loop
    execute format('alter table ${s}.%I owner to %s', name, model.relowner::regrole);
    for given in select * from aclexplode(model.relacl) loop
      execute format('grant %s on ${s}.%I to %s', given.privilege_type, name,
        case when given.grantee = 0 then 'public' else given.grantee::regrole::text end);
    end loop;
  end loop;
end $$;
`;
