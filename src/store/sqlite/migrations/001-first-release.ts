/** Format 1, with the table prefix `p`. It has been released, so this text never changes. */
export const firstRelease = (p: string): string => `
-- One row. Its version counts changes to queues, and its counters never give an id twice.
create table ${p}catalog (version integer not null, last_message integer not null, last_token integer not null) strict;
insert into ${p}catalog values (0, 0, 0);

create table ${p}queues (
  id integer primary key,
  name text not null unique,
  version integer not null,
  removed integer not null,
  paused integer not null,
  ordered integer not null,
  options text not null,
  settings text
) strict;
create index ${p}queues_by_version on ${p}queues (version);

create table ${p}messages (
  id integer primary key,
  published_at integer not null,
  due integer not null,
  expires integer,
  rank integer not null,
  replaces integer not null,
  queues text not null,
  topic text not null,
  tenant text not null,
  key text,
  headers text,
  data text not null
) strict;
create index ${p}messages_by_key on ${p}messages (key) where key is not null;
create index ${p}messages_by_tenant on ${p}messages (tenant) where tenant <> '';
create index ${p}messages_unrouted on ${p}messages (published_at) where queues = '[]';

create table ${p}deliveries (
  message integer not null,
  queue integer not null,
  tenant text not null,
  key text,
  rank integer not null,
  due integer not null,
  expires integer,
  stage integer not null,
  claim integer,
  attempts integer not null default 0,
  head integer not null default 0,
  -- An attempt has come back, so it keeps its ordered key whatever else falls due.
  started integer not null default 0,
  cancelled integer not null default 0,
  has_secret integer not null default 0,
  trail text,
  primary key (message, queue)
) strict, without rowid;
create index ${p}ready on ${p}deliveries (queue, tenant, rank, due, message) where stage = 1 and claim is null;
create index ${p}running on ${p}deliveries (queue, tenant) where claim is not null;
create index ${p}timers on ${p}deliveries (due) where stage = 0;
create index ${p}unready on ${p}deliveries (queue, stage, due) where stage <> 1;
create index ${p}suspects on ${p}deliveries (queue, tenant) where stage = 3 and claim is null;
create index ${p}deadlines on ${p}deliveries (expires) where expires is not null;
create index ${p}by_key on ${p}deliveries (key, tenant, queue, message) where key is not null;
create unique index ${p}heads on ${p}deliveries (key, tenant, queue) where head;

-- Apart from the deliveries, so that only writes which zero freed space ever move a secret between pages.
create table ${p}secrets (message integer not null, queue integer not null, secret text not null, primary key (message, queue)) strict, without rowid;

-- Leases run on the real clock; until = 0 marks one revoked.
create table ${p}claims (token integer primary key, until integer not null) strict;

create table ${p}ended (
  message integer not null,
  queue integer not null,
  state text not null,
  due integer not null,
  expires integer,
  ended_at integer not null,
  claim integer,
  attempts integer not null,
  had_secret integer not null,
  trail text,
  note text,
  primary key (message, queue)
) strict, without rowid;
create index ${p}ended_by_queue on ${p}ended (queue, state);
create index ${p}ended_dead on ${p}ended (message, queue) where state = 'dead';
create index ${p}ended_prunable on ${p}ended (ended_at) where state <> 'dead';

create table ${p}scopes (scope text primary key, message integer not null, expires integer not null) strict, without rowid;
create index ${p}scopes_by_expiry on ${p}scopes (expires);

create table ${p}gates (queue integer primary key, version integer not null, next_at real not null) strict;
create table ${p}tenant_gates (queue integer not null, tenant text not null, next_at real not null, primary key (queue, tenant)) strict, without rowid;

create table ${p}schedules (name text not null, spec text not null, last integer not null, primary key (name, spec)) strict;
create table ${p}workers (id text primary key, seen_at integer not null, breakers text not null, report text not null) strict;
`;
