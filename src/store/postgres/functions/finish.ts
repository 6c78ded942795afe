import { FIXED_PLANS, NOW } from './plans.js';

/** A trail without the handler's progress, which may quote a secret. A pattern, unlike a parser, cannot fail. */
export const WITHOUT_PROGRESS = String.raw`regexp_replace(trail, E',"progress":"([^"\\\\]|\\\\.)*"', '')`;

/** The functions that end deliveries. */
export const finish = (s: string): string => `
create type ${s}.ending as (message bigint, queue integer, state text, attempts integer, trail text, claim bigint);

-- Moves rows that the caller has locked into history. Deleting the row is what erases its secret.
create function ${s}.finish(endings ${s}.ending[], now_ms bigint) returns void language plpgsql as $$
begin
  with gone as (
    delete from ${s}.deliveries d using unnest(endings) e
    where d.message = e.message and d.queue = e.queue
    returning e.*, d.due, d.expires, d.secret is not null as had_secret, d.head, d.tenant, d.key
  ), nudged as (
    insert into ${s}.nudges select queue, tenant, key from gone where head
  )
  insert into ${s}.ended (message, queue, state, attempts, trail, claim, due, expires, had_secret, ended_at)
  select message, queue, state, attempts, trail, claim, due, expires, had_secret, now_ms from gone;
end $$;

-- Ends those that wait, and marks those that run. Rows are locked in one order, so two callers cannot deadlock.
create function ${s}.cancel(messages bigint[], queues integer[], now_ms bigint) returns json
language plpgsql ${FIXED_PLANS} as $$
declare
  endings ${s}.ending[];
  running integer;
begin
  with locked as (
    select d.* from (select * from unnest(messages, queues) u(message, queue) order by 1, 2) u, lateral (
      select * from ${s}.deliveries d where d.message = u.message and d.queue = u.queue for update
    ) d
  ), marked as (
    update ${s}.deliveries d set cancelled = true from locked l
    where d.message = l.message and d.queue = l.queue and l.claim is not null
  )
  select array_agg((message, queue, 'cancelled', attempts,
      ${WITHOUT_PROGRESS},
      null)::${s}.ending) filter (where claim is null),
    count(claim)
  into endings, running from locked;
  perform ${s}.finish(endings, now_ms);
  return json_build_object('cancelled', coalesce(cardinality(endings), 0), 'running', running);
end $$;

-- Runs in the handler's transaction, whose lock on the row keeps every other claim away until it ends.
create function ${s}.complete(request text) returns text language plpgsql ${FIXED_PLANS} as $$
declare
  input jsonb := request;
  ending ${s}.ending := jsonb_populate_record(null::${s}.ending, input);
begin
  if input->>'store' <> (select id from ${s}.catalog) then return 'foreign'; end if;
  perform from ${s}.deliveries d
  where d.message = ending.message and d.queue = ending.queue and d.claim = ending.claim for update;
  if not found then return 'false'; end if;
  perform ${s}.finish(array[ending], ${NOW});
  return 'true';
end $$;
`;
