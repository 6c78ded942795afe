/** Format 1, in schema `s`. It has been released, so this text never changes. */
export const firstRelease = (s: string): string => `
-- One row. Its version counts changes to queues, and its id tells this store from any other.
create table ${s}.catalog (
  version integer not null default 0,
  id text not null default gen_random_uuid()
);
insert into ${s}.catalog default values;

create table ${s}.queues (
  id integer generated always as identity primary key,
  name text not null unique,
  version integer not null,
  removed boolean not null,
  paused boolean not null,
  options text not null,
  settings text,
  anchors text[] not null,
  accepts text not null,
  cancels text,
  tenant text,
  delay bigint not null,
  ttl bigint,
  ordered boolean not null
);
create index on ${s}.queues (version);
create index on ${s}.queues using gin (anchors) with (fastupdate = off);

create sequence ${s}.message_ids;
create table ${s}.messages (
  id bigint primary key with (fillfactor = 100),
  published_at bigint not null,
  due bigint not null,
  expires bigint,
  rank integer not null,
  replaces boolean not null,
  queues integer[] not null,
  topic text collate "C" not null,
  tenant text collate "C" not null,
  key text collate "C",
  headers text,
  -- Text, since jsonb reorders keys and refuses NUL.
  data text not null
);
create index messages_by_key on ${s}.messages (key) where key is not null;
create index messages_by_tenant on ${s}.messages (tenant, id) where tenant <> '';
create index messages_unrouted on ${s}.messages (published_at) where cardinality(queues) = 0;

-- Unfinished deliveries. A claim changes only the unindexed "claim" column, and half of each page is left
-- free for that update, so claiming writes no index.
create table ${s}.deliveries (
  message bigint not null,
  due bigint not null,
  expires bigint,
  claim bigint,
  queue integer not null,
  rank integer not null,
  size integer not null,
  attempts integer not null default 0,
  stage smallint not null,
  head boolean not null default false,
  -- An attempt has come back, so it keeps its ordered key whatever else falls due.
  started boolean not null default false,
  cancelled boolean not null default false,
  tenant text collate "C" not null,
  key text collate "C",
  secret text,
  trail text,
  primary key (message, queue)
) with (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
create index deliveries_ready on ${s}.deliveries (queue, tenant, rank, due, message)
  with (deduplicate_items = off) where stage = 1;
create index deliveries_timers on ${s}.deliveries (due) where stage = 0;
create index deliveries_unready on ${s}.deliveries (queue, stage, due) where stage <> 1;
create index deliveries_suspects on ${s}.deliveries (queue, tenant) where stage = 3;
create index deliveries_deadlines on ${s}.deliveries (expires) where expires is not null;
create index deliveries_by_key on ${s}.deliveries (key, tenant, queue, message) where key is not null;
create unique index deliveries_heads on ${s}.deliveries (key, tenant, queue) where head;

-- The lease of one claim's deliveries in one queue. It runs on the real clock; until = 0 marks it revoked.
create sequence ${s}.claim_tokens;
create table ${s}.claims (
  token bigint not null,
  until bigint not null,
  queue integer not null,
  messages bigint[] not null,
  primary key (token, queue)
) with (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
alter table ${s}.claims alter messages set storage external;
create index on ${s}.claims (until);
create index on ${s}.claims (queue);

-- Ended deliveries that have a story. "claim" is set when the handler's own transaction ended one.
create table ${s}.ended (
  message bigint not null,
  due bigint not null,
  ended_at bigint not null,
  expires bigint,
  claim bigint,
  queue integer not null,
  attempts integer not null,
  had_secret boolean not null,
  state text collate "C" not null,
  trail text,
  primary key (message, queue)
);
create index ended_by_queue on ${s}.ended (queue, state);
create index ended_dead on ${s}.ended (message, queue) where state = 'dead';
create index ended_prunable on ${s}.ended (ended_at) where state <> 'dead';

-- Clean first attempts, up to 64 to a row: those written together whose message ids share bucket = id >> 6.
create table ${s}.receipts (
  bucket bigint not null,
  ended_at bigint not null,
  queue integer not null,
  had_secret boolean not null,
  messages bigint[] not null,
  dues bigint[] not null,
  notes text[]
);
create index on ${s}.receipts (bucket, queue);
create index on ${s}.receipts (queue, bucket);
create index on ${s}.receipts (ended_at);

-- Ordered keys whose head may have to change. Writers only append here, so they never wait for each other.
create table ${s}.nudges (
  queue integer not null,
  tenant text collate "C" not null,
  key text collate "C" not null
) with (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off);
-- The table never shrinks, and every poll asks whether it is empty.
create index on ${s}.nudges (queue);

-- Idempotency keys, and the rows on which replacing publishes take turns.
create table ${s}.scopes (
  scope text collate "C" primary key,
  message bigint,
  expires bigint not null
);
create index on ${s}.scopes (expires);

create table ${s}.gates (
  queue integer primary key,
  version integer not null,
  next_at double precision not null
);
create table ${s}.tenant_gates (
  queue integer not null,
  tenant text collate "C" not null,
  next_at double precision not null,
  primary key (queue, tenant)
);

create table ${s}.schedules (name text not null, spec text not null, last bigint not null, primary key (name, spec));
create table ${s}.workers (id text primary key, seen_at bigint not null, breakers integer[] not null, report text not null);
create sequence ${s}.last_wake;
`;
